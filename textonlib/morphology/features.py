"""Southam and Harvey's six morphological descriptors: moments of the channels of cascades."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.mirror import get_bounding_box, reflect_across_mask
from textonlib._kernels.openings import Element
from textonlib._kernels.standardisation import restore_integer_levels
from textonlib._utils.arrays import MAX_PIXELS, Array, check_choice, check_masked_image
from textonlib.morphology.granulometry import Operation, disc, granulometry, line, square
from textonlib.morphology.moments import MOMENTS, channel_moments, check_regions
from textonlib.morphology.scales import SCALES, check_scales
from textonlib.morphology.sieve import Kind, sieve
from textonlib.morphology.sieve_1d import sieve_1d

OPERATIONS: tuple[Operation, ...] = get_args(Operation)
ANGLES = (30, -30, 60, -60, 90, -90)
#: The time of an opening grows with the square of the element's length.
_MAX_ELEMENT_SCALE = 1000
#: Interpretations of the paper's "mean, standard deviation and skewness of the magnitude".
Reading = Literal["magnitude", "signed", "absolute", "absolute_skewness"]
READINGS: tuple[Reading, ...] = get_args(Reading)
#: The interpretation that reproduces the paper's tables. The default follows its text.
TABLE_READING: Reading = "absolute_skewness"


class Cascade(NamedTuple):
    """A filter that maps an (H, W) image to (len(sizes), H, W) increasingly coarse versions."""

    name: str
    sizes: Sequence[int]
    apply: Callable[[Array], Array]


def make_sieve_cascades(*kinds: Kind, scales: Sequence[int] = SCALES) -> list[Cascade]:
    """Return a 2-D sieve of each kind."""
    return [Cascade(kind, scales, partial(sieve, scales=scales, kind=kind)) for kind in kinds]


def _make_granulometry_cascades(
    name: str,
    make_element: Callable[[int], Element],
    sizes: Sequence[int],
    kinds: Sequence[Operation] = OPERATIONS,
) -> list[Cascade]:
    """Return a granulometry of each kind, with one structuring element per distinct size."""
    sizes = tuple(dict.fromkeys(sizes))
    elements = [make_element(size) for size in sizes]
    return [
        Cascade(f"{kind}_{name}", sizes, partial(granulometry, elements=elements, kind=kind))
        for kind in kinds
    ]


def make_line_cascades(
    angle: int, kinds: Sequence[Operation], scales: Sequence[int] = SCALES
) -> list[Cascade]:
    """Return granulometries by lines. A line of s + 1 pixels removes the extrema of scale s."""
    name = f"line{angle:+}"
    return _make_granulometry_cascades(name, lambda scale: line(scale + 1, angle), scales, kinds)


def make_cascades(name: str, scales: ArrayLike = SCALES) -> Sequence[Cascade]:
    """Return the cascades of the descriptor `name`, a key of `CASCADES`, at increasing `scales`."""
    max_scale = MAX_PIXELS if name.startswith("sieve") else _MAX_ELEMENT_SCALE
    values = check_scales(scales, max_scale + 1)[0]
    if not (0 < values[0] <= values[-1] <= max_scale and np.array_equal(values, np.ravel(scales))):
        raise ValueError(
            f"scales of {name} must be strictly increasing, from 1 to {max_scale}; got {scales!r}"
        )
    return _build_cascades(name, tuple(values.tolist()))


@lru_cache(maxsize=32)
def _build_cascades(name: str, scales: tuple[int, ...]) -> Sequence[Cascade]:
    if name == "sieve_1d":
        sieves = {angle: partial(sieve_1d, scales=scales, angle=angle) for angle in ANGLES}
        return [Cascade(f"median{angle:+}", scales, apply) for angle, apply in sieves.items()]
    if name == "sieve_2d":
        return make_sieve_cascades("m", scales=scales)
    if name == "sieve_oc":
        return make_sieve_cascades("open", "close", scales=scales)
    if name == "gla":  # The paper reports 90 features, which allows openings or closings, not both.
        return [make_line_cascades(angle, ["open"], scales)[0] for angle in ANGLES]
    # A scale is an area. `SCALES` gives the paper's radii, 1 to 3, and sides, 1, 2, 4 and 5.
    radii = [round(math.sqrt(scale / math.pi)) for scale in scales]
    discs = _make_granulometry_cascades("disc", disc, radii)
    if name == "gdv":
        return discs + make_line_cascades(90, OPERATIONS, scales)
    sides = [round(math.sqrt(scale)) for scale in scales]
    return discs + _make_granulometry_cascades("square", square, sides)


#: The cascades of each descriptor, at the paper's scales.
CASCADES = {
    name: list(make_cascades(name))
    for name in ("sieve_1d", "gla", "sieve_2d", "gds", "gdv", "sieve_oc")
}


def get_moment_names(cascades: Sequence[Cascade]) -> list[str]:
    """Return the names of the features of `cascade_moments`."""
    channel_names = [f"{cascade.name}_{size}" for cascade in cascades for size in cascade.sizes]
    return [f"{name}_{moment}" for name in channel_names for moment in MOMENTS]


def cascade_moments(
    image: ArrayLike,
    regions: ArrayLike | None = None,
    *,
    cascades: Sequence[Cascade],
    reading: Reading = "magnitude",
    mask: ArrayLike | None = None,
) -> Array:
    """Return the moments of every channel of `cascades`, for the image or for each region.

    The reference implementations are `textonlib.reference.sieve_2d`, `sieve_oc`,
    `sieve_1d_features`, `gla`, `gds` and `gdv`.

    Parameters
    ----------
    image : (H, W) array
        Grey levels of any real dtype.
    regions : (H, W) bool or integer array, optional
        The regions over which to compute the moments, as in `channel_moments`. The filters are
        still applied to the whole image.
    cascades : sequence of Cascade
        A value of `CASCADES`, or the result of `make_cascades`.
    reading : {"magnitude", "signed", "absolute", "absolute_skewness"}
        The interpretation of the paper's moments. "magnitude" uses each channel's magnitude, and
        "signed" the channel itself. "absolute" is the absolute value of "signed".
        "absolute_skewness" is "magnitude" with the skewness of "absolute".
    mask : (H, W) array, optional
        Non-zero at valid pixels. Invalid, masked and NaN pixels have no effect: they are replaced
        by a reflection of the valid pixels before filtering, and are excluded from the moments.

    Returns
    -------
    (3 × channel_count,) float64 array, or one such row per region for a label image
        Means and standard deviations are divided by the image's standard deviation, so they do not
        depend on its bit depth, brightness or contrast.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, section 4.
    """
    check_choice("reading", reading, READINGS)
    pixels, valid_mask = check_masked_image(image, mask)
    labels = check_regions(regions, valid_mask, pixels.shape)
    pixels = restore_integer_levels(pixels, valid_mask)
    if pixels.dtype == np.float64:  # Scale by a power of 2, so no cube overflows or underflows.
        pixels = np.ldexp(pixels, -np.frexp(np.abs(pixels).max())[1])
    std = (pixels if valid_mask is None else pixels[valid_mask]).std(dtype=np.float64) or 1
    if valid_mask is not None and labels is not None:
        box = get_bounding_box(valid_mask)
        pixels = reflect_across_mask(pixels[box], valid_mask[box])
        labels = labels[box]
    blocks = [
        _compute_moments(pixels, cascade.apply(pixels), labels, reading) for cascade in cascades
    ]
    moments = np.concatenate(blocks, axis=-2) / (std, std, 1)
    return moments.reshape(*moments.shape[:-2], -1)


def _compute_moments(image: Array, sieved: Array, regions: Array | None, reading: Reading) -> Array:
    """Return `channel_moments` under the interpretation `reading`."""
    moments = channel_moments(image, sieved, regions, signed=reading in ("signed", "absolute"))
    if reading == "absolute_skewness":
        moments[..., -1] = channel_moments(image, sieved, regions, signed=True)[..., -1]
    return np.abs(moments) if reading in ("absolute", "absolute_skewness") else moments
