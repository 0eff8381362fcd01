"""Stacking: weight the feature blocks by softmax regression on their held-out scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from textonlib._utils.arrays import Array
from textonlib.applications.classification.feature_blocks import FEATURE_BLOCKS
from textonlib.applications.common.feature_groups import FEATURE_GROUPS, select_feature_groups

#: The name of a pseudo-block, whose constant scores favour the classes that have few samples.
CLASS_PRIOR = "class_prior"
_BLOCK_GROUPS = {name: block.group for name, block in FEATURE_BLOCKS.items()}
_BLOCK_GROUPS[CLASS_PRIOR] = "pattern"
#: A feature group is selected only if it lowers the loss, in nats, by this much.
_MIN_GAIN = 1.0
#: Tone varies with exposure, which few training images reveal. It must also remove this fraction
#: of the loss, or else gain `_SUFFICIENT_TONE_GAIN`.
_MIN_TONE_FRACTION = 0.3
_SUFFICIENT_TONE_GAIN = 4.0
#: A more invariant group is preferred if it gains this fraction of what the best group gains.
_TIE_FRACTION = 1 / 3


class _Prior(NamedTuple):
    """A truncated normal prior on the weight of a block."""

    mean: float = 0.0
    std: float = 3.0
    minimum: float = 0.0


_PRIORS = {"textons": _Prior(8.0, 6.0, 0.5), CLASS_PRIOR: _Prior(8.0, 6.0)}
#: Converts scores to logits if there are no held-out scores.
DEFAULT_INVERSE_TEMPERATURE = _PRIORS["textons"].mean


class _StackingFit(NamedTuple):
    loss: float  #: The negative log posterior.
    weights: dict[str, float]
    error_count: int


def fit_stacking_weights(
    block_scores: Mapping[str, Array], labels: Array, is_scored: Array
) -> dict[str, float]:
    """Select feature groups, and fit the weights under which their scores add up to logits.

    Selection starts from "pattern", and adds one group at a time while a sample is misclassified.

    Parameters
    ----------
    block_scores : mapping of str to (n_samples, n_classes) float array
        The held-out scores of each feature block, and of `CLASS_PRIOR`.
    labels : (n_samples,) int array
        Class indices.
    is_scored : (n_samples,) bool array
        The samples whose held-out scores are valid. Classes that have none are omitted.

    Returns
    -------
    dict of str to float
        The weights that are positive, by block.
    """
    classes, labels = np.unique(labels[is_scored], return_inverse=True)
    if len(classes) < 2:
        return {name: prior.mean for name, prior in _PRIORS.items()}
    scores = {name: block_scores[name][np.ix_(is_scored, classes)] for name in block_scores}

    def fit_groups(groups: list[str]) -> _StackingFit:
        selected_scores = {name: scores[name] for name in scores if _BLOCK_GROUPS[name] in groups}
        return _fit_softmax(selected_scores, labels)

    candidates = {_BLOCK_GROUPS[name] for name in scores}
    _, best_fit = select_feature_groups(
        ["pattern"], candidates, fit_groups, _has_no_errors, _compute_gain, _TIE_FRACTION
    )
    return {name: weight for name, weight in best_fit.weights.items() if weight > 0}


def _has_no_errors(fit: _StackingFit) -> bool:
    return fit.error_count == 0


def _compute_gain(group: str, before: _StackingFit, after: _StackingFit) -> float:
    """Return the reduction in loss from adding `group`, or 0 if it is not significant."""
    min_tone_gain = np.clip(_MIN_TONE_FRACTION * before.loss, _MIN_GAIN, _SUFFICIENT_TONE_GAIN)
    gain = before.loss - after.loss
    return gain if gain >= (min_tone_gain if group == "tone" else _MIN_GAIN) else 0.0


def _fit_softmax(block_scores: Mapping[str, Array], labels: Array) -> _StackingFit:
    """Find the maximum a posteriori weights, with equal total weight for every class."""
    scores = np.array(list(block_scores.values()))
    true_class_entries = (np.arange(len(labels)), labels)
    means, stds, minima = np.array([_PRIORS.get(name, _Prior()) for name in block_scores]).T
    sample_weights = 1 / np.bincount(labels)[labels]
    # The weights add up to Kish's effective sample size.
    sample_weights *= sample_weights.sum() / (sample_weights @ sample_weights)

    def compute_loss_and_gradient(weights: Array) -> tuple[float, Array]:
        residuals = softmax(np.tensordot(weights, scores, 1), axis=1)
        negative_log_likelihoods = -np.log(residuals[true_class_entries] + 1e-300)
        residuals[true_class_entries] -= 1
        prior_z_scores = (weights - means) / stds
        loss = negative_log_likelihoods @ sample_weights + prior_z_scores @ prior_z_scores / 2
        gradient = np.tensordot(scores, residuals * sample_weights[:, None]) + prior_z_scores / stds
        return loss, gradient

    bounds = [(minimum, None) for minimum in minima]
    result = minimize(compute_loss_and_gradient, means, method="L-BFGS-B", jac=True, bounds=bounds)
    weights = result.x.round(3)  # The last digits may differ between machines.
    is_error = np.tensordot(weights, scores, 1).argmax(axis=1) != labels
    block_weights = dict(zip(block_scores, weights.tolist(), strict=True))
    return _StackingFit(result.fun, block_weights, int(is_error.sum()))


def compute_group_importances(
    block_scores: Mapping[str, Array], weights: Mapping[str, float]
) -> dict[str, float]:
    """Return each feature group's fraction of the variation of the logits between samples."""
    importances = dict.fromkeys(FEATURE_GROUPS, 0.0)
    for name, weight in weights.items():
        centred_scores = block_scores[name] - block_scores[name].mean(axis=1, keepdims=True)
        std = float(centred_scores.var(axis=0).sum()) ** 0.5
        importances[_BLOCK_GROUPS[name]] += weight * (std + 1e-9)  # The total is never 0.
    return {group: value / sum(importances.values()) for group, value in importances.items()}
