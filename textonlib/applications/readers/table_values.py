"""Read each image's label or group from the rows that are joined to it."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from textonlib.applications.readers.layouts import parse_split_part
from textonlib.applications.readers.table_join import Join, get_cell, get_heading

Role = Literal["label", "group"]

#: The headings of the value column, in order of precedence.
_HEADINGS = {
    "label": [{"label"}, {"class"}, {"labels", "classes", "class name", "category", "target"}],
    "group": [{"group"}, {"specimen"}, {"groups", "group id", "patient", "subject", "slide"}],
}
#: The headings of the columns that may accompany one-hot columns.
_METADATA_HEADINGS = {"", "id", "index", "split"}.union(*_HEADINGS["group"])
_MISSING_VALUE = re.compile(r"|NA|N/A|n/a|NaN|nan|NULL|null|<NA>|#N/A|#[A-Z/0]+[!?]")
_COMMENT_HEADING = re.compile(r"(note|remark|comment)s?")
_ONE = re.compile(r"1([.,]0+)?(e\+0+)?|true", re.I)
_BINARY = re.compile(r"|[01]([.,]0+)?(e\+0+)?|true|false", re.I)
_INTEGER = re.compile(r"([-\u2212]?)(\d+|[1-9]\d{0,2}(?: \d{3})+)(?:\.0+)?")


def read_values(
    title: str, join: Join, names: Sequence[str], role: Role, heading: str | None = None
) -> list[str]:
    """Return each image's label or group.

    Parameters
    ----------
    title : str
        The table's name in error messages.
    join : Join
    names : sequence of str, length n_images
    role : {"label", "group"}
    heading : str, optional
        The heading of the value column. By default it follows from `role`.

    Returns
    -------
    list of str, length n_images
    """
    cells = _read_value_cells(title, join, role, heading)
    spellings: dict[str, str] = {}
    values = []
    for image_index, name in enumerate(names):
        first_index, *other_indices = join.row_indices[image_index]
        value = cells[first_index]
        for row_index in other_indices:
            if cells[row_index] != value:
                raise ValueError(
                    f"{title} gives {name} two {role}s: {value!r} in row {first_index + 1} and "
                    f"{cells[row_index]!r} in row {row_index + 1}"
                )
        if _MISSING_VALUE.fullmatch(value):
            content = f"holds {value}" if value else "is empty"
            raise ValueError(
                f"{title} gives {name} no {role}: its cell in row {first_index + 1} {content}"
            )
        # Two spellings of a group are merged, because separating them could leak.
        spelling = spellings.setdefault(_get_spelling_key(value), value)
        if role == "label" and spelling != value:
            raise ValueError(
                f"{title} has the labels {spelling!r} and {value!r} (row {first_index + 1}), "
                "which differ only in letter case, character width or a final full stop; "
                "spell each class in one way"
            )
        values.append(spelling)
    return values


def _get_spelling_key(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def _read_value_cells(title: str, join: Join, role: Role, heading: str | None) -> dict[int, str]:
    """Return the value in each matched row, by row index."""
    rows = {index: join.rows[index] for indices in join.row_indices.values() for index in indices}
    leading_rows = [row for row in join.get_leading_rows() if _may_be_header(row, join.column)]
    for headings in _HEADINGS[role] if heading is None else [{get_heading([heading], 0)}]:
        for header in reversed(leading_rows):
            columns = [i for i in range(len(header)) if get_heading(header, i) in headings]
            if len(columns) > 1:
                raise ValueError(
                    f"{title} has {len(columns)} columns that could hold the {role} "
                    f"({', '.join(header[i] for i in columns)}); keep one, or use {title}:COLUMN"
                )
            if columns:
                _check_row_lengths(title, header, rows)
                return _read_column(rows, columns[0])

    filled_columns = {column for row in rows.values() for column, cell in enumerate(row) if cell}
    text_rows = (row for row in leading_rows if not all(map(_BINARY.fullmatch, row[1:])))
    header = join.find_file_header() or max(text_rows, key=_count_filled_cells, default=[])
    columns = sorted(filled_columns - {join.column})
    columns = [i for i in columns if not _COMMENT_HEADING.fullmatch(get_heading(header, i))]
    class_columns = [i for i in columns if get_heading(header, i) not in _METADATA_HEADINGS]
    content = f"it has {', '.join(filter(None, header[:20]))}" if header else "it has no header"
    if heading is None and len(columns) == 1:
        if get_heading(header, columns[0]) not in ("label", "class", "group", "split"):
            return _read_column(rows, columns[0])
    elif heading is None and role == "label" and len(class_columns) > 1:
        obstacle = _explain_not_one_hot(header, rows, class_columns)
        if not obstacle:
            _check_row_lengths(title, header, rows)
            return _decode_one_hot(title, header, rows, class_columns)
        content += f"; these are not one-hot classes, because {obstacle}"
    raise ValueError(
        f"{title} has no column called {heading or role} ({content}); "
        f"add that heading, or select a column with {title}:COLUMN"
    )


def _count_filled_cells(row: list[str]) -> int:
    return sum(map(bool, row))


def _may_be_header(row: list[str], file_column: int) -> bool:
    """Return False for a title: one filled cell, with no heading over the file column."""
    return _count_filled_cells(row) > 1 or (any(row[1:]) and file_column == 0 and not row[0])


def _read_column(rows: dict[int, list[str]], column: int) -> dict[int, str]:
    return {index: _normalise_integer(get_cell(row, column)) for index, row in rows.items()}


def _normalise_integer(cell: str) -> str:
    """Return "1200" for "1200.0" or "1 200". Leading zeros and other text are kept."""
    match = _INTEGER.fullmatch(cell)
    return "-" * len(match[1]) + match[2].replace(" ", "") if match else cell


def _explain_not_one_hot(header: list[str], rows: dict[int, list[str]], columns: list[int]) -> str:
    """Return why `columns` are not one-hot classes, or "" if they are."""
    if all(parse_split_part(header[column]) for column in columns):
        return "they name the parts of a split"
    selected = set(columns)
    for row_index, row in rows.items():
        for column, cell in enumerate(row):
            if column in selected and not _BINARY.fullmatch(cell):
                return f"row {row_index + 1} holds {cell[:50]!r}"
    return ""


def _decode_one_hot(
    title: str, header: list[str], rows: dict[int, list[str]], columns: list[int]
) -> dict[int, str]:
    if len({header[column] for column in columns}) < len(columns):
        raise ValueError(f"{title} has two one-hot columns with the same heading")
    selected = set(columns)
    labels = {}
    for row_index, row in rows.items():
        classes = [
            header[i] for i, cell in enumerate(row) if i in selected and _ONE.fullmatch(cell)
        ]
        if len(classes) != 1:
            raise ValueError(
                f"row {row_index + 1} of {title} must have a 1 in exactly one class column; got "
                f"{classes}. To use one column as the label, select it with {title}:COLUMN"
            )
        labels[row_index] = classes[0]
    return labels


def _check_row_lengths(title: str, header: list[str], rows: dict[int, list[str]]) -> None:
    """Reject a row that is longer than the header, because its cells may have shifted."""
    for row_index, row in rows.items():
        if any(row[len(header) :]):
            raise ValueError(
                f"row {row_index + 1} of {title} has more cells than the header's {len(header)}; "
                "quote each cell that contains the delimiter, and give every column a heading"
            )
