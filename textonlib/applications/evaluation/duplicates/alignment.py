"""Bring two images onto one pixel grid for comparison."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.io import to_grey

#: The eight flips and right-angle rotations, as (transpose, flip rows, flip columns).
TRANSFORMS = list(product((False, True), repeat=3))


def convert_to_grey(image: Array) -> Array:
    """Return `image` as one band, with masked pixels replaced by the mean of the others.

    Parameters
    ----------
    image : ndarray of shape (height, width) or (height, width, n_bands)

    Returns
    -------
    ndarray of shape (height, width)
    """
    if image.ndim == 3:
        image = to_grey(image) if image.shape[2] in (1, 3) else image.mean(axis=2)
    if np.ma.isMaskedArray(image):
        image = np.ma.filled(image.astype(np.float32), image.mean() if np.ma.count(image) else 0)
    return np.ascontiguousarray(image)


def apply_transform(image: Array, transform: Sequence[bool] | Array) -> Array:
    """Return a view of `image` with its last two axes transposed, then flipped.

    Parameters
    ----------
    image : ndarray of shape (..., height, width)
    transform : one of `TRANSFORMS`

    Returns
    -------
    ndarray of shape (..., height, width) or (..., width, height)
    """
    transposes, flips_rows, flips_columns = transform
    image = image.swapaxes(-1, -2) if transposes else image
    return image[..., :: -1 if flips_rows else 1, :: -1 if flips_columns else 1]


def resize_area(grey: Array, height: int, width: int) -> Array:
    """Resample `grey` by exact area averaging, which commutes with `apply_transform`.

    Pillow's box filter does not: it gives each input pixel wholly to one output pixel.

    Parameters
    ----------
    grey : ndarray of shape (input_height, input_width)
    height, width : int

    Returns
    -------
    ndarray of shape (height, width), float32
    """
    row_weights = _compute_area_weights(grey.shape[0], height)
    column_weights = _compute_area_weights(grey.shape[1], width)
    return np.asarray(row_weights @ grey.astype(float) @ column_weights.T, np.float32)


@lru_cache(maxsize=16)
def _compute_area_weights(input_size: int, output_size: int) -> Array:
    """Return the (output_size, input_size) fractions of output pixels that input pixels cover."""
    scale = input_size / output_size
    coverage = np.arange(output_size + 1)[:, None] * scale - np.arange(input_size)
    return np.asarray(np.diff(coverage.clip(0, 1), axis=0) / scale)
