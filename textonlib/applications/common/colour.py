"""Luminance and chromaticity, on a scale that does not depend on the dtype of the pixels."""

from functools import cache

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.common.intensity import get_dtype_range
from textonlib.io import LUMA

LUMINANCE_BIN_COUNT = 32
CHROMATICITY_BIN_COUNT = 20
#: Values are counted in bins this many times narrower, then interpolated between two bins.
_OVERSAMPLING = 8
#: Intensities are limited to this multiple of the white level, so that float32 cannot overflow.
MAX_RELATIVE_INTENSITY = 1e12


def infer_white_level(pixels: Array) -> float:
    """Return the white level that models of formats 1 and 2 infer from each image.

    It is the maximum of an 8-bit or 16-bit dtype. For other dtypes it is the first of 1, 255 and
    65535 that is at least half of the largest magnitude.

    >>> [infer_white_level(np.array([200], dtype)) for dtype in (np.uint8, np.uint16, float)]
    [255.0, 65535.0, 255.0]
    """
    dtype_range = get_dtype_range(pixels.dtype)
    if dtype_range is not None:
        return dtype_range[1]
    magnitude = max(float(pixels.max()), -float(pixels.min()))
    levels = (level for level in (1.0, 255.0) if magnitude <= 2 * level)
    return next(levels, max(65535.0, magnitude * (1 / MAX_RELATIVE_INTENSITY)))


def scale_bands(pixels: Array, white_level: float) -> Array:
    """Return an (H, W, n_bands) image as (n_bands, H, W) float32, divided by `white_level`."""
    bands = np.empty((pixels.shape[2], *pixels.shape[:2]), np.float32)
    working_dtype = np.result_type(pixels, np.float32)
    return np.divide(np.moveaxis(pixels, 2, 0), white_level, out=bands, dtype=working_dtype)


def compute_luminance(bands: Array) -> Array:
    """Return the (H, W) luma of three (H, W) bands, or the mean of any other number."""
    if len(bands) != 3:
        return np.asarray(bands.mean(axis=0))
    red, green, blue = bands
    return np.asarray(green + LUMA[0] * (red - green) + LUMA[2] * (blue - green))


def compute_opponent_colours(bands: Array, floor: Array | float) -> Array:
    """Return the (2, H, W) red-green and yellow-blue chromaticity, from -1 to 1 and 0 for grey.

    More than three (H, W) bands are first averaged into three. The differences are divided by the
    sum of the bands plus `floor`, which suppresses noise in dark pixels.
    """
    if len(bands) != 3:
        band_groups = np.array_split(bands, 3) if len(bands) > 3 else bands[[0, -1, -1], None]
        bands = np.array([group.mean(axis=0) for group in band_groups])
    red, green, blue = bands
    intensity = np.abs(bands).sum(axis=0) + np.float32(floor)
    return np.asarray(np.array([red - green, (red + green - 2 * blue) * 0.5]) / intensity)


def compute_luminance_histogram(luminance: Array) -> Array:
    """Return the normalised histogram of values from 0 (black) to 1 (white)."""
    weights = _get_interpolation_weights(LUMINANCE_BIN_COUNT)
    indices = _get_fine_bin_indices(luminance, LUMINANCE_BIN_COUNT)
    counts = np.bincount(indices.ravel(), minlength=weights.shape[1])
    return np.asarray(weights @ counts / luminance.size)


def compute_chromaticity_histogram(opponent_colours: Array) -> Array:
    """Return the flattened joint histogram of (2, n) opponent colours; it is finest near grey."""
    weights = _get_interpolation_weights(CHROMATICITY_BIN_COUNT)
    size = weights.shape[1]
    companded = np.arcsinh(20 * opponent_colours) * 0.15 + 0.5
    rows, columns = _get_fine_bin_indices(companded, CHROMATICITY_BIN_COUNT)
    counts = np.bincount((rows * size + columns).ravel(), minlength=size * size)
    return np.ravel(weights @ counts.reshape(size, size) @ weights.T / rows.size)


@cache
def _get_interpolation_weights(bin_count: int) -> Array:
    """Return the (bin_count, n_fine_bins) weights of linear interpolation."""
    fine_centres = np.arange((bin_count - 1) * _OVERSAMPLING + 1) / _OVERSAMPLING
    return np.maximum(0, 1 - np.abs(fine_centres - np.arange(bin_count)[:, None]))


def _get_fine_bin_indices(values: Array, bin_count: int) -> Array:
    return (values.clip(0, 1) * ((bin_count - 1) * _OVERSAMPLING) + 0.5).astype(np.intp)
