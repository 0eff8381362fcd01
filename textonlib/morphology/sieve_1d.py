"""The one-dimensional sieve: recursive median filters along digital lines."""

import math

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.lines import sieve_lines, sieve_signal
from textonlib._kernels.separable import transpose_planes
from textonlib._utils.arrays import Array
from textonlib.morphology.scales import build_output_stack, check_image_or_signal, check_scales

#: Directions are rounded so that multiples of 45° give exact slopes.
_DIRECTION_DECIMALS = 12


def rasterise_line(angle: float, length: int) -> tuple[bool, bool, Array]:
    """Rasterise a line of `length` pixels at `angle` degrees anticlockwise from the x axis.

    Returns
    -------
    is_steep : bool
        Whether the line has one pixel per row, rather than one per column.
    is_reversed : bool
        Whether the line runs towards lower indices of that axis.
    offsets : (length,) integer array
        The line's coordinate on the other axis, at each index.
    """
    if not math.isfinite(angle):
        raise ValueError(f"angle must be a finite number of degrees; got {angle}")
    radians = math.radians(angle % 360)
    dx = round(math.cos(radians), _DIRECTION_DECIMALS)
    dy = round(-math.sin(radians), _DIRECTION_DECIMALS)
    is_steep = abs(dy) > abs(dx)
    slope = dx / dy if is_steep else dy / dx
    is_reversed = (dy if is_steep else dx) < 0
    return is_steep, is_reversed, np.floor(np.arange(length) * slope + 0.5).astype(np.intp)


def sieve_1d(
    image: ArrayLike, scales: ArrayLike, angle: float = 0, *, mask: ArrayLike | None = None
) -> Array:
    """Sieve a signal, or each line of an image, by recursive medians of width 3, 5, 7, ...

    The reference implementation is `textonlib.reference.sieve_1d`.

    Parameters
    ----------
    image : (H, W) or (N,) array
        An image or a signal, of any real dtype.
    scales : sequence of int
        Lengths in pixels. At scale s, no extremum of s pixels or fewer remains within a line. The
        ends of a line are replicated, so they never change. Scale 0 is the image.
    angle : float
        The scan direction in degrees: 0 is left to right, and 90 is bottom to top. Every pixel lies
        on exactly one digital line. For a signal it must be a multiple of 180.
    mask : array of the image's shape, optional
        Non-zero at valid pixels. Lines skip invalid, masked and NaN pixels.

    Returns
    -------
    (len(scales), H, W) or (len(scales), N) array of the image's dtype
        It is a masked array if any pixel is invalid.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, sections 3 and 4.

    Examples
    --------
    >>> sieve_1d([0, 9, 0, 0, 5, 5, 0], [1, 2])
    array([[0, 0, 0, 0, 5, 5, 0],
           [0, 0, 0, 0, 0, 0, 0]])
    """
    pixels, valid_mask = check_image_or_signal(image, mask)
    unique_scales, scale_indices = check_scales(scales, max(pixels.shape))
    if np.ndim(image) == 1 and angle % 180:
        raise ValueError(f"angle must be 0 or 180 for a 1-D signal; got {angle}")
    if len(pixels) == 1 and angle % 180 == 0:
        columns = slice(None) if valid_mask is None else valid_mask[0]
        step = -1 if angle % 360 else 1
        stack = np.zeros((len(unique_scales), *pixels.shape), pixels.dtype)
        stack[:, 0, columns] = sieve_signal(pixels[0, columns][::step], unique_scales)[:, ::step]
    else:
        is_steep, is_reversed, offsets = rasterise_line(angle, max(pixels.shape))
        orient = np.asarray if is_steep else transpose_planes  # The kernel needs steep lines.
        pixels = orient(pixels)
        line_mask = None if valid_mask is None else orient(valid_mask.view(np.uint8))
        offsets = offsets[: len(pixels)]
        stack = orient(sieve_lines(pixels, line_mask, offsets, is_reversed, unique_scales))
    return build_output_stack(stack, image, valid_mask, scale_indices)
