"""Stacked kernel ridge regression: one regression per feature block, and a weighted sum of them.

Distances between samples are squared, and relative to the mean squared distance of the landmarks.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from textonlib._utils.arrays import Array
from textonlib._utils.graph import label_components
from textonlib._utils.labels import encode_groups, encode_labels, get_within_class_indices
from textonlib.applications.classification import novelty, stacking
from textonlib.applications.classification.feature_blocks import (
    BAND_COUNT_COLUMN,
    COLUMNS,
    FEATURE_BLOCKS,
    FIXED_POINT_ONE,
    select_blocks,
)
from textonlib.applications.classification.kernel_ridge import (
    MEAN_SQUARED_DISTANCE,
    KernelRidge,
    NystromSolver,
    pool_scales,
)

#: With more training samples than this, a subset are the landmarks of a Nyström approximation.
MAX_LANDMARK_COUNT = 1024
_BATCH_SIZE = 512
#: The score of `stacking.CLASS_PRIOR` per unit of log class size.
_CLASS_PRIOR_SLOPE = -0.1
#: The weight of each colour block, relative to the pattern, for classes that have one sample.
_UNVALIDATED_COLOUR_WEIGHT = 0.5
#: Root chromaticity histograms within this Euclidean distance differ only by sampling noise.
_SAME_COLOUR_DISTANCE = 0.25
#: A class with one sample is offset by this fraction of a low quantile of its losing margins.
_SINGLETON_MARGIN_FRACTION = 0.8
_SINGLETON_MARGIN_QUANTILE = 0.02

#: Returns the (n, n_features) features of n sample indices, with at least the named blocks.
FeatureGetter = Callable[[Array, tuple[str, ...]], Array]


class StackedRidge(NamedTuple):
    """A fitted model of feature vectors."""

    ridges: dict[str, KernelRidge]  #: By selected block.
    block_weights: dict[str, float]  #: They add up to 1.
    class_offsets: Array  #: (n_classes,): added to the scores.
    inverse_temperature: float  #: Converts scores to logits.
    group_importances: dict[str, float]
    novelty_detector: novelty.NoveltyDetector
    band_counts: list[int]  #: Those for which the colour blocks are valid.

    def compute_scores(self, features: Array) -> tuple[Array, Array]:
        """Return (n_samples, n_classes) scores and (n_samples, n_landmarks) distances."""
        scores = {}
        distances = {}
        for name, ridge in self.ridges.items():
            scale_count = FEATURE_BLOCKS[name].scale_count
            squared_distances = ridge.compute_squared_distances(features[:, COLUMNS[name]])
            distances[name] = _get_sample_distances(squared_distances, scale_count)
            scores[name] = ridge.compute_scores(squared_distances, scale_count)
        class_scores = _combine_blocks(scores, self.block_weights) + self.class_offsets
        return class_scores, _combine_blocks(distances, self.block_weights)

    def compute_probabilities(self, scores: Array) -> Array:
        """Convert (n_samples, n_classes) scores to probabilities."""
        return softmax(self.inverse_temperature * scores, axis=1)


class StackedRidgeClassifier(ClassifierMixin, BaseEstimator):
    """The classifier of `TextureClassifier`, for features that are already computed."""

    def __init__(self, ignore: str | Iterable[str] = ()) -> None:
        self.ignore = ignore

    def fit(self, X: Array, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to (n_samples, n_features) rows of `compute_features`."""
        self.classes_, labels = encode_labels(y, len(X))
        group_indices = encode_groups(groups, len(X))
        blocks = select_blocks(self.ignore)
        landmarks = select_landmarks(labels)
        self.model_ = fit_stacked_ridge(
            X[landmarks], landmarks, labels, group_indices, blocks, lambda indices, _: X[indices]
        )
        self.cues_ = self.model_.group_importances
        return self

    def predict(self, X: Array) -> Array:
        """Return the (n_samples,) predicted classes."""
        scores = [self.model_.compute_scores(X[batch])[0] for batch in iterate_batches(len(X))]
        return np.asarray(self.classes_[np.concatenate(scores).argmax(axis=1)])


def iterate_batches(sample_count: int) -> Iterator[slice]:
    """Yield slices that are short enough for their kernel matrices to fit in memory."""
    return (slice(start, start + _BATCH_SIZE) for start in range(0, sample_count, _BATCH_SIZE))


