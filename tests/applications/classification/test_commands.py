import io
import json

import numpy as np
import pandas as pd
import pytest

import textonlib as tl
from tests.applications.classification.textures import MODELS, SAMPLERS, sample_dataset
from tests.samples import make_smooth_image, save_image, write_class_directories

MODEL_BYTES = (MODELS / "version1.npz").read_bytes()
VALID_MASK = np.hypot(*np.indices((48, 48)) - 24) < 15
MASK_OPTIONS = ["--masks", "*_mask.png", "--exclude", "logo*"]


def read_table(output):
    return pd.read_csv(io.StringIO(output))


def test_predict_applies_model_and_channel_of_train(image_directory, tmp_path, run_cli):
    for path in image_directory.rglob("*.png"):
        grey = tl.read_image(path)
        save_image(np.dstack([grey, 0 * grey + 9, 255 - grey]), path)
    (image_directory / "brick").rename(image_directory / "=1+1")
    model_path = tmp_path / "model"
    for _ in range(2):  # The second run replaces the model.
        assert run_cli("train", image_directory, model_path, "--channel", "blue")[0] == 0
    copy_path = tmp_path / "copy.png"
    copy_path.write_bytes((image_directory / "grass" / "0.png").read_bytes())
    status, output, _ = run_cli("predict", model_path, image_directory, copy_path)
    table = read_table(output)
    assert status == 0
    assert table["label"].tolist() == ["'=1+1"] * 8 + ["grass"] * 8 + ["gravel"] * 8 + ["grass"]
    assert table["score"].min() > 0.9
    assert table["familiar"].all()
    assert table["probability"].min() > 0.9
    assert table["nearest"].tolist() == ["itself"] * 24 + ["grass/0.png"]


@pytest.mark.parametrize(
    "content",
    [b"", b"My thesis", MODEL_BYTES[:-50], MODEL_BYTES[:900] + b"\0" * 9 + MODEL_BYTES[909:]],
    ids=["empty", "text", "truncated", "corrupt"],
)
def test_invalid_model_file_is_neither_read_nor_replaced(tmp_path, run_failing_cli, content):
    path = tmp_path / "thesis.npz"
    path.write_bytes(content)
    assert "thesis.npz" in run_failing_cli("predict", path, tmp_path)
    assert "thesis.npz" in run_failing_cli("train", tmp_path, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (np.array({"pickled": True}), "not a textonlib model"),
        (json.dumps({"format": "textonlib model", "version": 99}), "upgrade"),
    ],
    ids=["pickle", "later version"],
)
def test_predict_rejects_unsupported_header(tmp_path, run_failing_cli, header, message):
    np.savez(tmp_path / "model.npz", header=header)
    assert message in run_failing_cli("predict", tmp_path / "model.npz", tmp_path)


def write_masked_dataset(directory):
    """Write 12 images of two colours. Outside its mask, each has the other colour."""
    images, labels = sample_dataset(SAMPLERS["colour"], 6)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        background = SAMPLERS["colour"][1 - label](99)
        stem = f"{'ab'[label]}_{index}"
        save_image(np.where(VALID_MASK[..., None], image, background), directory / f"{stem}.png")
        save_image(VALID_MASK, directory / f"{stem}_mask.png")
    save_image(make_smooth_image((9, 9)), directory / "logo.png")
    return images, labels


def test_train_applies_masks(tmp_path, run_cli):
    images, _ = write_masked_dataset(tmp_path / "flat")
    options = ["--labels", "^[ab]", *MASK_OPTIONS]
    assert (
        "It relies on colour"
        in run_cli("train", tmp_path / "flat", tmp_path / "model", *options)[1]
    )
    predicted = tl.TextureClassifier.load(tmp_path / "model").predict(images)
    assert "".join(predicted) == "aaaaaabbbbbb"


def test_predict_applies_masks(tmp_path, run_cli):
    images, labels = write_masked_dataset(tmp_path / "flat")
    tl.TextureClassifier().fit(images, np.array(["a", "b"])[labels]).save(tmp_path / "model")
    output = run_cli("predict", tmp_path / "model", tmp_path / "flat", *MASK_OPTIONS)[1]
    assert "".join(read_table(output)["label"]) == "aaaaaabbbbbb"


def test_train_applies_ignore(tmp_path, run_cli):
    write_masked_dataset(tmp_path / "flat")
    options = ["--labels", "^[ab]", *MASK_OPTIONS, "--ignore", "colour", "tone"]
    assert run_cli("train", tmp_path / "flat", tmp_path / "model", *options)[0] == 0
    model = tl.TextureClassifier.load(tmp_path / "model")
    assert model.ignore == ("colour", "tone")
    assert model.cues_["colour"] == 0


@pytest.mark.parametrize(("groups", "uses_tone"), [("none", True), (r"_s\d", False)])
def test_train_applies_groups(tmp_path, run_cli, groups, uses_tone):
    """Each specimen has its own grey level, which says nothing about a new specimen's class."""
    for index in range(40):
        specimen = index // 5
        image = make_smooth_image((48, 48), index, 1.0) // 8 + np.uint8(28 * specimen)
        save_image(image, tmp_path / "flat" / f"{'ab'[specimen % 2]}_s{specimen}_{index}.png")
    options = ["--labels", "^[ab]", "--groups", groups]
    assert run_cli("train", tmp_path / "flat", tmp_path / "model", *options)[0] == 0
    assert (tl.TextureClassifier.load(tmp_path / "model").cues_["tone"] > 0) == uses_tone


def test_train_excludes_test_directory(tmp_path, run_cli):
    for subset, count in ("train", 3), ("test", 5):
        write_class_directories(tmp_path / "set" / subset, count=count)
    assert "3 classes, from 9 images" in run_cli("train", tmp_path / "set", tmp_path / "model")[1]


def test_predict_reports_invalid_files_and_labels_others(
    image_directory, tmp_path, run_cli, run_failing_cli
):
    model = tmp_path / "model"
    run_cli("train", image_directory, model)
    (image_directory / "brick" / "truncated.png").write_bytes(
        (image_directory / "brick" / "0.png").read_bytes()[:900]
    )
    save_image(make_smooth_image((9, 9)), image_directory / "brick" / "-small.png")
    status, output, errors = run_cli("predict", model, image_directory, tmp_path / "missing.png")
    assert status == 1
    assert read_table(output)["label"].tolist() == ["brick"] * 8 + ["grass"] * 8 + ["gravel"] * 8
    assert all(
        name in errors for name in ("truncated.png", "-small.png", "missing.png", "3 of the 27")
    )
    assert "truncated.png" in run_failing_cli(
        "predict", model, image_directory / "brick" / "truncated.png"
    )


def test_predict_accepts_version_1_model(image_directory, run_cli):
    rows = read_table(run_cli("predict", MODELS / "version1.npz", image_directory)[1])
    assert list(rows)[:5] == ["image", "label", "score", "score coarse", "score fine"]
    assert len(rows) == 24 and rows[["familiar", "nearest"]].isna().all(axis=None)


def test_train_saves_white_level(tmp_path, image_directory, run_cli):
    assert run_cli("train", image_directory, tmp_path / "model.npz", "--white-level", 4095)[0] == 0
    assert tl.TextureClassifier.load(tmp_path / "model.npz").white_level == 4095
