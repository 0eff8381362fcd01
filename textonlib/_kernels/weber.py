"""Contrast normalisation by Weber's law."""

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array

#: Avoids 0 / 0 for a zero vector.
_EPSILON = 1e-60


def compute_weber_factors(squared_norms: Array, constant: float) -> Array:
    """Return log(1 + norm / constant) / norm as float32. Overwrites the float64 `squared_norms`."""
    _replace_with_factors(squared_norms.ravel(), constant)
    return squared_norms.astype(np.float32)


@compile_kernel
def _replace_with_factors(squared_norms: Array, constant: float) -> None:
    # NumPy's vectorised log1p rounds differently on different processors.
    for i in range(len(squared_norms)):
        norm = np.sqrt(squared_norms[i] + _EPSILON)
        squared_norms[i] = np.log1p(norm / constant) / norm
