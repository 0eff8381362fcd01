"""Train/test splits, and each item's nearest training item under many of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from textonlib._kernels.neighbours import find_first_in_mask
from textonlib._utils.arrays import Array

_INDEX_BITS = np.uint64(32)


class Splits(NamedTuple):
    """Boolean masks of the training items and the test items, of shape (n_splits, n_items)."""

    train: Array
    test: Array

    @property
    def is_partition(self) -> bool:
        """Whether no item is tested twice, as with folds, leave-one-out or a single split."""
        return bool(self.test.sum(axis=0).max() <= 1)


#: The splits of each column of a table. A key is a heading, or a number of training images.
SplitsByColumn = Mapping[Any, Splits]


def sort_neighbours(distances: Array) -> Array:
    """Return the column indices of each row, from nearest to farthest. Ties are in index order."""
    # The bits of a non-negative float32 sort like its value, so the index fits in the low bits.
    keys = distances.astype(np.float32).view(np.uint32).astype(np.uint64) << _INDEX_BITS
    keys |= np.arange(distances.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    return keys.astype(np.uint32)


def find_nearest_in_training(order: Array, train_masks: Array) -> Array:
    """Return the index of each item's nearest training item, of shape (n_splits, n_items)."""
    nearest = np.zeros((len(train_masks), len(order)), np.int32)
    find_first_in_mask(order, np.ascontiguousarray(train_masks), nearest)
    return nearest
