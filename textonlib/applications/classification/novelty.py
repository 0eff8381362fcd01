"""Novelty detection: whether a sample is unlike every class of the training set."""

from typing import NamedTuple

import numpy as np

from textonlib._utils.arrays import Array

#: Samples within this fraction of the mean squared distance are near-duplicates.
DUPLICATE_DISTANCE = 0.002
#: The fraction of a class's true members that are to be accepted as inliers.
_INLIER_FRACTION = 0.95
#: The weight of the top class score's deviation from 1, relative to the log distance ratio.
_SCORE_WEIGHT = 2.5


class NoveltyDetector(NamedTuple):
    """Compares the distance to the nearest landmark with the typical one in its class."""

    #: (n_landmarks,): the geometric mean nearest-neighbour distance in each landmark's class.
    typical_distances: Array
    #: The largest novelty score of an inlier; None if no class has two samples.
    threshold: float | None = None

    def compute_scores(self, class_scores: Array, distances: Array) -> Array:
        """Return (n_samples,) novelty scores, given (n_samples, n_landmarks) `distances`."""
        nearest_distances = distances.min(axis=1) + DUPLICATE_DISTANCE
        ratios = nearest_distances / self.typical_distances[distances.argmin(axis=1)]
        return np.asarray(np.log(ratios) + _SCORE_WEIGHT * np.abs(1 - class_scores.max(axis=1)))


def fit_novelty_detector(
    class_scores: Array, distances: Array, labels: Array, is_scored: Array
) -> NoveltyDetector:
    """Set the threshold at a conformal quantile of the landmarks' held-out novelty scores.

    Parameters
    ----------
    class_scores : (n_landmarks, n_classes) float array
        Held-out scores.
    distances : (n_landmarks, n_landmarks) float array
        Infinite between landmarks that are held out together.
    labels : (n_landmarks,) int array
        Class indices.
    is_scored : (n_landmarks,) bool array
        The landmarks whose held-out scores are valid.

    Returns
    -------
    NoveltyDetector
        The fitted detector.
    """
    if not is_scored.any():
        return NoveltyDetector(np.ones(len(labels)))
    class_count = class_scores.shape[1]
    log_distances = np.log(distances[is_scored].min(axis=1) + DUPLICATE_DISTANCE)
    sums = np.bincount(labels[is_scored], log_distances, class_count)
    counts = np.bincount(labels[is_scored], minlength=class_count)
    class_means = np.where(counts > 0, sums / counts.clip(1), log_distances.mean())
    detector = NoveltyDetector(np.exp(class_means[labels]))
    scores = np.sort(detector.compute_scores(class_scores[is_scored], distances[is_scored]))
    rank = min(int(_INLIER_FRACTION * (len(scores) + 1)), len(scores) - 1)
    return detector._replace(threshold=float(scores[rank]))
