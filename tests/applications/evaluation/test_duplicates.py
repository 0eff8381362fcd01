import io
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from tests.samples import make_smooth_image
from textonlib.applications.evaluation.duplicates.alignment import TRANSFORMS, apply_transform
from textonlib.applications.evaluation.duplicates.grouping import label_duplicates
from textonlib.applications.evaluation.duplicates.signatures import compute_signature
from textonlib.io import ImageSequence

Y, X = np.indices((96, 96)) - 47.5
RADIUS = np.hypot(Y, X)


def label_arrays(arrays, loader=None):
    signatures = [compute_signature(image) for image in ImageSequence(arrays, channel="all")]
    return label_duplicates(np.array(signatures), ImageSequence(arrays, loader, channel="all"))


def compress_jpeg(image, quality=70):
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(image)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def resize_image(image, *size):
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))


def convert_to_uint8(image):
    return np.rint(image).clip(0, 255).astype(np.uint8)


def test_signature_thumbnail_is_the_block_mean():
    image = make_smooth_image((32, 48))
    thumbnail = compute_signature(image)["thumbnail"]
    assert_allclose(thumbnail, image.reshape(16, 2, 16, 3).mean(axis=(1, 3)), 1e-5)


DUPLICATE_PERTURBATIONS = {
    **{
        f"transform {i}": lambda image, i=i: apply_transform(image, TRANSFORMS[i]) for i in range(8)
    },
    "jpeg": compress_jpeg,
    "smaller": lambda image: resize_image(image, 50, 45),
    "stretched": lambda image: resize_image(image, 224, 224),
    "all three": lambda image: compress_jpeg(np.rot90(resize_image(image, 80, 72))),
    "16 bits": lambda image: image * np.uint16(257),
    "floats": lambda image: image[::-1] / 255,
    "colour": lambda image: compress_jpeg(np.dstack([image] * 3)),
}


@pytest.mark.parametrize("perturbation", DUPLICATE_PERTURBATIONS)
def test_perturbed_duplicates_are_merged(perturbation):
    originals = [make_smooth_image((90, 100), seed) for seed in range(12)]
    labels = label_arrays([*originals, *map(DUPLICATE_PERTURBATIONS[perturbation], originals)])
    assert_array_equal(labels, [*range(12), *range(12)])


def test_many_duplicates_form_one_component():
    image = make_smooth_image((64, 64))
    compressed = [compress_jpeg(image, quality) for quality in range(70, 95)]
    duplicates = [
        apply_transform(copy, transform) for copy in compressed for transform in TRANSFORMS
    ]
    assert_array_equal(label_arrays([*duplicates, make_smooth_image((64, 64), 1)]), [0] * 200 + [1])


def test_masked_pixels_are_ignored():
    first, second = (
        np.ma.array(np.where(X > 20, i, make_smooth_image(X.shape)), mask=X > 20) for i in (0, 255)
    )
    assert_array_equal(label_arrays([first, second, second.T]), 0)


