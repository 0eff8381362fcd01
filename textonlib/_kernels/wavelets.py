"""Filtering, inpainting and magnitude statistics for the dual-tree complex wavelet transform."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from textonlib._kernels.jit import compile_kernel
from textonlib._kernels.mirror import reflect_across_mask
from textonlib._kernels.separable import combine_rows, transpose_planes
from textonlib._utils.arrays import Array

_INPAINTING_TAPS = np.array([[-1, 4, 10, 4, -1]], np.float32) / 16
_INPAINTING_ITERATIONS = 6


def filter_columns(bands: Array, filters: Sequence[tuple[Array, Array]]) -> Array:
    """Apply each (source rows, weights) filter of `combine_rows` to (n, H, W) float32 bands.

    The result has shape (len(filters) × n, H', W), with the filter as the slower index.
    """
    out = np.empty((len(filters), len(bands), len(filters[0][0]), bands.shape[2]), np.float32)
    for (source_rows, weights), filtered in zip(filters, out, strict=True):
        combine_rows(bands, source_rows, weights, filtered)
    return out.reshape(-1, *out.shape[2:])


def inpaint_image(image: Array, valid_mask: Array) -> Array:
    """Fill the invalid pixels of a float32 image by reflection, and smooth away their detail."""
    filters = []
    tap_count = _INPAINTING_TAPS.size
    for length in image.shape:
        indices = np.pad(np.arange(length), tap_count // 2, "symmetric")
        filters.append((sliding_window_view(indices, tap_count).copy(), _INPAINTING_TAPS))
    filled = reflect_across_mask(image, valid_mask)[None].copy()  # It must be contiguous.
    for _ in range(_INPAINTING_ITERATIONS):
        for axis_filter in filters:
            filled = transpose_planes(filter_columns(filled, [axis_filter]))
        np.copyto(filled, image, where=valid_mask)
    return filled[0]


def compute_magnitude_statistics(bands: Array, weights: Array | None) -> Array:
    """Return the (n, 2, 2) mean and standard deviation of two complex orientations per band.

    Each 2 × 2 block [[a, b], [c, d]] of the (n, H, W) `bands` gives the coefficients
    (a - d + i (b + c)) / √2 and (a + d + i (b - c)) / √2. `weights` has one value per block.
    """
    out = np.empty((len(bands), 2, 2))
    _accumulate_magnitudes(bands, weights, np.empty((4, bands.shape[2] // 2)), out)
    return out


@compile_kernel
def _accumulate_magnitudes(bands: Array, weights: Array | None, sums: Array, out: Array) -> None:
    height = bands.shape[1] // 2
    width = bands.shape[2] // 2
    total_weight = height * width if weights is None else weights.sum()
    for band in range(len(bands)):
        sums[:] = 0
        for y in range(height):
            upper = bands[band, 2 * y]
            lower = bands[band, 2 * y + 1]
            for x in range(width):
                a = upper[2 * x]
                b = upper[2 * x + 1]
                c = lower[2 * x]
                d = lower[2 * x + 1]
                first = np.float64(np.sqrt((a - d) * (a - d) + (b + c) * (b + c)))
                second = np.float64(np.sqrt((a + d) * (a + d) + (b - c) * (b - c)))
                weight = 1.0 if weights is None else weights[y, x]
                sums[0, x] += weight * first
                sums[1, x] += weight * second
                sums[2, x] += weight * first * first
                sums[3, x] += weight * second * second
        for orientation in range(2):
            mean = sums[orientation].sum() / total_weight
            mean_square = sums[orientation + 2].sum() / total_weight
            out[band, orientation, 0] = mean * 0.5**0.5
            out[band, orientation, 1] = np.sqrt(max(mean_square - mean * mean, 0) / 2)
