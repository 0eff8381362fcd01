"""The sieve of a signal, an image or a volume, and its pattern spectrum."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.flat_zones import FlatZones
from textonlib._utils.arrays import Array, check_choice
from textonlib.morphology.scales import (
    ChannelAxis,
    build_output_stack,
    check_channel_axis,
    check_nd_image,
    check_scales,
    split_channels,
)

Kind = Literal["m", "n", "open", "close"]
#: The extrema that each kind removes at each scale, in order: maxima (1) or minima (-1).
KINDS: dict[str, tuple[int, ...]] = {"m": (1, -1), "n": (-1, 1), "open": (1,), "close": (-1,)}


def sieve(
    image: ArrayLike,
    scales: ArrayLike,
    kind: Kind = "m",
    connectivity: int = 1,
    *,
    mask: ArrayLike | None = None,
    channel_axis: ChannelAxis = "auto",
) -> Array:
    """Remove the extrema of 1 pixel, then of 2, and so on; return the image at each of `scales`.

    The algorithm merges flat zones in a union-find forest. The reference implementation is
    `textonlib.reference.sieve`.

    Parameters
    ----------
    image : (N,), (H, W) or (D, H, W) array, with an optional channel axis
        A signal, an image or a volume, of any real dtype.
    scales : sequence of int
        Sizes in pixels or voxels. At scale s, no extremum of size s or less remains. Scale 0 is
        the image.
    kind : {"m", "n", "open", "close"}
        "open" removes maxima and "close" removes minima. At every scale, "m" removes maxima and
        then minima, and "n" does the reverse.
    connectivity : {1, 2, 3}
        As in scikit-image: 1 or 2 for 4 or 8 neighbours per pixel; 1, 2 or 3 for 6, 18 or 26
        neighbours per voxel.
    mask : array of the image's shape without the channel axis, optional
        Non-zero at valid pixels. Invalid, masked and NaN pixels are not neighbours of any pixel.
    channel_axis : int or None, optional
        The axis of colour channels, which are processed independently, or None for grey levels.
        It is required for a 3-D array whose last axis has four entries or fewer.

    Returns
    -------
    (len(scales), *image.shape) array of the image's dtype
        It contains only values of `image`. It is a masked array if any pixel is invalid.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, section 3.

    Examples
    --------
    >>> sieve([0, 9, 0, 0, 5, 5, 0], [1, 2], "open")
    array([[0, 0, 0, 0, 5, 5, 0],
           [0, 0, 0, 0, 0, 0, 0]])
    """
    check_choice("kind", kind, KINDS)
    axis = check_channel_axis(image, channel_axis)
    if axis is not None:
        stacks = [
            sieve(grey, scales, kind, connectivity, mask=mask, channel_axis=None)
            for grey in split_channels(image, axis)
        ]
        is_masked = any(map(np.ma.isMaskedArray, stacks))
        return np.ma.stack(stacks, axis + 1) if is_masked else np.stack(stacks, axis + 1)
    pixels, valid_mask = check_nd_image(image, mask)
    unique_scales, scale_indices = check_scales(scales, pixels.size)
    zones = FlatZones(pixels, valid_mask, KINDS[kind], connectivity, unique_scales[-1])
    stack = np.empty((len(unique_scales), *pixels.shape), pixels.dtype)
    for scale, sieved in zip(unique_scales, stack, strict=True):
        zones.sieve_to(scale)
        zones.write_image(sieved)
    return build_output_stack(stack, image, valid_mask, scale_indices)


def pattern_spectrum(
    image: ArrayLike,
    scales: ArrayLike,
    kind: Kind = "open",
    connectivity: int = 1,
    *,
    mask: ArrayLike | None = None,
    channel_axis: ChannelAxis = "auto",
) -> Array:
    """Return the volume that `sieve` removes between each of `scales` and the next smaller one.

    A granule is an extremum that the sieve removes; its volume is its area times its height or
    depth. One pass measures all granules, so the time depends only on the largest scale. The
    reference implementation is `textonlib.reference.pattern_spectrum`.

    Parameters
    ----------
    image : (N,), (H, W) or (D, H, W) array, with an optional channel axis
        A signal, an image or a volume, of any real dtype.
    scales : sequence of int
        The upper bound of each bin of granule sizes, in pixels or voxels.
    kind : {"m", "n", "open", "close"}
        The extrema to remove, as in `sieve`.
    connectivity : {1, 2, 3}
        As in scikit-image: 1 or 2 for 4 or 8 neighbours per pixel; 1, 2 or 3 for 6, 18 or 26
        neighbours per voxel.
    mask : array of the image's shape without the channel axis, optional
        Non-zero at valid pixels. Invalid, masked and NaN pixels are not neighbours of any pixel.
    channel_axis : int or None, optional
        The axis of colour channels, which are processed independently, or None for grey levels.
        It is required for a 3-D array whose last axis has four entries or fewer.

    Returns
    -------
    (len(scales),) float64 array, or (len(scales), channel_count) with a channel axis
        The volumes, in pixels or voxels times grey levels.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, sections 3 and 4.

    Examples
    --------
    >>> pattern_spectrum([0, 9, 0, 0, 5, 5, 0], [1, 2, 3])
    array([ 9., 10.,  0.])
    """
    check_choice("kind", kind, KINDS)
    axis = check_channel_axis(image, channel_axis)
    if axis is not None:
        spectra = [
            pattern_spectrum(grey, scales, kind, connectivity, mask=mask, channel_axis=None)
            for grey in split_channels(image, axis)
        ]
        return np.stack(spectra, -1)
    pixels, valid_mask = check_nd_image(image, mask)
    unique_scales, scale_indices = check_scales(scales, pixels.size)
    max_scale = unique_scales[-1]
    zones = FlatZones(
        pixels, valid_mask, KINDS[kind], connectivity, max_scale, measure_volumes=True
    )
    zones.sieve_to(max_scale)
    bin_indices = np.searchsorted(unique_scales, np.arange(max_scale + 1))
    return np.bincount(bin_indices, zones.volumes, len(unique_scales))[scale_indices]
