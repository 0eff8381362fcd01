"""Name the methods that a user gives to `evaluate` or `benchmark`."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from textonlib._utils.arrays import check_choice
from textonlib.descriptors import DESCRIPTORS, NAMES, get_default_arguments, get_descriptor_name
from textonlib.textons.statistical import PixelFeatures

#: The method name of `TextureClassifier`.
CLASSIFIER_NAME = "texture_classifier"


def name_methods(methods: Any) -> dict[str, Any]:
    """Return one method, a list of methods or a mapping of them as a dict by row name.

    Methods that would share a name are named by their settings, as in "lbp(radius=2)".
    `CLASSIFIER_NAME` is replaced by a `TextureClassifier`.
    """
    if isinstance(methods, Mapping):
        named_methods = dict(methods)
    else:
        named_methods = {}
        methods = methods if isinstance(methods, list | tuple) else [methods]
        name_counts = Counter(map(_get_default_name, methods))
        for method in methods:
            name = _get_default_name(method)
            if name_counts[name] > 1:
                name = _format_method(method)
            if name in named_methods:
                name = f"{name} {len(named_methods) + 1}"
            named_methods[name] = method
    if not named_methods:
        raise ValueError(f"methods must hold at least one method; got {methods!r}")
    return {name: _expand_name(method) for name, method in named_methods.items()}


def get_changed_parameters(estimator: Any, **defaults: object) -> dict[str, str]:
    """Return the text of each parameter that affects results and differs from its default.

    `defaults` override those of the estimator's class and of its descriptor.
    """
    name = get_descriptor_name(getattr(estimator, "method", None))
    unset_values = get_default_arguments(type(estimator))
    defaults = unset_values | dict(DESCRIPTORS[name].defaults if name else {}) | defaults
    changes = {}
    for key, value in estimator.get_params(deep=False).items():
        default_texts = _format_value(unset_values.get(key)), _format_value(defaults.get(key))
        if key not in ("method", "n_jobs") and _format_value(value) not in default_texts:
            changes[key] = _format_value(value)
    return changes


def _get_default_name(method: object) -> str:
    method = getattr(method, "method", method)
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def _format_method(method: Any) -> str:
    """Return a method's name with its changed parameters, or those of a pipeline's steps."""
    if hasattr(method, "steps"):
        return " + ".join(_format_method(step) for _, step in method.steps)
    changes = {}
    if isinstance(method, partial):
        changes = {key: _format_value(value) for key, value in method.keywords.items()}
        method = method.func
    elif hasattr(method, "get_params"):
        changes = get_changed_parameters(method)
    arguments = ", ".join(f"{key}={text}" for key, text in changes.items())
    return _get_default_name(method) + (f"({arguments})" if arguments else "")


def _format_value(value: object) -> str:
    """Return a text that has no memory address, and is the same for a list, a tuple or an array."""
    if isinstance(value, PixelFeatures):
        value = value.compute
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return f"({', '.join(map(_format_value, value))})"
    return repr(value) if isinstance(value, str | int | float | None) else _format_method(value)


def _expand_name(method: object) -> object:
    if not isinstance(method, str):
        return method
    check_choice("method", method, (CLASSIFIER_NAME, *NAMES))
    if method != CLASSIFIER_NAME:
        return method
    # This imports scikit-learn.
    from textonlib.applications.classification.classifier import TextureClassifier

    return TextureClassifier()
