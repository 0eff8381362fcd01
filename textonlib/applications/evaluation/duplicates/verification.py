"""Decide from the pixels whether a proposed pair of images derives from one photograph.

Compression and resampling leave a small, zero-mean residual and preserve detail at every position
and scale. A second photograph of the same surface does not. The thresholds lie between the values
of generated duplicates and of the most similar distinct pairs in eight real datasets.
"""

import numpy as np
from scipy import ndimage
from skimage.exposure import match_histograms, rescale_intensity

from textonlib._utils.arrays import Array
from textonlib.applications.evaluation.duplicates.alignment import (
    apply_transform,
    convert_to_grey,
    resize_area,
)


def is_near_duplicate(first: Array, second: Array, transform: Array) -> bool:
    """Return whether two whole images differ only by resampling, compression and dtype.

    Parameters
    ----------
    first, second : ndarray of shape (height, width) or (height, width, n_bands)
    transform : ndarray of shape (3,), integer
        The transform of `second` (transpose, flip rows, flip columns).

    Returns
    -------
    bool
    """
    first_grey = convert_to_grey(first)
    second_grey = apply_transform(convert_to_grey(second), transform)
    if np.array_equal(first_grey, second_grey):
        return True
    shape = np.minimum(first_grey.shape, second_grey.shape)
    x = _downsample(first_grey, shape, factor=4)
    y = _downsample(second_grey, shape, factor=4)
    if min(np.ptp(x), np.ptp(y)) == 0:
        return False

    # Convert both to 8-bit levels. Different dtypes may differ in gain and offset.
    has_same_dtype = first.dtype == second.dtype
    gains = np.array([1.0, 1 if has_same_dtype else x.std() / y.std()])
    if first.dtype != np.uint8:
        gains /= gains[1] if second.dtype == np.uint8 else np.abs(x).max() / 255
    x *= gains[0]
    y *= gains[1]
    residual = x - y if has_same_dtype else x - y - np.mean(x - y)
    rms = _compute_rms(residual)
    if (rms > 4 and first_grey.shape == second_grey.shape) or _has_outlier(residual):
        return False
    is_rounding = rms < 1 and residual.std() < 0.25
    # JPEG also rounds the mean of each 8×8 block, and a small image has few blocks to average.
    max_bias = 0.3 * rms + 40 / np.sqrt(shape.prod())
    if not is_rounding and _compute_rms(resize_area(residual, 4, 4)) >= max_bias:
        return False
    fine_x = gains[0] * _downsample(first_grey, shape, factor=2)
    fine_y = gains[1] * _downsample(second_grey, shape, factor=2)
    return _has_same_detail(x, y, fine_x, fine_y)


def is_overlapping_crop(first: Array, second: Array, alignment: Array) -> bool:
    """Return whether the overlap of two images differs only by compression and a tone curve.

    Parameters
    ----------
    first, second : ndarray of shape (height, width) or (height, width, n_bands)
    alignment : ndarray of shape (5,), integer
        The transform of `second` (transpose, flip rows, flip columns), then the row and column of
        its top-left corner in `first`.

    Returns
    -------
    bool
    """
    overlaps = _extract_overlaps(first, second, alignment)
    # Clipping cannot be inverted, so the tone curve maps onto the more saturated image.
    source, target = sorted(overlaps, key=lambda grey: np.sum((grey == 0) | (grey == 255)))
    matched = match_histograms(source, target)
    if _estimate_shift(matched, target) > 0.03:
        return False

    shape = np.array(target.shape)
    x = _downsample(target, shape, factor=4)
    y = _downsample(matched, shape, factor=4)
    # A logo or a border on a flat background is no evidence of a common source.
    if np.median(resize_area(np.abs(ndimage.laplace(x)), 4, 4)) < 0.5:
        return False
    # Compression changes the histogram, so a quadratic term corrects the matched tone curve.
    levels = _downsample(source, shape, factor=4)
    predictors = np.stack([y, np.ones_like(y), levels, levels**2], axis=-1)
    coefficients = np.linalg.lstsq(predictors.reshape(x.size, -1), x.ravel())[0]
    residual = x - predictors @ coefficients
    rms = _compute_rms(residual)
    if rms > 2.5 or _has_outlier(residual):
        return False
    # A change of lighting leaves more low-frequency residual than white noise of that RMS has.
    white_noise_bias = 4 * (rms + 0.1) / np.sqrt(residual.size)
    if rms > 0.25 and _compute_rms(resize_area(residual, 4, 4)) > 1.3 * white_noise_bias:
        return False
    fine_x = _downsample(target, shape, factor=2)
    fine_y = _downsample(matched, shape, factor=2)
    return _has_same_detail(x, y, fine_x, fine_y)


