"""The chi-square nearest neighbour under many splits, with each distance computed once."""

import math

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.distances import chi2_distances
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.splits import (
    SplitsByColumn,
    find_nearest_in_training,
    sort_neighbours,
)

#: The largest number of distances that are in memory at once.
_MAX_PAIRS = 2**25


def _get_used_indices(protocol: SplitsByColumn) -> tuple[Array, Array]:
    """Return the items that some split trains on, and those that some split tests."""
    is_trained = np.any([splits.train.any(axis=0) for splits in protocol.values()], axis=0)
    is_tested = np.any([splits.test.any(axis=0) for splits in protocol.values()], axis=0)
    return np.flatnonzero(is_trained), np.flatnonzero(is_tested)


def can_share_distances(protocol: SplitsByColumn) -> bool:
    """Return whether one matrix has at most twice as many distances as the splits need."""
    train_indices, test_indices = _get_used_indices(protocol)
    pair_count = sum(int(train.sum(axis=1) @ test.sum(axis=1)) for train, test in protocol.values())
    return len(train_indices) * len(test_indices) <= 2 * pair_count


def predict_chi_square(X: Array, labels: Array, protocol: SplitsByColumn) -> SplitPredictions:
    """Return the predictions of `ChiSquareNN` on every split."""
    train_indices, test_indices = _get_used_indices(protocol)
    predicted = {key: np.full(test.shape, -1, np.int32) for key, (_, test) in protocol.items()}
    block_count = math.ceil(len(test_indices) * len(train_indices) / _MAX_PAIRS)
    for block in np.array_split(test_indices, block_count):
        X_train = None if np.array_equal(block, train_indices) else X[train_indices]
        order = sort_neighbours(chi2_distances(X[block], X_train))
        for column, splits in protocol.items():
            nearest = find_nearest_in_training(order, splits.train[:, train_indices])
            predicted[column][:, block] = labels[train_indices][nearest]
    return SplitPredictions(labels, protocol, predicted, "ChiSquareNN", X)
