"""Fit scikit-learn estimators on each split. Callers import this module only when they need it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import has_fit_parameter

from textonlib._utils.arrays import Array
from textonlib._utils.parallel import map_parallel
from textonlib.classify import ChiSquareNN, PcaNeighbours
from textonlib.model_selection.chi_square import can_share_distances, predict_chi_square
from textonlib.model_selection.predictions import SplitPredictions, is_histogram_matrix
from textonlib.model_selection.splits import SplitsByColumn
from textonlib.transformers import descriptor

#: The test predictions of one split, the classifier's name, and its feature-group importances.
_SplitResult = tuple[Array, str, dict[str, float]]


def flatten_steps(method: Any) -> list[BaseEstimator]:
    """Return the estimators that a name, a function, an estimator or a nested pipeline chains."""
    if not isinstance(method, Pipeline):
        return [method if hasattr(method, "fit") else descriptor(method)]
    steps = [step for _, step in method.steps if step not in (None, "passthrough")]
    return [estimator for step in steps for estimator in flatten_steps(step)]


def is_stateless(step: BaseEstimator) -> bool:
    """Return whether `step` is a transformer that learns nothing."""
    has_tags = hasattr(step, "__sklearn_tags__")
    return has_tags and not is_classifier(step) and not get_tags(step).requires_fit


def select_classifier(
    X: ArrayLike, is_histogram: bool | None = None, k: int = 1
) -> ChiSquareNN | PcaNeighbours:
    """Return `ChiSquareNN` for histograms, and otherwise `PcaNeighbours` with `k` neighbours.

    >>> select_classifier([[1, 0], [0, 1]]), select_classifier([[1, 0], [0, 1]], False)
    (ChiSquareNN(), PcaNeighbours())
    """
    if is_histogram is None:
        is_histogram = is_histogram_matrix(np.asarray(X))
    return ChiSquareNN() if is_histogram else PcaNeighbours(k)


class AutoNeighbourClassifier(ClassifierMixin, BaseEstimator):
    """Applies `select_classifier` to the training features of each split."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.selected_classifier_ = select_classifier(X).fit(X, y)
        self.classes_ = self.selected_classifier_.classes_
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self.selected_classifier_.predict(X)


def predict_splits(
    steps: Sequence[BaseEstimator],
    X: Any,
    labels: Array,
    protocol: SplitsByColumn,
    jobs: int | None,
    title: str = "",
    *,
    groups: Array | None = None,
) -> SplitPredictions:
    """Fit `steps` on the training part of `X` in each split, and predict the test part.

    `X` holds images or features. The last step is a classifier, which gets the training part of
    `groups` if its ``fit`` has that parameter.
    """
    features = X if isinstance(X, np.ndarray) else None
    if type(steps[0]) is ChiSquareNN and features is not None and can_share_distances(protocol):
        return predict_chi_square(features, labels, protocol)
    if type(steps[0]) is PcaNeighbours and features is not None:
        name = _format_classifier(steps[0])
        predict = partial(_predict_unchecked, steps[0], name, check_array(features), labels)
    else:
        groups = groups if has_fit_parameter(steps[-1], "groups") else None
        predict = partial(_predict_split, steps, X, labels, groups)
    trial = SplitPredictions(labels, protocol, {}, "", features)
    for column, splits in protocol.items():
        masks = list(zip(splits.train, splits.test, strict=True))
        results = map_parallel(predict, masks, jobs, title)
        predictions, names, importances = zip(*results, strict=True)
        trial.predicted[column] = np.full(splits.test.shape, -1, np.int32)
        trial.predicted[column][splits.test] = np.concatenate(predictions)
        trial.classifier = names[0]
        trial.group_importances += filter(None, importances)
    return trial


def _predict_split(
    steps: Sequence[BaseEstimator],
    X: Any,
    labels: Array,
    groups: Array | None,
    masks: tuple[Array, Array],
) -> _SplitResult:
    train, test = map(np.flatnonzero, masks)
    pipeline = make_pipeline(*map(clone, steps))
    name, classifier = pipeline.steps[-1]
    model = pipeline if len(steps) > 1 else classifier
    keyword = f"{name}__groups" if len(steps) > 1 else "groups"
    options = {} if groups is None else {keyword: groups[train]}
    # A pipeline rejects "step__groups" while metadata routing is enabled.
    with config_context(enable_metadata_routing=False if options else None):
        predicted = model.fit(X[train], labels[train], **options).predict(X[test])
    classifier = getattr(classifier, "selected_classifier_", classifier)
    return np.asarray(predicted), _format_classifier(classifier), getattr(classifier, "cues_", {})


def _predict_unchecked(
    classifier: PcaNeighbours, name: str, X: Array, labels: Array, masks: tuple[Array, Array]
) -> _SplitResult:
    train, test = masks
    return classifier.predict_unchecked(X[train], labels[train], X[test]), name, {}


def _format_classifier(classifier: BaseEstimator) -> str:
    """Return the classifier's name, with the parameters that differ from the defaults."""
    return " ".join(repr(classifier).split()).removesuffix("()")
