"""Extrapolation of an image beyond its mask, by reflection."""

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array


def get_bounding_box(valid_mask: Array) -> tuple[slice, slice]:
    """Return the row and column slices of the smallest rectangle around the valid pixels."""
    rows = np.flatnonzero(valid_mask.any(axis=1))
    columns = np.flatnonzero(valid_mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def reflect_across_mask(image: Array, valid_mask: Array) -> Array:
    """Replace each invalid pixel by its reflection in the nearest edge of the mask.

    For a rectangular mask this is NumPy's symmetric padding. If the reflection is also invalid,
    the nearest valid pixel is used.
    """
    if valid_mask.all() or not valid_mask.any():
        return image
    from scipy.ndimage import distance_transform_edt  # Slow to import, and only masks need it.

    nearest = distance_transform_edt(~valid_mask, return_distances=False, return_indices=True)
    out = image.copy()
    _fill_invalid_pixels(np.ascontiguousarray(valid_mask), nearest, out)
    return out


@compile_kernel
def _fill_invalid_pixels(valid_mask: Array, nearest: Array, image: Array) -> None:
    height, width = image.shape
    for y in range(height):
        for x in range(width):
            if not valid_mask[y, x]:
                i = nearest[0, y, x]
                j = nearest[1, y, x]
                row = 2 * i - y + np.sign(y - i)
                column = 2 * j - x + np.sign(x - j)
                is_valid = 0 <= row < height and 0 <= column < width and valid_mask[row, column]
                image[y, x] = image[row, column] if is_valid else image[i, j]
