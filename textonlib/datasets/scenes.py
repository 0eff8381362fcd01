"""Photographs with label images, in which each colour marks a class."""

from pathlib import Path

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.datasets.class_directories import list_image_files
from textonlib.datasets.database import Database
from textonlib.io import ImageSequence, read_image

#: The classes of MSRC v2 that the Outex natural scenes also have.
MSRC_COLOURS = {
    "sky": (128, 128, 128),
    "tree": (128, 128, 0),
    "grass": (0, 128, 0),
    "road": (128, 64, 128),
    "building": (128, 0, 0),
}
#: A class forms a region in a photograph if it covers at least this many pixels.
MIN_REGION_PIXELS = 2000
#: A photograph is used if it has at least this many regions.
MIN_REGION_COUNT = 3


def _read_region_masks(path: Path) -> dict[int, Array]:
    """Return the (H, W) mask of each region of a label image, by class index."""
    bands = np.moveaxis(np.asarray(read_image(path, channel="all")), 2, 0).copy()
    masks = [(bands == np.reshape(rgb, (3, 1, 1))).all(axis=0) for rgb in MSRC_COLOURS.values()]
    return {label: mask for label, mask in enumerate(masks) if mask.sum() >= MIN_REGION_PIXELS}


def _read_region_map(path: Path) -> Array:
    """Return the (H, W) int16 region indices of a label image, with -1 elsewhere."""
    masks = list(_read_region_masks(path).values())
    return np.select(masks, np.arange(len(masks), dtype=np.int16), np.int16(-1))


def load_scenes(directory: Path) -> Database:
    """Load ``Images/NAME.*`` with ``GroundTruth/NAME_GT.*``, the layout of MSRC v2."""
    truth_paths = {path.stem: path for path in list_image_files(directory / "GroundTruth")}
    label_paths = {}
    labels: list[int] = []
    for path in list_image_files(directory / "Images"):
        truth_path = truth_paths.get(f"{path.stem}_GT")
        if truth_path is None:
            raise ValueError(f"{path} has no label image {path.stem}_GT in GroundTruth")
        region_labels = list(_read_region_masks(truth_path))
        if len(region_labels) >= MIN_REGION_COUNT:
            label_paths[path] = truth_path
            labels += region_labels
    if not labels:
        raise ValueError(f"no photograph in {directory} has {MIN_REGION_COUNT} labelled regions")
    return Database(
        "scenes",
        "MSRC v2 (stand-in for the Outex scenes)",
        "stand-in",
        ImageSequence(list(label_paths)),
        np.array(labels),
        tuple(MSRC_COLOURS),
        regions=ImageSequence(list(label_paths.values()), _read_region_map),
    )
