"""Give each image its label or its group, from a pattern, a table or the values themselves."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from textonlib._utils.labels import is_missing
from textonlib.applications.readers.table_join import join_images
from textonlib.applications.readers.table_values import Role, read_values
from textonlib.io.listing import normalise_unicode

#: A pattern or a table's path; a data frame, a mapping or the values; or a function of the name.
Spec: TypeAlias = str | os.PathLike[str] | Iterable[object] | Callable[[str], object]

_TABLE = re.compile(r"(.*\.(?:csv|tsv|tab|txt|xlsx|xlsm|xls|ods))(?::(.+))?", re.I | re.S)
_REGEX_ONLY = re.compile(r"[\^*?]|\\\.[a-z]+$")


def resolve_spec(
    spec: Spec, names: Sequence[str], role: Role, paths: Sequence[str] | None = None
) -> list[str]:
    r"""Return the label or the group of each image.

    Parameters
    ----------
    spec : str, path, DataFrame, mapping, callable or sequence
        A regular expression, which is searched for in the file's name, or in its path if it has a
        slash; a table's path, with ``:column`` appended optionally; a table in memory; a function
        of the name; or one value for each image.
    names : sequence of str
        Each image's path within its source.
    role : {"label", "group"}
    paths : sequence of str, optional
        Each image's path on disk, for a table whose paths start above the source. By default,
        `names`.

    Returns
    -------
    list of str, length n_images

    Examples
    --------
    >>> resolve_spec(r"(.+)_\d+", ["oak_1.png", "red_ash_1.png"], "label")
    ['oak', 'red_ash']
    """
    if isinstance(spec, str):
        table = _TABLE.fullmatch(spec)
        if not table or _REGEX_ONLY.search(table[1]):
            return _match_pattern(spec, names, role)
    if isinstance(spec, str | os.PathLike) or _is_table(spec):
        return _read_table(spec, names, role, paths or names)
    values = list(map(spec, names) if callable(spec) else spec)
    if len(values) != len(names):
        raise ValueError(f"{role}s must have {len(names)} values, one per image; got {len(values)}")
    for name, value in zip(names, values, strict=True):
        if is_missing(value):
            raise ValueError(f"the {role} of {name} is missing ({value})")
    return list(map(str, values))


def is_value_sequence(spec: Spec) -> bool:
    """Return whether `spec` is a plain sequence with one value per image."""
    return not (isinstance(spec, str | os.PathLike) or callable(spec) or _is_table(spec))


def _is_table(spec: object) -> bool:
    """Return whether `spec` is a mapping, a data frame, or a series indexed by names."""
    index = getattr(getattr(spec, "index", None), "inferred_type", None)
    return isinstance(spec, Mapping) or hasattr(spec, "columns") or index == "string"


def _read_table(spec: Spec, names: Sequence[str], role: Role, paths: Sequence[str]) -> list[str]:
    from textonlib.applications.readers import table_files  # This imports pandas.

    title = "the table"
    heading = None
    if isinstance(spec, str | os.PathLike):
        match = _TABLE.fullmatch(os.fspath(spec))
        title, heading = match.groups() if match else (os.fspath(spec), None)
        parses = table_files.parse_file(title)
    else:
        parses = iter([table_files.parse_object(spec)])
    return read_values(title, join_images(title, parses, names, paths), names, role, heading)


def _match_pattern(spec: str, names: Sequence[str], role: Role) -> list[str]:
    try:
        pattern = re.compile(normalise_unicode(spec))
    except re.error as error:
        raise ValueError(
            f"the {role}s pattern {spec} is no regular expression ({error}); "
            r"(.+)_\d+ would find oak in oak_12.png"
        ) from None
    values = []
    for name in names:
        match = pattern.search(name if "/" in spec else name.rpartition("/")[2])
        if match is None:
            raise ValueError(f"the {role}s pattern {spec} does not match {name}")
        parts = [match[role]] if role in pattern.groupindex else match.groups() or [match[0]]
        if not any(parts):
            raise ValueError(f"the {role}s pattern {spec} captures nothing in {name}")
        values.append(" ".join(part or "" for part in parts).strip())
    return values
