import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import balanced_accuracy_score

import textonlib as tl
from tests.samples import make_smooth_image, save_image, write_class_directories
from textonlib.applications.evaluation.groups import GroupedSplitter


def test_default_command_writes_report(image_directory, tmp_path, run_cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output, _ = run_cli("evaluate", image_directory)
    table = pd.read_csv("evaluation/accuracy.csv")
    assert status == 0
    assert "24 images in 3 classes" in output
    assert table[["method", "L"]].to_numpy().tolist() == [["texture_classifier", 4]]
    assert table["accuracy"][0] > 90


@pytest.fixture(scope="module")
def unbalanced_result(tmp_path_factory):
    directory = write_class_directories(tmp_path_factory.mktemp("images"))
    for index in range(3):
        (directory / "grass" / f"{index}.png").unlink()
    return tl.evaluate(directory, ["lbp", "sieve_2d", np.ptp], train=[1, 3], splits=4, seed=5)


def test_accuracy_table_names_classifiers(unbalanced_result):
    classifiers = unbalanced_result.accuracy()["classifier"][::2].tolist()
    assert classifiers == ["ChiSquareNN", "PcaNeighbours", "PcaNeighbours"]


def test_classes_have_separate_draws(unbalanced_result):
    train = unbalanced_result.splits[1].train
    assert (train[:, :8] != train[:, -8:]).any()


def test_balanced_accuracy_matches_scikit_learn(unbalanced_result):
    test = unbalanced_result.splits[1].test[0]
    predicted = unbalanced_result.trials["lbp"].predicted[1][0]
    labels = unbalanced_result.dataset.labels
    expected = 100 * balanced_accuracy_score(labels[test], predicted[test])
    assert unbalanced_result.scores()["balanced"][0] == pytest.approx(expected)


def test_confusion_and_misclassified_count_same_errors(unbalanced_result):
    counts = unbalanced_result.confusion().iloc[:, 3:].to_numpy().reshape(-1, 3, 3).sum(axis=0)
    assert counts.sum() - counts.trace() == unbalanced_result.misclassified()["wrong"].sum() > 0


def test_mcnemar_has_one_row_per_pair_and_size(unbalanced_result):
    assert len(unbalanced_result.mcnemar()) == 3 * 2


def test_transformer_is_fitted_on_training_images_only(image_directory):
    sample_counts = []

    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            sample_counts.append(len(X))
            self.fitted_ = True
            return self

        def transform(self, X):
            return [[np.std(image)] for image in X]

    tl.evaluate(image_directory, Spy(), train=2, splits=3)
    assert set(sample_counts) == {6}


def test_scores_ignore_jobs_and_system_files(image_directory, tmp_path):
    methods = ["lbp", tl.descriptor("statistical_joint", textons_per_class=3)]
    expected = tl.evaluate(image_directory, methods, train=1, splits=3, jobs=1).scores()
    for name in ".DS_Store", "grass/._1.png", "grass/Thumbs.db", "README.md", "brick/README":
        (image_directory / name).write_text("text")
    shutil.copytree(image_directory / "grass", image_directory / "grass" / ".ipynb_checkpoints")
    (image_directory / "gravel" / "7.png").rename(image_directory / "gravel" / "7 é 木.PNG")
    for _ in range(2):  # The second time, the report is in the image directory.
        result = tl.evaluate(
            image_directory, methods, train=1, splits=3, jobs=2, out=image_directory / "report"
        )
        assert result.scores().equals(expected)
    assert "README.md" in result.notes()[-1]


@pytest.mark.parametrize("source", ["directories", "pattern", "csv", "excel"])
def test_group_stays_on_one_side_of_split(tmp_path, source):
    name = "s{1}/{0}.png" if source == "directories" else "s{1}_{0}.png"
    directory = write_class_directories(tmp_path / "images", name=name)
    groups = r"^(s\d)_" if source == "pattern" else None
    if source in ("csv", "excel"):
        rows = [
            f"{path.parent.name}/{path.name},{path.name[:2]}" for path in directory.rglob("*.png")
        ]
        text = "\n".join(["file,group", *rows])
        if source == "excel":
            text = "\ufeff" + text.replace(",", ";").replace("/", "\\").replace("\n", "\r\n")
        groups = tmp_path / "groups.csv"
        groups.write_bytes(text.encode())
    result = tl.evaluate(directory, "lbp", train=3, groups=groups)
    group_names = np.array([name.split("/")[1][:2] for name in result.dataset.names])
    for train, test in zip(*result.splits[3], strict=True):
        assert set(group_names[train]).isdisjoint(group_names[test])
        assert_array_equal(np.bincount(result.dataset.labels, train), 3)


@pytest.mark.parametrize("seed", range(20))
def test_uneven_groups_give_balanced_disjoint_splits(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(4), rng.integers(12, 40, 4))
    keys = rng.integers(0, 6, len(labels)) + labels * (6 if seed % 2 else 1)
    groups = np.unique(keys, return_inverse=True)[1]
    grouped = GroupedSplitter(labels, groups, "abcd")
    size = grouped.get_default_train_size()
    for train, test in zip(*grouped.build_random_splits(size, 5, seed), strict=True):
        assert set(groups[train]).isdisjoint(groups[test])
        assert_array_equal(np.bincount(labels, train), size)
        assert set(labels[test]) == {0, 1, 2, 3}


def test_identical_images_are_reported_and_grouped(image_directory):
    save_image(
        tl.read_image(image_directory / "brick" / "0.png"), image_directory / "brick" / "0b.bmp"
    )
    result = tl.evaluate(image_directory, "lbp")
    assert result.duplicates().to_numpy().tolist() == [["brick/0b.bmp", "brick/0.png"]]
    train, test = result.splits[4]
    assert not (train[:, :2].any(axis=1) & test[:, :2].any(axis=1)).any()


def test_report_escapes_class_and_method_names(tmp_path):
    directory = write_class_directories(tmp_path / "images", ("=1+1", "a_b&c", "$x^$", "木 é"), 4)
    tl.evaluate(directory, {"<b>": np.ptp, "_lbp": "lbp"}, out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;" in page
    assert "a_b&amp;c" in page
    assert "a_b&c" not in page
    latex = (tmp_path / "out" / "confusion.tex").read_text("utf-8")
    assert r"a\_b\&c" in latex
    assert r"\$x\textasciicircum{}\$" in latex
    table = pd.read_csv(tmp_path / "out" / "confusion.csv")
    assert "'=1+1" in table.columns
    assert "'=1+1" in table["true class"].tolist()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--method", "lpb", "did you mean 'lbp'"),
        ("--trian", "3", "--trian"),
        ("--train", "8", "class brick has too few"),
        ("--groups", "specimen", "does not match brick/0.png"),
        ("--groups", "(", "no regular expression"),
        ("--groups", "absent.csv", "absent.csv"),
        ("--channel", "cyan", "cyan"),
        ("--jobs", "0", "--jobs"),
    ],
)
def test_invalid_option_gives_one_line_error(
    image_directory, tmp_path, run_failing_cli, option, value, message
):
    assert message in run_failing_cli(
        "evaluate", image_directory, "--out", tmp_path / "out", option, value
    )


