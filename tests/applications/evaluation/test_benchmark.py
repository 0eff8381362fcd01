import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib.classify import PcaNeighbours
from textonlib.datasets import DATABASES
from textonlib.datasets.demo import TEXTONS_PER_CLASS
from textonlib.experiments.published import load_published_values

DEMO = tl.load_database("uiuc", demo=True)
LBP_PIPELINE = make_pipeline(tl.descriptor("lbp"), tl.ChiSquareNN())


def test_name_function_transformer_matrix_and_pipeline_give_equal_rows():
    step = tl.descriptor("lbp")
    methods = ["lbp", tl.lbp, step, step.transform(DEMO.images), LBP_PIPELINE]
    table = tl.benchmark(methods, DEMO, splits=4)
    assert len(table) == 5
    assert len(table.drop_duplicates()) == 1


def test_exported_splits_reproduce_exported_scores(tmp_path):
    tl.benchmark("lbp", DEMO, splits=4).export(tmp_path)
    split = pd.read_csv(tmp_path / "splits.csv").iloc[0]
    train = np.array(split["train"].split(), int)
    test = np.array(split["test"].split(), int)
    pipeline = make_pipeline(tl.descriptor("lbp"), tl.ChiSquareNN())
    pipeline.fit(DEMO.images[train], DEMO.labels[train])
    expected = 100 * pipeline.score(DEMO.images[test], DEMO.labels[test])
    assert pd.read_csv(tmp_path / "scores.csv")["accuracy"][0] == pytest.approx(expected)


