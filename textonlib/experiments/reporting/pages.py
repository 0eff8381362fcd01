"""The HTML pages of an output directory. They load nothing from the network."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import nbformat
import pandas as pd
from IPython.display import HTML
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments.formatters import HtmlFormatter

from textonlib.experiments.measurements import (
    TableRegistry,
    describe_parameters,
    get_changed_mask,
    get_table_keys,
    merge_results,
    read_results,
)
from textonlib.experiments.recorded import load_recorded_results
from textonlib.experiments.reporting.comparison_tables import format_comparison_table
from textonlib.experiments.reporting.session import get_table_paths
from textonlib.experiments.reporting.summary import (
    LEGEND,
    build_findings,
    render_agreement_plot,
    summarise_agreement,
)
from textonlib.rendering.page import PageElement, load_template, render_page
from textonlib.rendering.tables import CaptionedTable


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return str(convert(body, display="block"))

    def inline_math(self, body: str) -> str:
        return str(convert(body))


class _MathMLExporter(HTMLExporter):
    def markdown2html(self, source: str, *_: object) -> str:
        return str(MarkdownWithMath(_MathMLRenderer(escape=False)).render(source))


def render_notebook_page(path: Path) -> str:
    """Return an executed notebook as HTML, with its equations as MathML."""
    notebook = nbformat.read(path, as_version=4)
    title_cell = next(cell for cell in notebook.cells if cell.source.startswith("# "))
    title, _, title_cell.source = title_cell.source.removeprefix("# ").partition("\n")
    exporter = _MathMLExporter(
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True
    )
    body, _ = exporter.from_notebook_node(notebook)
    body = re.sub(r'(href="\w+)\.ipynb', r"\1.html", body)
    style = HtmlFormatter().get_style_defs(".highlight")
    content = HTML(load_template("notebook.html.j2").render(highlight_style=style, body=body))
    return render_page(title, [("table", content), ("links", [("../index.html", "All results")])])


def _list_links(directory: Path, pattern: str) -> list[tuple[str, str]]:
    """Return the relative path and the stem of each file that matches `pattern`."""
    paths = sorted(directory.glob(pattern))
    return [(path.relative_to(directory).as_posix(), path.stem) for path in paths]


def _generate_summary(results: pd.DataFrame) -> Iterator[PageElement]:
    yield "list", [" ".join(finding) for finding in build_findings(results)]
    yield "table", CaptionedTable(summarise_agreement(results).table)
    counts = Counter(results[results["paper"] != "extra"]["source"])
    text = (
        f"Of the papers' cells, {counts['images']} were computed here from the images, "
        f"{counts['stored']} were recomputed from stored intermediates, "
        f"and {counts['recorded']} are only recorded."
    )
    yield "text", text
    yield "text", LEGEND
    yield "plot", (render_agreement_plot(results), "Our gap from each published accuracy")


def _generate_index(directory: Path, tables: TableRegistry) -> Iterator[PageElement]:
    recorded = load_recorded_results()
    results_path = directory / "results.csv"
    results = read_results(results_path) if results_path.exists() else recorded[:0]
    table_keys = get_table_keys(results)
    changed_tables = table_keys[get_changed_mask(results)].unique()
    if len(changed_tables):
        text = (
            f"Non-default parameters ({describe_parameters(results)}) were used in "
            f"{', '.join(changed_tables)}. For these, the summary counts the recorded run."
        )
        yield "text", text
    yield from _generate_summary(merge_results(recorded, results[~table_keys.isin(changed_tables)]))
    yield "subheading", "Contents"
    yield "contents", None
    yield "heading", "Notebooks"
    notebooks = _list_links(directory, "notebooks/*.html")
    yield "links", [(path, stem.replace("_", " ")) for path, stem in notebooks]
    for name in sorted(tables, key=lambda name: name.startswith("extra")):
        entries = results[table_keys == name]
        if entries.empty:
            continue
        spec = tables[name]
        comparison = format_comparison_table(entries, spec.title)
        yield "heading", spec.title
        yield "text", comparison.caption.removeprefix(f"{spec.title}. ")
        yield "table", CaptionedTable(comparison.table)
        links = list(zip(get_table_paths(name), ("CSV", "LaTeX"), strict=True))
        links += [(path, "notebook") for path, stem in notebooks if stem.startswith(spec.notebook)]
        yield "links", links
    yield "heading", "Every cell, and every figure"
    yield "links", _list_links(directory, "*.csv") + _list_links(directory, "figures/*")


def render_index_page(directory: Path, tables: TableRegistry) -> str:
    """Return the ``index.html`` of an output directory."""
    return render_page("How much of each paper reproduces?", _generate_index(directory, tables))
