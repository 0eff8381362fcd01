import numpy as np
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from tests.samples import make_smooth_image, save_image
from textonlib.datasets import scenes
from textonlib.experiments.measurements import RowSpec, build_results_frame
from textonlib.experiments.rows import build_fitted_descriptor
from textonlib.experiments.study import Study


def write_class_directories(directory, classes, image_count, size=12):
    for label in range(classes):
        for number in range(image_count):
            image = make_smooth_image((size, size), 100 * label + number, 0.5 + label / 40)
            save_image(image, directory / f"sample{label + 1:02}" / f"{number:03}.png")
    return directory


def test_complete_curet_runs_61_class_protocol(tmp_path):
    write_class_directories(tmp_path / "curetgrey", 61, 92)
    study = Study(tmp_path, cache=tmp_path / "cache")
    curet = study.get_database("curet")
    assert (curet.status, len(curet.images)) == ("complete", 5612)
    for classes in 61, 20:
        assert (
            len(
                build_fitted_descriptor(
                    RowSpec("statistical_joint", dictionary_class_count=classes),
                    curet,
                    study.extractor,
                ).textons_
            )
            == 40 * classes
        )
    for row in "LBP", "Statistical_Joint":
        results = build_results_frame(
            "guo/2", study.measure_row(row, row.lower(), curet, count=5), "images"
        )
        assert results["column"].tolist() == ["L=46", "L=23", "L=12", "L=6"]
        assert (results["verdict"] == "differs").all() and (results["measured"] > 100 / 61).all()


def test_partial_dataset_reports_omitted_classes(tmp_path):
    directory = write_class_directories(tmp_path / "curetgrey", 3, 92)
    (directory / "sample02" / "000.png").unlink()
    partial = tl.load_database("curet", tmp_path)
    assert (partial.description, partial.comparable) == ("CUReT (partial: 2 of 61)", False)
    assert "sample02 (91 images)" in partial.note


def test_missing_dataset_error_gives_fetch_command(tmp_path):
    with pytest.raises(FileNotFoundError, match="textonlib data fetch uiuc"):
        tl.load_database("uiuc", tmp_path)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r\n\r\n"])
def test_outex_suite_lists_are_parsed(tmp_path, newline):
    directory = tmp_path / "Outex_TC_00000"
    for number in range(4):
        save_image(make_smooth_image((9, 9), number), directory / "images" / f"{number:06}.bmp")
    lists = {
        "problems.txt": ["1", "000"],
        "000/classes.txt": ["2", "canvas\t0\t1", "tile 1 1"],
        "000/train.txt": ["2", "000000.ras 0", "000003.ras 1"],
        "000/test.txt": ["2", "000001.ras 0", "000002.ras 1 "],
    }
    (directory / "000").mkdir()
    for name, lines in lists.items():
        (directory / name).write_bytes(newline.join([*lines, ""]).encode())
    for name in "outex", "Outex_TC_00000":
        suite = tl.load_database(name, tmp_path)
        assert (suite.classes, suite.status) == (("canvas", "tile"), "complete")
        assert_array_equal(suite.labels, [0, 0, 1, 1])
        assert_array_equal(suite.problems, [[[1, 0, 0, 1]], [[0, 1, 1, 0]]])
    (directory / "000/test.txt").write_text("2\n000001.ras 0\n")
    with pytest.raises(ValueError, match=r"test\.txt must begin"):
        tl.load_database("outex", tmp_path)


def test_load_scenes_omits_small_regions_and_uniform_photographs(tmp_path, monkeypatch):
    colours = np.array(list(scenes.MSRC_COLOURS.values()), np.uint8)
    for name, rows in {"a": [0] * 4 + [2] * 4 + [4] * 4 + [1], "b": [0] * 13}.items():
        save_image(make_smooth_image((13, 10)), tmp_path / "Images" / f"{name}.bmp")
        save_image(
            colours[rows][:, None].repeat(10, axis=1), tmp_path / "GroundTruth" / f"{name}_GT.bmp"
        )
    monkeypatch.setattr(scenes, "MIN_REGION_PIXELS", 40)
    dataset = scenes.load_scenes(tmp_path)
    assert [dataset.classes[label] for label in dataset.labels] == ["sky", "grass", "building"]
    assert_array_equal(dataset.regions[0][:, 0], [0] * 4 + [1] * 4 + [2] * 4 + [-1])
    assert not dataset.comparable


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([10, 2, 10], ("2", "10")), ([10.5, 2.5, 10.5], ("2.5", "10.5")), (["b", 1, "b"], ("1", "b"))],
)
def test_database_encodes_labels_in_sorted_order(labels, classes):
    dataset = tl.Database("dataset", images=np.ones((3, 8, 8)), labels=labels)
    assert dataset.classes == classes
    assert_array_equal(dataset.labels, [1, 0, 1])
