"""The model file: a NumPy ``.npz`` of named arrays and a JSON header. Loading it runs no code.

A model is passed as a *record*, a dict from the keys of the file format to values. An array is
stored as an array, and any other value in the header. A dict that holds arrays is a nested record,
whose arrays are named "<its key>.<their key>". Every record has an "intensity_scale", which is
None in format versions 1 and 2.
"""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from textonlib._utils.arrays import Array
from textonlib._utils.output import write_atomically
from textonlib.applications.common.intensity import IntensityScale

FORMAT = "textonlib model"
#: A model stores features, so the version also changes if they do.
FORMAT_VERSION = 3
_LAST_VERSION_WITHOUT_SCALE = 2

Record = dict[str, Any]
Model = TypeVar("Model")


def save_model(path: Path, kind: str, record: Record) -> None:
    """Write the `record` of a "classifier" or "mapper" atomically."""
    check_replaceable(path)
    header, arrays = _split_record(record)
    header = {"format": FORMAT, "version": header["version"], "kind": kind} | header
    text = json.dumps(header, default=np.generic.item)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=text, **arrays)
    write_atomically(path, buffer.getvalue())


def load_model(path: Path, kind: str, build_model: Callable[[Record], Model]) -> Model:
    """Return `build_model` of a file's record. If it raises, the file is reported as corrupt."""
    header, arrays = _read_archive(path)
    if header["kind"] != kind:
        raise ValueError(f"{path} holds a texture {header['kind']}; expected a {kind}")
    try:
        return build_model(_join_record(header, arrays))
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is corrupt: its header and arrays are inconsistent") from error


def check_replaceable(path: Path) -> None:
    """Raise FileExistsError if `path` exists and is not a model file."""
    try:
        if path.exists():
            _read_archive(path)
    except ValueError as error:
        raise FileExistsError(f"{error}. It is not overwritten: choose another path") from None


def _split_record(record: Record) -> tuple[Record, Record]:
    """Return the header and the arrays. A model without a scale keeps its earlier format."""
    header: Record = {"version": _LAST_VERSION_WITHOUT_SCALE}
    arrays = {}
    for key, value in record.items():
        if isinstance(value, np.ndarray):
            arrays[key] = value
        elif isinstance(value, IntensityScale):
            header |= {"version": FORMAT_VERSION, key: value._asdict()}
        elif isinstance(value, dict) and any(isinstance(x, np.ndarray) for x in value.values()):
            header[key], nested_arrays = _split_record(value)
            arrays |= {f"{key}.{name}": array for name, array in nested_arrays.items()}
        elif key != "intensity_scale":
            header[key] = value
    return header, arrays


def _join_record(header: Record, arrays: dict[str, Array]) -> Record:
    """Invert `_split_record`."""
    record = header | {"intensity_scale": None}
    if header["version"] > _LAST_VERSION_WITHOUT_SCALE:
        scale = IntensityScale(**header["intensity_scale"])
        if scale.white is not None and not -np.inf < scale.black < scale.white < np.inf:
            raise ValueError(f"intensity_scale must have finite black < white; got {scale}")
        record["intensity_scale"] = scale
    nested_arrays: dict[str, dict[str, Array]] = {}
    for name, array in arrays.items():
        key, separator, nested_name = name.partition(".")
        if separator:
            nested_arrays.setdefault(key, {})[nested_name] = array
        else:
            record[key] = array
    return record | {key: _join_record(header[key], nested_arrays[key]) for key in nested_arrays}


def _read_archive(path: Path) -> tuple[Record, dict[str, Array]]:
    """Return the header and the arrays of a model file of a supported version."""
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = {"kind": "classifier"} | json.loads(archive["header"].item())
            if header["format"] != FORMAT:
                raise ValueError(f"format must be {FORMAT!r}; got {header['format']!r}")
            if header["version"] in range(1, FORMAT_VERSION + 1):
                names = [name for name in archive if name != "header"]
                return header, {name: np.asarray_chkfinite(archive[name]) for name in names}
        except Exception as error:  # zipfile, its decompressors and NumPy share no exception type.
            raise ValueError(f"{path} is corrupt, or is not a textonlib model") from error
    raise ValueError(
        f"{path} has format version {header['version']}, but only versions 1 to {FORMAT_VERSION} "
        "are supported; upgrade textonlib"
    )
