import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import euclidean_distances

from tests.samples import make_smooth_image, save_image
from textonlib.applications.studies.registry import ALL_TABLES
from textonlib.experiments import guo, recorded, rows, stored
from textonlib.experiments.measurements import RESULT_COLUMNS, read_results
from textonlib.experiments.published import KEY_COLUMNS, load_published_values
from textonlib.experiments.study import Study
from textonlib.experiments.table_registry import compute_table
from textonlib.experiments.verification import find_changed_rows, record_tables

TIMING_TABLES = ("guo/8", "extra/speed")


@pytest.mark.parametrize("name", [name for name in ALL_TABLES if name not in TIMING_TABLES])
def test_regression_checksums_match_provenance(name):
    """If this fails, results have changed: run ``textonlib record`` on the real data."""
    assert recorded.load_provenance()[name]["demo"]
    assert find_changed_rows(name, ALL_TABLES) == []


def test_find_changed_rows_detects_changed_method(monkeypatch):
    monkeypatch.setitem(guo.ROWS["kth_tips"], "Binary_MR8", rows.RowSpec("binary_fractal_d"))
    assert find_changed_rows("guo/7", ALL_TABLES) == ["Binary_MR8"]


def test_find_changed_rows_detects_changed_distance(monkeypatch):
    monkeypatch.setattr(rows, "chi2_distances", euclidean_distances)
    assert set(find_changed_rows("guo/7", ALL_TABLES)) == set(ALL_TABLES["guo/7"].rows)


@pytest.mark.parametrize("name", [name for name, table in ALL_TABLES.items() if table.rows])
def test_stored_intermediates_reproduce_recorded_table(name):
    def select_values(results):
        return (
            results[RESULT_COLUMNS]
            .drop(columns="source")
            .set_index(KEY_COLUMNS)
            .fillna({"basis": ""})
        )

    actual = select_values(compute_table(name, Study(), ALL_TABLES))
    expected = select_values(recorded.load_recorded_results(name))
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-9)


def test_recorded_results_are_ascii_and_from_real_images():
    path = recorded.DATA_DIRECTORY / "results.csv"
    results = read_results(path)
    assert path.read_bytes().isascii()
    assert set(results["source"]) == {"images"}
    assert "demo" not in set(results["database"])


def test_recorded_results_include_every_published_entry():
    published = load_published_values()
    results = recorded.load_recorded_results().set_index(KEY_COLUMNS).loc[published.index]
    assert results["measured"].isna().sum() == 6  # The substitute scenes have no class "bush".
    assert_allclose(results["published"], published["value"])


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory with a synthetic KTH-TIPS of 12 × 12 images."""
    directory = tmp_path_factory.mktemp("data")
    for label, index in np.ndindex(10, 81):
        save_image(
            make_smooth_image((12, 12), 81 * label + index),
            directory / f"KTH_TIPS/{label}/{index}.png",
        )
    return directory


@pytest.fixture
def lbp_only_table(monkeypatch):
    monkeypatch.setitem(ALL_TABLES, "guo/7", ALL_TABLES["guo/7"]._replace(rows=["LBP"]))


@pytest.fixture
def record_directory(tmp_path, monkeypatch, run_cli, data_directory, lbp_only_table):
    """A temporary copy of the recorded data, with Table 7 recorded from `data_directory`."""
    for name in ("results.csv", "provenance.json"):
        shutil.copy(recorded.DATA_DIRECTORY / name, tmp_path)
    monkeypatch.setattr(recorded, "DATA_DIRECTORY", tmp_path)
    monkeypatch.setattr(stored, "STORED_DIRECTORY", tmp_path / "stored")
    assert run_cli("record", "07", "--data", data_directory)[0] == 0
    return tmp_path


def test_verify_fails_without_required_database(tmp_path, run_failing_cli):
    (tmp_path / "uiuc").mkdir()
    assert "nothing could be checked" in run_failing_cli("verify", "07", "--data", tmp_path)


def test_verify_compares_different_dataset_with_paper(run_cli, data_directory, lbp_only_table):
    status, output, _ = run_cli("verify", "07", "--data", data_directory)
    assert status == 0
    assert "other data" in output
    assert "4 differs" in output


def test_verify_passes_after_record(run_cli, data_directory, record_directory):
    provenance = json.loads((record_directory / "provenance.json").read_text())
    assert list(provenance["guo/7"]["demo"]) == ["LBP"]
    status, output, _ = run_cli("verify", "07", "--data", data_directory)
    assert status == 0
    assert output.endswith("4 cells checked, 0 drifted\n")


def test_record_keeps_released_columns(record_directory):
    assert list(pd.read_csv(record_directory / "results.csv")) == RESULT_COLUMNS[:-1]


@pytest.mark.parametrize("parameters", [{"seed": 1}, {"train": [3]}, {"patch_size": 5}])
def test_record_rejects_non_default_parameters(parameters):
    with pytest.raises(ValueError, match="only the default parameters"):
        list(record_tables([], Study(**parameters), ALL_TABLES))


@pytest.mark.parametrize("command", ["record", "verify"])
def test_command_rejects_parameter_option(command, run_failing_cli):
    assert "-p" in run_failing_cli(command, "07", "-p", "patch_size", "5")


def test_verify_detects_changed_intermediate(run_cli, data_directory, record_directory):
    stored.write_array("kth_tips", "LBP", np.roll(stored.read_array("kth_tips", "LBP"), 1, axis=1))
    status, output, _ = run_cli("verify", "07", "--data", data_directory)
    assert status == 1
    assert "DRIFT stored LBP" in output


def test_verify_detects_changed_result(run_cli, data_directory, record_directory):
    results = recorded.load_recorded_results("guo/7")
    results["measured"] += [0.2, 0, 0, 0]
    results.to_csv(record_directory / "results.csv", index=False)
    status, output, _ = run_cli("verify", "07", "--data", data_directory)
    assert status == 1
    assert "DRIFT LBP, L=40" in output
    assert output.endswith("1 drifted\n")
