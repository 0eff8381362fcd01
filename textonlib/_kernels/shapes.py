"""Basic image features (Crosier and Griffin) of two scales, with their relative orientation."""

import numpy as np

from textonlib._kernels.derivatives import compute_derivatives
from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._utils.arrays import Array

#: Thresholds on Laplacian / anisotropy between light blob, light line, saddle, dark line and
#: dark blob.
_SHAPE_THRESHOLDS = tuple(np.array([-1 - 2**0.5, 1 - 2**0.5, 2**0.5 - 1, 2**0.5 + 1], np.float32))
#: Thresholds on the cosine of the angle between two gradients, and between two curvatures.
_GRADIENT_COSINES = tuple(np.array([0, 0.7, 0.95], np.float32))
_CURVATURE_COSINES = tuple(np.array([-0.5, 0.3, 0.8], np.float32))
_SQRT_HALF = np.float32(0.5**0.5)
#: The x, y and norm of a vector.
Vector = tuple[np.float32, np.float32, np.float32]


def encode_shape_pairs(fine: Array, coarse: Array, sigma: float) -> Array:
    """Return the uint16 codes of float32 planes at scales `sigma` and 2 `sigma`.

    The codes of the outermost rows and columns are undefined.
    """
    codes = np.empty(fine.shape, np.uint16)
    _fill_codes(fine.ravel(), coarse.ravel(), fine.shape[1], np.float32(sigma), codes.ravel())
    return codes


@compile_inline
def _classify_shape(
    up: Array, row: Array, down: Array, i: int, sigma: float
) -> tuple[int, Vector, Vector]:
    """Return the shape (0 to 5), the gradient and the traceless Hessian of pixel i + 1."""
    dx, dy, laplacian, axial, diagonal = compute_derivatives(up, row, down, i)
    slope = np.sqrt(dx * dx + dy * dy)
    anisotropy = np.sqrt(axial * axial + diagonal * diagonal)
    curvature = max(abs(laplacian), anisotropy, (abs(laplacian) + anisotropy) * _SQRT_HALF)
    is_slope = slope >= curvature * sigma
    shape = 0 if is_slope else 1 + _quantise_ratio(laplacian, anisotropy, _SHAPE_THRESHOLDS)
    return shape, (dx, dy, slope), (axial, diagonal, anisotropy)


@compile_inline
def _quantise_ratio(value: np.float32, unit: np.float32, thresholds: tuple[np.float32, ...]) -> int:
    """Count the `thresholds` that are at most value / unit."""
    bin_index = 0
    for threshold in thresholds:
        bin_index += int(value >= unit * threshold)
    return bin_index


@compile_inline
def _quantise_angle(first: Vector, second: Vector, cosines: tuple[np.float32, ...]) -> int:
    dot_product = first[0] * second[0] + first[1] * second[1]
    return _quantise_ratio(dot_product, first[2] * second[2], cosines)


@compile_kernel
def _fill_codes(fine: Array, coarse: Array, width: int, sigma: float, out: Array) -> None:
    fine_row = fine[width:]
    fine_below = fine[2 * width :]
    coarse_row = coarse[width:]
    coarse_below = coarse[2 * width :]
    codes = out[width + 1 : -width - 1]
    for i in range(len(codes)):
        shape1, gradient1, hessian1 = _classify_shape(fine, fine_row, fine_below, i, sigma)
        shape2, gradient2, hessian2 = _classify_shape(
            coarse, coarse_row, coarse_below, i, sigma + sigma
        )
        gradient_bin = _quantise_angle(gradient1, gradient2, _GRADIENT_COSINES)
        curvature_bin = _quantise_angle(hessian1, hessian2, _CURVATURE_COSINES)
        codes[i] = 36 * (4 * gradient_bin + curvature_bin) + 6 * shape1 + shape2
