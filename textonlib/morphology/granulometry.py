"""Openings and closings by structuring elements of fixed shape."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.openings import Element, open_or_close
from textonlib._utils.arrays import Array, check_choice, check_masked_image
from textonlib.morphology.scales import build_output_stack
from textonlib.morphology.sieve_1d import rasterise_line

Operation = Literal["open", "close"]
#: A scikit-image footprint: an array, or its decomposition into (array, repetition count) pairs.
Footprint = Array | Sequence[tuple[Array, int]]


def disc(radius: int) -> Element:
    """Return a disc-shaped structuring element.

    Parameters
    ----------
    radius : int
        The maximum Euclidean distance from the centre, in pixels.

    Returns
    -------
    tuple of (int, int)
        The (row, column) offset of each pixel.
    """
    offsets = range(-radius, radius + 1)
    return tuple((y, x) for y in offsets for x in offsets if y * y + x * x <= radius * radius)


def square(side: int) -> Element:
    """Return a square structuring element.

    Parameters
    ----------
    side : int
        The height and the width, in pixels.

    Returns
    -------
    tuple of (int, int)
        The (row, column) offset of each pixel.
    """
    return tuple((y, x) for y in range(side) for x in range(side))


def line(length: int, angle: float) -> Element:
    """Return a digital line as a structuring element.

    Parameters
    ----------
    length : int
        The number of pixels.
    angle : float
        Degrees anticlockwise from the x axis.

    Returns
    -------
    tuple of (int, int)
        The (row, column) offset of each pixel.
    """
    is_steep, _, offsets = rasterise_line(angle, length)
    return tuple((i, j) if is_steep else (j, i) for i, j in enumerate(offsets.tolist()))


def granulometry(
    image: ArrayLike,
    elements: Sequence[Element | Footprint],
    kind: Operation = "open",
    *,
    mask: ArrayLike | None = None,
) -> Array:
    """Open or close an image by each of `elements`.

    An element may extend beyond the image or the mask; only the part on valid pixels must fit. The
    reference implementation is `textonlib.reference.granulometry`.

    Parameters
    ----------
    image : (H, W) array
        Grey levels of any real dtype.
    elements : sequence of structuring elements
        Each is a tuple of (row, column) offsets, as returned by `disc`, `square` and `line`, or a
        scikit-image footprint: a 2-D NumPy array of 0 and 1, or a decomposed sequence of them.
    kind : {"open", "close"}
        The morphological operation.
    mask : (H, W) array, optional
        Non-zero at valid pixels. Invalid, masked and NaN pixels have no effect.

    Returns
    -------
    (len(elements), H, W) array of the image's dtype
        It is a masked array if any pixel is invalid.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, section 4.

    Examples
    --------
    >>> granulometry([[0, 7, 7, 0, 9, 0]], [line(2, 0)])
    array([[[0, 7, 7, 0, 0, 0]]])
    """
    check_choice("kind", kind, get_args(Operation))
    offsets = [_convert_element(element) for element in elements]
    pixels, valid_mask = check_masked_image(image, mask)
    is_opening = kind == "open"
    pad_value = pixels.max() if is_opening else pixels.min()
    if valid_mask is not None:
        pixels = np.where(valid_mask, pixels, pad_value)
    stack = open_or_close(pixels, pad_value, is_opening, offsets)
    return build_output_stack(stack, image, valid_mask)


def _convert_element(element: Any) -> Element:
    """Return the offsets of an element. Their origin does not affect an opening or a closing."""
    match element:
        case np.ndarray():
            return _convert_footprint(element)
        case [(np.ndarray(), _), *_]:
            points = {(0, 0)}
            for footprint, count in element:
                if not isinstance(count, int | np.integer) or count < 0:
                    raise ValueError(f"elements must have repetition counts ≥ 0; got {count!r}")
                for steps in [_convert_footprint(np.asarray(footprint))] * count:
                    points = {(y + dy, x + dx) for y, x in points for dy, dx in steps}
            return tuple(sorted(points))
    try:
        return _check_offsets(tuple(element))
    except TypeError:  # Nested lists are unhashable, and could be either offsets or a footprint.
        raise ValueError(
            "elements must be a sequence of footprints (NumPy arrays) or of tuples of integer "
            f"(row, column) tuples; got the element {element!r}"
        ) from None


@lru_cache(256)
def _check_offsets(offsets: Element) -> Element:
    """Return `offsets` as Python integers. Raise TypeError if they are not pairs of integers."""
    if not offsets:
        raise ValueError("elements must each have at least one pixel; got an empty element")
    if any(len(offset) != 2 for offset in offsets):
        raise TypeError
    if len(set(offsets)) < len(offsets):
        raise ValueError(
            f"elements must not repeat an offset (pass a footprint as a NumPy array); got {offsets}"
        )
    return tuple((operator.index(y), operator.index(x)) for y, x in offsets)


def _convert_footprint(footprint: Array) -> Element:
    """Return the offsets of a footprint's non-zero entries."""
    if footprint.ndim != 2 or not np.array_equal(footprint, footprint != 0):
        raise ValueError(
            "elements must be a sequence of 2-D footprints of 0 and 1, or of tuples of offsets; "
            f"got an element of shape {footprint.shape} with values {np.unique(footprint)}"
        )
    has_offset_layout = footprint.dtype.kind == "i" and footprint.shape[1] == 2
    if has_offset_layout and len(np.unique(footprint, axis=0)) == len(footprint):
        raise ValueError(
            f"elements must be unambiguous; got the array {footprint.tolist()} "
            "(convert a footprint to bool, or offsets to a tuple of tuples)"
        )
    return _check_offsets(tuple(map(tuple, np.argwhere(footprint).tolist())))
