import numpy as np
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import textonlib as tl
from tests.applications.classification.textures import SAMPLERS, make_sampler, sample_dataset
from textonlib.applications.classification import transformer
from textonlib.applications.classification.feature_blocks import compute_features
from textonlib.applications.common.intensity import fit_intensity_scale
from textonlib.io import as_image_sequence, compute_digest


def assert_evaluation_equals_direct_fits(result):
    images = result.dataset.images
    labels = result.dataset.labels
    predictions = result.trials["texture_classifier"].predicted[3]
    for predicted, train, test in zip(predictions, *result.splits[3], strict=True):
        model = tl.TextureClassifier().fit(images[train], labels[train])
        assert_array_equal(predicted[test], model.predict(images[test]))
    return model


def test_stages_give_same_scores_as_classifier():
    images, labels = sample_dataset(SAMPLERS["colour"], 6)
    queries, _ = sample_dataset(SAMPLERS["colour"], 2, seed=1)
    model = tl.TextureClassifier(ignore="tone").fit(images, labels)
    pipeline = make_pipeline(*model.get_stages(as_image_sequence(images, "all")))
    pipeline.fit(images, labels)
    scores, _ = pipeline[1].model_.compute_scores(pipeline[0].transform(queries))
    assert_array_equal(scores, model.class_scores(queries))
    assert_array_equal(pipeline.predict(queries), model.predict(queries))


def test_stages_keep_channel_of_images():
    images, labels = sample_dataset(SAMPLERS["colour"], 3)
    for inputs in images, [image / 255 for image in images]:
        grey_images = as_image_sequence(inputs, "grey")
        pipeline = make_pipeline(*tl.TextureClassifier().get_stages(grey_images))
        assert pipeline.fit(grey_images, labels)[-1].cues_["colour"] == 0


def test_subclass_is_its_own_only_stage():
    class Subclass(tl.TextureClassifier):
        pass

    model = Subclass()
    assert model.get_stages(as_image_sequence([np.eye(24, dtype=np.uint8)])) == [model]


def test_stages_give_same_scores_for_measured_intensity_scale():
    images, labels = sample_dataset(SAMPLERS["tone"], 5)
    images = as_image_sequence([image * 1e-9 for image in images])
    (stage,) = tl.TextureClassifier().get_stages(images)
    expected = tl.TextureClassifier().fit(images, labels).class_scores(images)
    assert_array_equal(stage.fit(images, labels).class_scores(images), expected)


def test_evaluate_measures_intensity_scale_on_training_images_only(monkeypatch):
    images, labels = sample_dataset(SAMPLERS["tone"], 5)
    images = [image * 1.0 for image in images]
    images[0] *= 1000  # Where this is a test image, it must not compress the others' range.
    scales = []
    get_function = transformer.BlockFeatureTransformer.get_function

    def record_scale(step):
        scales.append(step.intensity_scale)
        return get_function(step)

    monkeypatch.setattr(transformer.BlockFeatureTransformer, "get_function", record_scale)
    result = tl.evaluate(tl.load_images(images, labels), train=3, splits=4, jobs=1)
    training_masks = result.splits[3].train
    expected = {fit_intensity_scale(result.dataset.images[mask]) for mask in training_masks}
    assert min(scale.white for scale in expected) < 1000
    assert set(scales) == expected
    assert_evaluation_equals_direct_fits(result)


def test_evaluate_with_crops_computes_features_once_per_crop(monkeypatch, tmp_path):
    images, labels = sample_dataset([make_sampler(1, 30), make_sampler(1.05, 70)], 8)
    digests = []

    def record_digest(image, *arguments, **options):
        if "blocks" not in options:  # Only the stateless first stage passes it by keyword.
            digests.append(compute_digest(image))
        return compute_features(image, *arguments, **options)

    monkeypatch.setattr(transformer, "compute_features", record_digest)
    monkeypatch.setattr(transformer, "get_cache_directory", lambda: tmp_path)
    result = tl.evaluate(tl.load_images(images, labels), train=3, splits=3, jobs=1)
    assert len(images) < len(digests) == len(set(digests))
    assert assert_evaluation_equals_direct_fits(result).window_ == 724
