"""The fitted state of a mapper: refitting, saving and loading."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import textonlib as tl

VERSION2_PATH = Path(__file__).parents[2] / "models" / "mapper_version2.npz"


def make_image():
    """Return the (32, 64, 3) uint8 image from which the format 2 fixture was trained."""
    row, column = np.indices((32, 64))
    noise = (row * 7919 + column * 104729) ** 2 % 61
    tints = np.where(column[..., None] < 32, [150, 90, 90], [60, 110, 70])
    return (tints + noise[..., None]).astype(np.uint8)


IMAGE = make_image()
HALVES = np.hsplit(IMAGE, 2)


def make_version2_queries():
    with_outlier = IMAGE / 255
    with_outlier[5, 5] = 300
    return {
        "uint8": IMAGE,
        "uint16": IMAGE * np.uint16(257),
        "float_unit": IMAGE / 255,
        "float_255": IMAGE * 1.0,
        "float_outlier": with_outlier,
        "equal_bands": IMAGE[..., [0, 0, 0]],
    }


@pytest.mark.parametrize("name", make_version2_queries())
def test_version2_file_gives_recorded_scores(name):
    expected = json.loads(VERSION2_PATH.with_suffix(".json").read_text())[name]
    scores = tl.TextureMapper.load(VERSION2_PATH).class_scores(make_version2_queries()[name])
    assert_allclose(scores[5, 4::8, 0], expected, atol=0.001)


def test_version2_model_keeps_scores_when_saved_again(tmp_path):
    mapper = tl.TextureMapper.load(VERSION2_PATH)
    mapper.save(tmp_path / "copy.npz")
    copy = tl.TextureMapper.load(tmp_path / "copy.npz")
    assert_array_equal(copy.class_scores(IMAGE), mapper.class_scores(IMAGE))


def test_save_keeps_intensity_scale(tmp_path):
    noise = np.random.default_rng(0).normal(0, 1e-9, (64, 64))
    mapper = tl.TextureMapper().fit([noise, noise + 2e-8], ["low", "high"])
    mapper.save(tmp_path / "mapper.npz")
    copy = tl.TextureMapper.load(tmp_path / "mapper.npz")
    assert "tone" in copy.cues_
    assert_array_equal(copy.class_scores(noise), mapper.class_scores(noise))


def test_save_accepts_numpy_parameters(tmp_path):
    parameters = {
        "window": np.int64(16),
        "channel": np.int64(1),
        "unlabeled": np.uint8(255),
        "white_level": np.float32(2),
    }
    tl.TextureMapper(**parameters).fit(HALVES, [1, 2]).save(tmp_path / "mapper.npz")
    actual = tl.TextureMapper.load(tmp_path / "mapper.npz").get_params()
    assert actual == parameters | {"ignore": []}


def test_failed_refit_keeps_previous_model(monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    mapper = tl.TextureMapper().fit(HALVES, ["a", "b"])
    expected = mapper.predict(IMAGE, familiar_only=True)
    monkeypatch.setattr(
        "textonlib.applications.segmentation.linear_model.RidgeRegression.fit_weights",
        raise_memory_error,
    )
    with pytest.raises(MemoryError):
        mapper.set_params(channel="red").fit([*HALVES, IMAGE], ["x", "y", "z"])
    actual = mapper.predict(IMAGE, familiar_only=True)
    assert actual.tolist() == expected.tolist()


def test_failed_first_fit_leaves_mapper_unfitted():
    mapper = tl.TextureMapper()
    with pytest.raises(ValueError, match="classes"):
        mapper.fit(HALVES, ["a", "a"])
    with pytest.raises(NotFittedError):
        mapper.predict(IMAGE)
