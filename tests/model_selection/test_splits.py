import numpy as np
from numpy.testing import assert_array_equal

import textonlib as tl
from textonlib.datasets.sampling import draw_random_splits
from textonlib.model_selection.splits import find_nearest_in_training, sort_neighbours

LABELS = np.repeat(range(3), 10)


def test_random_splits_depend_on_seed_but_not_on_count():
    masks = draw_random_splits(LABELS, 4, 50)
    assert_array_equal(masks[:7], draw_random_splits(LABELS, 4, 7))
    assert (masks != draw_random_splits(LABELS, 4, 50, seed=1)).any()


def test_shared_draw_is_equal_in_every_class():
    masks = draw_random_splits(LABELS, 4, 50)
    assert_array_equal(masks[:, :10], masks[:, 20:])


def test_separate_draws_are_balanced_and_differ():
    masks = draw_random_splits(LABELS, 4, 50, shared=False).reshape(50, 3, 10)
    assert (masks.sum(axis=2) == 4).all()
    assert (masks[:, 0] != masks[:, 1]).any()


def test_nearest_in_training_matches_chi_square_nn():
    X = np.random.default_rng(0).integers(0, 3, (30, 4))
    masks = draw_random_splits(LABELS, 4, 20)
    nearest = find_nearest_in_training(sort_neighbours(tl.chi2_distances(X)), masks)
    for mask, indices in zip(masks, nearest, strict=True):
        assert_array_equal(LABELS[indices], tl.ChiSquareNN().fit(X[mask], LABELS[mask]).predict(X))
