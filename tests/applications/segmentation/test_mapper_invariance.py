"""What must not change a map: units, outliers, exposure, rotation and a grey training image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import textonlib as tl
from textonlib.applications.segmentation.pixel_codes import clip_outliers

SIZE = 64
RED = (180, 60, 60)
GREEN = (60, 150, 60)
EXPECTED = np.repeat([[1, 2]], SIZE, axis=1).repeat(SIZE, axis=0)
SCRIBBLES = EXPECTED * (np.abs(np.indices(EXPECTED.shape) % SIZE - 32).max(axis=0) < 10)
#: For each feature group, the (mean, sigma) of two classes that only this group separates.
CLASSES = {
    "pattern": (((128,), 0.7), ((128,), 2.5)),
    "colour": ((RED, 1), (GREEN, 1)),
    "tone": (((80,), 1), ((170,), 1)),
}


def make_texture(mean, sigma, seed):
    """Return a (SIZE, SIZE, len(mean)) float image with values from 0 to 255."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(SIZE, SIZE)), sigma, mode="wrap")
    shading = 1 + 0.1 * noise[..., None] / noise.std()
    return (shading * mean + rng.normal(0, 2, (SIZE, SIZE, len(mean)))).clip(0, 255)


def make_mosaic(classes, seed):
    return np.hstack([make_texture(*spec, [seed, index]) for index, spec in enumerate(classes)])


def make_training_set(classes, image_count=3):
    """Return uint8 images and their labels, 1 and 2."""
    labels = np.repeat([1, 2], image_count)
    images = [make_texture(*classes[label - 1], 100 + seed) for seed, label in enumerate(labels)]
    return [image.astype(np.uint8) for image in images], labels


def compute_accuracy(mapper, image):
    return np.mean(mapper.predict(image) == EXPECTED)


@pytest.mark.parametrize("group", CLASSES)
@pytest.mark.parametrize("unit", [1e-50, 1 / 255, 3e4, 1e50])
def test_scores_do_not_depend_on_float_unit(group, unit):
    train = make_mosaic(CLASSES[group], 0)
    query = make_mosaic(CLASSES[group], 1)
    reference = tl.TextureMapper().fit([train], [EXPECTED])
    scaled = tl.TextureMapper().fit([train * unit], [EXPECTED])
    assert group in scaled.cues_
    assert_allclose(scaled.class_scores(query * unit), reference.class_scores(query), atol=0.01)


@pytest.mark.parametrize("group", CLASSES)
@pytest.mark.parametrize("outlier", [2.5, -9999, 3e38])
def test_query_outlier_does_not_change_map(group, outlier):
    mapper = tl.TextureMapper().fit([make_mosaic(CLASSES[group], 0) / 255], [EXPECTED])
    query = make_mosaic(CLASSES[group], 1) / 255
    expected = mapper.predict(query)
    query[20, 90] = outlier
    assert np.mean(mapper.predict(query) == expected) > 0.995


@pytest.mark.parametrize("group", CLASSES)
def test_training_outlier_does_not_reduce_accuracy(group):
    train = make_mosaic(CLASSES[group], 0) / 255
    train[20, 90] = 1e9
    mapper = tl.TextureMapper().fit([train], [EXPECTED])
    assert compute_accuracy(mapper, make_mosaic(CLASSES[group], 1) / 255) > 0.95


def test_clip_outliers_keeps_dots_on_constant_background():
    dots = np.zeros((12, 12, 1))
    dots[::4, ::4] = 1000
    assert_array_equal(clip_outliers(dots), dots)


def test_tone_uses_training_scale_for_dark_query():
    train = make_mosaic((((1,), 1), ((170,), 1)), 0)
    mapper = tl.TextureMapper(ignore="direction").fit([train / 50], [EXPECTED])
    assert (mapper.predict(train[:, :SIZE] / 50) == 1).all()


def test_tone_rejects_float_query_after_uint8_training():
    mapper = tl.TextureMapper().fit(*make_training_set(CLASSES["tone"]))
    with pytest.raises(ValueError, match="white_level="):
        mapper.predict(make_mosaic(CLASSES["tone"], 1))


