"""Parse a text file, a workbook or a pandas object into rows of normalised cells."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from textonlib._utils.labels import is_missing
from textonlib.applications.readers.table_join import Rows
from textonlib.io.listing import normalise_unicode
from textonlib.rendering.tables import unescape_csv_formula

MAX_BYTES = 100_000_000
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\ufeff\u200b\u200e\u200f]")


def parse_file(file: str | os.PathLike[str]) -> Iterator[Rows]:
    """Yield the rows of each sheet of a workbook, or of a text file under each delimiter.

    Rows are not padded to a common length, so memory is linear in the size of the file.
    """
    path = Path(file).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory, not a table")
    if not path.exists():
        raise FileNotFoundError(f"there is no table {path}")
    if path.suffix.lower() in (".xls", ".ods"):
        raise ValueError(f"{path} is in an unsupported format; save it as .xlsx or .csv")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} has more than {MAX_BYTES:,} bytes, which is the limit")
    content = path.read_bytes()
    try:
        yield from (
            _parse_workbook(content) if content.startswith(b"PK\3\4") else _parse_text(content)
        )
    except Exception as error:  # openpyxl raises many exception types for a corrupt file.
        raise ValueError(f"cannot read the table {path}: {error}") from error


def parse_object(table: "pd.DataFrame | pd.Series | Mapping[object, object]") -> Rows:
    """Return the rows of a data frame, or of a series or mapping from file names to values."""
    if isinstance(table, Mapping):
        return _normalise_rows([("file", "value"), *table.items()])
    frame = pd.DataFrame(table)
    if frame.index.name is not None or frame.index.inferred_type != "integer":
        frame = frame.reset_index(allow_duplicates=True)
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    return _normalise_rows([frame.columns if has_header else [], *frame.to_numpy(object)])


def _parse_workbook(content: bytes) -> Iterator[Rows]:
    from openpyxl import load_workbook

    with closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # Otherwise each row is padded to the declared width.
            yield _normalise_rows(sheet.values)


def _parse_text(content: bytes) -> Iterator[Rows]:
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    text = text.lstrip("\ufeff")
    unquoted_text = re.sub(r'"[^"\n]*"', "", text)
    delimiters = [delimiter for delimiter in ",;\t|" if delimiter in unquoted_text]
    errors = {}
    for delimiter in *delimiters, " ":
        try:
            rows = _split_text(text.replace("\t", " ") if delimiter == " " else text, delimiter)
        except csv.Error as error:  # Quoting is valid only under the correct delimiter.
            errors[delimiter] = error
            continue
        if delimiter == " ":  # In a "path label" list, only the last space is a delimiter.
            rows = [list(filter(None, row)) for row in rows]
            yield [[" ".join(row[:-1]), row[-1]] if len(row) > 2 else row for row in rows]
        yield rows
    if errors.keys() >= set(delimiters or " "):
        raise ValueError(f"its quotation marks are unbalanced ({next(iter(errors.values()))})")


def _split_text(text: str, delimiter: str) -> Rows:
    lines = io.StringIO(text, newline=None)
    previous_limit = csv.field_size_limit(MAX_BYTES)
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        return _normalise_rows(reader)
    finally:
        csv.field_size_limit(previous_limit)


def _normalise_rows(rows: Iterable[Iterable[object]]) -> Rows:
    return [list(map(_normalise_cell, row)) for row in rows]


def _normalise_cell(cell: object) -> str:
    if is_missing(cell):
        return ""
    text = _INVISIBLE.sub("", normalise_unicode(str(cell)))
    return " ".join(unescape_csv_formula(text).split())
