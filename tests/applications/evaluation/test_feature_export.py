import pandas as pd
import pytest

from tests.samples import make_smooth_image, save_image


@pytest.fixture
def make_command(tmp_path):
    """Return a function that writes images and returns the arguments that export them."""

    def write_images(*names):
        for seed, name in enumerate(names):
            save_image(make_smooth_image((32, 32), seed), tmp_path / "set" / name)
        return "features", tmp_path / "set", tmp_path / "f.csv", "--method", "lbp", "--jobs", "1"

    return write_images


@pytest.mark.parametrize("pattern", ["{}/{}/1.png", "{}/{}.png"])
def test_split_column_names_every_part(make_command, run_cli, tmp_path, pattern):
    parts = "Testing", "train", "valid"
    run_cli(*make_command(*(pattern.format(part, name) for part in parts for name in "ab")))
    table = pd.read_csv(tmp_path / "f.csv")
    assert table["split"].tolist() == ["test", "test", "train", "train", "val", "val"]


@pytest.mark.parametrize("names", [("a/1.png", "b/1.png"), ("1.png", "a.png")])
def test_unsupported_file_is_reported(make_command, run_cli, tmp_path, names):
    command = make_command(*names)
    (tmp_path / "set" / "scan.heic").touch()
    assert "scan.heic" in run_cli(*command)[2]


def test_empty_class_directory_is_rejected(make_command, run_failing_cli, tmp_path):
    command = make_command("a/1.png", "b/1.png")
    (tmp_path / "set" / "c").mkdir()
    assert "set labels to 'none'" in run_failing_cli(*command)


def test_labels_none_exports_a_partly_labelled_source(make_command, run_cli, tmp_path):
    run_cli(*make_command("a/1.png", "b/1.png", "loose.png"), "--labels", "none")
    assert pd.read_csv(tmp_path / "f.csv").shape == (3, 55)
