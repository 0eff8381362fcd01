"""Format a table as CSV, LaTeX or HTML, escaping its text."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd

from textonlib.rendering.page import load_template

_LATEX_ESCAPES = (
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "χ": r"$\chi$", "²": "$^2$", "×": r"$\times$", "σ": r"$\sigma$"}
    | {"✓": r"$\surd$", "≈": r"$\approx$", "✗": r"$\neq$", "≤": r"$\leq$", "–": "--"}
)
#: The characters that pdfLaTeX can typeset with no package, in Unicode normal form D.
_PDFLATEX_CHARACTER = re.compile("[ -~ßæÆøØœŒłŁ°][\u0300-\u0303\u0308\u030a\u030c\u0327]?")
_LINES_PER_PAGE = 36
#: The number of characters per line at each font size.
_LINE_WIDTHS = {r"\normalsize": 66, r"\footnotesize": 80, r"\scriptsize": 92}
#: A column with more characters than this is wrapped.
_MAX_COLUMN_WIDTH = 36
#: LaTeX can defer only a few dozen floats, so they are flushed at this interval.
_TABLES_PER_FLUSH = 12
#: Leading apostrophes are included, so that escaping is invertible.
_FORMULA = re.compile(r"'*\s*[=+@-]")


class Bold(str):
    """A table entry that is bold in LaTeX and HTML."""


@dataclass(eq=False)
class CaptionedTable:
    """A table with a caption, which a notebook or a terminal displays without truncation."""

    table: pd.DataFrame
    caption: str = ""

    def format_rows(self) -> list[list[str]]:
        """Return the column names, followed by each row, as text."""
        rows = [self.table.columns, *self.table.itertuples(index=False)]
        return [[_format_value(value) for value in row] for row in rows]

    def __repr__(self) -> str:
        return f"{self.caption}\n{self.table.map(_format_value).to_string(index=False)}".strip("\n")

    def _repr_html_(self) -> str:
        return load_template("table.html.j2").render(
            rows=self.format_rows(),
            caption=self.caption,
            max_column_width=_MAX_COLUMN_WIDTH,
            is_bold=lambda text: isinstance(text, Bold),
        )


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def escape_csv_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape_csv_formula(text: str) -> str:
    """Invert `escape_csv_formula`."""
    return text.removeprefix("'") if _FORMULA.match(text) else text


def to_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, without its index and with formulas escaped."""
    escaped = table.apply(
        lambda column: column if column.dtype.kind in "biuf" else column.map(escape_csv_formula)
    )
    return str(escaped.rename(columns=escape_csv_formula).to_csv(index=False, lineterminator="\n"))


def _escape_latex_character(character: str) -> str:
    if character in _LATEX_ESCAPES or not character.isprintable():
        return _LATEX_ESCAPES.get(character, " ")
    is_latin = ord(character) < 0x180  # Up to the end of Latin Extended-A.
    if is_latin and _PDFLATEX_CHARACTER.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    return rf"\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi{{}}"


def _escape_latex(text: str, is_wrapped: bool = False) -> str:
    escaped = "".join(map(_escape_latex_character, text))
    if is_wrapped:
        escaped = re.sub(r"(/|\\_)", r"\1\\allowbreak{}", escaped)
    return rf"\textbf{{{escaped}}}" if isinstance(text, Bold) else escaped


def _partition_columns(widths: Sequence[int], key_count: int) -> Iterator[list[int]]:
    """Yield lists of column indices that fit one line. Each starts with the key columns."""
    columns = list(range(min(key_count, len(widths))))
    for column in range(key_count, len(widths)):
        width = sum(widths[i] for i in columns) + widths[column]
        if len(columns) > key_count and width > max(_LINE_WIDTHS.values()):
            yield columns
            columns = columns[:key_count]
        columns.append(column)
    yield columns


def to_latex(table: pd.DataFrame, caption: str, *, key_count: int = 1) -> str:
    """Return `table`, without its index, as LaTeX that needs no package.

    A table that exceeds one page is split, and each part repeats the first `key_count` columns.
    XeLaTeX and LuaLaTeX typeset any character; pdfLaTeX prints the code point of one it lacks.
    """
    header, *body = CaptionedTable(table).format_rows()
    lengths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    is_wrapped = [length > _MAX_COLUMN_WIDTH for length in lengths]
    widths = [min(length, _MAX_COLUMN_WIDTH) + 2 for length in lengths]
    # Wrapped text fills about three quarters of each line.
    lines_per_row = math.ceil(max(lengths) / (0.75 * _MAX_COLUMN_WIDTH)) if any(is_wrapped) else 1
    rows_per_page = max(1, _LINES_PER_PAGE // lines_per_row)
    parts = product(_partition_columns(widths, key_count), range(0, len(body) or 1, rows_per_page))
    lines = []
    for index, (columns, start) in enumerate(parts):
        width = sum(widths[i] for i in columns)
        size = next((size for size in _LINE_WIDTHS if width <= _LINE_WIDTHS[size]), r"\scriptsize")
        spec = "".join(
            f"p{{{_MAX_COLUMN_WIDTH // 2}em}}" if is_wrapped[i] else "l" for i in columns
        )
        rows = [
            " & ".join(_escape_latex(row[i], is_wrapped[i]) for i in columns) + r" \\"
            for row in [header, *body[start : start + rows_per_page]]
        ]
        lines += [
            r"\begin{table}",
            rf"\caption{{{_escape_latex(caption)}{' (continued)' if index else ''}}}",
            rf"{size}\setlength{{\tabcolsep}}{{3pt}}",
            rf"\begin{{tabular}}{{{spec}}}",
        ]
        lines += [r"\hline", rows[0], r"\hline", *rows[1:], r"\hline"]
        lines += [r"\end{tabular}", r"\end{table}"]
        if (index + 1) % _TABLES_PER_FLUSH == 0:
            lines.append(r"\clearpage")
    return "\n".join(lines) + "\n"