def test_white_level_relates_float_query_to_uint8_training():
    mapper = tl.TextureMapper(white_level=1).fit(*make_training_set(CLASSES["tone"]))
    assert compute_accuracy(mapper, make_mosaic(CLASSES["tone"], 1) / 255) > 0.95


@pytest.mark.parametrize("exposure", [0.3, 0.85, 1.3])
@pytest.mark.parametrize(
    "classes",
    [CLASSES["colour"], (((170,), 1), ((110,), 2)), (((170,), (1, 3)), ((110,), (3, 1)))],
    ids=["colour", "pattern", "direction"],
)
def test_tone_loses_tie(classes, exposure):
    mapper = tl.TextureMapper().fit(*make_training_set(classes))
    assert "tone" not in mapper.cues_
    assert compute_accuracy(mapper, make_mosaic(classes, 1) * exposure) > 0.9


def test_direction_loses_tie_with_colour():
    mapper = tl.TextureMapper().fit(*make_training_set(((RED, (1, 3)), (GREEN, (3, 1)))))
    assert mapper.cues_ == ("pattern", "colour")


@pytest.fixture(params=[1, 3], ids=["one_band", "equal_bands"])
def convert_to_grey(request):
    return lambda image: np.dstack([tl.to_grey(image.astype(np.uint8))] * request.param)


@pytest.fixture(params=["whole_images", "scribbles"])
def mapper_with_grey_image(request, convert_to_grey):
    images, labels = make_training_set(CLASSES["colour"])
    if request.param == "scribbles":
        images = [make_mosaic(CLASSES["colour"], seed).astype(np.uint8) for seed in (2, 3)]
        labels = [SCRIBBLES] * 2
    return tl.TextureMapper().fit([convert_to_grey(images[0]), *images[1:]], labels)


def test_grey_training_image_does_not_disable_colour(mapper_with_grey_image):
    assert mapper_with_grey_image.cues_ == ("pattern", "colour")
    assert compute_accuracy(mapper_with_grey_image, make_mosaic(CLASSES["colour"], 1)) > 0.95


def test_grey_training_image_does_not_admit_grey_query(mapper_with_grey_image, convert_to_grey):
    with pytest.raises(ValueError, match=r'is grey.*ignore="colour"'):
        mapper_with_grey_image.predict(convert_to_grey(make_mosaic(CLASSES["colour"], 1)))


def test_achromatic_class_admits_query_with_equal_bands():
    grey = np.dstack([make_texture((100,), 1, 0)] * 3)
    mapper = tl.TextureMapper().fit([grey, make_texture(RED, 1, 1)], ["grey", "red"])
    assert "colour" in mapper.cues_
    assert (mapper.predict(grey[::-1]) == "grey").all()


@pytest.mark.parametrize(
    ("mean", "message"),
    [((90,), "class 'b' has only grey images"), ((9, 50, 90, 130, 170), "image 1 has 5")],
)
def test_incomparable_bands_need_ignore_colour(mean, message):
    images = [make_texture(RED, 1, 0), make_texture(mean, 2, 1)]
    with pytest.raises(ValueError, match=message):
        tl.TextureMapper().fit(images, ["a", "b"])
    assert "colour" not in tl.TextureMapper(ignore="colour").fit(images, ["a", "b"]).cues_


@pytest.mark.parametrize("region_size", [32, 48, 64])
@pytest.mark.parametrize("means", [(60, 190), (110, 140)])
def test_brightness_step_in_small_image_selects_tone(region_size, means):
    offsets = np.choose(EXPECTED - 1, means)[..., None] - 128
    train = make_mosaic([((128,), 1)] * 2, 0) + offsets
    query = make_mosaic([((128,), 1)] * 2, 1) + offsets
    crop = np.s_[:region_size, SIZE - region_size : SIZE + region_size]
    mapper = tl.TextureMapper().fit([train[crop]], [EXPECTED[crop]])
    assert "tone" in mapper.cues_
    assert compute_accuracy(mapper, query) > 0.95


def test_tone_loses_tie_with_direction_in_one_image():
    classes = ((170,), (1, 3)), ((110,), (3, 1))
    mapper = tl.TextureMapper().fit([make_mosaic(classes, 0)], [EXPECTED])
    assert "tone" not in mapper.cues_