def test_named_histogram_does_not_import_scikit_learn(image_directory):
    code = """
import sys, textonlib as tl
tl.benchmark(["lbp", "clbp"], tl.load_images(sys.argv[1]), splits=2, jobs=1)
tl.evaluate(sys.argv[1], "lbp", jobs=1).notes()
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, image_directory], check=True)


def test_user_transformer_is_fitted_on_training_images_only():
    sample_counts = []

    class Spy(PCA):
        def fit_transform(self, X, y=None):
            sample_counts.append(len(X))
            return super().fit_transform(X)

    tl.benchmark(make_pipeline(tl.descriptor("lbp"), Spy(5)), DEMO, splits=2, train=[7])
    assert sample_counts == [7 * 6] * 2


def test_function_of_image_and_mask_describes_regions(tmp_path):
    scenes = tl.load_database("scenes", demo=True)
    table = tl.benchmark({"mine": lambda image, mask: image[mask].std(), "oc": "sieve_oc"}, scenes)
    assert table["leave-one-out"]["oc"] > table["leave-one-out"]["mine"]
    assert table["classifier"]["oc"] == "PcaNeighbours(k=3)"
    table.export(tmp_path)
    assert len(pd.read_csv(tmp_path / "items.csv")) == len(scenes.labels)


def test_matrix_with_wrong_row_count_is_rejected():
    with pytest.raises(ValueError, match="240 rows"):
        tl.benchmark(np.ones((3, 3)), DEMO)


@pytest.mark.parametrize("database", ["uiuc", "outex"])
@pytest.mark.parametrize(
    ("name", "classifier"), [("cooccurrence", "PcaNeighbours"), ("lbp_256", "ChiSquareNN")]
)
def test_every_form_of_method_gets_same_classifier(database, name, classifier):
    dataset = tl.load_database(database, demo=True)
    step = tl.descriptor(name)
    methods = [name, step, step.get_function(), step.transform(dataset.images), make_pipeline(step)]
    table = tl.benchmark(methods, dataset, splits=2, jobs=1)
    assert len(table.drop_duplicates()) == 1
    assert set(table["classifier"]) == {classifier}


def test_database_may_have_unregistered_name():
    dataset = replace(
        DEMO, name="mine", status="own", images=DEMO.images[3:], labels=DEMO.labels[3:]
    )
    table = tl.benchmark(["lbp", "statistical_joint"], dataset, splits=1, train=[1], jobs=1)
    assert (table["L=1"] > 30).all()


def test_statistical_method_uses_paper_dictionary():
    selected = DEMO.get_within_class_indices() < DATABASES["uiuc"].dictionary_images
    textons = tl.descriptor("statistical_joint", textons_per_class=TEXTONS_PER_CLASS)
    textons.fit(DEMO.images[selected], DEMO.labels[selected])
    methods = {
        "expected": textons.transform(DEMO.images),
        "name": "statistical_joint",
        "transformer": tl.descriptor("statistical_joint"),
    }
    trials = tl.benchmark(methods, DEMO, splits=3, train=[1], jobs=1).trials
    test = trials["expected"].protocol["L=1"].test
    expected = trials["expected"].predicted["L=1"][test]
    assert_array_equal(trials["name"].predicted["L=1"][test], expected)
    assert_array_equal(trials["transformer"].predicted["L=1"][test], expected)


def test_classifier_completes_only_methods_without_one():
    outex = tl.load_database("outex", demo=True)
    table = tl.benchmark(
        ["lbp", LBP_PIPELINE], outex, splits=2, classifier=PcaNeighbours(3), jobs=1
    )
    assert table["classifier"].tolist() == ["PcaNeighbours(k=3)", "ChiSquareNN"]


def test_classifier_must_be_estimator():
    with pytest.raises(ValueError, match="must be an estimator"):
        tl.benchmark("lbp", DEMO, classifier="svm")


@pytest.mark.parametrize(("name", "value"), [("noise", 1), ("blur", 2), ("rotation", 30)])
def test_only_test_images_are_perturbed(name, value):
    originals = {image.tobytes() for image in DEMO.images}
    is_original = {}

    class Spy(DummyClassifier):
        def fit(self, X, y):
            is_original["train"] = [image.tobytes() in originals for image in X]
            return super().fit(X, y)

        def predict(self, X):
            is_original["test"] = [image.tobytes() in originals for image in X]
            return super().predict(X)

    table = tl.benchmark(Spy(), DEMO, splits=1, train=[5], jobs=1, **{name: value})
    assert is_original == {"train": [True] * 30, "test": [False] * 210}
    assert name in table["database"].item()
    assert name in table.latex()


@pytest.mark.parametrize("name", ["noise", "blur", "rotation"])
def test_matrix_cannot_be_perturbed(name):
    with pytest.raises(ValueError, match="matrix cannot"):
        tl.benchmark(np.ones((240, 2)), DEMO, **{name: 1})


@pytest.fixture(scope="module")
def comparison():
    dataset = replace(DEMO, status="complete")
    return tl.benchmark({"range": np.ptp, "LBP": "lbp"}, dataset, splits=5, train=[20], jobs=1)


def test_latex_shows_best_row_in_bold(comparison):
    scores = comparison.scores.query("method == 'LBP'")["accuracy"]
    latex = comparison.latex()
    assert latex.count(r"\textbf") == 1
    assert rf"LBP & \textbf{{{scores.mean():.2f} $\pm$ {scores.std():.2f}}}" in latex


def test_latex_includes_published_rows(comparison):
    published = load_published_values().loc[("guo", "5", "Binary_MR8", "L=20")]
    assert rf"Binary\_MR8 (published) & {published['value']:.2f}" in comparison.latex()


def test_mcnemar_counts_significant_splits(comparison):
    assert comparison.mcnemar()[["first better", "second better"]].to_numpy().tolist() == [[0, 5]]


def test_intervals_are_nested_around_difference(comparison):
    row = comparison.intervals().iloc[0]
    means = comparison["L=20"]
    assert row["difference"] == pytest.approx(means["range"] - means["LBP"])
    assert row["new low"] < row["low"] < row["difference"] < row["high"] < row["new high"]


def test_duplicates_stay_on_one_side_of_split():
    images = [
        flip(make_smooth_image((48, 48), seed))
        for seed in range(12)
        for flip in (np.copy, np.flipud)
    ]
    dataset = tl.Database("mine", images=images, labels=np.arange(24) // 12)
    ((train, test),) = tl.benchmark("lbp", dataset, jobs=1).splits.values()
    assert not (train.reshape(-1, 2).any(axis=1) & test.reshape(-1, 2).any(axis=1)).any()


@pytest.mark.parametrize("duplicate_count", [0, 2])
def test_fixed_split_is_scored_whole_and_its_duplicates_are_counted(duplicate_count):
    images = [make_smooth_image((64, 64), seed) for seed in range(12)]
    images[11] = images[10]  # A duplicate within the test set is not counted.
    if duplicate_count:
        images[6] = np.flipud(images[0])
        images[7] = images[1][8:, 5:]
    test_masks = np.arange(12)[None] >= 6
    problems = (~test_masks, test_masks)
    dataset = tl.Database("mine", images=images, labels=np.arange(12) % 2, problems=problems)
    table = tl.benchmark("lbp", dataset, jobs=1)
    assert np.array_equal(table.splits["mean"], problems)
    assert f"duplicate in training: {duplicate_count}." in table.latex()


def get_train_masks(dataset, **options):
    table = tl.benchmark(np.ptp, dataset, splits=3, train=[5], jobs=1, **options)
    return table.splits["L=5"].train


@pytest.mark.parametrize(("status", "shared_draw"), [("demo", True), ("own", False)])
def test_seed_changes_splits_and_explicit_defaults_do_not(status, shared_draw):
    selected = DEMO.labels < 2
    dataset = replace(
        DEMO, images=DEMO.images[selected], labels=DEMO.labels[selected], names=[], status=status
    )
    dataset = replace(dataset, classes=DEMO.classes[:2])
    default = get_train_masks(dataset)
    assert_array_equal(get_train_masks(dataset, seed=0, shared_draw=shared_draw), default)
    assert not np.array_equal(get_train_masks(dataset, seed=np.int64(1)), default)


@pytest.mark.parametrize("shared_draw", [True, False, np.False_])
def test_shared_draw_selects_equal_indices_in_every_class(shared_draw):
    masks = get_train_masks(DEMO, shared_draw=shared_draw).reshape(3, len(DEMO.classes), -1)
    assert (masks == masks[:, :1]).all() == shared_draw


def test_table_and_caption_record_split_settings():
    table = tl.benchmark(np.ptp, DEMO, splits=2, seed=3, shared_draw=False, jobs=1)
    assert table["database"].item().endswith("seed=3, shared_draw=False")
    assert r"seed=3, shared\_draw=False" in table.latex()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("outex", {"seed": 1}),
        ("outex", {"shared_draw": False}),
        ("scenes", {"seed": 1}),
        ("scenes", {"shared_draw": False}),
        ("uiuc", {"seed": -1}),
        ("uiuc", {"seed": None}),
        ("uiuc", {"shared_draw": "no"}),
    ],
)
def test_benchmark_rejects_inapplicable_split_setting(name, options):
    dataset = tl.load_database(name, demo=True)
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        tl.benchmark("sieve_2d", dataset, **options)


def test_table_and_caption_name_reading_of_published_row():
    outex = replace(tl.load_database("outex", demo=True), status="complete")
    methods = ["sieve_2d", tl.descriptor("sieve_2d", reading="absolute_skewness")]
    table = tl.benchmark(methods, outex, splits=2, jobs=1)
    note = "published row uses reading='absolute_skewness', not 'magnitude'"
    assert table["note"].to_dict() == {
        "sieve_2d": note,
        "sieve_2d(reading='absolute_skewness')": "",
    }
    assert table.latex().count("*") == 2
    assert r"sieve\_2d: the published row uses reading=" in table.latex()


def test_table_has_no_note_column_if_no_method_differs(comparison):
    assert "note" not in comparison
    assert "note" not in tl.benchmark(tl.descriptor("lbp", radius=2), DEMO, splits=1, jobs=1)
