"""The parameters that a rerun of the tables may change, and how the changes are written."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from textonlib.datasets import Database
from textonlib.descriptors import DESCRIPTORS, STATISTICAL_FEATURES
from textonlib.model_selection.protocols import get_paper_texton_count
from textonlib.morphology.features import make_cascades
from textonlib.textons.joint import get_joint_feature_names
from textonlib.textons.power_law import check_max_radius, resolve_measure

#: The keyword parameters of `Study` that notebooks expose, in the order in which outputs list them.
PARAMETER_NAMES = (
    "seed",
    "train",
    "shared_draw",
    "textons_per_class",
    "patch_size",
    "max_radius",
    "measure",
    "scales",
)


def check_minimum(parameter: str, value: Any, minimum: int) -> int:
    """Return `value` as an int, if it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise ValueError(f"{parameter} must be an integer of at least {minimum}; got {value!r}")
    return int(value)


def check_positive_integers(parameter: str, values: Any) -> tuple[int, ...]:
    """Return None, an integer or a sequence as a tuple of distinct positive integers."""
    items = np.atleast_1d(np.asarray(() if values is None else values, object))
    integers = tuple(check_minimum(f"each entry of {parameter}", item, 1) for item in items)
    if len(set(integers)) < len(integers):
        raise ValueError(f"{parameter} must have distinct entries; got {values!r}")
    return integers


def check_descriptor_parameters(**parameters: Any) -> dict[str, Any]:
    """Return the `parameters` that are not None, validated before any image is read."""
    values = {name: value for name, value in parameters.items() if value is not None}
    if "textons_per_class" in values:
        check_minimum("textons_per_class", values["textons_per_class"], 1)
    if "patch_size" in values:
        get_joint_feature_names(values["patch_size"])  # Binary_Joint accepts the fewest sizes.
    if "max_radius" in values:
        check_max_radius(values["max_radius"])
    if "measure" in values:
        resolve_measure(values["measure"])
    if "scales" in values:
        values["scales"] = check_positive_integers("scales", values["scales"])
        make_cascades("gdv", values["scales"])  # A granulometry accepts the fewest scales.
    return values


def get_default_parameters(method: str, database: Database) -> dict[str, Any]:
    """Return the parameters of the descriptor `method`, with the paper's values for `database`."""
    defaults = dict(DESCRIPTORS[method].defaults)
    if method in STATISTICAL_FEATURES:
        defaults["textons_per_class"] = get_paper_texton_count(database)
    return defaults


def format_parameters(parameters: Mapping[str, Any]) -> str:
    """Return the text of the "parameters" column.

    >>> format_parameters({"patch_size": 5, "train": (3, 5), "measure": np.square})
    'train=[3, 5]; patch_size=5; measure=square'
    """
    values = {name: parameters[name] for name in PARAMETER_NAMES if name in parameters}
    return "; ".join(
        f"{name}={list(value) if isinstance(value, tuple) else getattr(value, '__name__', value)}"
        for name, value in values.items()
    )
