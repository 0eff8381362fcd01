"""The first three moments of the differences between successive arrays."""

from itertools import pairwise

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array

#: The number of partial sums per power. Independent sums let the compiler vectorise the loop.
_CHUNK_SIZE = 128


def compute_difference_moments(stages: list[Array], signed: bool) -> Array:
    """Return the (n - 1, 3) mean, standard deviation and skewness for n 1-D arrays.

    They are the moments of each difference if `signed`, and otherwise of its magnitude.
    """
    sums = np.empty((3, _CHUNK_SIZE))
    return np.array([_compute_moments(*pair, signed, sums) for pair in pairwise(stages)])


@compile_kernel
def _compute_moments(
    finer: Array, coarser: Array, signed: bool, sums: Array
) -> tuple[float, float, float]:
    """Sum powers about the first value, so that a constant difference has a variance of 0."""
    origin = np.float64(finer[0]) - np.float64(coarser[0])
    origin = origin if signed else abs(origin)
    chunk_size = sums.shape[1]
    value_sums = sums[0]
    square_sums = sums[1]
    cube_sums = sums[2]
    sums[:] = 0
    for start in range(0, len(finer), chunk_size):
        finer_chunk = finer[start : start + chunk_size]
        coarser_chunk = coarser[start : start + chunk_size]
        for i in range(len(finer_chunk)):
            difference = np.float64(finer_chunk[i]) - np.float64(coarser_chunk[i])
            value = (difference if signed else abs(difference)) - origin
            value_sums[i] += value
            square_sums[i] += value * value
            cube_sums[i] += value * value * value
    mean = value_sums.sum() / len(finer)
    variance = max(square_sums.sum() / len(finer) - mean**2, 0.0)
    third_moment = cube_sums.sum() / len(finer) - 3 * mean * variance - mean**3
    std = np.sqrt(variance)
    return origin + mean, std, third_moment / std**3 if std**3 > 0 else 0.0
