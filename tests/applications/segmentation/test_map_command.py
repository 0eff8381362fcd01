import numpy as np
import pandas as pd
import pytest
from PIL import Image

import textonlib as tl
from tests.applications.segmentation.images import HALVES, SCRIBBLES, make_two_class_image
from textonlib.cli import main
from textonlib.datasets import demo


@pytest.fixture
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    Image.fromarray(make_two_class_image("colour", 0)).save("in/a.png")
    colours = np.uint8([[0, 0, 0], [255, 0, 0], [0, 0, 255]])
    Image.fromarray(colours[SCRIBBLES]).save("in/a_paint.png")


def test_map_writes_labels_overlay_and_areas(input_files):
    names = ["--name", "#FF0000==left", "--name", "#0000ff=right$"]
    assert main(["map", "--paint", "in/a.png", "in/a_paint.png", "--save", "m.npz", *names]) == 0
    with (
        Image.open("maps/a_labels.png") as label_image,
        Image.open("maps/a_overlay.png") as overlay,
    ):
        labels = np.asarray(label_image)
        assert label_image.mode == "P"
        assert label_image.getpalette()[3:9] == [255, 0, 0, 0, 0, 255]
        assert overlay.width > overlay.height
    assert (labels == HALVES).mean() > 0.95
    areas = pd.read_csv("maps/areas.csv")
    assert areas["class"].tolist() == ["'=left", "right$"]
    assert areas.pixels.tolist() == np.bincount(labels.ravel())[1:].tolist()


def test_map_with_saved_model_gives_same_labels(input_files):
    assert main(["map", "--paint", "in/a.png", "in/a_paint.png", "--save", "m.npz"]) == 0
    assert main(["map", "in/a.png", "--model", "m.npz", "--out", "again"]) == 0
    assert np.array_equal(tl.read_image("again/a_labels.png"), tl.read_image("maps/a_labels.png"))


def test_map_keeps_label_values(input_files):
    Image.fromarray(np.uint16([0, 700, 3])[SCRIBBLES]).save("numbers.png")
    assert main(["map", "--paint", "in/a.png", "numbers.png", "--name", "3=zinc"]) == 0
    assert (tl.read_image("maps/a_labels.png") == np.array([0, 700, 3])[HALVES]).mean() > 0.95


def test_map_trains_on_directories(input_files, tmp_path):
    demo.write_demo_directory(tmp_path / "whole", 2)
    options = ["--paint", "in", "*_paint.png", "--train", "whole", "--ignore", "colour"]
    assert main(["map", "in", *options]) == 0
    areas = pd.read_csv("maps/areas.csv")
    assert areas["class"].tolist() == sorted(["#0000ff", "#ff0000", *demo.CLASSES])
    assert areas.pixels.sum() == HALVES.size


def test_map_size_error_names_both_files(input_files, capsys):
    Image.fromarray(SCRIBBLES[:100]).save("short.png")
    assert main(["map", "--paint", "in/a.png", "short.png"]) == 1
    assert "short.png of in/a.png: it has 100×128" in capsys.readouterr().err


def test_map_does_not_overwrite_user_file(input_files, tmp_path):
    user_file = tmp_path / "in/a_labels.png"
    user_file.write_text("user data")
    assert main(["map", "--paint", "in/a.png", "in/a_paint.png", "--out", "in"]) == 1
    assert user_file.read_text() == "user data"
    assert not (tmp_path / "maps").exists()


@pytest.mark.parametrize("held_out_split", ["test", "val"])
def test_map_train_uses_training_split_only(input_files, tmp_path, held_out_split):
    for seed, split in enumerate(["train", held_out_split]):
        for label, half in zip(
            "ab", np.hsplit(make_two_class_image("colour", seed), 2), strict=True
        ):
            (tmp_path / "dataset" / split / label).mkdir(parents=True)
            Image.fromarray(half).save(f"dataset/{split}/{label}/0.png")
    assert main(["map", "--train", "dataset", "--save", "actual.npz"]) == 0
    assert main(["map", "--train", "dataset/train", "--save", "expected.npz"]) == 0
    assert np.array_equal(np.load("actual.npz")["weights"], np.load("expected.npz")["weights"])


def test_map_failure_keeps_previous_output(input_files, tmp_path):
    def read_output():
        return {path.name: path.read_bytes() for path in (tmp_path / "maps").glob("[!.]*")}

    Image.fromarray(make_two_class_image("colour", 1)).save("in/b.png")
    Image.fromarray(SCRIBBLES).save("scribbles.png")
    arguments = ["map", "in/a.png", "in/b.png", "--paint", "in/a.png"]
    assert main([*arguments, "in/a_paint.png"]) == 0
    expected = read_output()
    (tmp_path / "in/b.png").write_bytes((tmp_path / "in/b.png").read_bytes()[:500])
    assert main([*arguments, "scribbles.png"]) == 1
    assert read_output() == expected


@pytest.mark.parametrize(("unlabeled", "expected"), [("none", [0, 1, 2]), ("0", [1, 2])])
def test_map_unlabeled_option_selects_classes(input_files, unlabeled, expected):
    labels = HALVES.copy()
    labels[:40] = 0
    Image.fromarray(labels).save("dense.png")
    assert main(["map", "--paint", "in/a.png", "dense.png", "--unlabeled", unlabeled]) == 0
    assert pd.read_csv("maps/areas.csv")["class"].tolist() == expected


def test_map_model_rejects_training_option(capsys):
    assert main(["map", "a.png", "--model", "m.npz", "--unlabeled", "0"]) == 1
    assert "omit --unlabeled" in capsys.readouterr().err
