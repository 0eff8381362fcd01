"""Crops of equal area, which prevent the size of an image from predicting its class.

A small image has noisier histograms, and more of it is border. If size would predict the class,
classes are therefore compared on crops of one area. Classes whose images are mostly larger are
compared again by a second model, which sees the details that a crop may miss.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import kruskal

from textonlib._utils.arrays import Array
from textonlib._utils.labels import get_within_class_indices
from textonlib.applications.classification.scales import MIN_IMAGE_SIZE
from textonlib.io import ImageSequence
from textonlib.io.pixels import get_invalid_mask, mask_pixels

_MAX_CROPS_PER_IMAGE = 16
#: Classes differ in size if the small images of one have this many times the area of the large
#: images of another.
_DISJOINT_RATIO = 1.4
#: Areas that differ by this factor are of different sizes, and are not variations of one size.
_SIZE_RATIO = 2
#: Sizes that vary continuously matter only below this area, and at this level of significance.
_SMALL_AREA = 128**2
_SIGNIFICANCE = 0.001
#: The step of the R2 low-discrepancy sequence, any prefix of which covers a square evenly.
_R2_STEP = np.array([0.7548776662, 0.5698402910])


class CropPlan(NamedTuple):
    """How to compare classes whose images differ in size."""

    area: int  #: The pixel count of a crop.
    min_large_area: float  #: Images of at least this many pixels lose detail in such a crop.


def plan_crops(areas: Array, labels: Array) -> CropPlan | None:
    """Choose a crop area, or return None if the (n_images,) `areas` do not predict `labels`."""
    if areas.max() < _DISJOINT_RATIO * areas.min():
        return None
    class_areas = [areas[labels == label] for label in np.unique(labels)]
    area_ranges = _compare_medians(class_areas) + _compare_across_gaps(class_areas)
    if not area_ranges:
        return None
    small_area, large_area = min(area_ranges)
    # Rounded to half octaves, so that other splits share the cached features of the crops.
    area = round(2 ** (math.floor(2 * math.log2(small_area) + 0.1) / 2))
    min_large_area = min(_SIZE_RATIO * small_area, math.sqrt(small_area * large_area))
    return CropPlan(max(area, MIN_IMAGE_SIZE**2), min_large_area)


def _compare_medians(class_areas: list[Array]) -> list[tuple[float, float]]:
    """Return the smallest and largest median area, if the classes clearly differ in size."""
    lows, medians, highs = np.transpose([np.quantile(x, [0.1, 0.5, 0.9]) for x in class_areas])
    are_disjoint = lows.max() > _DISJOINT_RATIO * highs.min()
    are_shifted = (
        medians.min() < min(_SMALL_AREA, medians.max() / _SIZE_RATIO)
        and kruskal(*class_areas).pvalue < _SIGNIFICANCE
    )
    return [(medians.min(), medians.max())] if are_disjoint or are_shifted else []


def _compare_across_gaps(class_areas: list[Array]) -> list[tuple[float, float]]:
    """Return the smallest and largest class area at each quartile where a gap separates them.

    A gap is a factor of `_SIZE_RATIO` in which no image has its area. So a few thumbnails in one
    class count, however many large images it has.
    """
    areas = np.sort(np.concatenate(class_areas))
    gap_ends = areas[1:][areas[1:] > _SIZE_RATIO * areas[:-1]]
    quartiles = [np.quantile(x, [0, 0.25, 0.5, 0.75, 1], method="lower") for x in class_areas]
    ranges = zip(np.min(quartiles, axis=0), np.max(quartiles, axis=0), strict=True)
    return [(low, high) for low, high in ranges if ((low < gap_ends) & (gap_ends <= high)).any()]


def select_large_images(areas: Array, labels: Array, min_area: float) -> Array:
    """Return a mask of the images of at least `min_area`, in classes where those are a majority."""
    is_large = areas >= min_area
    is_large_class = 2 * np.bincount(labels, is_large) > np.bincount(labels)
    return np.asarray(is_large & is_large_class[labels])


def measure_areas(images: ImageSequence) -> Array:
    """Return the (n_images,) numbers of valid pixels."""
    return np.array(list(images.apply(_count_valid_pixels)))


def make_training_crops(
    images: ImageSequence, image_areas: Array, area: int, target_count: int
) -> tuple[ImageSequence, Array]:
    """Return at least one crop per image, up to `target_count` in all, and their image indices."""
    max_count = int(np.clip(target_count // len(images), 1, _MAX_CROPS_PER_IMAGE))
    image_indices = np.arange(len(images)).repeat(_count_crops(image_areas, area, max_count))
    crop_indices = get_within_class_indices(image_indices)

    def extract_sample(image: Array, sample_index: int) -> Array:
        return _extract_crop(image, area, crop_indices[sample_index])

    return images[image_indices].with_transform(extract_sample), image_indices


def extract_crops(image: Array, area: int) -> list[Array]:
    """Return enough crops to cover most of an image, up to `_MAX_CROPS_PER_IMAGE`."""
    crop_count = int(_count_crops(_count_valid_pixels(image), area, _MAX_CROPS_PER_IMAGE))
    return [_extract_crop(image, area, index) for index in range(crop_count)]


def _count_valid_pixels(image: Array) -> int:
    return int(np.ma.count(image)) // math.prod(image.shape[2:])


def _count_crops(image_areas: Array | float, crop_area: int, max_count: int) -> Array:
    return np.asarray(np.clip(np.rint(np.divide(image_areas, crop_area)), 1, max_count), int)


def _extract_crop(image: Array, area: int, crop_index: int) -> Array:
    """Return a crop of about `area` valid pixels. Crop 0 is at the centre."""
    invalid_mask = get_invalid_mask(image)
    fractions = (0.5 + crop_index * _R2_STEP) % 1
    if invalid_mask is None:
        height = min(len(image), max(round(area**0.5), round(area / image.shape[1])))
        width = min(image.shape[1], max(MIN_IMAGE_SIZE, round(area / height)))
        top, left = np.rint(fractions * np.subtract(image.shape[:2], (height, width))).astype(int)
        return image[top : top + height, left : left + width]
    rows, columns = np.nonzero(~invalid_mask)
    if len(rows) <= area:
        return image
    centre_row = rows[int(fractions[0] * len(rows))]
    centre_column = np.quantile(columns[rows == centre_row], fractions[1], method="nearest")
    distances = np.maximum(np.abs(rows - centre_row), np.abs(columns - centre_column))
    is_excluded = distances > np.partition(distances, area)[area]
    invalid_mask = invalid_mask.copy()
    invalid_mask[rows[is_excluded], columns[is_excluded]] = True
    return mask_pixels(image, invalid_mask)