def _extract_overlaps(first: Array, second: Array, alignment: Array) -> list[Array]:
    """Return the common region of each image as uint8, constant wherever either is masked."""
    transform = alignment[:3]
    first_top, first_left = np.maximum(alignment[3:], 0)
    second_top, second_left = np.maximum(-alignment[3:], 0)
    first_grey = _convert_to_masked_grey(first)[first_top:, first_left:]
    second_grey = apply_transform(_convert_to_masked_grey(second), transform)
    second_grey = second_grey[second_top:, second_left:]
    height, width = np.minimum(first_grey.shape, second_grey.shape)
    greys = [first_grey[:height, :width], second_grey[:height, :width]]
    invalid_mask = np.ma.getmaskarray(greys[0]) | np.ma.getmaskarray(greys[1])
    overlaps = []
    for image, grey in zip((first, second), greys, strict=True):
        overlap = np.array(grey)
        if invalid_mask.any():
            overlap = convert_to_grey(np.ma.MaskedArray(overlap, invalid_mask))
        if image.dtype != np.uint8:
            overlap = rescale_intensity(overlap, out_range=(0, 255))
        overlaps.append(np.rint(overlap, dtype=np.float32).astype(np.uint8))
    return overlaps


def _convert_to_masked_grey(image: Array) -> Array:
    """Return `image` as one band, masked wherever any band is masked."""
    invalid_mask = np.atleast_3d(np.ma.getmask(image)).any(axis=2)
    return np.ma.MaskedArray(convert_to_grey(image), np.broadcast_to(invalid_mask, image.shape[:2]))


def _estimate_shift(first: Array, second: Array) -> float:
    """Return the length, in pixels, of the Lucas-Kanade translation between two images."""
    mean = ndimage.uniform_filter(np.add(first, second, dtype=np.float32) / 2, 3)
    difference = ndimage.uniform_filter(np.subtract(first, second, dtype=np.float32), 3).ravel()
    gradients = np.reshape(np.gradient(mean), (2, -1))
    shift = np.linalg.lstsq(gradients @ gradients.T, gradients @ difference)[0]
    return float(np.hypot(*shift))


def _downsample(grey: Array, shape: Array, factor: int) -> Array:
    """Resize `grey` to ``shape // factor``, limited to between 16 and ``512 // factor``."""
    return resize_area(grey, *np.clip(shape // factor, 16, 512 // factor)).astype(float)


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _has_outlier(residual: Array) -> bool:
    """Return whether a residual in 8-bit levels has a local difference, such as a defect."""
    return bool(np.abs(residual).max() > 6 * _compute_rms(residual) + 8)


def _has_same_detail(x: Array, y: Array, fine_x: Array, fine_y: Array) -> bool:
    """Return whether the coarse and fine versions of two images agree throughout."""
    return (
        _score_frequencies(x, y) > 0.62
        and _score_blocks(x, y) > 0.82
        and _score_pixels(fine_x, fine_y) > 0.3
    )


def _compute_similarity_terms(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the cross term and the energy, whose ratio is 1 if equal and about 0 if unrelated."""
    return 2 * (x * y.conj()).real, np.abs(x) ** 2 + np.abs(y) ** 2


def _score_frequencies(x: Array, y: Array) -> float:
    """Weight all frequencies equally, so that a common periodic pattern or vignette scores low."""
    window = np.outer(*(np.hanning(size + 2)[1:-1] for size in x.shape))
    spectra = [np.fft.rfft2((image - image.mean()) * window) for image in (x, y)]
    cross, energy = _compute_similarity_terms(*spectra)
    return float(np.mean(cross[energy > 0] / energy[energy > 0]))


def _score_blocks(x: Array, y: Array) -> float:
    """Weight all textured blocks equally, so that one common feature scores low."""
    details = [image - ndimage.uniform_filter(image, 5) for image in (x, y)]
    cross, energy = (resize_area(term, 4, 4) for term in _compute_similarity_terms(*details))
    is_textured = energy > 1e-6 * energy.max()
    return float(np.median(cross[is_textured] / energy[is_textured]))


def _score_pixels(x: Array, y: Array) -> float:
    """Weight all textured pixels equally, so that a common border scores low."""
    details = [image - ndimage.uniform_filter(image, 3) for image in (x, y)]
    cross, energy = _compute_similarity_terms(*details)
    is_textured = energy > min(0.25, energy.mean())
    return float(np.mean(cross[is_textured] / energy[is_textured])) if is_textured.any() else 0.0
