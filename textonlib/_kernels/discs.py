"""Sum a plane over discs of increasing radius, and fit a power law to the sums, in one pass."""

import math
from functools import cache

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import Lanes, bitcast, convert, load, maximum, prefetch, splat, store
from textonlib._utils.arrays import Array, allocate_aligned

#: Sums are clipped at this value, so that flat regions have a finite logarithm.
_MIN_SUM = 1e-6
_BLOCK_WIDTH = 32
_BLOCK_HEIGHT = 160
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_MANTISSA_BITS = 23
_MANTISSA_MASK = 2**_MANTISSA_BITS - 1
_LOG_2 = math.log(2)
#: The least-squares weight of each radius in the slope, and in the intercept. Numba knows the
#: length of a tuple, so it unrolls the loops over radii.
FitWeights = tuple[tuple[float, ...], ...]


@cache
def _plan_discs(max_radius: int) -> tuple[Array, FitWeights]:
    """Return the offset of each row of each disc in the run sums, and the weights of the fit."""
    radii = range(1, max_radius + 1)
    runs = [(max_radius + y, math.isqrt(r * r - y * y)) for r in radii for y in range(-r, r + 1)]
    inverse = np.linalg.pinv(np.column_stack([np.log(radii), np.ones(max_radius)]))
    weights = tuple(tuple(row) for row in inverse.round(12).astype(np.float32).tolist())
    return np.array(runs) @ (max_radius + 1, 1) * _BLOCK_WIDTH, weights


class PowerLawFitter:
    """Fits the power law to float32 planes of one `shape`, reusing its buffers."""

    def __init__(self, shape: tuple[int, ...], max_radius: int) -> None:
        margin = 2 * max_radius
        self.output_shape = shape[0] - margin, shape[1] - margin
        height, width = self.output_shape
        self._offsets, self._weights = _plan_discs(max_radius)
        self._out = np.empty((2, height, max(width, _BLOCK_WIDTH)), np.float32)
        sums_shape = (_BLOCK_HEIGHT + margin, max_radius + 1, _BLOCK_WIDTH)
        self._run_sums = allocate_aligned(sums_shape, np.float32)
        self._padded = np.zeros((shape[0], _BLOCK_WIDTH + margin), np.float32)

    def fit(self, measure: Array) -> Array:
        """Return the slope and intercept as (2, H', W'); the next call may overwrite them."""
        width = self.output_shape[1]
        if width < _BLOCK_WIDTH:
            self._padded[:, : measure.shape[1]] = measure
            measure = self._padded
        _fit_blocks(measure, self._offsets, self._weights, self._run_sums, self._out)
        return self._out if width >= _BLOCK_WIDTH else self._out[..., :width].copy()


@compile_inline
def _compute_log(x: Lanes) -> Lanes:
    """Return natural logarithms to float32 precision, as 2 artanh((m - 1) / (m + 1)) + e log 2."""
    shifted = bitcast(x, np.int32) - _SQRT_HALF_BITS
    mantissa = bitcast((shifted & _MANTISSA_MASK) + _SQRT_HALF_BITS, np.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2
    return series * ratio + convert(shifted >> _MANTISSA_BITS, np.float32) * _LOG_2


@compile_inline
def _prefetch_next_block(plane: Array, offset: int) -> None:
    prefetch(plane, offset + _BLOCK_WIDTH + 15)
    prefetch(plane, offset + _BLOCK_WIDTH + 31)


@compile_kernel
def _fit_blocks(
    measure: Array, offsets: Array, weights: FitWeights, run_sums: Array, out: Array
) -> None:
    """Fill `out` block by block. ``run_sums[y, j]`` sums 2 j + 1 adjacent pixels of row y."""
    _, height, width = out.shape
    max_radius = len(weights[0])
    stride = (max_radius + 1) * _BLOCK_WIDTH
    for top in range(0, height, _BLOCK_HEIGHT):
        for left in range(0, width, _BLOCK_WIDTH):
            x = min(left, width - _BLOCK_WIDTH)
            for y in range(-2 * max_radius, min(_BLOCK_HEIGHT, height - top)):
                centre = (top + y + 2 * max_radius) * measure.shape[1] + x + max_radius
                _prefetch_next_block(measure, centre + max_radius)
                run_sum = load(measure, centre, _BLOCK_WIDTH)
                store(run_sums, (y + 2 * max_radius) * stride, run_sum)
                for j in range(1, max_radius + 1):
                    left_pixels = load(measure, centre - j, _BLOCK_WIDTH)
                    run_sum += left_pixels + load(measure, centre + j, _BLOCK_WIDTH)
                    store(run_sums, (y + 2 * max_radius) * stride + j * _BLOCK_WIDTH, run_sum)
                if y < 0:
                    continue
                slope = splat(np.float32(0), _BLOCK_WIDTH)
                intercept = splat(np.float32(0), _BLOCK_WIDTH)
                for r in range(1, max_radius + 1):
                    mass = load(run_sums, y * stride + offsets[np.uintp(r * r - 1)], _BLOCK_WIDTH)
                    for i in range(r * r, r * r + 2 * r):
                        mass += load(run_sums, y * stride + offsets[np.uintp(i)], _BLOCK_WIDTH)
                    log_mass = _compute_log(maximum(mass, _MIN_SUM))
                    slope += log_mass * weights[0][r - 1]
                    intercept += log_mass * weights[1][r - 1]
                for row, values in ((top + y, slope), (height + top + y, intercept)):
                    _prefetch_next_block(out, row * width + x)
                    store(out, row * width + x, values)
