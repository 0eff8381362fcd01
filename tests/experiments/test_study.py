import numpy as np
import pytest
from numpy.testing import assert_array_equal

from textonlib.experiments.study import Study
from textonlib.experiments.table_registry import TABLES, compute_table


def test_study_rejects_directory_without_databases(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds none of the databases"):
        Study(tmp_path)


def test_study_rejects_missing_directory(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a directory"):
        Study(tmp_path / "absent")


def test_trial_matches_cross_validate():
    study = Study(demo=True, seed=3)
    actual = study.trial("LBP", "uiuc", train=[2])
    expected = study.cross_validate("lbp", study.get_database("uiuc"), train=[2])
    assert_array_equal(actual.get_correct_mask("L=2"), expected.get_correct_mask("L=2"))


@pytest.mark.parametrize(("name", "column"), [("kth_tips", "L=5"), ("outex", "mean")])
def test_seed_changes_splits_but_not_mean_accuracy(name, column):
    first = Study(seed=0).trial("LBP", name).scores(column)
    second = Study(seed=1).trial("LBP", name).scores(column)
    assert (first != second).any()
    assert first.mean() == pytest.approx(second.mean(), abs=0.01)


def test_unpublished_training_size_is_not_comparable():
    results = compute_table("guo/6", Study(train=[2, 5]), TABLES).set_index("column")
    assert (results["verdict"]["L=2"] == "not comparable").all()
    assert np.all(results["measured"]["L=2"].to_numpy() < results["measured"]["L=5"].to_numpy())


@pytest.mark.parametrize(
    ("name", "demo", "expected"),
    [
        ("southam/2-right", True, "images"),
        ("southam/2-right", False, "stored"),
        ("guo/8", False, "recorded"),
    ],
)
def test_compute_table_reports_source(name, demo, expected):
    assert set(compute_table(name, Study(demo=demo), TABLES)["source"]) == {expected}
