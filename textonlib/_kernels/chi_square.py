"""Pairwise chi-square distances in float32, with a summation order that is the same everywhere."""

import math

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._utils.arrays import Array, allocate_aligned

#: Added to every bin, relative to the largest bin, so that empty bins need no branch.
_EPSILON = np.float32(1e-18)
#: A row is compared with a block of this many rows and bins at once, which fits in the L1 cache.
_BLOCK_ROWS = 128
_BLOCK_BINS = 64
_VECTOR_SIZE = 32
#: Both 2 ** exponent and its reciprocal are normal float64 numbers up to this exponent.
_MAX_EXPONENT = 1020


def compute_pairwise_chi_square(X: Array, Y: Array | None) -> Array:
    """Return the float64 distances between the rows of `X` and those of `Y`, by default `X`."""
    if Y is not None and len(X) > len(Y):
        return compute_pairwise_chi_square(Y, X).T.copy()
    is_symmetric = Y is None
    X = _require_floats(X)
    Y = X if Y is None else _require_floats(Y)
    # The scale is a power of two, so that a distance does not depend on the other rows.
    _, exponent = math.frexp(max(X.max(), Y.max()))
    scale = 2.0 ** min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT)
    distances = np.zeros((len(X), len(Y)))
    scratch = allocate_aligned((_BLOCK_BINS + 2, _BLOCK_ROWS), np.float32)
    _accumulate_terms(X, Y, is_symmetric, scale, scratch, distances)
    return distances


def _require_floats(matrix: Array) -> Array:
    """Return a contiguous, aligned, writeable array: float32 if `matrix` is, else float64."""
    return np.require(matrix, np.float32 if matrix.dtype == np.float32 else float, ["C", "A", "W"])


@compile_inline
def _add_two_terms(x0: float, y0: float, x1: float, y1: float) -> float:
    """Return (x0 - y0)² / (x0 + y0) + (x1 - y1)² / (x1 + y1), with one division."""
    sum0 = x0 + y0
    sum1 = x1 + y1
    return ((x0 - y0) * (x0 - y0) * sum1 + (x1 - y1) * (x1 - y1) * sum0) / (sum0 * sum1)


@compile_inline
def _scale_bins(bins: Array, scale: float, out: Array) -> None:
    for i in range(len(bins)):
        out[i] = np.float32(bins[i] * (1 / scale)) + _EPSILON
    out[len(bins) :] = _EPSILON


@compile_kernel
def _accumulate_terms(
    X: Array, Y: Array, is_symmetric: bool, scale: float, scratch: Array, out: Array
) -> None:
    """Add every term to `out`. The inner loop, over rows of `Y`, vectorises without reordering."""
    y_bins = scratch[:_BLOCK_BINS]
    x_bins = scratch[_BLOCK_BINS, :_BLOCK_BINS]
    sums = scratch[_BLOCK_BINS + 1]
    y_bins[:] = _EPSILON
    for first_row in range(0, len(Y), _BLOCK_ROWS):
        block = Y[first_row : first_row + _BLOCK_ROWS]
        lane_count = len(block) + -len(block) % _VECTOR_SIZE
        for first_bin in range(0, X.shape[1], _BLOCK_BINS):
            for j in range(len(block)):
                _scale_bins(block[j, first_bin : first_bin + _BLOCK_BINS], scale, y_bins[:, j])
            for i in range(first_row + len(block) if is_symmetric else len(X)):
                _scale_bins(X[i, first_bin : first_bin + _BLOCK_BINS], scale, x_bins)
                sums[:] = 0
                for bin_index in range(0, min(_BLOCK_BINS, X.shape[1] - first_bin), 2):
                    x0 = x_bins[bin_index]
                    y0 = y_bins[bin_index]
                    x1 = x_bins[bin_index + 1]
                    y1 = y_bins[bin_index + 1]
                    for j in range(lane_count):
                        sums[j] += _add_two_terms(x0, y0[j], x1, y1[j])
                distances = out[i, first_row:]
                for j in range(len(block)):
                    distances[j] += sums[j] * scale
        for i in range(first_row if is_symmetric else 0):
            for j in range(first_row, first_row + len(block)):
                out[j, i] = out[i, j]
