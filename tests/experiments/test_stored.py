import numpy as np
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from textonlib._utils.paths import ROOT
from textonlib.datasets.sampling import draw_random_splits
from textonlib.experiments import stored
from textonlib.model_selection.splits import find_nearest_in_training, sort_neighbours


@pytest.mark.parametrize("train_size", [1, 3, 9])
def test_compressed_neighbours_match_classifier_predictions(train_size):
    labels = np.repeat(range(4), 10)
    X = np.random.default_rng(0).integers(0, 3, (40, 5)) + np.eye(5)[labels]  # With many ties.
    compressed = stored.compress_neighbours(sort_neighbours(tl.chi2_distances(X)), 10)
    order = stored.expand_neighbours(compressed)
    masks = draw_random_splits(labels, train_size, 20)
    for mask, nearest in zip(masks, find_nearest_in_training(order, masks), strict=True):
        assert_array_equal(labels[nearest], tl.ChiSquareNN().fit(X[mask], labels[mask]).predict(X))


def test_packaged_data_is_under_10_megabytes():
    files = [path for path in (ROOT / "data").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 10_000_000


def test_read_metadata_has_names_but_no_pixels():
    database = stored.read_metadata("kth_tips")
    assert (len(database.names), database.classes[0]) == (810, "aluminium_foil")
    with pytest.raises(FileNotFoundError, match="needs the database"):
        database.images[0]


def test_read_array_names_corrupt_file(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "STORED_DIRECTORY", tmp_path)
    stored.write_array("uiuc", "LBP", np.arange(999))
    (path,) = tmp_path.rglob("*.xz")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"lbp\.npy\.xz is corrupt"):
        stored.read_array("uiuc", "LBP")
