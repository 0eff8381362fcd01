"""Finite differences over a 3 × 3 neighbourhood."""

import numpy as np

from textonlib._kernels.jit import compile_inline
from textonlib._utils.arrays import Array

_HALF = np.float32(0.5)


@compile_inline
def compute_derivatives(up: Array, row: Array, down: Array, i: int) -> tuple[np.float32, ...]:
    """Return 2 Lx, 2 Ly, Lxx + Lyy, Lxx - Lyy and 2 Lxy at pixel i + 1 of `row`."""
    left = row[i] - row[i + 1]
    right = row[i + 2] - row[i + 1]
    above = up[i + 1] - row[i + 1]
    below = down[i + 1] - row[i + 1]
    dxx = left + right
    dyy = above + below
    mixed = (down[i + 2] - down[i]) - (up[i + 2] - up[i])
    return right - left, below - above, dxx + dyy, dxx - dyy, mixed * _HALF
