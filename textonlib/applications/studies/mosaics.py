"""Synthetic texture mosaics, ground truth for the scenes, and recorded segmentation scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array
from textonlib.datasets.database import Database
from textonlib.experiments.recorded import DATA_DIRECTORY

#: Written by ``python -m benchmarks.maps``.
RESULTS_PATH = DATA_DIRECTORY / "maps.csv"
MOSAIC_SIZE = 480
#: The radius of a scribble, and its minimum distance from the region boundary, in pixels.
_SCRIBBLE_RADIUS = 14
_SCRIBBLE_MARGIN = 8


class MosaicPair(NamedTuple):
    """A training mosaic with scribbles, and a test mosaic of the same textures with its labels."""

    train: Array
    scribbles: Array
    test: Array
    truth: Array


def make_regions(region_count: int, rng: np.random.Generator, size: int = MOSAIC_SIZE) -> Array:
    """Return a warped Voronoi partition, numbered from 1; no area is under half the mean."""
    warp = [ndimage.zoom(rng.normal(0, size / 80, (8, 8)), size / 8) for _ in range(2)]
    y, x = np.indices((size, size)) + warp
    while True:
        centres = rng.uniform(0, size, (region_count, 2))
        regions = np.argmin([np.hypot(y - row, x - column) for row, column in centres], axis=0)
        if 2 * region_count * np.bincount(regions.ravel(), minlength=region_count).min() > size**2:
            return np.asarray(regions + 1, np.uint8)


def fill_regions(textures: Sequence[Array], regions: Array) -> Array:
    """Fill each region from its texture, standardised to mean 128 and standard deviation 36."""
    image = np.zeros(regions.shape)
    for class_number, texture in enumerate(textures, 1):
        mask = regions == class_number
        image[mask] = standardise_image(texture[: mask.shape[0], : mask.shape[1]][mask])
    return np.rint(128 + 36 * image).clip(0, 255).astype(np.uint8)


def draw_scribbles(regions: Array, rng: np.random.Generator, scribbles_per_class: int = 3) -> Array:
    """Return a label image with disc-shaped scribbles at random coordinates in each region."""
    scribbles = np.zeros_like(regions)
    y, x = np.indices(regions.shape)
    for class_number in range(1, regions.max() + 1):
        distances = ndimage.distance_transform_edt(np.pad(regions == class_number, 1))[1:-1, 1:-1]
        centres = np.argwhere(distances > _SCRIBBLE_RADIUS + _SCRIBBLE_MARGIN)
        for row, column in rng.choice(centres, scribbles_per_class):
            scribbles[np.hypot(y - row, x - column) <= _SCRIBBLE_RADIUS] = class_number
    return scribbles


def make_mosaic_pair(
    textures: Sequence[Array], rng: np.random.Generator, scribbles_per_class: int = 3
) -> MosaicPair:
    """Make a training mosaic from each texture's top left, and a test one from its bottom right."""
    train_regions = make_regions(len(textures), rng)
    test_regions = make_regions(len(textures), rng)
    scribbles = draw_scribbles(train_regions, rng, scribbles_per_class)
    test_textures = [texture[-MOSAIC_SIZE:, -MOSAIC_SIZE:] for texture in textures]
    test = fill_regions(test_textures, test_regions)
    return MosaicPair(fill_regions(textures, train_regions), scribbles, test, test_regions)


def get_scene_label_images(scenes: Database) -> list[Array]:
    """Return a uint8 label image for each photograph: n for ``scenes.classes[n - 1]``, or 0."""
    assert scenes.regions is not None
    class_numbers = iter(scenes.labels + 1)
    label_images = []
    for regions in scenes.regions:
        lookup_table = [0] + [next(class_numbers) for _ in range(regions.max() + 1)]
        label_images.append(np.array(lookup_table, np.uint8)[regions + 1])
    return label_images


def load_recorded_scores(job: str) -> pd.DataFrame:
    """Return the recorded percentages of a benchmark `job`, with one column per method."""
    rows = pd.read_csv(RESULTS_PATH).query("job == @job")
    table = rows.pivot_table("score", "measure", "method", sort=False)
    return table.reset_index().rename_axis(columns=None)