def select_landmarks(labels: Array) -> Array:
    """Return the sorted indices of a fixed random subset, as balanced between classes as can be."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    round_robin = by_class[np.argsort(get_within_class_indices(labels[by_class]), kind="stable")]
    return np.sort(round_robin[:MAX_LANDMARK_COUNT])


def fit_stacked_ridge(
    features: Array,
    landmarks: Array,
    labels: Array,
    groups: Array,
    blocks: tuple[str, ...],
    get_features: FeatureGetter,
) -> StackedRidge:
    """Fit a model to the landmarks, and then refit its ridges to all samples if there are more.

    Parameters
    ----------
    features : (n_landmarks, n_features) int16 array
        The features of the landmarks.
    landmarks : (n_landmarks,) int array
        Sample indices, from `select_landmarks`.
    labels : (n_samples,) int array
        Class indices.
    groups : (n_samples,) int array
        Samples of one group are held out together.
    blocks : tuple of str
        The candidate blocks, starting with "textons".
    get_features : callable
        Returns the features of the other samples, one batch at a time; see `FeatureGetter`.

    Returns
    -------
    StackedRidge
        The fitted model.
    """
    class_sizes = np.bincount(labels)
    model = _fit_landmarks(features, labels[landmarks], groups[landmarks], blocks, len(class_sizes))
    if len(landmarks) == len(labels):
        return model
    solvers = {
        name: NystromSolver(ridge, FEATURE_BLOCKS[name].alpha, len(class_sizes))
        for name, ridge in model.ridges.items()
    }

    def add_samples(features: Array, indices: Array) -> None:
        for name, solver in solvers.items():
            vector_labels = labels[indices].repeat(FEATURE_BLOCKS[name].scale_count)
            targets = _encode_one_hot(vector_labels, len(class_sizes))
            sample_weights = class_sizes.min() / class_sizes[vector_labels]
            solver.add_samples(features[:, COLUMNS[name]], targets, sample_weights)

    add_samples(features, landmarks)
    other_indices = np.setdiff1d(np.arange(len(labels)), landmarks)
    for batch in iterate_batches(len(other_indices)):
        add_samples(get_features(other_indices[batch], tuple(solvers)), other_indices[batch])
    for solver in solvers.values():
        solver.solve()
    return model


def _fit_landmarks(
    features: Array, labels: Array, groups: Array, blocks: Iterable[str], class_count: int
) -> StackedRidge:
    """Fit a ridge per block, stack them on held-out scores, and fit the novelty detector."""
    class_sizes = np.bincount(labels, minlength=class_count).clip(1)
    ridges: dict[str, KernelRidge] = {}
    held_out_scores = {}
    distances = {}
    for name in blocks:
        block = FEATURE_BLOCKS[name]
        block_features = features[:, COLUMNS[name]]
        if ridges and (block_features == block_features[0]).all():
            continue
        vectors = block_features.reshape(-1, block.width).copy()
        ridge = KernelRidge.from_landmarks(vectors, block.std_floor, block.gamma_scale)
        ridges[name] = ridge
        squared_distances = ridge.compute_squared_distances()
        distances[name] = _get_sample_distances(squared_distances, block.scale_count)
        if name == "textons":
            groups = _merge_duplicate_groups(groups, distances[name], labels)
        vector_labels = labels.repeat(block.scale_count)
        targets = _encode_one_hot(vector_labels, class_count)
        # A penalty proportional to the class size gives every class the same total weight.
        alpha = block.alpha * (class_sizes / class_sizes.min())[vector_labels]
        factor = ridge.fit(squared_distances, targets, alpha)
        scores = ridge.compute_held_out_scores(factor, targets, groups.repeat(block.scale_count))
        held_out_scores[name] = pool_scales(scores, block.scale_count)

    class_prior = _CLASS_PRIOR_SLOPE * (np.log(class_sizes) - np.log(class_sizes).mean())
    held_out_scores[stacking.CLASS_PRIOR] = np.broadcast_to(class_prior, (len(labels), class_count))
    band_counts = _find_supported_band_counts(features[:, BAND_COUNT_COLUMN], labels)
    is_scored = (class_sizes[labels] > 1) & np.isin(features[:, BAND_COUNT_COLUMN], band_counts)
    weights = stacking.fit_stacking_weights(held_out_scores, labels, is_scored)
    prior_weight = weights.pop(stacking.CLASS_PRIOR, 0)
    if _has_several_colours(features) and _has_confusable_singleton(distances["textons"], labels):
        weights = _add_colour_weights(weights, ridges)
    inverse_temperature = sum(weights.values())
    block_weights = {name: weight / inverse_temperature for name, weight in weights.items()}

    scores = _combine_blocks(held_out_scores, block_weights)
    offsets = class_prior * prior_weight / inverse_temperature
    if is_scored.any():
        is_singleton = class_sizes == 1
        offsets[is_singleton] += _get_singleton_offsets(scores[is_scored] + offsets, is_singleton)
    held_out_distances = _combine_blocks(distances, block_weights)
    held_out_distances[groups[:, None] == groups] = np.inf
    detector = novelty.fit_novelty_detector(scores + offsets, held_out_distances, labels, is_scored)
    importances = stacking.compute_group_importances(held_out_scores, weights)
    ridges = {name: ridges[name] for name in weights}
    return StackedRidge(
        ridges, block_weights, offsets, inverse_temperature, importances, detector, band_counts
    )


def _combine_blocks(arrays: Mapping[str, Array], weights: Mapping[str, float]) -> Array:
    return np.asarray(sum(weight * arrays[name] for name, weight in weights.items()))


def _encode_one_hot(labels: Array, class_count: int) -> Array:
    return np.equal.outer(labels, np.arange(class_count)).astype(np.float64)


def _get_sample_distances(squared_distances: Array, scale_count: int) -> Array:
    """Return the distance between each two samples: the minimum over all pairs of their scales."""
    minima = squared_distances.reshape(-1, scale_count, squared_distances.shape[1]).min(axis=1)
    by_landmark_scale = [minima[:, i::scale_count] for i in range(scale_count)]
    return np.asarray(np.minimum.reduce(by_landmark_scale) / MEAN_SQUARED_DISTANCE)


def _merge_duplicate_groups(groups: Array, distances: Array, labels: Array) -> Array:
    """Merge groups that share near-duplicates. A class within one group is split into samples."""
    is_linked = (distances < novelty.DUPLICATE_DISTANCE) | (groups[:, None] == groups)
    merged = label_components(len(groups), *np.nonzero(is_linked))
    has_several_groups = np.bincount(np.unique([labels, merged], axis=1)[0]) > 1
    return np.where(has_several_groups[labels], merged, len(labels) + np.arange(len(labels)))


def _find_supported_band_counts(band_counts: Array, labels: Array) -> list[int]:
    """Return the band counts that are the most frequent in a class, or occur twice in every class.

    A few grey images in a class of colour images do not show what the other classes are in grey.
    """
    values, value_indices = np.unique(band_counts, return_inverse=True)
    frequencies = np.zeros((labels.max() + 1, len(values)), int)
    np.add.at(frequencies, (labels, value_indices), 1)
    is_supported = frequencies.min(axis=0) >= 2
    is_supported[::-1][frequencies[:, ::-1].argmax(axis=1)] = True  # Colour wins a tie with grey.
    return list(values[is_supported].tolist())


def _get_singleton_offsets(held_out_scores: Array, is_singleton: Array) -> Array:
    """Return offsets for the classes that have one sample, and so would rarely be predicted.

    They are as large as is safe for the other classes' (n_samples, n_classes) `held_out_scores`.
    """
    best_scores = held_out_scores[:, ~is_singleton].max(axis=1, keepdims=True)
    margins = best_scores - held_out_scores[:, is_singleton]
    low_margins = np.quantile(margins, _SINGLETON_MARGIN_QUANTILE, axis=0)
    return np.asarray(_SINGLETON_MARGIN_FRACTION * low_margins.clip(0))


def _has_several_colours(features: Array) -> bool:
    bin_ranges = np.ptp(features[:, COLUMNS["hues"]], axis=0) / FIXED_POINT_ONE
    return bool(np.linalg.norm(bin_ranges) > _SAME_COLOUR_DISTANCE)


def _has_confusable_singleton(distances: Array, labels: Array) -> bool:
    """Return whether the only sample of some class could, by its pattern, be in another class.

    It could if its distance to its nearest neighbour is at most twice that neighbour's distance
    to the rest of its own class, or if that neighbour is also the only sample of its class.
    """
    distances = np.where(np.eye(len(labels), dtype=bool), np.inf, distances)
    within_class_distances = np.where(labels[:, None] == labels, distances, np.inf).min(axis=1)
    singleton_distances = distances[np.isinf(within_class_distances)]
    limits = 2 * within_class_distances[singleton_distances.argmin(axis=1)]
    return bool((singleton_distances.min(axis=1) <= limits).any())


def _add_colour_weights(weights: dict[str, float], blocks: Iterable[str]) -> dict[str, float]:
    """Raise the weight of the colour `blocks`, which held-out scores cannot validate."""
    pattern_weights = [weights[name] for name in weights if FEATURE_BLOCKS[name].group == "pattern"]
    min_weight = _UNVALIDATED_COLOUR_WEIGHT * sum(pattern_weights)
    colour_blocks = [name for name in blocks if FEATURE_BLOCKS[name].group == "colour"]
    return weights | {name: max(weights.get(name, 0), min_weight) for name in colour_blocks}
