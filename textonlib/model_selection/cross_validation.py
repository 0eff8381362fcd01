"""Run a method on many train/test splits, and compute only once what does not learn."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from textonlib._utils.arrays import Array
from textonlib._utils.parallel import map_parallel
from textonlib.datasets import Database
from textonlib.extraction import Extractor
from textonlib.io import ImageSequence
from textonlib.model_selection.chi_square import can_share_distances, predict_chi_square
from textonlib.model_selection.methods import MethodSpec, resolve_method
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.protocols import fit_paper_dictionary
from textonlib.model_selection.splits import SplitsByColumn

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

#: The number of neighbours with which Southam and Harvey classify regions.
_REGION_NEIGHBOUR_COUNT = 3


def cross_validate(
    method: object,
    database: Database,
    splits: SplitsByColumn,
    extractor: Extractor,
    title: str = "",
    *,
    classifier: "BaseEstimator | None" = None,
    groups: Array | None = None,
) -> SplitPredictions:
    """Predict the test items of each split. `method` is anything that `resolve_method` accepts.

    `classifier` completes a method that has none; by default, `select_classifier` chooses it.
    `groups` is passed to a classifier whose ``fit`` accepts it.
    """
    spec = resolve_method(method, database)
    X = _compute_shared_input(spec, database, extractor, title)
    if spec.is_histogram and not spec.steps and classifier is None and can_share_distances(splits):
        return predict_chi_square(X, database.labels, splits)

    from textonlib.model_selection import fitting  # This imports scikit-learn, which takes 1 s.

    steps = list(spec.steps)
    if spec.staged_classifier is not None and spec.task is not None:
        image_estimator = spec.staged_classifier.get_image_estimator(X, database.labels)
        if image_estimator is not None:
            X = database.images
            steps = [image_estimator]
    if not spec.has_classifier:
        if classifier is None and steps:
            classifier = fitting.AutoNeighbourClassifier()
        elif classifier is None:
            k = 1 if database.regions is None else _REGION_NEIGHBOUR_COUNT
            classifier = fitting.select_classifier(X, spec.is_histogram, k)
        steps.append(classifier)
    return fitting.predict_splits(
        steps, X, database.labels, splits, extractor.jobs, title, groups=groups
    )


def extract_fixed_features(
    method: object, database: Database, extractor: Extractor, title: str = ""
) -> Array:
    """Return the features of each image or region, for a method that is not fitted per split."""
    spec = resolve_method(method, database)
    if spec.steps:
        name = type(spec.steps[0]).__name__
        raise ValueError(f"method must have fixed features, but {name} is fitted on each split")
    return np.asarray(_compute_shared_input(spec, database, extractor, title))


def _compute_shared_input(
    spec: MethodSpec, database: Database, extractor: Extractor, title: str
) -> Any:
    """Return the input of `spec.steps`: features, or the images if the first step learns."""
    X: Any = database.images
    if spec.features is not None:
        X = spec.features
    elif spec.task is not None:
        X = extractor.extract(spec.task, X, title)
    elif spec.region_function is not None:
        describe = partial(_describe_regions, spec.region_function, X, database.regions)
        X = np.concatenate(list(map_parallel(describe, range(len(X)), extractor.jobs, title)))
    elif spec.paper_textons is not None:
        textons = fit_paper_dictionary(spec.paper_textons, database, extractor)
        X = extractor.extract(textons, X, title)
    for step in spec.stateless_steps:
        X = step.transform(X)
    return X


def _describe_regions(
    function: Callable[[Array, Array], Array], images: ImageSequence, regions: Any, index: int
) -> Array:
    return function(images[index], regions[index])
