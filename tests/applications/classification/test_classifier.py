import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import textonlib as tl
from tests.applications.classification.textures import (
    MODELS,
    SAMPLERS,
    compute_min_recall,
    fit_to_samplers,
    make_colour_sampler,
    make_sampler,
    sample_dataset,
)
from tests.samples import make_smooth_image
from textonlib.applications.classification import stacked_ridge
from textonlib.applications.classification.crops import plan_crops

DEMO = tl.load_database("uiuc", demo=True)
SUBSET_MASK = DEMO.get_within_class_indices() < 3


def test_classifier_halves_error_of_binary_textons():
    table = tl.benchmark([tl.TextureClassifier(), "binary_mr8", "lbp"], DEMO, splits=2, train=[3])
    error, *baseline_errors = 100 - table["L=3"]
    assert error < min(baseline_errors) / 2


def test_clone_keeps_parameters():
    assert clone(tl.TextureClassifier(ignore="tone")).ignore == "tone"


def test_cross_val_score_accepts_classifier():
    model = tl.TextureClassifier(ignore="tone")
    scores = cross_val_score(model, DEMO.images[SUBSET_MASK], DEMO.labels[SUBSET_MASK], cv=3)
    assert scores.mean() > 0.8


@pytest.mark.parametrize("group", SAMPLERS)
def test_fit_selects_separating_feature_group_unless_ignored(group):
    model = fit_to_samplers(SAMPLERS[group])
    restricted_model = fit_to_samplers(SAMPLERS[group], ignore=group)
    assert compute_min_recall(model, SAMPLERS[group]) == 1
    assert max(model.cues_, key=model.cues_.get) == group
    assert sum(model.cues_.values()) == pytest.approx(1)
    assert restricted_model.cues_[group] == 0
    assert compute_min_recall(restricted_model, SAMPLERS[group]) < 0.8


def test_fit_omits_unneeded_feature_groups():
    """The classes differ in every feature group, but the pattern is sufficient."""
    samplers = (
        make_colour_sampler(1, 0.5, 0.5, sigma=(0.7, 1.2)),
        make_colour_sampler(0.2, 0.3, 0.2, sigma=(4, 2)),
    )
    model = fit_to_samplers(samplers)
    images, labels = sample_dataset(samplers, 5, 1)
    assert model.cues_["pattern"] == pytest.approx(1)
    assert_array_equal(model.predict([tl.to_grey(x).T * 0.1 + 3 for x in images]), labels)


def test_pattern_scores_are_invariant_to_contrast_and_rotation():
    model = fit_to_samplers(
        [*SAMPLERS["tone"], *SAMPLERS["direction"]], ignore=["colour", "tone", "direction"]
    )
    image = make_smooth_image((48, 48), 99, (1, 2))
    first, *others = model.class_scores([image, image * 3.0 - 7, np.rot90(image), image[::-1]])
    assert_allclose(others, [first] * 3, atol=0.03)


