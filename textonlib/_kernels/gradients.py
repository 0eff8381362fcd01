"""Per-pixel statistics and codes of the gradient and the Hessian.

Each kernel takes an (H + 2, W + 2) float32 padded image. (u, v) is the anisotropic part of the
Hessian, a vector at twice the angle of the strongest curvature.
"""

import numpy as np

from textonlib._kernels.derivatives import compute_derivatives
from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._utils.arrays import Array

TERM_COUNT = 16
#: Each term has this many partial sums, so that the inner loop is vectorised.
CHUNK_SIZE = 256
_ONE = np.float32(1)
_EPSILON = np.float32(1e-12)
#: Of 22.5°, the boundary between two octants.
_COSINE = np.float32(np.cos(np.pi / 8))
_SINE = np.float32(np.sin(np.pi / 8))
#: The limits of the three magnitude bins, squared and relative to the typical magnitude.
_WEAK_LIMIT = np.float32(0.6**2)
_STRONG_LIMIT = np.float32(1.5**2)


@compile_inline
def _double_angle(x: float, y: float, scale: float) -> tuple[float, float]:
    """Return the complex square of (x, y), times `scale`."""
    return (x * x - y * y) * scale, (x * y + x * y) * scale


@compile_inline
def _add_pair(sums: Array, i: int, pair: int, terms: tuple[float, float], weight: float) -> None:
    sums[i + 2 * pair * CHUNK_SIZE] += terms[0] * weight
    sums[i + (2 * pair + 1) * CHUNK_SIZE] += terms[1] * weight


@compile_kernel
def accumulate_moments(padded: Array, valid_mask: Array, sums: Array) -> None:
    """Add the terms of each valid pixel to the (`TERM_COUNT` * `CHUNK_SIZE`,) `sums`."""
    for y in range(valid_mask.shape[0]):
        for x in range(0, valid_mask.shape[1], CHUNK_SIZE):
            above = padded[y, x:]
            row = padded[y + 1, x:]
            below = padded[y + 2, x:]
            is_valid = valid_mask[y, x : x + CHUNK_SIZE]
            for i in range(min(len(is_valid), CHUNK_SIZE)):
                dx, dy, laplacian, u, v = compute_derivatives(above, row, below, i)
                gradient = np.sqrt(dx * dx + dy * dy)
                anisotropy = np.sqrt(u * u + v * v)
                weight = np.float32(is_valid[i])
                inverse_gradient = _ONE / (gradient + _EPSILON)
                sign = np.float32(laplacian > 0) - np.float32(laplacian < 0)
                edge = _double_angle(dx, dy, inverse_gradient)
                laplacian_squared = laplacian * laplacian
                odd_powers = (laplacian * abs(laplacian), laplacian_squared * laplacian)
                _add_pair(sums, i, 0, (gradient, abs(laplacian)), weight)
                _add_pair(sums, i, 1, (anisotropy, gradient * gradient), weight)
                _add_pair(sums, i, 2, (laplacian_squared, anisotropy * anisotropy), weight)
                _add_pair(sums, i, 3, odd_powers, weight)
                _add_pair(sums, i, 4, edge, weight)
                _add_pair(sums, i, 5, _double_angle(edge[0], edge[1], inverse_gradient), weight)
                _add_pair(sums, i, 6, (u * sign, v * sign), weight)
                _add_pair(sums, i, 7, _double_angle(u, v, _ONE / (anisotropy + _EPSILON)), weight)


@compile_inline
def _quantise_angle(x: float, y: float) -> int:
    """Return the nearest multiple of 45° to the angle of (x, y), from 0 to 7."""
    is_upper = y * _COSINE > x * _SINE
    boundary_count = int(is_upper) + int(y * _SINE > x * _COSINE)
    boundary_count += int(-y * _SINE > x * _COSINE) + int(-y * _COSINE > x * _SINE)
    return (boundary_count if is_upper else -boundary_count) & 7


@compile_inline
def _quantise_magnitude(x: float, y: float, typical_magnitude: float) -> int:
    squared = x * x + y * y
    unit = typical_magnitude * typical_magnitude
    return int(squared > _WEAK_LIMIT * unit) + int(squared > _STRONG_LIMIT * unit)


@compile_kernel
def encode_directions(padded: Array, gradient: float, anisotropy: float, codes: Array) -> None:
    """Fill the (2, H, W) edge and line `codes`, given the typical gradient and anisotropy."""
    for y in range(codes.shape[1]):
        above = padded[y]
        row = padded[y + 1]
        below = padded[y + 2]
        edge_codes = codes[0, y]
        line_codes = codes[1, y]
        for x in range(codes.shape[2]):
            dx, dy, laplacian, u, v = compute_derivatives(above, row, below, x)
            edge_x, edge_y = _double_angle(dx, dy, _ONE)
            edge_angle = _quantise_angle(edge_x, edge_y)
            edge_codes[x] = 3 * edge_angle + _quantise_magnitude(dx, dy, gradient)
            line_angle = (_quantise_angle(u, v) + 4 * (laplacian <= 0)) & 7
            line_magnitude = _quantise_magnitude(u, v, anisotropy)
            line_codes[x] = 6 * line_angle + 2 * line_magnitude + (laplacian > 0)
