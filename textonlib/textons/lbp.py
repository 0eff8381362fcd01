"""Local binary patterns: the baseline of Guo et al. (Eqs. 4 and 5), and scikit-image's variants."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels import patterns
from textonlib._kernels.rings import Ring, get_ring
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import (
    Array,
    check_choice,
    check_masked_image,
    encode_by_tiles,
    find_valid_windows,
)
from textonlib.textons.histograms import apply_mask, describe_by_tiles

#: The number of points and the radius of each circle of Guo et al.
CIRCLES = ((8, 1), (16, 3), (24, 5))
#: scikit-image's methods, with the maximum number of points of each.
METHODS = {"default": 31, "ror": 31, "uniform": 128, "nri_uniform": 128, "var": 128}
#: The maximum for histograms of "default" and "ror", which are counted in 2 ** points bins.
MAX_HISTOGRAM_POINTS = 24
MAX_RADIUS = 10_000
#: "var" is counted in octaves of the image's variance, from below 2 ** -12 to 8 and above.
VARIANCE_BIN_COUNT = 17
#: The biased float64 exponent of the first bin of "var".
_FIRST_OCTAVE = 1023 - 13

PointCounts = int | Sequence[int] | None
Radii = float | Sequence[float] | None


@overload
def lbp(
    image: ArrayLike,
    *,
    points: PointCounts = ...,
    radius: Radii = ...,
    method: str = ...,
    mask: ArrayLike | None = ...,
    codes: Literal[False] = ...,
) -> Array: ...
@overload
def lbp(
    image: ArrayLike,
    *,
    points: PointCounts = ...,
    radius: Radii = ...,
    method: str = ...,
    mask: ArrayLike | None = ...,
    codes: bool,
) -> Array | list[Array]: ...
def lbp(
    image: ArrayLike,
    *,
    points: PointCounts = None,
    radius: Radii = None,
    method: str = "uniform",
    mask: ArrayLike | None = None,
    codes: bool = False,
) -> Array | list[Array]:
    """Describe a texture by local binary patterns; by default riu2 (8, 1) + (16, 3) + (24, 5).

    Samples on a circle are interpolated bilinearly, and a sample equal to the centre counts as
    brighter. Except at such ties, the codes equal those of scikit-image's `local_binary_pattern`,
    without the border where the circle leaves the image.

    Parameters
    ----------
    image : (H, W) array_like of real numbers
        A grey image, large enough for the largest circle.
    points : int or sequence of int, optional
        The number of samples on each circle; 8 by default. If neither `points` nor `radius` is
        given, "uniform" uses the three circles of Guo et al.
    radius : float or sequence of float, optional
        The radius of each circle in pixels; 1 by default.
    method : {"uniform", "nri_uniform", "default", "ror", "var"}, default "uniform"
        For P points, a pixel's code is:

        - "uniform": the number of brighter samples if they form one arc, else P + 1;
        - "nri_uniform": the length and the start of that arc, in P (P - 1) + 3 bins;
        - "default": all P bits, in 2 ** P bins;
        - "ror": the smallest rotation of the bits, with one bin per possible value (36 for P = 8);
        - "var": the samples' variance, in 17 bins that are octaves of the image's variance.
    mask : (H, W) array_like, optional
        Non-zero at the pixels to describe. Only windows entirely inside the mask are counted.
    codes : bool, default False
        Whether to return the code of each pixel instead of the histograms.

    Returns
    -------
    (bins,) float64 array, or code maps
        The concatenated histograms of the circles, each summing to 1: by default 10 + 18 + 26 bins.
        With `codes`, an int32 map (float64 for "var") without a border of ``ceil(radius)`` pixels,
        or a list of such maps if there are several circles.

    See Also
    --------
    textonlib.reference.lbp : The reference implementation.

    References
    ----------
    .. [1] Guo, Zhang, Li, Li and You, "Texture Classification by Texton: Statistical versus
       Binary", PLOS ONE 9, 2014.
    .. [2] Ojala, Pietikäinen and Mäenpää, "Multiresolution Gray-Scale and Rotation Invariant
       Texture Classification with Local Binary Patterns", IEEE TPAMI 24(7), 2002.

    Examples
    --------
    >>> lbp(np.zeros((11, 11))).nonzero()
    (array([ 8, 26, 52]),)
    >>> lbp(np.tri(3), points=4, radius=1, method="default", codes=True)
    array([[12]], dtype=int32)
    """
    rings = resolve_rings(points, radius, method, codes)
    pixels, valid_mask = check_masked_image(image, mask, max(ring.window_size for ring in rings))
    if codes and method == "var":
        results = [_compute_variance_map(pixels, valid_mask, ring) for ring in rings]
    else:
        standardised = standardise_image(pixels, valid_mask=valid_mask)
        results = [_describe_ring(standardised, valid_mask, ring, method, codes) for ring in rings]
    return merge_ring_results(results, codes)


def get_lbp_feature_names(
    points: PointCounts = None, radius: Radii = None, method: str = "uniform"
) -> list[str]:
    """Return the name of each bin of `lbp`."""
    names = []
    for ring in resolve_rings(points, radius, method):
        all_codes = range(_count_codes(ring.points, method))
        codes = _list_ror_codes(ring.points) if method == "ror" else all_codes
        names += [f"p{ring.points}_r{ring.radius:g}_{code}" for code in codes]
    return names


def resolve_rings(
    points: PointCounts, radius: Radii, method: str, codes: bool = False
) -> list[Ring]:
    """Validate the parameters of `lbp`, and return a ring for each pair of points and radius."""
    check_choice("method", method, METHODS)
    if points is None and radius is None and method == "uniform":
        return [get_ring(*circle) for circle in CIRCLES]
    point_counts = np.ravel(8 if points is None else points).tolist()
    radii = np.ravel(1 if radius is None else radius).tolist()
    shorter, longer = sorted([len(point_counts), len(radii)])
    if shorter == 0 or shorter not in (1, longer):
        raise ValueError(
            "points and radius must be non-empty and have the same length, or length 1; "
            f"got lengths {len(point_counts)} and {len(radii)}"
        )
    limit = MAX_HISTOGRAM_POINTS if method in ("default", "ror") and not codes else METHODS[method]
    if not all(isinstance(value, int) and 1 <= value <= limit for value in point_counts):
        raise ValueError(f"points must be integers from 1 to {limit} for {method=}; got {points!r}")
    if not all(isinstance(value, int | float) and 0 < value <= MAX_RADIUS for value in radii):
        raise ValueError(f"radius must be above 0 and at most {MAX_RADIUS}; got {radius!r}")
    circles = (
        product(point_counts, radii) if shorter == 1 else zip(point_counts, radii, strict=True)
    )
    return [get_ring(*circle) for circle in circles]


def merge_ring_results(results: list[Array], codes: bool) -> Array | list[Array]:
    """Concatenate the rings' histograms or, with `codes`, list their (1, H', W') maps as 2-D."""
    if not codes:
        return np.concatenate(results)
    return [maps[0] for maps in results] if len(results) > 1 else results[0][0]


