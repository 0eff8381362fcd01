import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from tests.applications.classification.textures import SAMPLERS, make_sampler, sample_dataset
from textonlib.applications.common.intensity import fit_intensity_scale
from textonlib.io import as_image_sequence

TRAIN_IMAGES, TRAIN_LABELS = sample_dataset(SAMPLERS["tone"], 5)
TEST_IMAGES, TEST_LABELS = sample_dataset(SAMPLERS["tone"], 4, seed=1)


def convert_images(images, gain, offset=0.0):
    return [image * float(gain) + offset for image in images]


def fit_classifier(images, **options):
    return tl.TextureClassifier(**options).fit(images, TRAIN_LABELS)


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1 / 255, 0), (1e9, 0), (0.01, -273)])
def test_scores_do_not_depend_on_float_unit(gain, offset):
    reference = fit_classifier(convert_images(TRAIN_IMAGES, 1))
    model = fit_classifier(convert_images(TRAIN_IMAGES, gain, offset))
    expected = reference.class_scores(convert_images(TEST_IMAGES, 1))
    actual = model.class_scores(convert_images(TEST_IMAGES, gain, offset))
    assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("outlier", [3, -9999, 1e30])
@pytest.mark.parametrize(
    "samplers", [SAMPLERS["tone"], (make_sampler(1), make_sampler(2))], ids=["tone", "pattern"]
)
def test_outlier_pixel_in_query_keeps_label(samplers, outlier):
    model = fit_classifier(convert_images(sample_dataset(samplers, 5)[0], 1 / 255))
    queries = convert_images(sample_dataset(samplers, 4, seed=1)[0], 1 / 255)
    for image in queries:
        image[7, 9] = outlier
    assert_array_equal(model.predict(queries), TEST_LABELS)


def test_outlier_pixel_in_training_keeps_scale():
    images = convert_images(TRAIN_IMAGES, 1)
    expected = fit_intensity_scale(as_image_sequence(images))
    images[-1][0, 0] = 1e6
    assert fit_intensity_scale(as_image_sequence(images)) == pytest.approx(expected, abs=2)


def test_sparse_images_use_full_range():
    image = np.zeros((40, 40))
    image[:2, :2] = 1e-9
    assert fit_intensity_scale(as_image_sequence([image])).white == pytest.approx(1.25e-9, abs=0)


def test_16_bit_query_matches_8_bit_query():
    model = fit_classifier(TRAIN_IMAGES)
    queries = [image.astype(np.uint16) * 257 for image in TEST_IMAGES]
    assert_array_equal(model.class_scores(queries), model.class_scores(TEST_IMAGES))


def test_float_query_to_8_bit_tone_model_raises():
    with pytest.raises(ValueError, match=r"dtype float64.*white_level="):
        fit_classifier(TRAIN_IMAGES).predict(convert_images(TEST_IMAGES, 1))


def test_8_bit_query_to_float_tone_model_raises():
    with pytest.raises(ValueError, match=r"dtype uint8.*white_level="):
        fit_classifier(convert_images(TRAIN_IMAGES, 1)).predict(TEST_IMAGES)


def test_white_level_relates_floats_to_8_bits_after_loading(tmp_path):
    fit_classifier(TRAIN_IMAGES, white_level=1).save(tmp_path / "model")
    model = tl.TextureClassifier.load(tmp_path / "model")
    actual = model.class_scores(convert_images(TEST_IMAGES, 1 / 255))
    assert_allclose(actual, model.class_scores(TEST_IMAGES), atol=0.01)


@pytest.mark.parametrize("white_level", [0, -1, np.nan, "255"])
def test_invalid_white_level_raises(white_level):
    with pytest.raises(ValueError, match="white_level must be a positive number"):
        fit_classifier(TRAIN_IMAGES, white_level=white_level)


def test_evaluate_uses_tone_of_small_floats():
    dataset = tl.load_images(convert_images(TRAIN_IMAGES, 1e-12), TRAIN_LABELS)
    result = tl.evaluate(dataset, train=3, splits=2, jobs=1)
    assert result.accuracy()["accuracy"].iloc[0] == 100
