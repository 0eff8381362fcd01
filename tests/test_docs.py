"""The documentation pages and notebooks: links, commands and examples."""

import json
import re
import shlex

import pytest

from tests.samples import make_smooth_image, save_image, write_class_directories
from textonlib._utils.paths import ROOT
from textonlib.applications.studies.registry import ALL_TABLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def extract_examples(page):
    """Return (language, code) for each Python block and each shell line that calls textonlib."""
    text = page.read_text("utf-8")
    examples = []
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.M):
        snippets = [code] if language == "python" else re.findall(r"^textonlib (.*)", code, re.M)
        examples += [(language, snippet) for snippet in snippets]
    return examples


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_shows_its_registered_tables(path):
    code = "".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
    expected = {name for name, table in ALL_TABLES.items() if table.notebook == path.stem[:2]}
    assert set(re.findall(r'run\.show_table\("(.*?)"', code)) == expected


@pytest.mark.parametrize("path", [*PAGES, *NOTEBOOKS], ids=lambda path: path.stem)
def test_relative_links_resolve(path):
    links = re.findall(r"\]\(([\w./-]+\.\w+)[)#]", path.read_text("utf-8"))
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_documented_commands_and_options_exist(run_cli):
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    uses = re.findall(r"(?:^ *|`)textonlib ([a-z]+(?: (?:add|fetch|list))?)([^`#\n]*)", text, re.M)
    assert {"reproduce", "verify", "evaluate", "train", "predict"} <= {name for name, _ in uses}
    for name, arguments in uses:
        status, usage, _ = run_cli(*name.split(), "--help")
        assert status == 0
        options = set(re.findall(r"--[a-z-]+", arguments))
        assert options <= set(re.findall(r"--[a-z-]+", usage)), name + arguments


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_documented_examples_run(page, tmp_path, monkeypatch, run_cli):
    monkeypatch.chdir(tmp_path)
    write_class_directories(tmp_path / "my_images", name="s{1}_{0}.png")
    save_image(make_smooth_image((90, 90)), tmp_path / "unknown.png")
    namespace = {}
    for language, code in extract_examples(page):
        if language == "python":
            exec(code, namespace)
        else:
            status, _, errors = run_cli(*shlex.split(code, comments=True))
            assert status == 0, errors