def test_corrupt_image_is_named(image_directory, tmp_path, run_failing_cli):
    (image_directory / "grass" / "bad.png").write_text("not an image")
    assert "bad.png" in run_failing_cli("evaluate", image_directory, "--out", tmp_path / "out")


def test_image_without_class_is_named(image_directory, tmp_path, run_failing_cli):
    (image_directory / "grass" / "0.png").rename(image_directory / "loose.png")
    assert "loose.png is in no class" in run_failing_cli(
        "evaluate", image_directory, "--out", tmp_path / "out"
    )


def test_empty_class_directory_is_named(image_directory, tmp_path, run_failing_cli):
    (image_directory / "empty").mkdir()
    assert "empty holds no images" in run_failing_cli(
        "evaluate", image_directory, "--out", tmp_path / "out"
    )


def test_feature_matrix_is_rejected(image_directory):
    with pytest.raises(ValueError, match="must be a name, a function or an estimator"):
        tl.evaluate(image_directory, np.ones((24, 2)))


def test_other_methods_are_reported_when_one_fails(image_directory, tmp_path, run_failing_cli):
    save_image(np.eye(20, dtype=np.uint8), image_directory / "grass" / "small.png")
    message = run_failing_cli(
        "evaluate", image_directory, "--method", "lbp", "binary_mr8", "--out", tmp_path / "out"
    )
    assert "small.png" in message
    assert "49×49" in message
    assert pd.read_csv(tmp_path / "out" / "accuracy.csv")["method"].tolist() == ["lbp"]


