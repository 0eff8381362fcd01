"""Validate and encode class labels and group labels."""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._utils.arrays import Array


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN or one of pandas' missing values."""
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def check_labels(labels: ArrayLike | None) -> None:
    """Reject a missing label, which NumPy would convert to a class named "nan"."""
    if labels is None or (isinstance(labels, np.ndarray) and labels.dtype.kind in "biuUS"):
        return
    for index, label in enumerate(np.asarray(labels, object).ravel()):
        if is_missing(label):
            raise ValueError(f"the label of image {index} is missing ({label})")


def encode_labels(
    y: ArrayLike, image_count: int, *, allow_one_class: bool = False, allow_fractions: bool = False
) -> tuple[Array, Array]:
    """Validate labels, and return the sorted classes and each image's class index.

    `y` has shape (image_count,), and holds only strings or only numbers. Fractions suggest a
    regression target, and are rejected unless `allow_fractions` is true.
    """
    check_labels(y)
    labels = np.asarray(y)
    _check_shape("y", "label", labels, image_count)
    if labels.dtype.kind == "f" and not allow_fractions and (labels % 1).any():
        value = labels[labels % 1 != 0][0]
        raise ValueError(f"y must hold class labels, not continuous numbers; got {value}")
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError("the labels in y must be all names or all numbers; got both")
    classes, class_indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2 and not allow_one_class:
        raise ValueError(f"y must have at least two classes; got {len(classes)}")
    return classes, class_indices


def encode_groups(groups: ArrayLike | None, image_count: int) -> Array:
    """Return each image's group index. If `groups` is None, each image is a separate group."""
    names = np.arange(image_count) if groups is None else np.asarray(groups)
    _check_shape("groups", "group", names, image_count)
    return np.unique(names.astype(str), return_inverse=True)[1]


def _check_shape(parameter: str, noun: str, values: Array, image_count: int) -> None:
    if values.shape != (image_count,):
        raise ValueError(
            f"{parameter} must have shape ({image_count},), one {noun} per image; "
            f"got {values.shape}"
        )


def get_within_class_indices(labels: Array) -> Array:
    """Return, for each item, the number of earlier items with the same label.

    >>> get_within_class_indices(np.array([5, 2, 5, 5, 2]))
    array([0, 0, 1, 2, 1])
    """
    order = np.argsort(labels, kind="stable")
    indices = np.empty(len(labels), int)
    indices[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return indices
