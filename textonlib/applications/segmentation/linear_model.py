"""Linear ridge regression from window histograms to classes, with feature group selection."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

from textonlib._utils.arrays import Array
from textonlib.applications.common.feature_groups import select_feature_groups
from textonlib.applications.common.gradients import DIRECTION_BINS
from textonlib.applications.segmentation.code_parameters import CodeParameters
from textonlib.extensions.multiscale import RING_BIN_COUNT

FOLD_COUNT = 3
_RIDGE_PENALTY = 0.03
#: A feature group must lower the held-out loss by this fraction, plus this absolute amount.
_MIN_RELATIVE_GAIN = 0.02
_MIN_ABSOLUTE_GAIN = 0.002
#: Tone varies with illumination, so it needs this fraction unless every class has two images.
_MIN_RELATIVE_TONE_GAIN = 0.4
#: A fifth of the loss at chance level.
_SUFFICIENT_LOSS = 0.05
#: Over half of the loss at chance level.
_UNINFORMATIVE_LOSS = 0.15
#: The classes count as separated below this held-out loss, if no window is misclassified.
_SEPARATED_LOSS = 0.015
#: A feature group ties with the best if it has this fraction of the best gain.
_TIE_FRACTION = 0.9


class Samples(NamedTuple):
    """Training samples. Each consists of the pixels of one class in one square window."""

    features: Array  #: (n_samples, n_features)
    class_indices: Array
    pixel_counts: Array
    image_indices: Array
    block_indices: Array  #: Equal for samples in the same spatial block of an image.


class RidgeRegression:
    """Ridge regression in dual form, with balanced classes and the χ² metric about the mean.

    Parameters
    ----------
    samples : Samples
        Their features are concatenated histograms.
    class_count : int
        The number of classes.
    is_scored : (n_samples,) bool array
        The samples on which held-out scores are evaluated. All samples are trained on.
    """

    def __init__(self, samples: Samples, class_count: int, is_scored: Array) -> None:
        self.samples = samples
        self.class_count = class_count
        self.is_scored = is_scored
        self.sample_weights = compute_balanced_weights(samples, class_count)
        self._score_weights = compute_balanced_weights(samples, class_count, is_scored)
        self._mean = self.sample_weights @ samples.features
        self.feature_scales = (self._mean + np.float32(1e-3)) ** -0.5
        self._root_weights = np.sqrt(self.sample_weights)[:, None]
        self.X = (samples.features - self._mean) * self.feature_scales * self._root_weights
        one_hot = np.eye(class_count, dtype=np.float32)[samples.class_indices]
        self._targets = (one_hot - 1 / class_count) * self._root_weights

    def compute_gram(self, column_mask: Array) -> Array:
        """Return the (n_samples, n_samples) Gram matrix of the selected columns."""
        X = self.X[:, column_mask]
        return np.asarray(X @ X.T)

    def fit_weights(self, gram: Array, column_mask: Array, offsets: Array | float = 0.0) -> Array:
        """Return (n_selected_columns, n_classes) weights that map histograms to class scores."""
        coefficients = self.X.T @ _solve_dual(gram, self._targets)
        weights = (self.feature_scales[:, None] * coefficients)[column_mask]
        mean = self._mean[column_mask]
        # Each histogram sums to 1, so the intercept can be distributed over the weights.
        return weights + (1 / self.class_count - mean @ weights + offsets) / mean.sum()

    def predict_held_out(self, gram: Array, folds: Array) -> Array:
        """Return (n_samples, n_classes) scores, each from a model fitted to the other folds."""
        scores = np.zeros_like(self._targets)
        for fold in np.unique(folds):
            test = np.flatnonzero(folds == fold)
            train = np.flatnonzero(folds != fold)
            coefficients = _solve_dual(gram[train][:, train], self._targets[train])
            scores[test] = gram[test][:, train] @ coefficients
        return scores / self._root_weights + 1 / self.class_count

    def compute_loss(self, scores: Array) -> float:
        """Return the squared hinge loss of the true class's margin, with a target of 0.5."""
        is_true_class = np.equal.outer(self.samples.class_indices, np.arange(self.class_count))
        margins = scores[is_true_class] - np.where(is_true_class, -np.inf, scores).max(axis=1)
        return float(self._score_weights @ np.maximum(0.5 - margins, 0) ** 2)

    def is_separated(self, scores: Array) -> bool:
        """Return whether every scored sample is classified correctly, with a small loss."""
        is_correct = scores.argmax(axis=1) == self.samples.class_indices
        return (
            bool(is_correct[self.is_scored].all()) and self.compute_loss(scores) < _SEPARATED_LOSS
        )

    def compute_rms_error(self, scores: Array) -> float:
        """Return the root mean square difference between `scores` and one-hot labels."""
        errors = scores - np.eye(self.class_count)[self.samples.class_indices]
        return float(np.sqrt(self._score_weights @ np.square(errors).mean(axis=1)))

    def fit_prior_offsets(self, scores: Array, class_areas: Array) -> Array:
        """Return the multiple of the log class priors that maximises the mean Jaccard index."""
        classes = self.samples.class_indices
        sample_areas = self._score_weights * self.class_count * class_areas[classes]

        def score_offsets(offsets: Array) -> float:
            predicted = (scores + offsets).argmax(axis=1)
            correct_areas = sample_areas * (predicted == classes)
            intersection = np.bincount(classes, correct_areas, self.class_count)
            predicted_areas = np.bincount(predicted, sample_areas, self.class_count)
            union = class_areas + predicted_areas - intersection
            return float((intersection / union).mean() - 0.01 * np.abs(offsets).max())

        log_priors = np.log(class_areas / class_areas.max())
        max_offsets = log_priors / max(-log_priors.min(), 1)
        return max((factor * max_offsets for factor in np.linspace(0, 1, 21)), key=score_offsets)


