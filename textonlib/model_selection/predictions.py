"""The predictions of a method on every split, and the statistics derived from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.model_selection.splits import SplitsByColumn

#: The heading of a column of a table, or its number of training images.
Column = str | int
_HISTOGRAM_SUM_TOLERANCE = 1e-4


@dataclass
class SplitPredictions:
    """The predictions of one method on every split of every column."""

    labels: Array  #: The true class index of each item.
    protocol: SplitsByColumn
    #: For each column, class indices of shape (n_splits, n_items). Only test items are valid.
    predicted: dict[Any, Array]
    classifier: str
    features: Array | None  #: None if they differ between splits.
    #: The feature-group importances of each fit, if the classifier reports them.
    group_importances: list[dict[str, float]] = field(default_factory=list)

    def get_correct_mask(self, column: Column) -> Array:
        """Return whether each item was tested and correct, of shape (n_splits, n_items)."""
        return (self.predicted[column] == self.labels) & self.protocol[column].test

    def scores(self, column: Column) -> Array:
        """Compute the accuracy on each split.

        Parameters
        ----------
        column : str or int
            A key of `protocol`, such as "L=5".

        Returns
        -------
        ndarray of float64, shape (n_splits,)
            Fractions from 0 to 1.
        """
        return self.get_correct_mask(column).sum(axis=1) / self.protocol[column].test.sum(axis=1)

    def compute_class_recalls(self, column: Column) -> Array:
        """Return the recall of each class, over all splits."""
        counts = self.confusion(column)
        return np.diag(counts) / counts.sum(axis=1)

    def confusion(self, column: Column) -> Array:
        """Compute the confusion matrix, summed over the splits.

        Parameters
        ----------
        column : str or int
            A key of `protocol`, such as "L=5".

        Returns
        -------
        ndarray of int, shape (n_classes, n_classes)
            Counts. A row is a true class, and a column is a predicted class.
        """
        class_count = self.labels.max() + 1
        pairs = (self.labels * class_count + self.predicted[column])[self.protocol[column].test]
        return np.bincount(pairs, minlength=class_count**2).reshape(class_count, class_count)

    def iterate_misclassified(self, column: Column) -> Iterator[tuple[int, int, int, int]]:
        """Yield (index, most frequent wrong class, error count, test count), by error rate."""
        test_masks = self.protocol[column].test
        error_masks = test_masks & ~self.get_correct_mask(column)
        test_counts = test_masks.sum(axis=0)
        error_counts = error_masks.sum(axis=0)
        order = np.lexsort((-error_counts, -error_counts / np.maximum(test_counts, 1)))
        for i in order[: np.count_nonzero(error_counts)]:
            predicted_class = np.bincount(self.predicted[column][error_masks[:, i], i]).argmax()
            yield int(i), int(predicted_class), int(error_counts[i]), int(test_counts[i])


def find_top_confusions(
    confusion: Array, classes: Sequence[str], max_count: int
) -> list[tuple[str, str, float]]:
    """Return up to `max_count` of (true class, predicted class, percentage of the true class)."""
    rates = 100 * confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    np.fill_diagonal(rates, 0)
    order = np.argsort(-rates[rates > 0], kind="stable")
    return [(classes[i], classes[j], rates[i, j]) for i, j in np.argwhere(rates)[order[:max_count]]]


def is_histogram_matrix(X: Array) -> bool:
    """Return whether the rows of `X` are non-negative and all have the same sum."""
    sums = X.sum(axis=1)
    return bool(X.min() >= 0 and np.allclose(sums, sums[0], rtol=_HISTOGRAM_SUM_TOLERANCE, atol=0))
