import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from textonlib import reference
from textonlib.experiments import guo, southam
from textonlib.experiments.measurements import (
    RESULT_COLUMNS,
    get_changed_mask,
    merge_results,
    read_results,
)
from textonlib.experiments.quoted import VARMA
from textonlib.experiments.recorded import DATA_DIRECTORY, load_recorded_results
from textonlib.experiments.reporting.pages import render_index_page
from textonlib.experiments.reporting.session import Run
from textonlib.experiments.reporting.summary import build_findings, summarise_agreement
from textonlib.experiments.rows import build_fitted_descriptor, extract_row_features
from textonlib.experiments.study import Study
from textonlib.experiments.table_registry import TABLES, compute_table
from textonlib.transformers import StatisticalTextons


def get_changed_rows(results):
    return set(results["row"][get_changed_mask(results)])


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("guo/7", {"patch_size": 5}, {"Statistical_Joint", "Binary_Joint"}),
        ("guo/7", {"measure": "magnitude"}, {"Binary_Fractal_D", "Binary_Fractal_L"}),
        ("guo/5", {"max_radius": 5}, {"Statistical_Fractal_D", "Statistical_Fractal_L"}),
        ("guo/3", {"patch_size": 3}, {f"Statistical_Joint C={count}" for count in (61, 20, 10)}),
        ("guo/8", {"max_radius": 3, "seed": 1}, {"Statistical_Fractal", "Binary_Fractal"}),
        ("extra/rotation", {"scales": [1, 3]}, set(southam.ROWS["scenes"])),
    ],
)
def test_only_affected_rows_change_and_are_labelled(name, parameters, expected):
    results = compute_table(name, Study(demo=True, **parameters), TABLES)
    assert get_changed_rows(results) == expected
    if name == "guo/7":
        is_equal = results["measured"] == compute_table(name, Study(demo=True), TABLES)["measured"]
        assert is_equal[~get_changed_mask(results)].all()


@pytest.mark.parametrize(
    ("row", "parameters"),
    [
        ("Binary_Joint", {"patch_size": np.int64(5)}),
        ("Binary_Fractal_D", {"max_radius": 3, "measure": np.square}),
    ],
)
def test_row_features_match_public_descriptor(row, parameters):
    study = Study(demo=True, **parameters)
    expected = tl.descriptor(row.lower(), **parameters).transform(study.get_database("uiuc").images)
    assert_array_equal(extract_row_features(study, row, "uiuc", guo.ROWS["uiuc"][row]), expected)


def test_dictionary_follows_texton_count_and_patch_size():
    study = Study(demo=True, textons_per_class=3, patch_size=5)
    database = study.get_database("kth_tips")
    spec = study.apply_changes(guo.ROWS["kth_tips"]["Statistical_Joint"], database)
    textons = build_fitted_descriptor(spec, database, study.extractor).textons_
    assert textons.shape == (3 * len(database.classes), 25)


def test_scene_features_follow_scales():
    assert southam.get_features(Study(demo=True, scales=[1, 4]), "2D sieve", "scenes").shape[1] == 6


def test_significance_entry_depends_on_row_and_column():
    results = compute_table("southam/1-right", Study(demo=True, scales=[1, 4]), TABLES)
    fixed_rows = ["DTCWT", "LBP", "co-occ"]
    is_fixed = results["row"].isin(fixed_rows) & results["column"].isin(fixed_rows)
    assert_array_equal(get_changed_mask(results), ~is_fixed)


@pytest.mark.parametrize("patch_size", [3, 11])
def test_collision_rates_follow_patch_size(patch_size):
    results = compute_table("extra/collisions", Study(demo=True, patch_size=patch_size), TABLES)
    assert set(results["parameters"]) == {f"patch_size={patch_size}"}
    assert results["measured"].between(0, 100).all()


def test_separate_draws_match_reference():
    study = Study(demo=True, shared_draw=False)
    predictions = study.trial("LBP", "uiuc", train=[2])
    labels = predictions.labels
    train_mask = predictions.protocol["L=2"].train[0]
    assert len(np.unique(train_mask.reshape(labels.max() + 1, -1), axis=0)) > 1
    X = tl.descriptor("lbp").transform(study.get_database("uiuc").images)
    nearest = reference.chi2_distances(X[~train_mask], X[train_mask]).argmin(axis=1)
    assert_array_equal(predictions.predicted["L=2"][0, ~train_mask], labels[train_mask][nearest])


def test_cross_validate_follows_study_parameters():
    study = Study(demo=True, patch_size=3, train=[2], shared_draw=False)
    actual = study.cross_validate("binary_joint", study.get_database("uiuc"))
    assert_array_equal(actual.scores("L=2"), study.trial("Binary_Joint", "uiuc").scores("L=2"))


