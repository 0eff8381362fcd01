"""Outex test suites: a directory of images, and lists that define splits ("problems")."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.datasets.class_directories import list_image_files
from textonlib.datasets.database import Database
from textonlib.datasets.registry import DATABASES
from textonlib.datasets.sampling import draw_random_splits
from textonlib.io import ImageSequence

_PROBLEM_COUNT = 100  #: In Outex_TC_00000.


def _read_list(path: Path, field_count: int) -> list[list[str]]:
    """Read a list whose first line is the number of entries."""
    rows = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not rows or rows[0] != [str(len(rows) - 1)]:
        raise ValueError(f"{path} must begin with the number of entries that follow")
    for row in rows[1:]:
        if len(row) < field_count or not all(field.isdecimal() for field in row[1:field_count]):
            raise ValueError(f"{path}: {' '.join(row)!r} is not a name and a class number")
    return [row[:field_count] for row in rows[1:]]


def load_outex_suite(directory: Path, name: str, *, training_only: bool = False) -> Database:
    """Load any Outex classification suite, or only its training images.

    A listed image is found by its stem, so ``.ras`` and ``.bmp`` copies both load.
    """
    problems = [directory / row[0] for row in _read_list(directory / "problems.txt", 1)]
    parts = []  # For training and then testing: each problem's class numbers, by image stem.
    for list_name in ["train.txt"] if training_only else ["train.txt", "test.txt"]:
        lists = [_read_list(problem / list_name, 2) for problem in problems]
        parts.append([{Path(file).stem: int(label) for file, label in rows} for rows in lists])
    listed = {stem: label for part in parts for images in part for stem, label in images.items()}
    paths = {path.stem: path for path in list_image_files(directory / "images")}
    stems = sorted(listed.keys() & paths.keys())
    masks = [np.array([[stem in images for stem in stems] for images in part]) for part in parts]
    if not all(mask.any(axis=1).all() for mask in masks):
        raise FileNotFoundError(f"{directory} has only {len(stems)} of its {len(listed)} images")
    class_names = {int(row[1]): row[0] for row in _read_list(problems[0] / "classes.txt", 2)}
    class_numbers, labels = np.unique([listed[stem] for stem in stems], return_inverse=True)
    is_complete = len(stems) == len(listed)
    title = directory.name.replace("_", " ", 1)
    return Database(
        name,
        title if is_complete else f"{title} (partial: {len(stems)} of {len(listed)} images)",
        "complete" if is_complete else "partial",
        ImageSequence([paths[stem] for stem in stems]),
        labels,
        tuple(class_names.get(number, str(number)) for number in class_numbers),
        comparable=is_complete,
        problems=(masks[0], masks[-1]),
    )


def draw_half_splits(labels: Array, seed: int = 0) -> tuple[Array, Array]:
    """Return training and test masks like TC_00000's: 100 splits of each class into halves."""
    train_size = np.bincount(labels).min() // 2
    train_masks = draw_random_splits(labels, train_size, _PROBLEM_COUNT, seed=seed, shared=False)
    return train_masks, ~train_masks


def load_upright_outex(directory: Path) -> Database:
    """Load TC_00000 or, as a substitute, the unrotated images of TC_00010."""
    if directory.name == DATABASES["outex"].directories[0]:
        return load_outex_suite(directory, "outex")
    suite = load_outex_suite(directory, "outex", training_only=True)
    return replace(
        suite,
        description=f"{suite.description} upright (stand-in for TC_00000)",
        status="stand-in" if suite.comparable else "partial",
        problems=draw_half_splits(suite.labels),
    )