def test_groups_reject_feature_group_that_only_identifies_specimens():
    def make_specimen_sampler(level):
        return make_sampler(transform=lambda image: image // 8 + np.uint8(level))

    images, groups = sample_dataset(
        [make_specimen_sampler(level) for level in range(0, 220, 28)], 5
    )
    assert tl.TextureClassifier().fit(images, groups % 2).cues_["tone"] > 0.5
    assert tl.TextureClassifier().fit(images, groups % 2, groups).cues_["tone"] == 0


def test_near_duplicates_are_held_out_together():
    images, labels = sample_dataset(SAMPLERS["tone"], 8)
    model = tl.TextureClassifier().fit([*images, *map(np.fliplr, images)], np.tile(labels, 2))
    assert compute_min_recall(model, SAMPLERS["tone"]) == 1


def test_class_of_one_group_is_held_out_by_image():
    images, labels = sample_dataset(SAMPLERS["tone"], 8)
    assert (
        compute_min_recall(tl.TextureClassifier().fit(images, labels, labels), SAMPLERS["tone"])
        == 1
    )


def test_version_2_model_infers_white_level_per_image():
    model = tl.TextureClassifier.load(MODELS / "version2.npz")
    image = SAMPLERS["colour"][0](99)
    assert all(model.cues_.values())
    copies = image.astype("u2") * 257, image / 255, image / np.float32(255), 1.0 * image
    assert_array_equal(model.class_scores(copies), model.class_scores([image] * 4))


def test_colour_model_rejects_grey_image():
    model = fit_to_samplers(SAMPLERS["colour"])
    grey = make_smooth_image((48, 48))
    for image in grey, np.dstack([grey] * 3):
        with pytest.raises(ValueError, match="image 1 is grey, but the model relies on colour"):
            model.predict([SAMPLERS["colour"][0](0), image])
    assert len(model.predict([np.full((48, 48, 3), 255, np.uint8)])) == 1  # Constant is not grey.


def test_colour_model_accepts_grey_image_if_one_class_is_grey():
    grey_sampler = make_sampler(transform=lambda image: (0.69 * image).astype(np.uint8))
    samplers = (SAMPLERS["colour"][0], grey_sampler)
    assert compute_min_recall(fit_to_samplers(samplers), samplers) == 1


def test_bands_beyond_three_count_as_colour():
    samplers = (
        make_colour_sampler(1, 0.5, 0.5, 0.5, 0.5),
        make_colour_sampler(0.5, 0.5, 0.5, 0.5, 1),
    )
    model = fit_to_samplers(samplers)
    assert compute_min_recall(model, samplers) == 1
    with pytest.raises(ValueError, match="has 3 bands"):
        model.predict([SAMPLERS["colour"][0](0)])


def test_predict_uses_training_channel():
    images, labels = sample_dataset(SAMPLERS["colour"], 4)
    red = tl.load_images(images, labels, channel="red").images
    models = (
        tl.TextureClassifier().fit(red, labels),
        tl.TextureClassifier("red").fit(images, labels),
    )
    assert_array_equal(*(model.class_scores(images) for model in models))
    assert fit_to_samplers(SAMPLERS["colour"], channel="grey").cues_["colour"] == 0


@pytest.mark.parametrize(("landmark_count", "rare_count"), [(1024, 3), (40, 3), (1024, 2)])
def test_rare_class_has_same_weight_as_common_class(monkeypatch, landmark_count, rare_count):
    monkeypatch.setattr(stacked_ridge, "MAX_LANDMARK_COUNT", landmark_count)
    samplers = make_sampler(1.0, 64), make_sampler(1.3, 64)
    assert compute_min_recall(fit_to_samplers(samplers, (120, rare_count)), samplers) > 0.8


@pytest.mark.parametrize("masked", [False, True])
def test_image_size_does_not_predict_class(masked):
    def make_sized_sampler(sigma, size):
        invalid_mask = np.hypot(*np.indices((96, 96)) - 48) > size / 1.8
        return (
            make_sampler(sigma, 96, lambda x: np.ma.array(x, mask=invalid_mask))
            if masked
            else make_sampler(sigma, size)
        )

    model = fit_to_samplers([make_sized_sampler(1, 32), make_sized_sampler(1.3, 96)])
    assert model.window_ == pytest.approx(1024, rel=0.05)
    assert (
        compute_min_recall(model, [make_sized_sampler(1, 96), make_sized_sampler(1.3, 32)], 10)
        > 0.8
    )
    assert len(set(model.nearest([make_sized_sampler(1.3, 96)(99)], 4)[0])) == 4


def test_sizes_that_vary_in_every_class_need_no_crops():
    images = [
        make_smooth_image((size, size), size, 1 + i)
        for i in (0, 1)
        for size in (30 + i, 50, 80 + i)
    ]
    assert tl.TextureClassifier().fit(images, [0, 0, 0, 1, 1, 1]).window_ is None


def test_probabilities_are_calibrated():
    samplers = [make_sampler(sigma, 32) for sigma in (1, 1.06, 1.12)]
    model = fit_to_samplers(samplers, 40)
    images, labels = sample_dataset(samplers, 100, 1)
    probabilities = model.predict_proba(images)
    is_correct = probabilities.argmax(axis=1) == labels
    assert_allclose(probabilities.sum(axis=1), 1)
    assert 0.45 < is_correct.mean() < 0.85
    assert probabilities.max(axis=1).mean() == pytest.approx(is_correct.mean(), abs=0.07)


def test_familiar_accepts_inliers_and_rejects_outliers():
    samplers = (make_sampler(1), make_sampler(2))
    model = fit_to_samplers(samplers, 40)
    assert 0.88 < model.familiar(sample_dataset(samplers, 60, 1)[0]).mean() < 1
    outliers = [
        *sample_dataset([make_sampler(0.3), make_sampler(5), make_sampler((1, 4))], 4)[0],
        np.eye(48),
        np.ones((48, 48)),
    ]
    assert not model.familiar(outliers).any()


def test_nearest_of_training_image_is_itself():
    model = fit_to_samplers(SAMPLERS["tone"], 5)
    images, labels = sample_dataset(SAMPLERS["tone"], 5)
    nearest = model.nearest(images)
    assert_array_equal(nearest[:, 0], range(10))
    assert_array_equal(labels[nearest], np.transpose([labels] * 3))
    assert model.names_[7] == "image 7"
    assert model.nearest(images, 99).shape == (10, 10)


def test_one_image_per_class_fits_without_warnings():
    images, labels = sample_dataset([make_sampler(sigma) for sigma in np.linspace(0.5, 4, 30)], 1)
    with warnings.catch_warnings(action="error"):
        model = tl.TextureClassifier().fit(images, labels)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(images), labels)
    with pytest.raises(ValueError, match="only one image of each class"):
        model.familiar(images)


