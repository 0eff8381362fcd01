import nbformat

from textonlib._utils.paths import ROOT
from textonlib.experiments.reporting.readme import update_generated_sections


def test_readme_and_overview_match_recorded_results():
    """If this fails, run ``python -m textonlib.experiments.reporting.readme``."""
    overview = nbformat.read(ROOT / "notebooks" / "00_overview.ipynb", 4).cells[0].source
    for text in (ROOT / "README.md").read_text("utf-8"), overview:
        assert "fractal rows are not reproduced" in text
        assert update_generated_sections(text) == text
        assert update_generated_sections(text.replace("comparable cells", "cells")) == text
