"""Normalise anything that may be given as a method to one `MethodSpec`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.datasets import Database
from textonlib.descriptors import DESCRIPTORS, STATELESS_NAMES, get_descriptor_name
from textonlib.extraction import Task, make_descriptor_task
from textonlib.io import ImageSequence
from textonlib.model_selection.protocols import get_guo_spec, get_paper_texton_count
from textonlib.morphology.features import CASCADES

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from textonlib.transformers import StatisticalTextons


@runtime_checkable
class StagedClassifier(Protocol):
    """A classifier of images that can share its feature extraction between splits."""

    def get_stages(self, images: ImageSequence) -> "list[BaseEstimator]":
        """Return equivalent steps for `images`. A stateless first step is extracted once."""

    def get_image_estimator(self, features: Array, labels: Array) -> "BaseEstimator | None":
        """Given the first step's output, return an estimator to fit on the images instead."""


@dataclass(frozen=True)
class MethodSpec:
    """A method, divided into what is computed once and what is fitted on each split.

    The first of `features`, `task`, `region_function` and `paper_textons` that is set replaces the
    images by features. `stateless_steps` are then applied once, and `steps` on each split.
    """

    features: Array | None = None  #: Precomputed, of shape (n_items, n_features).
    task: Task | None = None
    #: From an image and its region map to features of shape (n_regions, n_features).
    region_function: Callable[[Array, Array], Any] | None = None
    paper_textons: "StatisticalTextons | None" = None  #: Fitted once, by Guo's protocol.
    stateless_steps: "Sequence[BaseEstimator]" = ()
    steps: "Sequence[BaseEstimator]" = ()
    has_classifier: bool = False  #: Whether the last of `steps` is a classifier.
    is_histogram: bool | None = None  #: From the registry. None: decide from the features.
    staged_classifier: StagedClassifier | None = None  #: The method itself, if it is one.


def is_method(method: object) -> bool:
    """Return whether `method` is a name, a function or an estimator."""
    return isinstance(method, str) or callable(method) or hasattr(method, "fit")


def resolve_method(method: object, dataset: Database) -> MethodSpec:
    """Resolve a name, function, estimator or feature matrix for cross-validation on `dataset`.

    A `MethodSpec` is returned unchanged. A matrix, or the name of a stateless descriptor, does not
    import scikit-learn.
    """
    if isinstance(method, MethodSpec):
        return method
    if not is_method(method):
        return MethodSpec(features=_check_feature_matrix(method, len(dataset.labels)))
    if not (isinstance(method, str) and method in STATELESS_NAMES):
        return _resolve_estimator(method, dataset)
    spec = MethodSpec(is_histogram=DESCRIPTORS[method].is_histogram)
    if dataset.regions is not None:
        return replace(spec, region_function=_get_region_function(method))
    return replace(spec, task=make_descriptor_task(method))


def _check_feature_matrix(features: object, item_count: int) -> Array:
    matrix = np.asarray(features, np.float64)
    if matrix.ndim != 2 or len(matrix) != item_count or not np.isfinite(matrix).all():
        raise ValueError(
            f"a feature matrix must have {item_count} rows of finite numbers, "
            f"in the database's order; got shape {matrix.shape}"
        )
    return matrix


def _resolve_estimator(method: Any, dataset: Database) -> MethodSpec:
    from sklearn.base import clone, is_classifier

    from textonlib.model_selection.fitting import flatten_steps, is_stateless
    from textonlib.transformers import Descriptor, ImageTransformer, StatisticalTextons

    steps = flatten_steps(method)
    staged_classifier = steps[0] if isinstance(steps[0], StagedClassifier) else None
    if isinstance(steps[-1], StagedClassifier) and all(map(is_stateless, steps[:-1])):
        steps[-1:] = steps[-1].get_stages(dataset.images)
    first = steps[0]
    if type(first) is StatisticalTextons and first.textons_per_class is None:
        first = clone(first).set_params(textons_per_class=get_paper_texton_count(dataset))
        steps[0] = first
    # A user's subclass may override `transform`, so it gets no special treatment.
    is_builtin = isinstance(first, ImageTransformer) and first.__module__.startswith("textonlib.")
    is_descriptor = is_builtin and len(steps) == 1 and not hasattr(method, "steps")
    name = get_descriptor_name(first.method) if is_descriptor else None
    spec = MethodSpec(
        has_classifier=is_classifier(steps[-1]),
        is_histogram=DESCRIPTORS[name].is_histogram if name else None,
        staged_classifier=staged_classifier,
    )
    if dataset.regions is not None:
        function = _get_region_function(first.method if isinstance(first, Descriptor) else first)
        if isinstance(first, Descriptor):
            task = first.get_task()  # This rejects the options that the method lacks.
            function = task.function if get_descriptor_name(first.method) in CASCADES else function
        spec = replace(spec, region_function=function)
        steps.pop(0)
    elif isinstance(first, StatisticalTextons) and get_guo_spec(dataset):
        spec = replace(spec, paper_textons=steps.pop(0))
    elif is_builtin and is_stateless(first):
        spec = replace(spec, task=steps.pop(0).get_task())
    stateless_steps = list(takewhile(is_stateless, steps))
    return replace(spec, stateless_steps=stateless_steps, steps=steps[len(stateless_steps) :])


def _get_region_function(method: object) -> Callable[[Array, Array], Any]:
    if callable(method):
        return partial(_apply_per_region, method)
    if isinstance(method, str) and method in CASCADES:
        return make_descriptor_task(method).function
    raise ValueError(
        f"regions are described by {', '.join(CASCADES)}, or by a function of image and mask; "
        f"got {method!r}"
    )


def _apply_per_region(function: Callable[..., Any], image: Array, regions: Array) -> list[Array]:
    return [np.ravel(function(image.copy(), regions == i)) for i in range(regions.max() + 1)]