def test_modified_output_file_is_not_overwritten(
    image_directory, tmp_path, run_cli, run_failing_cli
):
    command = "evaluate", image_directory, "--method", "lbp", "--out", tmp_path / "out"
    assert run_cli(*command)[0] == run_cli(*command, "--seed", "1")[0] == 0
    (tmp_path / "out" / "report.html").write_text("mine")
    assert "report.html" in run_failing_cli(*command)
    assert (tmp_path / "out" / "report.html").read_text() == "mine"


def test_image_count_above_limit_is_rejected(image_directory, monkeypatch):
    monkeypatch.setattr("textonlib.io.listing.MAX_IMAGES", 10)
    with pytest.raises(ValueError, match="more than 10 images"):
        tl.evaluate(image_directory)


def test_classifier_uses_colour_by_default(tmp_path):
    for label, index in np.ndindex(2, 10):
        grey = make_smooth_image((32, 32), 10 * label + index).astype(float)
        tint = [[1.2, 0.9, 1], [0.8, 1.1, 1]][label]
        colour = (grey[..., None] * tint).clip(0, 255).astype(np.uint8)
        save_image(colour, tmp_path / f"{label}" / f"{index}.png")

    def get_colour_importance(source, **options):
        result = tl.evaluate(source, ["texture_classifier", "lbp"], folds=2, jobs=1, **options)
        assert result.trials["lbp"].features.shape[1] == 54
        cues = result.trials["texture_classifier"].group_importances
        assert ("colour" in " ".join(result.notes())) == any(weights["colour"] for weights in cues)
        return sum(weights["colour"] for weights in cues)

    assert get_colour_importance(tmp_path) == get_colour_importance(tl.load_images(tmp_path)) > 0
    assert (
        get_colour_importance(tmp_path, ignore="colour")
        == get_colour_importance(tmp_path, channel="grey")
        == 0
    )
    assert get_colour_importance(tl.load_images(tmp_path, channel="red")) == 0
    table = tl.benchmark(tl.TextureClassifier(), tl.load_images(tmp_path), splits=1, jobs=1)
    assert table.trials["TextureClassifier"].group_importances[0]["colour"] == 0


@pytest.mark.parametrize("size", [40, 120])
def test_fold_predictions_match_fitted_classifier(size):
    labels = np.repeat([0, 1], [10, 6])
    images = [
        make_smooth_image((size, size) if label else (40, 40), i) for i, label in enumerate(labels)
    ]
    result = tl.evaluate(tl.load_images(images, labels), folds=2, jobs=1)
    train = result.splits["all"].train[0]
    test = result.splits["all"].test[0]
    model = tl.TextureClassifier().fit(result.dataset.images[train], labels[train])
    predicted = result.trials["texture_classifier"].predicted["all"][0]
    assert_array_equal(predicted[test], model.predict(result.dataset.images[test]))


def test_channel_applies_to_images_in_memory():
    images = [
        np.dstack([make_smooth_image((32, 32), i + band) for band in (0, 20, 40)]) for i in range(8)
    ]
    result = tl.evaluate(tl.load_images(images, np.arange(8) % 2), "lbp", channel="blue", jobs=1)
    assert_array_equal(result.trials["lbp"].features[3], tl.lbp(images[3][..., 2]))
