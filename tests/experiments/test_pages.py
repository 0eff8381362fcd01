import re

import pytest

from textonlib._utils.paths import ROOT
from textonlib.experiments.reporting.pages import render_notebook_page


@pytest.fixture(scope="module")
def pages():
    return {path.stem: render_notebook_page(path) for path in (ROOT / "notebooks").glob("*.ipynb")}


def test_notebook_pages_load_no_external_resources(pages):
    for page in pages.values():
        assert not re.search(r'<script[^>]* src=|<link|src="http', page)


def test_notebook_page_renders_equations_as_mathml(pages):
    assert "<mfrac>" in pages["04_curet"]
    assert r"\frac" not in pages["04_curet"]


def test_overview_links_to_existing_headings(pages):
    links = re.findall(r'href="(\w+)\.html#([^"]+)"', pages["00_overview"])
    assert len(links) == 13 + 8 + 4 + 4  # The figures and tables of each paper.
    for stem, anchor in links:
        assert f'id="{anchor}"' in pages[stem]
