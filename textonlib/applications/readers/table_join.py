"""Join the rows of a table to images, by file path or name."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from textonlib.applications.readers.layouts import parse_split_part
from textonlib.io.files import IMAGE_EXTENSIONS, UNSUPPORTED_FORMATS, get_extension
from textonlib.io.listing import normalise_unicode

Rows = list[list[str]]  #: Normalised cells. Rows may differ in length.

_FILE_HEADING = re.compile(
    r"(file|image|img|photo|picture)s?( ?(file|name|path|url|id|number))*|f?name|path|url"
)
_ID_HEADING = re.compile(r"id|sample( ?id)?")
_ROW_NUMBER_HEADING = re.compile(r"|index|idx|row|n|no\.?|unnamed: 0")
_ABSOLUTE_PATH = re.compile(r"/|~/|[a-z]+:/")


class Join(NamedTuple):
    """The rows that one column of a table assigns to each image."""

    rows: Rows
    column: int
    #: For each image index with a match, the indices of its rows.
    row_indices: dict[int, list[int]]

    def get_leading_rows(self) -> Rows:
        """Return the rows above the first match that may be a header."""
        first_index = min(indices[0] for indices in self.row_indices.values())
        leading_rows = self.rows[:first_index]
        return [row for row in leading_rows if not _is_file_name(get_cell(row, self.column))]

    def find_file_header(self) -> list[str]:
        """Return the row that heads the column as one of files, or an empty list."""
        for row in reversed(self.get_leading_rows()):
            if _FILE_HEADING.fullmatch(get_heading(row, self.column)):
                return row
        return []

    def get_matched_cells(self) -> list[str]:
        """Return one cell of the column for each matched image."""
        return [self.rows[indices[0]][self.column] for indices in self.row_indices.values()]

    def get_precedence(self) -> tuple[bool, bool, bool]:
        """Return whether the column is headed "file", holds file names, and has a file heading."""
        header = self.find_file_header()
        has_extensions = any(map(_is_file_name, self.get_matched_cells()))
        return get_heading(header, self.column) == "file", has_extensions, bool(header)


def get_cell(row: Sequence[str], column: int) -> str:
    """Return a cell, or "" beyond the end of the row."""
    return row[column] if column < len(row) else ""


def get_heading(row: Sequence[str], column: int) -> str:
    """Return a cell in the form in which headings are compared."""
    return get_cell(row, column).casefold().replace("_", " ").strip("#:* ")


def join_images(
    title: str, parses: Iterable[Rows], names: Sequence[str], paths: Sequence[str]
) -> Join:
    """Find the file column of a table, and the rows of every image.

    Parameters
    ----------
    title : str
        The table's name in error messages.
    parses : iterable of list of list of str
        The table's sheets, or its rows under each delimiter. The first of those that match the
        most images is used.
    names, paths : sequence of str, length n_images
        Each image's path within its source, and on disk.

    Returns
    -------
    Join
        It has at least one row for each image, and no row for two images.
    """
    matcher = _PathMatcher(names, paths)
    best_joins: list[Join] = []
    sample_cells: list[str] = []
    for rows in parses:
        joins = sorted(matcher.join_columns(rows), key=_rank_column, reverse=True)
        if joins and (not best_joins or _rank_parse(joins[0]) > _rank_parse(best_joins[0])):
            best_joins = joins
            if _rank_parse(joins[0]) == (len(names), True, True):
                break  # No later parse can rank higher.
        sample_cells.append(_find_sample_cell(rows))
    if not best_joins:
        sample_cell = max(sample_cells, key=_is_file_name, default="")
        if not sample_cell:
            raise ValueError(f"{title} is empty; it needs a row for each image, such as {names[0]}")
        raise ValueError(
            f"no column of {title} names the images: it has cells such as {sample_cell[:200]!r}, "
            f"and the images have names such as {names[0]!r}, at {paths[0]}"
        )
    join, *other_joins = best_joins
    _check_number_column(title, join, names)
    _check_no_competing_column(title, join, other_joins)
    _check_one_image_per_row(title, join, names)
    return join


def _rank_column(join: Join) -> tuple[tuple[bool, ...], int]:
    return join.get_precedence(), len(join.row_indices)


def _rank_parse(join: Join) -> tuple[int, bool, bool]:
    _, has_extensions, has_file_heading = join.get_precedence()
    return len(join.row_indices), has_extensions, has_file_heading


def _is_file_name(cell: str) -> bool:
    extension = get_extension(cell)
    return extension in IMAGE_EXTENSIONS or extension in UNSUPPORTED_FORMATS


def _find_file_columns(header: list[str]) -> set[int]:
    return {i for i in range(len(header)) if _FILE_HEADING.fullmatch(get_heading(header, i))}


def _find_sample_cell(rows: Rows) -> str:
    """Return a file name, else a cell under a file heading, else a cell of the last row."""
    for cell in filter(_is_file_name, chain.from_iterable(rows)):
        return cell
    filled_rows = [row for row in rows if any(row)] or [[]]
    file_column = min(_find_file_columns(filled_rows[0]), default=0)
    return get_cell(filled_rows[-1], file_column) or max(filled_rows[-1], key=len, default="")


def _check_number_column(title: str, join: Join, names: Sequence[str]) -> None:
    """Reject a column of bare numbers that may be row IDs or measurements."""
    is_headed_file, has_extensions, has_file_heading = join.get_precedence()
    if is_headed_file or has_extensions or not all(map(str.isdecimal, join.get_matched_cells())):
        return
    leading_rows = join.get_leading_rows()
    matched_rows = [join.rows[indices[0]] for indices in join.row_indices.values()]
    file_cells = [cell for row in matched_rows for cell in row if _is_file_name(cell)]
    for row in leading_rows:
        file_cells += [
            get_cell(matched_rows[0], i) for i in _find_file_columns(row) - {join.column}
        ]
    headings = [get_heading(row, join.column) for row in leading_rows if any(row[1:])]
    is_key = has_file_heading or any(map(_ID_HEADING.fullmatch, headings))
    if join.column == 0 and not any(any(row[2:]) for row in matched_rows):
        is_key |= not any(map(_ROW_NUMBER_HEADING.fullmatch, headings))
    if file_cells or not is_key:
        sample_cell = (file_cells or join.get_matched_cells())[0]
        raise ValueError(
            f"no column of {title} names the images: it has cells such as {sample_cell[:200]!r}, "
            f"and the images have names such as {names[0]!r}. The numbers in column "
            f"{join.column + 1} may be row IDs; if they are file names, head that column 'file'"
        )


def _check_no_competing_column(title: str, join: Join, other_joins: list[Join]) -> None:
    """Reject a second column of equal precedence that assigns most images to other rows."""
    for other in other_joins:
        match_count = len(other.row_indices)
        has_repeats = any(len(indices) > 1 for indices in other.row_indices.values())
        if match_count * (1 if has_repeats else 2) < len(join.row_indices):
            continue  # Numeric labels or measurements match a few names by chance.
        is_consistent = other.row_indices.items() <= join.row_indices.items()
        if not is_consistent and other.get_precedence() == join.get_precedence():
            raise ValueError(
                f"columns {join.column + 1} and {other.column + 1} of {title} could both name "
                "the images; head the correct one 'file'"
            )


def _check_one_image_per_row(title: str, join: Join, names: Sequence[str]) -> None:
    row_owners: dict[int, str] = {}
    for image_index, name in enumerate(names):
        if image_index not in join.row_indices:
            raise ValueError(
                f"{title} has no row for {name} ({len(names) - len(join.row_indices)} of "
                f"{len(names)} images have none) among cells such as "
                f"{join.get_matched_cells()[0]!r}; add it, or omit the image with exclude="
            )
        row_index = join.row_indices[image_index][0]
        owner = row_owners.setdefault(row_index, name)
        if owner != name:
            raise ValueError(
                f"row {row_index + 1} of {title} matches both {owner} and {name}; "
                "give each file's path, with its extension"
            )


def _normalise_path(path: str) -> str:
    """Return `path` with forward slashes, single spaces and no "." or ".." components."""
    path = posixpath.normpath(" ".join(normalise_unicode(path).split()).replace("\\", "/"))
    return re.sub(r"^(\.\./)+", "", path)


def _get_stem(path: str) -> str:
    return path.rpartition(".")[0] if _is_file_name(path) else path


def _get_base_key(path: str) -> str:
    return _get_stem(path.replace("\\", "/").rpartition("/")[2]).casefold()


def _list_suffixes(path: str) -> list[str]:
    """Return ["a/b/c", "b/c", "c"] for "a/b/c"."""
    return [path, *(path[slash.end() :] for slash in re.finditer("/", path))]


class _PathMatcher:
    """Matches a cell to the image whose path ends with it, in whole components."""

    def __init__(self, names: Sequence[str], paths: Sequence[str]) -> None:
        self.names = list(map(_normalise_path, names))
        self.paths = [_normalise_path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
        self.image_indices = defaultdict(list)
        for image_index, name in enumerate(self.names):
            self.image_indices[_get_base_key(name)].append(image_index)
        self.name_keys = {_get_stem(name).casefold() for name in self.names}
        self.depths = sorted({name.count("/") + 1 for name in self.names}, reverse=True)
        self.source = Path(self.paths[0].rsplit("/", self.names[0].count("/") + 1)[0])

    def join_columns(self, rows: Rows) -> Iterator[Join]:
        """Yield a join for each column that matches any image."""
        columns: dict[int, dict[int, str]] = defaultdict(dict)
        for row_index, row in enumerate(rows):
            for column, cell in enumerate(row):
                if cell and _get_base_key(cell) in self.image_indices:
                    columns[column][row_index] = _normalise_path(cell)
        for column, cells in sorted(columns.items()):
            row_indices = self._match_cells(cells | self._relocate_cells(cells))
            if row_indices:
                yield Join(rows, column, row_indices)

    def _match_cells(self, cells: dict[int, str]) -> dict[int, list[int]]:
        """Prefer the longest path, then a match with the extension, then the same letter case."""
        exact_rows = defaultdict(list)
        folded_rows = defaultdict(list)
        for row_index, cell in cells.items():
            exact_rows[cell].append(row_index)
            folded_rows[cell.casefold()].append(row_index)
        row_indices = {}
        for base_key in dict.fromkeys(map(_get_base_key, cells.values())):
            for image_index in self.image_indices.get(base_key, ()):
                suffixes = _list_suffixes(self.paths[image_index])
                suffixes += _list_suffixes(self.names[image_index])
                suffixes.sort(key=len, reverse=True)
                matches = (
                    exact_rows.get(key) or folded_rows.get(key.casefold())
                    for suffix in suffixes
                    for key in (suffix, _get_stem(suffix))
                )
                match = next(filter(None, matches), None)
                if match:
                    row_indices[image_index] = match
        return row_indices

    def _relocate_cells(self, cells: dict[int, str]) -> dict[int, str]:
        """Make absolute paths relative to the source, which may have been moved since."""
        by_directory: dict[str, dict[int, str]] = defaultdict(dict)
        for row_index, cell in cells.items():
            for depth in self.depths if _ABSOLUTE_PATH.match(cell.casefold()) else ():
                directory, *components = cell.rsplit("/", depth)
                name = "/".join(components)
                if _get_stem(name).casefold() in self.name_keys:
                    by_directory[directory][row_index] = name
                    break
        scores = {directory: self._score_directory(directory) for directory in by_directory}
        best_score = max([0, *scores.values()])
        return {
            row_index: name
            for directory, names in by_directory.items()
            if scores[directory] == best_score
            for row_index, name in names.items()
        }

    def _score_directory(self, directory: str) -> int:
        """Count trailing components shared with the source; -1 for a different directory."""
        ancestors = [self.source, *self.source.parents][:-1]
        components = directory.split("/")[::-1]
        for count, (ancestor, component) in enumerate(zip(ancestors, components, strict=False)):
            if component.casefold() != ancestor.name.casefold():
                parts = {parse_split_part(component), parse_split_part(ancestor.name)} - {None}
                other = ancestor.parent / component / self.source.relative_to(ancestor)
                exists = bool(component) and os.path.isdir(other)  # noqa: PTH112 (never raises)
                is_other_directory = exists and other.resolve() != self.source.resolve()
                return -1 if len(parts) == 2 or is_other_directory else count
        return min(len(ancestors), len(components))
