"""Duplicates and shared groups must not inflate the scores."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, precision_score, recall_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

import textonlib as tl
from tests.samples import make_smooth_image, save_image, write_class_directories
from textonlib.applications.evaluation.groups import GroupedSplitter, resolve_groups
from textonlib.applications.evaluation.leakage import resolve_groups_or_similar


def make_dataset(images, labels, names):
    return tl.Database("test", images=images, labels=labels, names=names)


def has_leakage(result, groups):
    (splits,) = result.splits.values()
    return any(set(groups[train]) & set(groups[test]) for train, test in zip(*splits, strict=True))


def test_evaluate_groups_and_lists_rotated_duplicates():
    transforms = np.copy, np.flipud, np.transpose, np.rot90
    images = [
        transform(make_smooth_image((48, 48), i)) for i in range(32) for transform in transforms
    ]
    result = tl.evaluate(make_dataset(images, np.arange(128) // 64, []), "lbp", jobs=1)
    assert len(result.duplicates()) == 96 and not has_leakage(result, np.arange(128) // 4)
    assert result.accuracy()["balanced"].item() < 70


def test_evaluate_groups_overlapping_crops():
    sources = [make_smooth_image((96, 96), seed) for seed in range(16)]
    crops = [source[shift:, shift:][:64, :64] for source in sources for shift in (0, 9, 20)]
    result = tl.evaluate(make_dataset(crops, np.arange(48) // 24, []), "lbp", folds=4, jobs=1)
    assert not has_leakage(result, np.arange(48) // 3)


@pytest.fixture
def split_directory(tmp_path):
    for part, label, index in np.ndindex(2, 2, 4):
        image = make_smooth_image((48, 48), 100 * part + 10 * label + index, 1 + label)
        save_image(image, tmp_path / ("train", "test")[part] / "ab"[label] / f"s{part}{index}.png")
    return tmp_path


def count_predictions(result):
    return result.confusion().iloc[:, 3:].to_numpy().sum()


def test_fixed_split_without_leaks_is_scored_whole(split_directory):
    result = tl.evaluate(split_directory, "lbp", jobs=1)
    assert count_predictions(result) == 8
    assert not result.list_warnings()


@pytest.mark.parametrize(("groups", "expected_count"), [(None, 9), (r"s\d+", 8)])
def test_fixed_split_omits_leaked_test_images(split_directory, groups, expected_count):
    train = split_directory / "train"
    test = split_directory / "test"
    save_image(tl.read_image(train / "a/s00.png")[::-1], test / "a/s20.png")
    save_image(make_smooth_image((48, 48), 999), test / "b/s01.png")
    result = tl.evaluate(train, "lbp", test=test, groups=groups, jobs=1)
    assert count_predictions(result) == expected_count
    assert re.search(r"leaks.*s20\.png", result.notes()[0])


def test_fixed_split_rejects_folds(split_directory):
    with pytest.raises(ValueError, match="fixed split takes no"):
        tl.evaluate(split_directory, "lbp", folds=2)


@pytest.mark.parametrize(("name", "count"), [("Imgs/{}.png", 12), ("p{1}/{0}.png", 2)])
def test_resolve_groups_uses_subdirectories_that_subdivide_a_class(tmp_path, name, count):
    dataset = tl.load_images(write_class_directories(tmp_path, count=4, name=name))
    assert len(set(resolve_groups(dataset))) == count


@pytest.mark.parametrize("seed", range(6))
def test_build_folds_is_grouped_and_stratified(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(3), [200, 40, 8])
    keys = rng.integers(0, 30, len(labels)) + (30 * labels if seed % 2 else 0)
    groups = np.unique(keys, return_inverse=True)[1]
    train, test = GroupedSplitter(labels, groups, "abc").build_folds(4, seed)
    assert_array_equal(test.sum(axis=0), 1)
    for train_mask, test_mask in zip(train, test, strict=True):
        assert (train_mask ^ test_mask).all() and set(groups[train_mask]).isdisjoint(
            groups[test_mask]
        )
        assert_allclose(np.bincount(labels, test_mask) / np.bincount(labels), 0.25, atol=0.13)


def test_build_folds_allows_more_folds_than_images_per_class():
    _, test_masks = GroupedSplitter(np.arange(12) % 3, np.arange(12), "abc").build_folds(6, 0)
    assert_array_equal(test_masks.sum(axis=0), 1)
    assert test_masks.any(axis=1).all()


def test_build_folds_rejects_a_class_with_one_group():
    with pytest.raises(ValueError, match="class b has too few"):
        GroupedSplitter(np.array([0, 0, 1, 1]), np.array([0, 1, 2, 2]), "ab").build_folds(2, 0)


def test_fold_scores_match_cross_val_predict():
    labels = np.repeat([0, 1], [20, 7])
    images = [make_smooth_image((32, 32), i, 1.5 + 0.1 * label) for i, label in enumerate(labels)]
    result = tl.evaluate(make_dataset(images, labels, []), ["lbp", np.ptp], folds=3, jobs=1)
    folds = [tuple(map(np.flatnonzero, masks)) for masks in zip(*result.splits["all"], strict=True)]
    features = tl.descriptor("lbp").transform(images)
    predicted = cross_val_predict(tl.ChiSquareNN(), features, labels, cv=folds)
    assert (predicted != labels).any()
    expected = 100 * balanced_accuracy_score(labels, predicted)
    assert result.accuracy()["balanced"][0] == pytest.approx(expected)
    for name, score in ("recall", recall_score), ("precision", precision_score):
        assert_allclose(result.classes()[name][:2], 100 * score(labels, predicted, average=None))
    difference = result.accuracy()["accuracy"].diff()[1]
    assert result.intervals()["difference"].item() == pytest.approx(-difference)


SPECIMENS = np.arange(96) // 8


@pytest.fixture(params=["{uid}_slide{specimen}_{index}", "{specimen}-{uid}", "IMG_{sequence}"])
def specimen_dataset(request):
    """Return eight images of each of twelve specimens, whose names identify the specimen."""
    rng = np.random.default_rng(0)
    images = []
    names = []
    for specimen, index in np.ndindex(12, 8):
        images.append(make_smooth_image((48, 48), len(images), 0.6 + 0.2 * specimen))
        fields = {"uid": rng.integers(10**6), "sequence": 1000 + 10 * specimen + index}
        names.append(request.param.format(specimen=specimen, index=index, **fields) + ".png")
    return make_dataset(images, SPECIMENS % 2, names)


def test_detect_leakage_suggests_filename_pattern(specimen_dataset):
    warning = tl.evaluate(specimen_dataset, "lbp", jobs=1).notes()[0]
    assert "assumes that the images are independent" in warning
    pattern = re.search("--groups '(.+?)'", warning)[1]
    result = tl.evaluate(specimen_dataset, "lbp", groups=pattern, jobs=1)
    assert not has_leakage(result, SPECIMENS)
    assert "independent" not in " ".join(result.notes())


@pytest.mark.parametrize(
    ("test_mask", "expected"), [(SPECIMENS >= 8, False), (np.arange(96) % 8 > 5, True)]
)
def test_detect_leakage_considers_a_fixed_split(specimen_dataset, test_mask, expected):
    dataset = replace(specimen_dataset, problems=(~test_mask[None], test_mask[None]))
    assert bool(tl.evaluate(dataset, "lbp", jobs=1).leakage_evidence) == expected


def test_detect_leakage_suggests_grouping_by_scene():
    scene = np.arange(80) // 4
    images = [
        make_smooth_image((64, 64), group, 3) + 0.6 * make_smooth_image((64, 64), 100 + i, 0.7)
        for i, group in enumerate(scene)
    ]
    names = [f"{i}.png" for i in np.random.default_rng(0).permutation(80)]
    dataset = make_dataset(images, scene % 2, names)
    assert "--groups similar" in tl.evaluate(dataset, "lbp", jobs=1).notes()[0]
    result = tl.evaluate(dataset, "lbp", groups="similar", jobs=1)
    assert not has_leakage(result, scene) and len(set(result.groups)) == 20
    assert_array_equal(resolve_groups_or_similar(dataset, "similar"), result.groups)


@pytest.mark.parametrize("count", [8, 24, 200])
def test_independent_images_cause_no_warning(count):
    images = [make_smooth_image((32, 32), i, 1 + i % 2) for i in range(count)]
    names = [f"cam{i % 3}_day{i // 10}-{i}.png" for i in range(count)]
    result = tl.evaluate(make_dataset(images, np.arange(count) % 2, names), ["lbp", np.ptp], jobs=1)
    assert not result.list_warnings() and "assumes" in result.notes()[0]


def test_evaluate_learns_textons_of_a_paper_dataset_from_training_images():
    demo = tl.load_database("uiuc", demo=True)
    step = tl.descriptor("statistical_joint", textons_per_class=2)
    result = tl.evaluate(demo, step, train=1, splits=1, jobs=1)
    (train,), (test,) = result.splits[1]
    pipeline = make_pipeline(step, tl.ChiSquareNN()).fit(demo.images[train], demo.labels[train])
    expected = confusion_matrix(demo.labels[test], pipeline.predict(demo.images[test]))
    assert_array_equal(result.confusion().iloc[:, 3:], expected)


def test_evaluate_decodes_images_once(tmp_path):
    dataset = tl.load_images(write_class_directories(tmp_path, count=30))
    reads = []
    images = type(dataset.images)(dataset.images.sources, lambda path: reads.append(path) or path)
    tl.evaluate(make_dataset(images, dataset.labels, []), ["lbp", "cooccurrence", np.ptp], jobs=1)
    assert 90 <= len(reads) < 90 * 1.2
