"""The package as a whole: its imports, its wheel and the ``reproduce`` command."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile

import pandas as pd
import pytest

import textonlib as tl
from textonlib._utils.paths import ROOT
from textonlib.experiments.measurements import RESULT_COLUMNS
from textonlib.experiments.recorded import load_recorded_results


def run_python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True, **options
    )


def list_imported_modules(module_name):
    code = f"import sys, {module_name}; print(*sys.modules)"
    return set(run_python("-c", code).stdout.split())


def test_public_names_are_callable():
    assert all(callable(getattr(tl, name)) for name in tl.__all__ if name != "reference")


def test_conda_environment_lists_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    environment = (ROOT / "environment.yml").read_text("utf-8")
    environment = environment.replace("_", "-").replace("-base", "")
    requirements = [name for name in project["dependencies"] if ";" not in name]
    missing = [name for name in requirements if f"- {name}\n" not in environment]
    assert missing == []


def test_cli_import_loads_no_numerical_library():
    libraries = {"numpy", "numba", "sklearn", "matplotlib", "pandas"}
    assert not libraries & list_imported_modules("textonlib.cli")


def test_experiments_import_loads_no_application():
    assert "textonlib.applications" not in list_imported_modules("textonlib.experiments.study")


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_python("-m", "hatchling", "build", "-t", "wheel", "-d", directory, cwd=ROOT)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module")
def results_directory(wheel_path, tmp_path_factory):
    """Run two notebooks from the unpacked wheel, with a broken Jupyter kernel registered."""
    directory = tmp_path_factory.mktemp("installed")
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(directory / "site")
    kernel_path = directory / "jupyter" / "kernels" / "python3" / "kernel.json"
    kernel_path.parent.mkdir(parents=True)
    kernel_spec = {"argv": ["missing-executable"], "display_name": "", "language": "python"}
    kernel_path.write_text(json.dumps(kernel_spec))
    paths = {"PYTHONPATH": str(directory / "site"), "JUPYTER_PATH": str(directory / "jupyter")}
    for notebook in "5", "natural_scenes":
        command = "-m", "textonlib", "reproduce", notebook
        assert run_python(*command, cwd=directory, env=os.environ | paths).stderr == ""
    return directory / "results"


def test_wheel_holds_only_expected_file_types(wheel_path):
    with zipfile.ZipFile(wheel_path) as wheel:
        names = [name for name in wheel.namelist() if "dist-info" not in name]
    extensions = {name.rpartition(".")[2] for name in names}
    assert extensions == {"py", "j2", "ipynb", "csv", "json", "pyi", "typed", "xz", "jpg"}


def test_wheel_partial_runs_accumulate_results(results_directory):
    results = pd.read_csv(results_directory / "results.csv", dtype={"table": str})
    assert list(results.columns) == RESULT_COLUMNS
    assert set(results["source"]) == {"stored"}
    assert set(results["table"]) == {"4", "2-left", "2-right", "k-scenes"}


def test_wheel_reproduces_recorded_values(results_directory):
    results = pd.read_csv(results_directory / "results.csv", dtype={"table": str})
    expected = load_recorded_results("guo/4")["measured"].tolist()
    assert results.query("table == '4'")["measured"].tolist() == expected


def test_wheel_report_links_resolve(results_directory):
    links = re.findall(r'href="([^#"]+)"', (results_directory / "index.html").read_text("utf-8"))
    assert {"tables/guo_4.tex", "figures/noise.png", "notebooks/05_noise.html"} <= set(links)
    assert all((results_directory / link).stat().st_size for link in links)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("kth_tip", "did you mean '07_kth_tips'"),
        ("14 -p foldr x", "did you mean 'folder'"),
        ("14 -p train five", "train must be"),
        ("07 --data absent", "is not a directory"),
        ("07 --data .", "none of the databases"),
        ("14 -p folder absent", "absent"),
    ],
)
def test_reproduce_rejects_invalid_arguments(
    arguments, expected, tmp_path, monkeypatch, run_failing_cli
):
    monkeypatch.chdir(tmp_path)
    assert expected in run_failing_cli("reproduce", *arguments.split())


def test_reproduce_keeps_foreign_results_file(tmp_path, run_failing_cli):
    (tmp_path / "results.csv").write_text("user data")
    assert "not written by textonlib" in run_failing_cli("reproduce", "07", "--out", tmp_path)
    assert (tmp_path / "results.csv").read_text() == "user data"
    assert not list(tmp_path.rglob("07*"))
