"""Reduced copies of a masked image: half-octave scales, and a Gaussian pyramid."""

from collections.abc import Iterator

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.common.gradients import blur_binomial
from textonlib.io import resize_image

SCALE_COUNT = 4
PYRAMID_LEVEL_COUNT = 5
#: The minimum height and width of an image, in pixels.
MIN_IMAGE_SIZE = 24
#: An (H, W) float32 image and its (H, W) valid mask, which is None if all pixels are valid.
ImageAndMask = tuple[Array, Array | None]


def iterate_scales(image: Array, valid_mask: Array | None = None) -> Iterator[ImageAndMask]:
    """Yield an image, and then copies that are each half an octave smaller."""
    yield image, valid_mask
    for scale_index in range(1, SCALE_COUNT):
        yield _downscale(image, valid_mask, 2 ** (scale_index / 2))


def iterate_pyramid(image: Array, valid_mask: Array | None = None) -> Iterator[ImageAndMask]:
    """Yield an image, and then blurred copies that are each one octave coarser."""
    yield image, valid_mask
    image = blur_binomial(image)
    yield image, valid_mask
    for _ in range(2, PYRAMID_LEVEL_COUNT):
        image, valid_mask = _downscale(image, valid_mask, 2)
        image = blur_binomial(blur_binomial(image))
        yield image, valid_mask


def _downscale(image: Array, valid_mask: Array | None, factor: float) -> ImageAndMask:
    """Keep the fraction of valid pixels constant, so that a thin mask does not vanish."""
    shape = [round(size / factor) for size in image.shape]
    if valid_mask is not None:
        coverage = resize_image(valid_mask.astype(np.float32), *shape)
        valid_mask = coverage >= np.quantile(coverage, 1 - valid_mask.mean(), method="lower")
    return resize_image(image, *shape), valid_mask
