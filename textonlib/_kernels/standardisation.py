"""Standardisation of an image's mean and standard deviation."""

import numpy as np
from numpy.typing import DTypeLike

from textonlib._kernels.jit import compile_kernel
from textonlib._kernels.simd import convert, load, reduce_sum, splat
from textonlib._utils.arrays import Array

#: The mean and the standard deviation of the grey levels of Outex images.
_OUTEX_MEAN = 128
_OUTEX_STD = 20.0
#: Added before truncation. The excess over 0.5 keeps rounding error from deciding a tie.
_ROUNDING_OFFSET = 0.5 + 1e-9
_MAX_LEVEL_COUNT = 2**16
_CHUNK_SIZE = 4096
_LANE_COUNT = 8


def restore_integer_levels(image: Array, valid_mask: Array | None = None) -> Array:
    """Return a float32 image as uint16 if its values are evenly spaced, up to rounding error.

    Rounding ``pixels / 255`` to float32 breaks ties such as ``a - c == c - b``, on which binary
    codes depend. Any other image is returned unchanged. Invalid pixels are ignored, and set to 0.
    """
    if valid_mask is not None:
        return _scatter_values(restore_integer_levels(image[valid_mask]), valid_mask, 0)
    if image.dtype != np.float32:
        return image
    levels = np.unique(image).astype(np.float64)
    if not 2 < len(levels) <= _MAX_LEVEL_COUNT:
        return image
    gaps = np.diff(levels)
    step = gaps.sum() / np.rint(gaps / gaps.min()).sum()
    offsets = (levels - levels[0]) / step
    max_error = np.abs(offsets - np.rint(offsets)).max() * step
    tolerance = 4 * float(np.finfo(np.float32).eps) * np.abs(levels).max()
    if offsets[-1] > _MAX_LEVEL_COUNT - 0.5 or max_error > tolerance:
        return image
    return np.rint((image - levels[0]) / step).astype(np.uint16)


def standardise_image(
    image: Array, dtype: DTypeLike = np.float64, valid_mask: Array | None = None
) -> Array:
    """Return a copy with mean 0 and standard deviation 1, or zeros if the image is constant.

    Invalid pixels are ignored, and set to 0.
    """
    if valid_mask is not None:
        return _scatter_values(standardise_image(image[valid_mask], dtype), valid_mask, 0)
    return _rescale_image(image, dtype, 0.0, 1.0, (-np.inf, np.inf))


def quantise_grey_levels(image: Array, valid_mask: Array | None = None) -> Array:
    """Return a uint8 copy with mean 128 and standard deviation 20, as in Outex.

    Invalid pixels are ignored, and set to 128.
    """
    if valid_mask is not None:
        return _scatter_values(quantise_grey_levels(image[valid_mask]), valid_mask, _OUTEX_MEAN)
    return _rescale_image(image, np.uint8, _OUTEX_MEAN + _ROUNDING_OFFSET, _OUTEX_STD, (0.0, 255.0))


def _scatter_values(values: Array, valid_mask: Array, fill_value: int) -> Array:
    out = np.full(valid_mask.shape, fill_value, values.dtype)
    out[valid_mask] = values
    return out


def _rescale_image(
    image: Array, dtype: DTypeLike, mean: float, std: float, limits: tuple[float, float]
) -> Array:
    pixels = np.require(restore_integer_levels(image), None, ["C", "W"]).ravel()
    low = float(pixels.min())
    span = float(pixels.max()) - low or 1.0
    out = np.empty(image.shape, dtype)
    _rescale_pixels(pixels, low, span, mean, std, limits, out.ravel())
    return out


@compile_kernel
def _rescale_pixels(
    pixels: Array,
    low: float,
    span: float,
    mean: float,
    std: float,
    limits: tuple[float, float],
    out: Array,
) -> None:
    """Write `pixels` with the given `mean` and `std` to `out`, clipped to `limits`.

    Mapping to [0, 1] first prevents overflow, and summing in chunks limits rounding error.
    """
    vector_end = len(pixels) - len(pixels) % _LANE_COUNT
    total = square_total = 0.0
    for start in range(0, vector_end, _CHUNK_SIZE):
        sums = square_sums = splat(0.0, _LANE_COUNT)
        for i in range(start, min(start + _CHUNK_SIZE, vector_end), _LANE_COUNT):
            fractions = (convert(load(pixels, i, _LANE_COUNT), np.float64) - low) / span
            sums += fractions
            square_sums += fractions * fractions
        total += reduce_sum(sums)
        square_total += reduce_sum(square_sums)
    for i in range(vector_end, len(pixels)):
        fraction = (pixels[i] - low) / span
        total += fraction
        square_total += fraction * fraction
    centre = total / len(pixels)
    gain = std / (np.sqrt(square_total / len(pixels) - centre * centre) or 1)
    for i in range(len(pixels)):
        value = ((pixels[i] - low) / span - centre) * gain + mean
        out[i] = min(max(value, limits[0]), limits[1])
