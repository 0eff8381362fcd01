"""The registry of descriptors. A new descriptor needs a function and an entry in `DESCRIPTORS`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from textonlib._utils.arrays import Array, check_choice
from textonlib.baselines import dtcwt, neighbours
from textonlib.extensions.clbp import clbp, get_clbp_feature_names
from textonlib.extensions.multiscale import get_multiscale_feature_names, multiscale
from textonlib.filters import KERNEL_SIZE
from textonlib.morphology.features import (
    CASCADES,
    READINGS,
    cascade_moments,
    get_moment_names,
    make_cascades,
)
from textonlib.morphology.scales import SCALES
from textonlib.textons import joint, mr8, statistical
from textonlib.textons.fractal import FRACTAL_WINDOW_SIZE, binary_fractal
from textonlib.textons.lbp import METHODS as LBP_METHODS
from textonlib.textons.lbp import get_lbp_feature_names, lbp
from textonlib.textons.power_law import MAX_RADIUS, Measure, check_max_radius, resolve_measure


class DescriptorSpec(NamedTuple):
    """One entry of the registry."""

    function: Callable[..., Array]  #: From a grey image, and optionally ``mask=``, to features.
    #: Validates the options, and returns the feature names. Empty if there is one per texton.
    get_feature_names: Callable[..., Sequence[str]]
    min_size: int  #: The smallest height and width of an image, under `defaults`.
    is_histogram: bool = True  #: The features count per-pixel codes, which ``codes=True`` returns.
    is_cheap: bool = False  #: Computing the features costs about as much as a cache lookup.
    defaults: Mapping[str, Any] = {}  #: The descriptor's options, and their default values.


def get_default_arguments(function: Callable[..., object]) -> dict[str, Any]:
    """Return the default value of each parameter of `function` that has one."""
    parameters = inspect.signature(function).parameters
    return {key: item.default for key, item in parameters.items() if item.default is not item.empty}


def _format_names(pattern: str, *fields: Sequence[object]) -> list[str]:
    return [pattern.format(*values) for values in product(*fields)]


def _compute_fractal_features(image: ArrayLike, **options: Any) -> Array:
    return np.concatenate(binary_fractal(image, **options))


def _make_fractal_spec(parts: str, get_names: Callable[[], list[str]]) -> DescriptorSpec:
    function = partial(_compute_fractal_features, parts=parts)

    def get_checked_names(
        max_radius: int = MAX_RADIUS, measure: str | Measure = "positive_part"
    ) -> list[str]:
        check_max_radius(max_radius)
        resolve_measure(measure)
        return get_names()

    defaults = get_default_arguments(get_checked_names)
    return DescriptorSpec(function, get_checked_names, FRACTAL_WINDOW_SIZE, defaults=defaults)


def _compute_morphological_features(
    name: str,
    image: ArrayLike,
    regions: ArrayLike | None = None,
    *,
    scales: ArrayLike | None = None,
    **options: Any,
) -> Array:
    cascades = CASCADES[name] if scales is None else make_cascades(name, scales)
    return cascade_moments(image, regions, cascades=cascades, **options)


def _get_morphological_names(
    name: str, scales: ArrayLike = SCALES, reading: str = "magnitude"
) -> list[str]:
    check_choice("reading", reading, READINGS)
    return get_moment_names(make_cascades(name, scales))


def _get_mr8_names() -> list[str]:
    return _format_names("{}_{}", ("edge", "bar"), range(mr8.BIN_COUNT))


def _get_fractal_names() -> list[str]:
    return _format_names("{}_{}", "dl", _get_mr8_names())


def _get_dtcwt_names() -> list[str]:
    bands = [f"level{level}_band{band}" for level in (1, 2, 3) for band in range(2 * 4**level)]
    return _format_names("{}_{}", bands, ("mean", "sd"))


def _get_lbp_256_names() -> list[str]:
    return _format_names("{:08b}", range(256))


def _get_cooccurrence_names() -> list[str]:
    offsets = list(neighbours.COOCCURRENCE_OFFSETS)
    return _format_names("{1}_{0}", offsets, neighbours.COOCCURRENCE_STATISTICS)


#: The descriptors that learn a dictionary: from their options to their per-pixel features.
FEATURE_FACTORIES: dict[str, Callable[..., statistical.PixelFeatures]] = {
    "statistical_mr8": statistical.make_mr8_features,
    "statistical_joint": statistical.make_patch_features,
    "statistical_fractal_d": partial(statistical.make_fractal_features, "D"),
    "statistical_fractal_l": partial(statistical.make_fractal_features, "L"),
}
#: Their per-pixel features under the default options.
STATISTICAL_FEATURES = {name: make_features() for name, make_features in FEATURE_FACTORIES.items()}
DESCRIPTORS = {
    "lbp": DescriptorSpec(
        lbp,
        get_lbp_feature_names,
        min_size=11,
        is_cheap=True,
        defaults=get_default_arguments(get_lbp_feature_names),
    ),
    "clbp": DescriptorSpec(
        clbp, get_clbp_feature_names, 7, defaults=get_default_arguments(get_clbp_feature_names)
    ),
    "binary_mr8": DescriptorSpec(mr8.binary_mr8, _get_mr8_names, KERNEL_SIZE),
    "binary_joint": DescriptorSpec(
        joint.binary_joint,
        joint.get_joint_feature_names,
        joint.PATCH_SIZE,
        is_cheap=True,
        defaults=get_default_arguments(joint.get_joint_feature_names),
    ),
    "binary_fractal": _make_fractal_spec("DL", _get_fractal_names),
    "binary_fractal_d": _make_fractal_spec("D", _get_mr8_names),
    "binary_fractal_l": _make_fractal_spec("L", _get_mr8_names),
    "multiscale": DescriptorSpec(multiscale, get_multiscale_feature_names, min_size=8),
    **{
        name: DescriptorSpec(
            partial(_compute_morphological_features, name),
            partial(_get_morphological_names, name),
            min_size=1,
            is_histogram=False,
            defaults=get_default_arguments(_get_morphological_names),
        )
        for name in CASCADES
    },
    "dtcwt": DescriptorSpec(dtcwt.dtcwt_packets, _get_dtcwt_names, min_size=8, is_histogram=False),
    "lbp_256": DescriptorSpec(neighbours.lbp_256, _get_lbp_256_names, min_size=3, is_cheap=True),
    "cooccurrence": DescriptorSpec(
        neighbours.cooccurrence, _get_cooccurrence_names, 2, is_histogram=False, is_cheap=True
    ),
    **{
        name: DescriptorSpec(
            partial(statistical.compute_texton_histogram, pixel_features=features),
            list,
            features.window,
            defaults=get_default_arguments(FEATURE_FACTORIES[name]),
        )
        for name, features in STATISTICAL_FEATURES.items()
    },
}
NAMES = tuple(DESCRIPTORS)
#: The descriptors that learn nothing.
STATELESS_NAMES = tuple(name for name in NAMES if name not in STATISTICAL_FEATURES)

#: The rows of each paper's tables, in the paper's order, and their descriptors.
GUO_ROWS = {
    "LBP": "lbp",
    "Statistical_MR8": "statistical_mr8",
    "Binary_MR8": "binary_mr8",
    "Statistical_Joint": "statistical_joint",
    "Binary_Joint": "binary_joint",
    "Statistical_Fractal_D": "statistical_fractal_d",
    "Statistical_Fractal_L": "statistical_fractal_l",
    "Binary_Fractal_D": "binary_fractal_d",
    "Binary_Fractal_L": "binary_fractal_l",
}
SOUTHAM_ROWS = {
    "1D sieve": "sieve_1d",
    "GLA": "gla",
    "2D sieve": "sieve_2d",
    "GDS": "gds",
    "GDV": "gdv",
    "oc-sieve": "sieve_oc",
    "DTCWT": "dtcwt",
    "LBP": "lbp_256",
    "co-occ": "cooccurrence",
}


def check_options(name: str | None, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `parameters` that are not None; raise if the descriptor `name` lacks one.

    `name` is None for a user's function, which has no options.
    """
    options = {key: value for key, value in parameters.items() if value is not None}
    defaults = DESCRIPTORS[name].defaults if name else {}
    for key, value in options.items():
        if key not in defaults:
            raise ValueError(
                f"{name or 'a function'} takes no {key}; got {key}={value!r}. "
                f"Its options are: {', '.join(defaults) or 'none'}"
            )
    return options


def has_user_function(options: Mapping[str, Any]) -> bool:
    """Return whether `options` hold a user's code, which is never cached or pickled."""
    return callable(options.get("measure")) or options.get("pixel_features") is not None


def get_descriptor_name(method: object) -> str | None:
    """Return the key in `DESCRIPTORS` of a name, an LBP variant or a built-in function.

    >>> get_descriptor_name("ror"), get_descriptor_name(lbp), get_descriptor_name(np.ptp)
    ('lbp', 'lbp', None)
    """
    if isinstance(method, str) and method in LBP_METHODS:
        return "lbp"
    if isinstance(method, str):
        return method if method in DESCRIPTORS else None
    if method is binary_fractal:
        return "binary_fractal"
    return next((name for name, spec in DESCRIPTORS.items() if spec.function is method), None)
