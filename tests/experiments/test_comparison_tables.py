import pytest

from textonlib.applications.studies.registry import ALL_TABLES
from textonlib.experiments.recorded import load_recorded_results
from textonlib.experiments.reporting.comparison_tables import format_comparison_table
from textonlib.rendering.tables import to_latex


@pytest.mark.parametrize("name", ALL_TABLES)
def test_recorded_table_latex_is_ascii(name):
    comparison = format_comparison_table(load_recorded_results(name), ALL_TABLES[name].title)
    assert "Only recorded" in comparison.caption
    assert to_latex(comparison.table, comparison.caption).isascii()


def test_entry_shows_signed_difference_and_verdict():
    results = load_recorded_results("guo/5")
    results = results.assign(measured=90.0, measured_sd=1.0, gap=-1.25, verdict="close")
    assert format_comparison_table(results, "").table["L=5"][0] == "90.00 ± 1.00 (-1.25 ≈)"


def test_quoted_rows_are_labelled():
    table = format_comparison_table(load_recorded_results("guo/5"), "").table
    assert table[" "][:4].tolist() == ["ours", "paper", "ours", "quoted"]
