import pandas as pd

from textonlib.rendering.page import render_page
from textonlib.rendering.tables import Bold, CaptionedTable, to_latex


def test_html_table_escapes_entries_and_caption():
    html = CaptionedTable(pd.DataFrame({"<th>": ["<i>$x$"]}), "<script>")._repr_html_()
    assert "&lt;i&gt;<span>$</span>x<span>$</span>" in html
    assert "&lt;th&gt;" in html
    assert "<script>" not in html


def test_html_table_marks_bold_entries_only():
    table = pd.DataFrame({"name": [Bold("a"), "b"]}, dtype=object)
    assert CaptionedTable(table)._repr_html_().count("font-weight:bold") == 1


def test_render_page_escapes_table_once():
    table = CaptionedTable(pd.DataFrame({"name": ["a&b"]}))
    assert render_page("title", [("table", table), ("records", table)]).count("a&amp;b") == 2


def test_to_latex_repeats_header_in_long_table():
    latex = to_latex(pd.DataFrame({"row_index": range(40)}), "caption")
    assert latex.count(r"row\_index") == 2
    assert latex.count("(continued)") == 1
