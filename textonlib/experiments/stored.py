"""Stored intermediates, from which the tables can be recomputed without the images.

For Guo et al. they are the order of each image's neighbours. For Southam and Harvey they are the
features. Neither is sufficient to reconstruct an image. Each file is NPY or JSON, compressed as xz.
"""

import io
import json
import lzma
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from textonlib._utils.arrays import Array
from textonlib._utils.output import write_atomically
from textonlib._utils.paths import ROOT
from textonlib.datasets import Database
from textonlib.io import ImageSequence

STORED_DIRECTORY = ROOT / "data" / "stored"


def compress_neighbours(order: Array, class_size: int) -> Array:
    """Reduce the result of `sort_neighbours` to the part that can affect a prediction.

    A split selects the same within-class indices from every class of `class_size` images. So a
    neighbour matters only if it is the nearest one with its within-class index, and the order does
    not matter within a run of consecutive neighbours of one class.

    The result is uint8 with shape (2, n_images, class_size). For each within-class index, it holds
    the run number and the class of the nearest neighbour.
    """
    image_count = len(order)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(image_count, dtype=order.dtype), axis=1)
    class_ranks = ranks.reshape(image_count, -1, class_size)
    classes = class_ranks.argmin(axis=1)
    index_order = class_ranks.min(axis=1).argsort(axis=1)
    sorted_classes = np.take_along_axis(classes, index_order, axis=1)
    is_run_start = np.diff(sorted_classes, prepend=sorted_classes[:, :1]) != 0
    runs = np.empty_like(classes)
    np.put_along_axis(runs, index_order, is_run_start.cumsum(axis=1), axis=1)
    return np.array([runs, classes], np.uint8)


def expand_neighbours(compressed: Array) -> Array:
    """Return an order that gives the same predictions as the input of `compress_neighbours`."""
    runs, classes = compressed
    class_size = runs.shape[1]
    indices = classes.astype(np.uint32) * class_size + np.arange(class_size, dtype=np.uint32)
    return np.take_along_axis(indices, runs.argsort(axis=1, kind="stable"), axis=1)


def _get_path(directory: str, name: str, extension: str = "npy") -> Path:
    stem = re.sub("[^a-z0-9]+", "_", name.lower())
    return STORED_DIRECTORY / directory / f"{stem}.{extension}.xz"


def _decompress_file(path: Path) -> bytes:
    try:
        return lzma.decompress(path.read_bytes())
    except lzma.LZMAError:
        raise ValueError(f"{path} is corrupt; reinstall textonlib") from None


def read_array(directory: str, name: str) -> Array:
    """Read the array of a row (`directory` is a database name) or a table ("scores")."""
    return np.asarray(np.load(io.BytesIO(_decompress_file(_get_path(directory, name)))))


def write_array(directory: str, name: str, array: Array) -> None:
    """Write the file that `read_array` reads."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    write_atomically(_get_path(directory, name), lzma.compress(buffer.getvalue()))


def get_short_name(path: str) -> str:
    """Return an image's parent directory and file name, which are the same on every machine."""
    return "/".join(Path(path).parts[-2:])


def write_metadata(database: Database) -> None:
    """Store everything about `database` except its pixels."""
    fields = {
        "description": database.description,
        "status": database.status,
        "comparable": database.comparable,
        "classes": database.classes,
        "labels": database.labels.tolist(),
        "names": [get_short_name(name) for name in database.names],
        "problems": database.problems and np.array(database.problems, int).tolist(),
        "regions": database.regions is not None,
    }
    content = lzma.compress(json.dumps(fields).encode())
    write_atomically(_get_path(database.name, "outline", "json"), content)


def _raise_missing_image(name: str) -> NoReturn:
    raise FileNotFoundError(f"{name} is not stored; reading it needs the database, passed as data=")


def read_metadata(name: str) -> Database:
    """Return the stored database `name`. Reading one of its images raises FileNotFoundError."""
    fields = json.loads(_decompress_file(_get_path(name, "outline", "json")))
    images = ImageSequence(fields["names"], _raise_missing_image)
    fields["problems"] = fields["problems"] and tuple(np.array(fields["problems"], bool))
    fields["regions"] = images if fields["regions"] else None
    return Database(name, images=images, **fields)


def write_scores(table: str, scores: Sequence[Array]) -> None:
    """Store the scores of each entry of `table`, padded to one length with NaN."""
    padded = np.full((len(scores), max(map(len, scores))), np.nan, np.float32)
    for row, entry_scores in zip(padded, scores, strict=True):
        row[: len(entry_scores)] = entry_scores
    write_array("scores", table, padded)


def read_scores(table: str) -> list[Array]:
    """Return the scores of each entry of `table`."""
    return [row[~np.isnan(row)].astype(float) for row in read_array("scores", table)]
