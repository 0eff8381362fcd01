import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from tests.applications.classification.textures import (
    MODELS,
    SAMPLERS,
    make_colour_sampler,
    make_sampler,
    sample_dataset,
)
from tests.samples import make_smooth_image
from textonlib.applications.common import model_file

#: What version2.npz was fit_to_samplers on, with all seven blocks given one weight.
VERSION2_SAMPLERS = (
    make_colour_sampler(0.9, 0.6, 0.6, sigma=(1, 3)),
    make_colour_sampler(0.9, 0.6, 0.6, sigma=(3, 1)),
    make_colour_sampler(0.45, 0.3, 0.3, sigma=(1, 3)),
    make_colour_sampler(0.6, 0.753, 0.6, sigma=(1, 3)),
)


VERSION1_QUERIES = [make_smooth_image((48, 48), 9, sigma) for sigma in (0.8, 3)]


def test_version_1_model_keeps_scores():
    model = tl.TextureClassifier.load(MODELS / "version1.npz")
    assert model.predict(VERSION1_QUERIES).tolist() == ["fine", "coarse"]
    expected = json.loads((MODELS / "version1.json").read_text())
    assert_allclose(model.class_scores(VERSION1_QUERIES), expected, atol=0.005)
    assert (model.channel, model.cues_["pattern"]) == ("grey", 1)
    assert model.predict_proba(VERSION1_QUERIES).max(axis=1).min() > 0.9


@pytest.mark.parametrize("method", ["familiar", "nearest"])
def test_version_1_model_rejects_later_methods(method):
    with pytest.raises(ValueError, match="version 1"):
        getattr(tl.TextureClassifier.load(MODELS / "version1.npz"), method)(VERSION1_QUERIES)


def test_version_1_model_can_be_saved_again(tmp_path):
    model = tl.TextureClassifier.load(MODELS / "version1.npz")
    model.save(tmp_path / "model")
    scores = tl.TextureClassifier.load(tmp_path / "model").class_scores(VERSION1_QUERIES)
    assert_array_equal(scores, model.class_scores(VERSION1_QUERIES))


def test_version_2_model_keeps_scores():
    """If this fails the features have changed, and the format needs a new version."""
    model = tl.TextureClassifier.load(MODELS / "version2.npz")
    images, labels = sample_dataset(VERSION2_SAMPLERS, 1, 1)
    expected = json.loads((MODELS / "version2.json").read_text())
    assert len(model.state_.model.ridges) == 7
    assert_array_equal(model.predict(images), labels)
    assert_allclose(model.class_scores(images), expected, atol=0.002)


def make_float_queries():
    """Return the images whose scores are stored beside the float models; one has an outlier."""
    images = sample_dataset(
        [make_sampler(3, 30), make_sampler(1, 44), make_sampler(1, 44)], 1, seed=1
    )[0]
    images = [image / 510 + offset for image, offset in zip(images, (0, 0.4, 0), strict=True)]
    images.append(images[1].copy())
    images[-1][5, 5] = 2.5
    return images


@pytest.mark.parametrize("name", ["version2_windows", "version3"])
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_stored_tone_model_with_crops_keeps_scores(tmp_path, name, is_saved_again):
    model = tl.TextureClassifier.load(MODELS / f"{name}.npz")
    if is_saved_again:
        model.save(tmp_path / "model")
        model = tl.TextureClassifier.load(tmp_path / "model")
    expected = json.loads((MODELS / f"{name}.json").read_text())
    assert_allclose(model.class_scores(make_float_queries()), expected, atol=0.002)


@pytest.mark.parametrize(
    ("offset", "value"),
    [(6, 99), (8, 1), (10, 12), (10, 14), (10, 77)],
    ids=["zip version", "encrypted", "bzip2", "lzma", "unknown compression"],
)
def test_corrupt_zip_directory_raises_value_error(tmp_path, offset, value):
    content = bytearray((MODELS / "version1.npz").read_bytes())
    content[content.rindex(b"PK\1\2") + offset] = value
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ValueError, match="is corrupt"):
        tl.TextureClassifier.load(tmp_path / "model")


def test_header_serialises_numpy_scalars(tmp_path):
    model_file.save_model(tmp_path / "model", "mapper", {"window": np.int64(16)})
    assert model_file.load_model(tmp_path / "model", "mapper", dict)["window"] == 16


@pytest.mark.parametrize(
    "samplers", [SAMPLERS["colour"], (make_sampler(1, 30), make_sampler(2, 60))]
)
def test_save_and_load_preserve_predictions(tmp_path, samplers):
    images, labels = sample_dataset(samplers, (6, 3))
    model = tl.TextureClassifier(ignore="tone").fit(images, np.array(["é", "b"], object)[labels])
    model.save(tmp_path / "model")
    reloaded = tl.TextureClassifier.load(tmp_path / "model")
    queries = sample_dataset(samplers, 3, 1)[0]
    assert (reloaded.ignore, reloaded.cues_, reloaded.names_) == (
        ("tone",),
        model.cues_,
        model.names_,
    )
    for method in "predict", "predict_proba", "familiar", "nearest":
        assert_array_equal(getattr(reloaded, method)(queries), getattr(model, method)(queries))


def assert_record_is_rejected(record, path):
    model_file.save_model(path, "classifier", record)
    with pytest.raises(ValueError, match="is corrupt"):
        tl.TextureClassifier.load(path)


@pytest.fixture(scope="module")
def record():
    return model_file.load_model(MODELS / "version2.npz", "classifier", dict)


@pytest.mark.parametrize(
    "key",
    ["offsets", "positions", "spacings", "landmarks", "weights", "centre", "scale", "hues_weights"],
)
def test_load_rejects_array_of_wrong_shape(tmp_path, record, key):
    assert_record_is_rejected(record | {key: record[key][1:]}, tmp_path / "model")


@pytest.mark.parametrize("key", ["shares", "classes"])
@pytest.mark.parametrize("value", [1, {}], ids=["number", "empty"])
def test_load_rejects_invalid_header_value(tmp_path, record, key, value):
    assert_record_is_rejected(record | {key: value}, tmp_path / "model")


def test_load_rejects_non_finite_array(tmp_path, record):
    assert_record_is_rejected(record | {"weights": np.nan * record["weights"]}, tmp_path / "model")


def test_load_rejects_mapper_file():
    with pytest.raises(ValueError, match="holds a texture mapper"):
        tl.TextureClassifier.load(MODELS / "mapper_version2.npz")


def test_interrupted_save_keeps_previous_file(tmp_path, monkeypatch):
    model = tl.TextureClassifier().fit(*sample_dataset(VERSION2_SAMPLERS, 1))
    path = tmp_path / "model"
    model.save(path)
    original_content = path.read_bytes()
    write_bytes = Path.write_bytes

    def write_partially(file, content):
        write_bytes(file, content[:10])
        raise OSError("no space left")

    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(OSError, match="no space"):
        model.save(path)
    assert path.read_bytes() == original_content and list(tmp_path.iterdir()) == [path]