def _count_codes(points: int, method: str) -> int:
    arc_count = points * (points - 1)
    sizes = {"uniform": points + 2, "nri_uniform": arc_count + 3, "var": VARIANCE_BIN_COUNT}
    return sizes.get(method, 2**points)


def _compute_variance_map(pixels: Array, valid_mask: Array | None, ring: Ring) -> Array:
    """Return the samples' variance in the units of `pixels`."""
    variances = encode_by_tiles(pixels.astype(float), ring.window_size, ring.compute_variances)
    return apply_mask(variances, find_valid_windows(valid_mask, ring.window_size))


def _describe_ring(
    image: Array, valid_mask: Array | None, ring: Ring, method: str, codes: bool
) -> Array:
    encode = partial(_encode_tile, ring=ring, method=method)
    sizes = [_count_codes(ring.points, method)]
    result = describe_by_tiles(image, ring.window_size, encode, sizes, codes, valid_mask=valid_mask)
    return result[_list_ror_codes(ring.points)] if method == "ror" and not codes else result


def _encode_tile(tile: Array, ring: Ring, method: str) -> Array:
    if method == "var":
        # A float's exponent is its octave. The factor keeps rounding errors from deciding ties.
        exponents = (ring.compute_variances(tile) * (1 + 1e-9)).view(np.int64) >> 52
        return (exponents - _FIRST_OCTAVE).clip(0, VARIANCE_BIN_COUNT - 1).astype(np.uint8)
    bits = ring.compute_signs(tile)
    if method == "uniform":
        codes = patterns.encode_riu2(bits)  # Eqs. 4 and 5
    elif method == "nri_uniform":
        codes = patterns.encode_uniform_arcs(bits)
    elif method == "ror":
        codes = patterns.find_minimal_rotations(patterns.pack_bits(bits), ring.points)
    else:
        codes = patterns.pack_bits(bits)
    return ring.reshape_to_map(codes, tile)


@cache
def _list_ror_codes(points: int) -> Array:
    """Return the patterns that are their own smallest rotation."""
    codes = np.arange(2**points, dtype=np.uint32)
    return np.flatnonzero(patterns.find_minimal_rotations(codes, points) == codes)