DISTINCT_IMAGE_FACTORIES = {
    "flat": lambda noise, i: np.full(X.shape, 100 + i),
    "nearly flat": lambda noise, i: 100 + 0.4 * noise,
    "vignetted": lambda noise, i: 220 - RADIUS**2 / 30 + noise,
    "a round field": lambda noise, i: (RADIUS < 44) * (150 + 3 * noise),
    "stripes": lambda noise, i: 128 + 60 * np.sin(X / 3 + Y / 7) + 3 * noise,
    "checks": lambda noise, i: 60 + 120 * ((X // 8 + Y // 8) % 2) + 3 * noise,
    "lighting directions": lambda noise, i: make_smooth_image(X.shape) * (1 + i * X / 2000) + noise,
    "adjacent tiles": lambda noise, i: make_smooth_image((96, 1920))[:, 96 * i :][:, :96],
    "watermark": lambda noise, i: np.where(
        RADIUS < 30, make_smooth_image(X.shape), make_smooth_image(X.shape, i + 1)
    ),
    "border": lambda noise, i: np.where(
        RADIUS > 30, make_smooth_image(X.shape), make_smooth_image(X.shape, i + 1)
    ),
    "saturated": lambda noise, i: 3.0 * make_smooth_image(X.shape, i),
    "blemishes": lambda noise, i: (
        make_smooth_image(X.shape) * (np.hypot(X - 4 * i + 40, Y - i) > 3)
    ),
}


@pytest.mark.parametrize("name", DISTINCT_IMAGE_FACTORIES)
def test_distinct_images_are_not_merged(name):
    rng = np.random.default_rng(0)
    images = [
        convert_to_uint8(DISTINCT_IMAGE_FACTORIES[name](rng.normal(size=X.shape), i))
        for i in range(20)
    ]
    assert_array_equal(label_arrays([*images, images[3].T]), [*range(20), 3])


def test_identical_and_dissimilar_images_are_not_read():
    read_spy = Mock(side_effect=np.asarray)
    images = list(np.random.default_rng(0).integers(0, 256, (2000, 16, 16), np.uint8))
    assert len(set(label_arrays(images + images, read_spy))) == 2000
    assert read_spy.call_count == 0


def test_read_count_is_linear_for_similar_images():
    read_spy = Mock(side_effect=np.asarray)
    rng = np.random.default_rng(0)
    similar = [
        convert_to_uint8(DISTINCT_IMAGE_FACTORIES["stripes"](rng.normal(size=X.shape), 0))
        for _ in range(100)
    ]
    assert len(set(label_arrays(similar, read_spy))) == 100
    assert read_spy.call_count <= 400


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_tiny_images_are_not_merged(count):
    assert_array_equal(label_arrays([np.full((1, 2), i) for i in range(count)]), range(count))


def cut_crop_pair(seed, row_shift=25, column_shift=10):
    source = make_smooth_image((200, 200), seed)
    return source[:90, :100], source[row_shift:, column_shift:][:90, :100]


def mask_left_columns(image):
    return np.ma.MaskedArray(image, np.indices(image.shape)[1] < 20)


CROP_PERTURBATIONS = {
    **{f"transform {t}": lambda crop, t=t: apply_transform(crop, t) for t in TRANSFORMS},
    "jpeg": compress_jpeg,
    "smaller crop": lambda crop: crop[:50, :60],
    "darker": lambda crop: convert_to_uint8(0.6 * crop),
    "clipped": lambda crop: convert_to_uint8(1.4 * crop),
    "gamma": lambda crop: convert_to_uint8(255 * (crop / 255) ** 0.7),
    "uint16": lambda crop: crop * np.uint16(257),
    "small floats": lambda crop: crop * 1e-6,
    "colour": lambda crop: np.dstack([crop] * 3),
    "masked": mask_left_columns,
    "rotated, darker, jpeg": lambda crop: compress_jpeg(convert_to_uint8(0.8 * np.rot90(crop)), 80),
}


@pytest.mark.parametrize("name", CROP_PERTURBATIONS)
def test_perturbed_overlapping_crops_are_merged(name):
    pairs = [cut_crop_pair(seed) for seed in range(6)]
    crops = [crop for first, second in pairs for crop in (first, CROP_PERTURBATIONS[name](second))]
    assert_array_equal(label_arrays(crops), np.arange(12) // 2)


@pytest.mark.parametrize("shift", [(0, 1), (45, 50), (0, 72), (65, 0)])
def test_crops_with_at_least_a_quarter_overlap_are_merged(shift):
    crops = [crop for seed in range(6) for crop in cut_crop_pair(seed, *shift)]
    assert_array_equal(label_arrays(crops), np.arange(12) // 2)


def test_disjoint_crops_are_merged_through_their_source():
    source = make_smooth_image((200, 200))
    images = [source[:70, :70], source[120:, 110:], make_smooth_image((70, 70), 1), source]
    assert_array_equal(label_arrays(images), [0, 0, 1, 0])


def test_sliding_windows_form_one_component_per_source():
    sources = [make_smooth_image((128, 128), seed) for seed in range(3)]
    windows = [
        source[8 * row :, 8 * column :][:64, :64]
        for source in sources
        for row, column in np.ndindex(9, 9)
    ]
    assert_array_equal(label_arrays(windows), np.arange(3).repeat(81))


def test_views_at_a_subpixel_offset_are_not_merged():
    surface = make_smooth_image((120, 120))
    second_view = convert_to_uint8(ndimage.shift(surface.astype(float), (0.1, 0), mode="reflect"))
    assert_array_equal(label_arrays([surface[:90, :90], second_view[20:, 30:]]), [0, 1])


@pytest.mark.parametrize("noise_std", [0, 2, 5])
@pytest.mark.parametrize("period", [12, 24])
def test_phases_of_a_periodic_pattern_are_not_merged(period, noise_std):
    pattern = np.tile(make_smooth_image((period, period)), (12, 12))
    noise = np.random.default_rng(0).normal(0, noise_std, (10, 96, 96))
    images = [convert_to_uint8(pattern[5 * i :, 3 * i :][:96, :96] + noise[i]) for i in range(10)]
    assert_array_equal(label_arrays(images), range(10))


def test_common_logo_on_a_flat_background_is_not_merged():
    first, second = np.full((2, 120, 120), 255, np.uint8)
    first[:40] = make_smooth_image((40, 120), 1)
    second[80:] = make_smooth_image((40, 120), 2)
    first[70:95, 40:65] = make_smooth_image((25, 25))
    second[20:45, 40:65] = make_smooth_image((25, 25))
    assert_array_equal(label_arrays([first, second]), [0, 1])
