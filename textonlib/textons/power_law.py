"""Local fractal dimension and length: the power law of Guo et al., Eq. 1."""

from collections.abc import Callable
from functools import partial

import numpy as np

from textonlib._kernels.discs import PowerLawFitter
from textonlib._utils.arrays import Array, check_choice
from textonlib.textons.parameters import check_integer, check_real_output

#: By default, the discs have radius 1 to `MAX_RADIUS`.
MAX_RADIUS = 5
#: The mean of an image with mean 128 and standard deviation 20, in standard deviations.
_RESPONSE_OFFSET = np.float32(128 / 20)
#: From a contiguous (H, W) float32 response, which it may overwrite, to a non-negative one.
Measure = Callable[[Array], Array]


def _take_positive_part(response: Array) -> Array:
    return np.maximum(response, 0, out=response)


def _take_magnitude(response: Array) -> Array:
    return np.abs(response, out=response)


def _add_offset(response: Array) -> Array:
    return _take_positive_part(response + _RESPONSE_OFFSET)


_MEASURES = {
    "positive_part": _take_positive_part,
    "magnitude": _take_magnitude,
    "offset": _add_offset,
}


def _apply_user_measure(function: Measure, response: Array) -> Array:
    values = check_real_output("measure", function(response.copy()))
    if values.shape != response.shape:
        raise ValueError(
            f"measure must return the shape of its input, {response.shape}; got {values.shape}"
        )
    if values.min() < 0:
        raise ValueError(f"measure must return non-negative values; got {values.min():g}")
    # A function of the whole array, such as r - r.min(), would depend on the tiles and the mask.
    pixel_value = np.asarray(function(response[:1, :1].copy()), np.float32).item()
    if not abs(pixel_value - values[0, 0]) <= 1e-4 * values.max():
        raise ValueError(
            f"measure must be elementwise; it maps the response {response[0, 0]:g} "
            f"to {values[0, 0]:g} in an array and to {pixel_value:g} alone"
        )
    return values


def resolve_measure(measure: str | Measure) -> Measure:
    """Return the function of a named `measure`, or a user's function with its output validated."""
    if callable(measure):
        return partial(_apply_user_measure, measure)
    check_choice("measure", measure, list(_MEASURES))
    return _MEASURES[measure]


def check_max_radius(max_radius: object) -> int:
    """Return `max_radius` as an int. A line fit needs at least two radii."""
    return check_integer("max_radius", max_radius, range(2, 33))


def fit_power_law(measure: Array, max_radius: int) -> Array:
    """Fit log μ = D log r + L at each pixel, where μ sums `measure` over a disc of radius r.

    `measure` is (H, W) float32. Returns D and L as (2, H - 2 max_radius, W - 2 max_radius) float32.
    The reference implementation is `textonlib.reference.power_law`.
    """
    return PowerLawFitter(measure.shape, max_radius).fit(measure)