def select_features(
    regression: RidgeRegression, parameters: CodeParameters
) -> tuple[list[str], Array, Array]:
    """Select among ``parameters.groups`` by forward selection on held-out samples.

    Returns the selected groups in their original order, their Gram matrix and the held-out scores.
    """
    scored = Samples._make(field[regression.is_scored] for field in regression.samples)
    folds = np.full(len(regression.X), FOLD_COUNT)  # An extra fold for unscored samples.
    folds[regression.is_scored] = assign_validation_groups(scored) % FOLD_COUNT
    grams = {
        group: regression.compute_gram(parameters.get_column_mask([group]))
        for group in parameters.groups
    }
    class_image_pairs = np.unique([scored.class_indices, scored.image_indices], axis=1)
    has_single_image_class = np.bincount(class_image_pairs[0], minlength=1).min() < 2

    def sum_grams(groups: list[str]) -> Array:
        return reduce(np.add, [grams[group] for group in groups])

    def predict_held_out(groups: list[str]) -> Array:
        return regression.predict_held_out(sum_grams(groups), folds)

    def is_sufficient(group: str) -> bool:
        return (
            group in grams and regression.compute_loss(predict_held_out([group])) < _SUFFICIENT_LOSS
        )

    def compute_gain(group: str, before: Array, after: Array) -> float:
        is_unverified = group == "tone" and has_single_image_class
        min_gain = _MIN_RELATIVE_TONE_GAIN if is_unverified else _MIN_RELATIVE_GAIN
        gain = regression.compute_loss(before) - regression.compute_loss(after) / (1 - min_gain)
        return gain if gain >= _MIN_ABSOLUTE_GAIN else 0

    initial_groups = ["pattern"]
    if has_single_image_class:
        # Within one scribble the pattern scores are optimistic, so a sufficient group is added.
        if is_sufficient("colour"):
            initial_groups.append("colour")
        elif is_sufficient("tone") and not _has_fine_texture_signal(regression, parameters, folds):
            initial_groups.append("tone")
    selected, scores = select_feature_groups(
        initial_groups,
        grams,
        predict_held_out,
        regression.is_separated,
        compute_gain,
        _TIE_FRACTION,
    )
    return [group for group in grams if group in selected], sum_grams(selected), scores


def _has_fine_texture_signal(
    regression: RidgeRegression, parameters: CodeParameters, folds: Array
) -> bool:
    """Return whether the codes that a brightness step barely affects are informative.

    The coarser codes respond to the step between two regions, and so can separate windows near it
    even if the textures are identical.
    """
    histograms = regression.samples.features
    # A ring's code is 20 * sign label + 2 * magnitude label + centre bit.
    signs = histograms[:, : 3 * RING_BIN_COUNT].reshape(len(histograms), -1, 20).sum(axis=2)
    columns = np.flatnonzero(parameters.get_column_mask(["direction"]))[: DIRECTION_BINS[0]]
    samples = regression.samples._replace(features=np.hstack([signs, histograms[:, columns]]))
    fine = RidgeRegression(samples, regression.class_count, regression.is_scored)
    return fine.compute_loss(fine.predict_held_out(fine.X @ fine.X.T, folds)) <= _UNINFORMATIVE_LOSS


def compute_balanced_weights(
    samples: Samples, class_count: int, mask: Array | bool = True
) -> Array:
    """Return float32 weights, 0 outside `mask`, proportional to pixel count within each class."""
    pixel_counts = samples.pixel_counts * mask
    class_totals = np.maximum(np.bincount(samples.class_indices, pixel_counts), 1)
    return np.asarray(pixel_counts / class_totals[samples.class_indices] / class_count, np.float32)


def _solve_dual(gram: Array, targets: Array) -> Array:
    system = gram + np.diag(np.full(len(gram), _RIDGE_PENALTY, gram.dtype))
    return np.asarray(linalg.cho_solve(linalg.cho_factor(system, check_finite=False), targets))


def assign_validation_groups(samples: Samples) -> Array:
    """Group each class's samples by image; if that gives one group, by block; else singly."""
    groups = np.zeros(len(samples.class_indices), int)
    for class_index in np.unique(samples.class_indices):
        members = np.flatnonzero(samples.class_indices == class_index)
        for keys in samples.image_indices[members], samples.block_indices[members], members:
            groups[members] = np.unique(keys, return_inverse=True)[1]
            if groups[members].any():
                break
    return groups
