"""Channels, which are the differences between successive scales, and their moments."""

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.moments import compute_difference_moments
from textonlib._utils.arrays import Array, to_native_array
from textonlib.morphology.scales import (
    ChannelAxis,
    build_output_stack,
    check_channel_axis,
    check_nd_image,
    split_channels,
)

MOMENTS = ("mean", "sd", "skewness")


def channels(image: ArrayLike, sieved: ArrayLike) -> Array:
    """Return the signed difference between each scale and the next.

    The channels and the last sieved image sum to `image`. For the scales 1, 2, 3, ... the channels
    are the granules. The reference implementation is `textonlib.reference.channels`.

    Parameters
    ----------
    image : (N,), (H, W) or (D, H, W) array, with an optional channel axis
        A signal, an image or a volume, of any real dtype.
    sieved : (n, *image.shape) array
        The image at increasing scales.

    Returns
    -------
    array of the shape of `sieved`
        The dtype is float64 for float input, and int64 otherwise. It is a masked array if any pixel
        is masked or NaN.

    Examples
    --------
    >>> channels([0, 9, 5], [[0, 5, 5], [0, 0, 0]])
    array([[0, 4, 0],
           [0, 5, 5]])
    """
    stages, valid_mask = _check_stages(image, sieved, None)
    stack = np.array(stages, np.float64 if stages[0].dtype.kind == "f" else np.int64)
    return build_output_stack(stack[:-1] - stack[1:], image, valid_mask)


def channel_moments(
    image: ArrayLike,
    sieved: ArrayLike,
    regions: ArrayLike | None = None,
    *,
    signed: bool = False,
    mask: ArrayLike | None = None,
    channel_axis: ChannelAxis = "auto",
) -> Array:
    """Return the mean, standard deviation and skewness of each channel's magnitude.

    The reference implementation is `textonlib.reference.channel_moments`.

    Parameters
    ----------
    image : (N,), (H, W) or (D, H, W) array, with an optional channel axis
        A signal, an image or a volume, of any real dtype.
    sieved : (n, *image.shape) array
        The image at increasing scales.
    regions : bool or integer array of the image's shape without the channel axis, optional
        Either one region, as booleans or as 0 and 255, or a label image in which regions are
        numbered from 0 and other pixels are negative.
    signed : bool
        Compute the moments of the channels instead of their magnitudes.
    mask : array of the image's shape without the channel axis, optional
        Non-zero at valid pixels. Invalid, masked and NaN pixels belong to no region.
    channel_axis : int or None, optional
        The axis of colour channels, which are processed independently, or None for grey levels.
        It is required for a 3-D array whose last axis has four entries or fewer.

    Returns
    -------
    (n, 3) float64 array, or (region_count, n, 3) for a label image
        The mean and the standard deviation are in grey levels. A constant channel has skewness 0.
        With `channel_axis`, the colour channels are a further axis, before the last.

    References
    ----------
    .. [1] P. Southam and R. Harvey, "Texture granularities", 2005, section 4.

    Examples
    --------
    >>> channel_moments([[0, 8]], [[[0, 0]]])
    array([[4., 4., 0.]])
    """
    axis = check_channel_axis(image, channel_axis)
    if axis is not None:
        _check_stack_shape(np.shape(sieved), np.shape(image))
        pairs = zip(split_channels(image, axis), split_channels(sieved, axis + 1), strict=True)
        moments = [
            channel_moments(*pair, regions, signed=signed, mask=mask, channel_axis=None)
            for pair in pairs
        ]
        return np.stack(moments, -2)
    stages, valid_mask = _check_stages(image, sieved, mask)
    labels = check_regions(regions, valid_mask, stages[0].shape)
    if labels is None:
        return compute_difference_moments([stage.ravel() for stage in stages], signed)
    if labels.dtype == bool:
        return compute_difference_moments([stage[labels] for stage in stages], signed)
    order = np.argsort(labels, axis=None, kind="stable")
    region_starts = np.searchsorted(labels.take(order), range(labels.max() + 1))
    moments = [
        compute_difference_moments([stage.take(indices) for stage in stages], signed)
        for indices in np.split(order, region_starts)[1:]  # The first part has negative labels.
    ]
    return np.array(moments)


def check_regions(
    regions: ArrayLike | None, valid_mask: Array | None, shape: tuple[int, ...]
) -> Array | None:
    """Restrict `regions` to valid pixels; return a bool mask, int32 labels, or None for all."""
    if regions is None:
        return valid_mask
    labels = np.atleast_2d(np.asarray(regions))
    if labels.shape != shape or labels.dtype.kind not in "bui":
        raise ValueError(
            f"regions must be an array of booleans or integers with shape {shape}; "
            f"got shape {labels.shape} and dtype {labels.dtype}"
        )
    max_label = int(labels.max())
    if labels.dtype == bool or (max_label > 1 and ((labels == 0) | (labels == max_label)).all()):
        region_mask = (labels != 0) if valid_mask is None else (labels != 0) & valid_mask
        if not region_mask.any():
            raise ValueError("regions must select a valid pixel; the region has no pixels")
        return region_mask
    if valid_mask is not None:
        labels = np.where(valid_mask, labels.astype(np.int64), -1)
    used_labels = np.unique(labels[labels >= 0])
    if len(used_labels) <= max(max_label, 0):
        missing_label = np.setdiff1d(np.arange(len(used_labels) + 1), used_labels)[0]
        raise ValueError(
            f"regions must be numbered from 0 without gaps; region {missing_label} has no pixels"
        )
    return labels.astype(np.int32, copy=False)


def _check_stack_shape(stack_shape: tuple[int, ...], image_shape: tuple[int, ...]) -> None:
    if stack_shape[1:] != image_shape:
        raise ValueError(f"sieved must be a stack of {image_shape} arrays; got shape {stack_shape}")


def _check_stages(
    image: ArrayLike, sieved: ArrayLike, mask: ArrayLike | None
) -> tuple[list[Array], Array | None]:
    """Return the image and its sieved versions in one dtype, and the pixels valid in them all."""
    pixels, valid_mask = check_nd_image(image, mask)
    stack = np.asarray(sieved)
    _check_stack_shape(stack.shape, pixels.shape[1:] if np.ndim(image) == 1 else pixels.shape)
    if stack is not sieved and np.ma.is_masked(sieved):
        stack_mask = ~np.ma.getmaskarray(np.asanyarray(sieved)).any(axis=0).reshape(pixels.shape)
        combined_mask = stack_mask if valid_mask is None else stack_mask & valid_mask
        _, valid_mask = check_nd_image(pixels, combined_mask)
    stack = to_native_array(stack.astype(np.result_type(pixels, stack), copy=False))
    return [pixels.astype(stack.dtype, copy=False), *stack.reshape(-1, *pixels.shape)], valid_mask
