"""Compare each pixel with samples on a circle around it, for all local binary patterns.

The kernels treat a tile as one flat row, so that their loops are long enough to vectorise. Windows
that wrap around the tile's edge are computed too, and then discarded.
"""

import math
from functools import lru_cache

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._kernels.patterns import encode_riu2
from textonlib._utils.arrays import ZERO_TOLERANCE, Array, encode_by_tiles

#: The window's radius, and the (points, 4) rows, columns and weights of the bilinear samples.
Stencil = tuple[int, Array, Array, Array]


class Ring:
    """`points` samples at `radius`, anticlockwise from the right, interpolated bilinearly.

    Each method takes a tile of `dtype`, and returns a value for each complete window.
    """

    def __init__(self, points: int, radius: float, dtype: type[np.floating] = np.float64) -> None:
        angles = 2 * np.pi * np.arange(points) / points
        offsets = radius * np.array([-np.sin(angles), np.cos(angles)])
        offsets = np.where(np.abs(offsets - np.rint(offsets)) < 1e-9, np.rint(offsets), offsets)
        inner = np.trunc(offsets).astype(np.intp)
        outer = (np.sign(offsets) * np.ceil(np.abs(offsets))).astype(np.intp)
        y, x = np.abs(offsets - inner)
        weights = np.column_stack([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x])
        rows = np.column_stack([inner[0], inner[0], outer[0], outer[0]])
        columns = np.column_stack([inner[1], outer[1], inner[1], outer[1]])
        self.points = points
        self.radius = radius
        self.window_size = 2 * math.ceil(radius) + 1
        self._dtype = dtype
        self._stencil = math.ceil(radius), rows, columns, weights.astype(dtype)
        # Differences of at least this are non-negative. float32 is too coarse for a tolerance.
        self._zero = dtype(-ZERO_TOLERANCE if dtype == np.float64 else 0)

    def compute_signs(self, tile: Array) -> Array:
        """Return (points, windows) uint8 bits: whether each sample is at least its centre."""
        signs = np.empty((self.points, self._count_windows(tile)), np.uint8)
        _compare_samples(tile, self._stencil, self._zero, signs, None, None, None, None)
        return signs

    def compute_variances(self, tile: Array) -> Array:
        """Return the (1, H', W') variance of the samples."""
        moments = np.zeros((2, self._count_windows(tile)), self._dtype)
        _compare_samples(tile, self._stencil, None, None, None, None, None, moments)
        moments /= self.points
        return self.reshape_to_map(np.maximum(moments[1] - moments[0] ** 2, 0), tile)

    def sum_magnitudes(self, image: Array) -> Array:
        """Return the (H', W') sum of |sample - centre|, for an image of any size."""

        def sum_tile(tile: Array) -> Array:
            sums = np.zeros(self._count_windows(tile), self._dtype)
            _compare_samples(tile, self._stencil, None, None, None, None, sums, None)
            return self.reshape_to_map(sums, tile)

        return encode_by_tiles(image, self.window_size, sum_tile)[0]

    def compute_mean_magnitude(self, image: Array, valid_windows: Array | None) -> float:
        """Return the mean of |sample - centre| over the `valid_windows` of an image."""
        sums = self.sum_magnitudes(image)
        if valid_windows is not None:
            sums = sums[valid_windows]
        return sums.mean(dtype=np.float64) / self.points

    def encode_clbp(self, tile: Array, threshold: float) -> Array:
        """Return the (1, H', W') uint16 codes 2 (P + 2) S + 2 M + C.

        S is the riu2 label of the signs, M is that of |sample - centre| >= `threshold`, and C is
        whether the centre is at least 0.
        """
        signs, is_large = np.empty((2, self.points, self._count_windows(tile)), np.uint8)
        cutoff = self._dtype(threshold) + self._zero
        _compare_samples(tile, self._stencil, self._zero, signs, cutoff, is_large, None, None)
        codes = np.empty(signs.shape[1], np.uint16)
        centres = tile.ravel()[self.window_size // 2 * (tile.shape[1] + 1) :]
        label_count = self.points + 2
        _pack_clbp(
            encode_riu2(signs), encode_riu2(is_large), centres, self._zero, label_count, codes
        )
        return self.reshape_to_map(codes, tile)

    def reshape_to_map(self, values: Array, tile: Array) -> Array:
        """Reshape one value per window of the flattened `tile` to (1, H', W')."""
        return values.reshape(1, -1, tile.shape[1])[..., : 1 - self.window_size]

    def _count_windows(self, tile: Array) -> int:
        return (len(tile) - self.window_size + 1) * tile.shape[1]


get_ring = lru_cache(64)(Ring)


@compile_kernel
def _compare_samples(
    tile: Array,
    stencil: Stencil,
    zero: float | None,
    signs: Array | None,
    threshold: float | None,
    is_large: Array | None,
    magnitude_sums: Array | None,
    moments: Array | None,
) -> None:
    """Subtract the centre from each sample, and fill the outputs that are not None."""
    radius, rows, columns, weights = stencil
    pixels = tile.reshape(-1)
    width = tile.shape[1]
    start = radius * (width + 1)
    centres = pixels[start : len(pixels) - start]
    # With a tolerance, a flat region need not give exactly 0, which saves three subtractions.
    has_tolerance = False if zero is None else zero != 0
    for clockwise_index in range(len(weights)):
        point = -clockwise_index % len(weights)
        x0 = pixels[start + rows[point, 0] * width + columns[point, 0] :]
        x1 = pixels[start + rows[point, 1] * width + columns[point, 1] :]
        x2 = pixels[start + rows[point, 2] * width + columns[point, 2] :]
        x3 = pixels[start + rows[point, 3] * width + columns[point, 3] :]
        w0, w1, w2, w3 = weights[point]
        for i in range(len(centres)):
            centre = centres[i]
            difference = x0[i] - centre
            if w0 != 1 and has_tolerance:
                difference = x0[i] * w0 - centre + x1[i] * w1 + x2[i] * w2 + x3[i] * w3
            elif w0 != 1:
                difference = difference * w0 + (x1[i] - centre) * w1
                difference = difference + (x2[i] - centre) * w2 + (x3[i] - centre) * w3
            if signs is not None:
                signs[point, i] = difference >= zero
            if is_large is not None:
                is_large[point, i] = abs(difference) >= threshold
            if magnitude_sums is not None:
                magnitude_sums[i] += abs(difference)
            if moments is not None:
                moments[0, i] += difference
                moments[1, i] += difference * difference


@compile_kernel
def _pack_clbp(
    signs: Array, magnitudes: Array, centres: Array, zero: float, label_count: int, out: Array
) -> None:
    for i in range(len(out)):
        out[i] = 2 * (label_count * signs[i] + magnitudes[i]) + (centres[i] >= zero)