@pytest.mark.parametrize("row", VARMA)
def test_varma_features_match_quoted_rows(row):
    study = Study(demo=True)
    database = study.get_database("uiuc")
    fitted = build_fitted_descriptor(guo.ROWS["uiuc"][row], database, study.extractor)
    released = StatisticalTextons(VARMA[row])
    released.textons_ = fitted.textons_
    images = database.images[:2]
    assert_array_equal(released.transform(images), fitted.transform(images))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("guo/7", {"patch_size": 5}),
        ("guo/7", {"shared_draw": False}),
        ("guo/7", {"textons_per_class": 40}),
        ("guo/8", {"measure": "offset"}),
        ("extra/collisions", {"patch_size": 5}),
        ("extra/rotation", {"scales": [1, 2]}),
        ("southam/2-left", {"scales": [1, 2]}),
    ],
)
def test_changed_table_needs_images(name, parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))}=.* needs the images"):
        compute_table(name, Study(**parameters), TABLES)


@pytest.mark.parametrize("parameters", [{"patch_size": 5}, {"shared_draw": False}])
def test_changed_trial_needs_images(parameters):
    with pytest.raises(ValueError, match="needs the images of kth_tips"):
        Study(**parameters).trial("Binary_Joint", "kth_tips")


def test_unaffected_row_comes_from_stored_data():
    actual = Study(patch_size=5).trial("LBP", "kth_tips", train=[5]).scores("L=5")
    assert_array_equal(actual, Study().trial("LBP", "kth_tips", train=[5]).scores("L=5"))


def test_explicit_defaults_are_not_changes():
    study = Study(patch_size=7, max_radius=5, textons_per_class=250, train=[40, 20, 10, 5])
    results = compute_table("guo/7", study, TABLES)
    assert_array_equal(results["verdict"], load_recorded_results("guo/7")["verdict"])


def test_table_without_parameters_rejects_them():
    with pytest.raises(ValueError, match="takes no parameters; got patch_size=5"):
        compute_table("extra/settled", Study(patch_size=5), TABLES)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seed", -1),
        ("train", [2.5]),
        ("train", [5, 5]),
        ("shared_draw", "no"),
        ("textons_per_class", 0),
        ("patch_size", 4),
        ("max_radius", 1),
        ("measure", "positive part"),
        ("scales", []),
        ("scales", [5, 2]),
    ],
)
def test_study_rejects_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        Study(**{name: value})


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [("outex", "train", [3]), ("uiuc", "classifier", tl.ChiSquareNN())],
)
def test_trial_rejects_inapplicable_argument(name, parameter, value):
    with pytest.raises(ValueError, match=f"{parameter} must be"):
        Study().trial("LBP", name, **{parameter: value})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("05 07 -p patch_size 5", "guo/4 with patch_size=5 needs the images of curet"),
        ("07 -p shared_draw False", "shared_draw=False needs the images"),
        ("07 -p measure offset", "measure=offset needs the images"),
        ("11 -p scales [1,3]", "scales=[1, 3] needs the images"),
        ("07 -p patch_size five", "patch_size must be"),
        ("07 -p scales [1,3]", "unknown parameter 'scales'"),
    ],
)
def test_reproduce_fails_before_writing(
    arguments, expected, tmp_path, monkeypatch, run_failing_cli
):
    monkeypatch.setenv("TEXTONLIB_DATA", str(tmp_path / "absent"))
    assert expected in run_failing_cli("reproduce", *arguments.split(), "--out", tmp_path / "out")
    assert not list(tmp_path.rglob("*.*"))


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The outputs of Table 6 with another seed and training set size."""
    directory = tmp_path_factory.mktemp("outputs")
    Run(None, directory, seed=1, train=[5]).show_table("guo/6")
    return directory


def test_changed_entries_have_no_verdict(output_directory):
    results = read_results(output_directory / "tables/guo_6.csv")
    assert set(results["parameters"]) == {"seed=1; train=[5]"}
    assert set(results["verdict"]) == {"not comparable"}
    assert summarise_agreement(results).table.empty


def test_latex_caption_lists_parameters(output_directory):
    assert "seed=1; train={[}5{]}" in (output_directory / "tables/guo_6.tex").read_text()


def test_index_lists_parameters_and_summarises_recorded_run(output_directory, tmp_path):
    (tmp_path / "results.csv").write_bytes((output_directory / "tables/guo_6.csv").read_bytes())
    page = render_index_page(tmp_path, TABLES)
    assert "(seed=1; train=[5]) were used in guo/6" in page
    assert build_findings(load_recorded_results())[0][1] in page


def test_released_results_file_is_merged(output_directory):
    path = DATA_DIRECTORY / "results.csv"
    assert "parameters" not in pd.read_csv(path)
    merged = merge_results(read_results(path), read_results(output_directory / "tables/guo_6.csv"))
    assert list(merged) == RESULT_COLUMNS
    assert set(merged["table"][get_changed_mask(merged)]) == {"6"}


def test_recorded_table_states_its_seed():
    assert "from seed 0, not seed 1" in Run(seed=1).show_table("extra/scales").caption