@pytest.mark.parametrize("landmark_count", [4, 1024])
def test_fit_accepts_identical_images(monkeypatch, landmark_count):
    monkeypatch.setattr(stacked_ridge, "MAX_LANDMARK_COUNT", landmark_count)
    images = [np.zeros((24, 24), np.uint8), make_smooth_image((26, 26))]
    assert tl.TextureClassifier().fit(images * 5, [7, 3] * 5).predict(images).tolist() == [7, 3]
    assert_allclose(
        tl.TextureClassifier().fit(images[:1] * 4, [0, 1] * 2).predict_proba(images), 0.5
    )


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (["a", "b", np.nan, "a"],), "label of image 2 is missing"),
        ({}, ([0.5, 1, 2, 3],), "continuous"),
        ({}, (np.array(["a", 1, "a", 1], object),), "all names or all numbers"),
        ({}, ([0, 1, 0],), r"y must have shape \(4,\), one label per image; got \(3,\)"),
        ({}, ([[0], [0], [1], [1]],), r"y must have shape \(4,\).*got \(4, 1\)"),
        ({}, ([0] * 4,), "two classes"),
        ({}, ([0, 1] * 2, [0, 1]), r"groups must have shape \(4,\)"),
        ({"ignore": "color"}, ([0, 1] * 2,), "did you mean 'colour'"),
        ({"ignore": ["pattern"]}, ([0, 1] * 2,), "unknown cue"),
    ],
)
def test_fit_rejects_invalid_input(options, arguments, message):
    model = tl.TextureClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(sample_dataset([make_sampler()], 4)[0], *arguments)
    with pytest.raises(NotFittedError):
        model.predict([np.eye(24)])


def test_colour_is_preferred_to_tone_when_both_separate():
    model = fit_to_samplers(
        [make_colour_sampler(0.7, 0.2, 0.2), make_colour_sampler(0.2, 0.9, 0.2)]
    )
    assert (
        compute_min_recall(
            model, [make_colour_sampler(0.91, 0.26, 0.26), make_colour_sampler(0.14, 0.63, 0.14)]
        )
        == 1
    )


def test_tone_enters_with_three_images_per_class_when_needed():
    assert compute_min_recall(fit_to_samplers(SAMPLERS["tone"], 3), SAMPLERS["tone"]) == 1


@pytest.mark.parametrize("counts", [(1, 1, 1), (10, 1, 10)])
def test_class_with_one_image_uses_colour(counts):
    samplers = (*SAMPLERS["colour"], make_colour_sampler(0.9, 0.6, 0.6, sigma=3))
    assert compute_min_recall(fit_to_samplers(samplers, counts), samplers) > 0.9


def test_one_image_per_class_of_one_colour_uses_pattern_alone():
    model = fit_to_samplers(
        [make_colour_sampler(0.9, 0.6, 0.6), make_colour_sampler(0.9, 0.6, 0.6, sigma=2)], 1
    )
    assert model.cues_["colour"] == 0


def test_class_with_one_image_is_predicted_beside_similar_class():
    samplers = make_sampler(1.0, 64), make_sampler(1.3, 64)
    assert compute_min_recall(fit_to_samplers(samplers, (20, 1)), samplers) > 0.7


def fit_with_one_grey_image():
    images, labels = sample_dataset(SAMPLERS["colour"], 6)
    images[-1] = tl.to_grey(images[-1])
    return tl.TextureClassifier().fit(images, labels)


def test_one_grey_training_image_keeps_colour():
    assert compute_min_recall(fit_with_one_grey_image(), SAMPLERS["colour"]) == 1


def test_one_grey_training_image_does_not_admit_grey_queries():
    with pytest.raises(ValueError, match=r'is grey.*ignore="colour"'):
        fit_with_one_grey_image().predict([make_smooth_image((48, 48))])


def test_small_image_class_keeps_defect_recall():
    def add_corner_defect(image):
        image = image.copy()
        image[2:12, 2:5] = 0
        return image

    def reduce_contrast(image):
        return image // 4 + 128

    samplers = (
        make_sampler(1, 96, reduce_contrast),
        make_sampler(1, 96, lambda image: add_corner_defect(reduce_contrast(image))),
        make_sampler(3, 32, reduce_contrast),
    )
    assert compute_min_recall(fit_to_samplers(samplers, 5), samplers, 5) == 1


@pytest.mark.parametrize(
    ("first_sizes", "second_sizes"),
    [
        ([32] + [96] * 7, [96] * 8),
        ([32] * 7 + [96], [32] * 8),
        ([32] * 6 + [96] * 2, [32] * 2 + [96] * 6),
        ([*range(30, 70, 2)], [*range(56, 96, 2)]),
    ],
    ids=["one thumbnail", "one large image", "other proportions", "shifted ranges"],
)
def test_overlapping_sizes_that_predict_class_need_crops(first_sizes, second_sizes):
    labels = np.repeat([0, 1], len(first_sizes))
    assert plan_crops(np.square(first_sizes + second_sizes), labels) is not None


def test_failed_refit_keeps_previous_model():
    images, labels = sample_dataset(SAMPLERS["tone"], 3)
    model = tl.TextureClassifier().fit(images, labels)
    with pytest.raises(ValueError, match="at least 24"):
        model.fit([*images[1:], images[0][:5]], labels + 7)
    assert_array_equal(model.predict(images), labels)


def test_metadata_routing_requests_groups_by_default():
    with config_context(enable_metadata_routing=True):
        assert tl.TextureClassifier().get_metadata_routing().consumes("fit", ["groups"])
