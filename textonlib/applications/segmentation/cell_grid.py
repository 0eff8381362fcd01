"""Tiles with halos, and the grid of square cells on which class scores are computed."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from textonlib._kernels import cells as kernels
from textonlib._utils.arrays import Array

Box = tuple[slice, slice]
#: The width of a window, in cells.
CELLS_PER_WINDOW = 4
#: The iteration count of `denoise_scores`, which is also its radius in cells.
DENOISING_ITERATIONS = 32
#: The radius of the Gaussian kernel of `compute_local_means`, in standard deviations.
_TRUNCATE = 2.5
#: Tiles start at multiples of this many pixels, so that they split no cell or window.
_ALIGNMENT = 64


class Tile(NamedTuple):
    """A rectangle of an image, and the halo on which its results depend."""

    core: Box
    padded: Box  #: The core and its halo.
    core_in_padded: Box


def make_tiles(shape: tuple[int, ...], tile_size: int, halo: int) -> list[Tile]:
    """Partition an image into tiles; `tile_size` and `halo` are in pixels, and are rounded up."""
    tile_size = math.ceil(tile_size / _ALIGNMENT) * _ALIGNMENT
    halo = math.ceil(halo / _ALIGNMENT) * _ALIGNMENT

    def split_axis(length: int) -> Iterator[tuple[slice, slice, slice]]:
        step = length if length <= tile_size + 2 * halo else tile_size
        for start in range(0, length, step):
            stop = min(start + step, length)
            first = max(start - halo, 0)
            yield slice(start, stop), slice(first, stop + halo), slice(start - first, stop - first)

    pairs = product(split_axis(shape[0]), split_axis(shape[1]))
    return [Tile._make(zip(rows, columns, strict=True)) for rows, columns in pairs]


def get_grid_shape(shape: tuple[int, ...], cell_size: int) -> tuple[int, int]:
    """Return the shape of the cell grid that covers an image of this `shape`."""
    return math.ceil(shape[0] / cell_size), math.ceil(shape[1] / cell_size)


def sum_cells(image: Array, cell_size: int) -> Array:
    """Return the float64 sum of the pixels in each cell of a 2-D `image`."""
    sums = np.zeros(get_grid_shape(image.shape, cell_size))
    kernels.accumulate_pixels(np.ascontiguousarray(image), cell_size, sums)
    return sums


def upsample_bilinear(cells: Array, cell_size: int, box: Box) -> Array:
    """Interpolate a 2-D grid of `cells` at the pixels of `box`."""
    for span in reversed(box):  # Each pass transposes, so the second restores the axis order.
        out = np.empty((span.stop - span.start, len(cells)), cells.dtype)
        kernels.interpolate_rows(np.ascontiguousarray(cells.T), cell_size, span.start, out)
        cells = out
    return cells


def upsample_nearest(cells: Array, cell_size: int, shape: tuple[int, ...]) -> Array:
    """Return an image of this `shape` in which each pixel has the value of its cell."""
    rows = cells.repeat(cell_size, axis=1)[:, : shape[1]]
    return np.ascontiguousarray(rows.repeat(cell_size, axis=0)[: shape[0]])


def get_kernel_radius(sigma: float) -> int:
    """Return the radius of `compute_local_means`, in cells."""
    return int(_TRUNCATE * sigma + 0.5)


def compute_local_means(sums: Array, pixel_counts: Array, sigma: float) -> Array:
    """Return the Gaussian-weighted mean of the pixels around each cell, or 0 if there are none."""
    sums = ndimage.gaussian_filter(sums, sigma, truncate=_TRUNCATE, axes=(-2, -1))
    counts = ndimage.gaussian_filter(pixel_counts, sigma, truncate=_TRUNCATE, axes=(-2, -1))
    return np.asarray(np.divide(sums, counts, out=np.zeros_like(sums), where=counts > 0))


def denoise_scores(scores: Array, pixel_counts: Array, strength: float) -> Array:
    """Apply total variation denoising to (n_classes, rows, columns) scores.

    No value propagates through a cell whose pixel count is 0.
    """
    is_connected = pixel_counts > 0
    is_connected[:-1] &= pixel_counts[1:] > 0
    is_connected[:, :-1] &= pixel_counts[:, 1:] > 0
    weights = is_connected * np.float32(strength)
    denoised = np.empty(scores.shape, np.float32)
    for noisy, out in zip(np.ascontiguousarray(scores, np.float32), denoised, strict=True):
        scratch = np.zeros((3, noisy.shape[0] + 1, noisy.shape[1] + 1), np.float32)
        kernels.denoise_total_variation(noisy, weights, DENOISING_ITERATIONS, scratch, out)
    return denoised


def find_best_classes(score_images: Iterator[Array]) -> Array:
    """Return the uint8 class number with the highest score, holding two score images at a time."""
    best_scores = next(score_images).copy()
    best_classes = np.ones(best_scores.shape, np.uint8)
    for class_number, scores in enumerate(score_images, 2):
        np.maximum(best_classes, (scores > best_scores) * np.uint8(class_number), out=best_classes)
        np.maximum(best_scores, scores, out=best_scores)
    return best_classes
