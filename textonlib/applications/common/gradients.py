"""The magnitude and orientation of the gradient and the curvature of a grey image."""

import numpy as np

from textonlib._kernels.gradients import (
    CHUNK_SIZE,
    TERM_COUNT,
    accumulate_moments,
    encode_directions,
)
from textonlib._utils.arrays import Array

#: The bin counts of the edge codes and the line codes of `compute_direction_codes`.
DIRECTION_BINS = (8 * 3, 8 * 3 * 2)
MOMENT_COUNT = 12
#: Added to mean magnitudes, in standard deviations of the image, so that ratios stay finite.
_MAGNITUDE_FLOOR = 1e-3
_TAIL_FLOOR = 0.05


def blur_binomial(image: Array) -> Array:
    """Filter an (H, W) float32 image with the 3 × 3 binomial kernel, repeating its edges."""
    padded = _pad_edges(image)
    vertical = padded[:-2] + padded[2:] + 2 * padded[1:-1]
    return np.asarray((vertical[:, :-2] + vertical[:, 2:] + 2 * vertical[:, 1:-1]) / 16)


def compute_gradient_moments(image: Array, valid_mask: Array | None = None) -> tuple[Array, Array]:
    """Summarise the derivatives of a standardised image.

    Parameters
    ----------
    image : (H, W) float32 array
        With unit standard deviation.
    valid_mask : (H, W) bool array, optional
        The pixels to include.

    Returns
    -------
    magnitudes : (3,) float64 array
        The mean magnitude of the gradient, the Laplacian and the Hessian's anisotropic part.
    moments : (12,) float64 array
        Log ratios of those, their tail weight, the Laplacian's skewness, and the coherence of
        orientations. All are invariant to rotation.
    """
    sums = np.zeros(TERM_COUNT * CHUNK_SIZE)
    valid_mask = np.ones(image.shape, bool) if valid_mask is None else valid_mask
    accumulate_moments(_pad_edges(image), valid_mask, sums)
    means = sums.reshape(TERM_COUNT, CHUNK_SIZE).sum(axis=1) / np.count_nonzero(valid_mask)
    magnitudes = means[:3] + _MAGNITUDE_FLOOR
    gradient, laplacian, anisotropy = magnitudes
    log_ratios = np.log([gradient, laplacian / gradient, anisotropy / gradient])
    tail_weights = np.log(means[3:6] / magnitudes**2 + _TAIL_FLOOR)
    skewness = np.arcsinh(means[6:8] / [laplacian**2, laplacian**3])
    coherence = np.hypot(means[8::2], means[9::2]) / [gradient, gradient, anisotropy, anisotropy]
    return magnitudes, np.concatenate([log_ratios, tail_weights, skewness, coherence])


def compute_direction_codes(image: Array, gradient: float, anisotropy: float) -> Array:
    """Encode the orientation and the magnitude of the edge and the line at each pixel.

    Parameters
    ----------
    image : (H, W) float32 array
        A grey image.
    gradient, anisotropy : float
        Typical magnitudes, such as those of `compute_gradient_moments`.

    Returns
    -------
    (2, H, W) uint8 array
        The edge code is 3 A + M, for the gradient's angle A in steps of 22.5° and its magnitude M
        from 0 to 2. The line code is 6 A + 2 M + D for the strongest curvature, where D is 1 for a
        dark line.
    """
    codes = np.empty((2, *image.shape), np.uint8)
    encode_directions(_pad_edges(image), np.float32(gradient), np.float32(anisotropy), codes)
    return codes


def _pad_edges(image: Array) -> Array:
    """Return ``np.pad(image, 1, "edge")``, whose overhead would dominate on a small image."""
    padded = np.empty((image.shape[0] + 2, image.shape[1] + 2), np.float32)
    padded[1:-1, 1:-1] = image
    padded[0, 1:-1] = image[0]
    padded[-1, 1:-1] = image[-1]
    padded[:, 0] = padded[:, 1]
    padded[:, -1] = padded[:, -2]
    return padded
