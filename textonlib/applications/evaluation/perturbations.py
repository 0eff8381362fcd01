"""Test-time perturbations: rotation, blur and noise that are applied to test images only."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from textonlib._utils.arrays import Array
from textonlib.datasets import Database
from textonlib.model_selection.protocols import SEED
from textonlib.model_selection.splits import Splits, SplitsByColumn


@dataclass(frozen=True)
class Perturbation:
    """Rotate an image, blur it and add noise, in that order. Its dtype and mask are preserved."""

    rotation: float  #: Degrees, anticlockwise.
    blur: float  #: The standard deviation of the Gaussian kernel, in pixels.
    noise: float  #: The standard deviation of the noise, as a multiple of the image's.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not np.isfinite(value):
                raise ValueError(f"{name} must be finite; got {value}")
            if value < 0 and name != "rotation":
                raise ValueError(f"{name} must not be negative; got {value}")

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:g}" for name, value in vars(self).items() if value)

    def __call__(self, image: Array, index: int) -> Array:
        """Return the perturbed image. `index` seeds the noise."""
        values: np.ma.MaskedArray = np.ma.asarray(image, float)
        pixels = _rotate_and_crop(values.filled(values.mean()), self.rotation, order=3)
        invalid_mask = _rotate_and_crop(np.ma.getmaskarray(image), self.rotation, order=0)
        pixels = scipy.ndimage.gaussian_filter(pixels, (self.blur, self.blur, 0)[: pixels.ndim])
        rng = np.random.default_rng([SEED, index])
        pixels += self.noise * values.std() * rng.standard_normal(pixels.shape)
        if image.dtype.kind in "iu":
            pixels = pixels.round().clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
        pixels = pixels.astype(float if image.dtype == bool else image.dtype)
        return np.ma.MaskedArray(pixels, invalid_mask) if invalid_mask.any() else pixels


def _rotate_and_crop(image: Array, degrees: float, order: int) -> Array:
    """Rotate, and crop to the largest centred rectangle of equal aspect with no empty corner."""
    quadrant = round(degrees / 90)
    image = np.rot90(image, quadrant)
    degrees -= 90 * quadrant
    if degrees == 0:
        return image
    shape = np.array(image.shape[:2])
    angle = np.radians(abs(degrees))
    scale = 1 / (np.cos(angle) + np.sin(angle) * shape.max() / shape.min())
    top, left = np.ceil(shape * (1 - scale) / 2).astype(int)
    rotated = scipy.ndimage.rotate(image, degrees, reshape=False, order=order, mode="nearest")
    return np.asarray(rotated[top:-top, left:-left])


def _perturb_from(start: int, perturbation: Perturbation, image: Array, index: int) -> Array:
    return image if index < start else perturbation(image, index - start)


def perturb_test_images(
    dataset: Database, protocol: SplitsByColumn, perturbation: Perturbation
) -> tuple[Database, dict[str, Splits]]:
    """Append a perturbed copy of each image to the dataset, and test on the copies instead."""
    if dataset.regions is not None:
        raise ValueError(f"noise, blur and rotation must be 0 for regions; got {perturbation}")
    image_count = len(dataset.labels)
    indices = np.tile(np.arange(image_count), 2)
    perturb = partial(_perturb_from, image_count, perturbation)
    images = dataset.images[indices].with_transform(perturb)
    doubled_protocol = {}
    for column, (train, test) in protocol.items():
        unused = np.zeros_like(train)
        doubled_protocol[column] = Splits(np.hstack([train, unused]), np.hstack([unused, test]))
    doubled_dataset = replace(dataset, images=images, labels=dataset.labels[indices], names=[])
    return doubled_dataset, doubled_protocol
