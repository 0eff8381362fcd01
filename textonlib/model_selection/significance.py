"""Test whether one method is better than another on the same splits."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from textonlib._utils.arrays import Array
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.splits import Splits

#: McNemar's statistic above which two classifiers differ at α = 0.05.
CRITICAL_CHI_SQUARE = 3.841458820694124
#: The upper quantile of a two-sided 95% interval.
_UPPER_QUANTILE = 0.975


def compute_paired_interval(
    first: ArrayLike, second: ArrayLike, splits: Splits | None = None
) -> tuple[float, float, float]:
    """Return the mean of `first` - `second`, two methods' scores per split, and a 95% interval.

    Without `splits` this is Student's interval. Random splits are independent draws from the
    splits of one set of images, so it bounds the mean difference over all splits of *these
    images*. Its width tends to zero as splits are added, and it does not apply to other images.

    With `splits`, the interval is for *new images* of the same kind. Splits share images, so the
    variance of the mean is s² (1/J + n_test/n_train) instead of s²/J. This is an approximation,
    and it is too wide when the training set is small.

    For a single score, the limits are NaN.

    References
    ----------
    Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.

    Examples
    --------
    >>> np.round(compute_paired_interval([91, 93, 95], [90, 91, 92]), 2).tolist()
    [2.0, -0.48, 4.48]
    """
    differences = np.subtract(first, second, dtype=float)
    mean = float(differences.mean())
    if len(differences) < 2:
        return mean, np.nan, np.nan
    overlap = 0 if splits is None else splits.test.sum() / splits.train.sum()
    t_value = scipy.special.stdtrit(len(differences) - 1, _UPPER_QUANTILE)
    margin = float(t_value * differences.std(ddof=1) * (1 / len(differences) + overlap) ** 0.5)
    return mean, mean - margin, mean + margin


def compute_mcnemar_statistic(first: ArrayLike, second: ArrayLike) -> Array:
    """Return McNemar's χ² with continuity correction, from each method's mask of correct items.

    The last axis indexes the test items. The statistic is 0 if the methods always agree.

    >>> float(compute_mcnemar_statistic([1] * 9 + [0], [0] * 9 + [1]))
    4.9
    """
    first_correct = np.asarray(first, bool)
    second_correct = np.asarray(second, bool)
    wins = (first_correct & ~second_correct).sum(axis=-1)
    losses = (second_correct & ~first_correct).sum(axis=-1)
    return np.maximum(np.abs(wins - losses) - 1, 0) ** 2 / np.maximum(wins + losses, 1)


def build_mcnemar_table(trials: Mapping[str, SplitPredictions], heading: str) -> pd.DataFrame:
    """Test each pair of methods on each split. Splits are pooled if no test item repeats."""
    rows = []
    for first, second in combinations(trials, 2):
        for column, splits in trials[first].protocol.items():
            correct = np.array([trials[name].get_correct_mask(column) for name in (first, second)])
            if splits.is_partition:
                correct = correct.max(axis=1, keepdims=True)
            statistics = compute_mcnemar_statistic(correct[0], correct[1])
            differences = correct[0].sum(axis=1) - correct[1].sum(axis=1)
            significant = differences[statistics > CRITICAL_CHI_SQUARE]
            counts = np.sum(significant > 0), np.sum(significant < 0), len(statistics)
            rows.append((first, second, column, np.median(statistics), *counts))
    columns = ["first", "second", heading, "median χ²", "first better", "second better", "splits"]
    return pd.DataFrame(rows, columns=columns)


def build_interval_table(
    trials: Mapping[str, SplitPredictions], heading: str, groups: Array | None = None
) -> pd.DataFrame:
    """Tabulate each pair's difference in accuracy, in percentage points, with both intervals.

    If no test item repeats, both intervals are over the test items, or over their `groups`.
    """
    rows = []
    for first, second in combinations(trials, 2):
        for column, splits in trials[first].protocol.items():
            if splits.is_partition:
                first_counts = trials[first].get_correct_mask(column).sum(axis=0)
                second_counts = trials[second].get_correct_mask(column).sum(axis=0)
                tested = np.flatnonzero(splits.test.any(axis=0))
                clusters = tested if groups is None else groups[tested]
                interval = _compute_cluster_interval(
                    (first_counts - second_counts)[tested], clusters
                )
                new_interval = interval
            else:
                first_scores = trials[first].scores(column)
                second_scores = trials[second].scores(column)
                interval = compute_paired_interval(first_scores, second_scores)
                new_interval = compute_paired_interval(first_scores, second_scores, splits)
            percentages = 100 * np.array(interval + new_interval[1:])
            rows.append((first, second, column, *percentages))
    columns = ["first", "second", heading, "difference", "low", "high", "new low", "new high"]
    return pd.DataFrame(rows, columns=columns)


def _compute_cluster_interval(differences: Array, clusters: Array) -> tuple[float, float, float]:
    """Return the mean of `differences` and its interval, as for a cluster sample."""
    cluster_indices = np.unique(clusters, return_inverse=True)[1]
    mean = differences.mean()
    mean_size = np.bincount(cluster_indices).mean()
    influences = np.bincount(cluster_indices, differences - mean) / mean_size
    return compute_paired_interval(influences + mean, 0)
