"""The scales of the sieves and granulometries, and the handling of their inputs and outputs."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from textonlib._utils.arrays import MAX_PIXELS, Array, _is_pillow_image, check_masked_image

#: The paper's five scales, logarithmically spaced from 1 to 30.
SCALES = (1, 2, 5, 13, 30)
#: As in scikit-image. "auto" means None, but rejects an array that may be a colour image.
ChannelAxis = int | Literal["auto"] | None
_MAX_COLOUR_CHANNELS = 4


def check_scales(scales: ArrayLike, max_scale: int) -> tuple[Array, Array]:
    """Return the sorted unique scales, clipped to `max_scale`, and each scale's index in them."""
    values = np.atleast_1d(scales)
    if (
        values.ndim != 1
        or values.size == 0
        or values.dtype.kind not in "uif"
        or not (np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all()
    ):
        raise ValueError(f"scales must be one or more non-negative integers; got {scales!r}")
    unique_scales, scale_indices = np.unique(values.astype(np.float64), return_inverse=True)
    return np.minimum(unique_scales, max_scale).astype(np.intp), scale_indices


def check_image_or_signal(image: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array | None]:
    """Like `check_masked_image`, but also accept a 1-D signal, as an image of one row."""
    if np.ndim(image) == 1:
        image = np.atleast_2d(image)
        mask = None if mask is None else np.atleast_2d(mask)
    return check_masked_image(image, mask)


def check_nd_image(image: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array | None]:
    """Like `check_image_or_signal`, but also accept an array of more than two dimensions."""
    if _is_pillow_image(image) or np.ndim(image) <= 2:
        return check_image_or_signal(image, mask)
    volume = np.asanyarray(image)
    shape = volume.shape
    if not 0 < volume.size <= MAX_PIXELS:
        raise ValueError(f"image must have 1 to {MAX_PIXELS:,} voxels; got shape {shape}")
    if mask is not None:
        if np.shape(mask) != shape:
            raise ValueError(f"mask must have the image's shape, {shape}; got {np.shape(mask)}")
        mask = np.reshape(mask, (-1, shape[-1]))
    pixels, valid_mask = check_masked_image(volume.reshape(-1, shape[-1]), mask)
    return pixels.reshape(shape), None if valid_mask is None else valid_mask.reshape(shape)


def check_channel_axis(image: ArrayLike, channel_axis: ChannelAxis) -> int | None:
    """Return the non-negative channel axis of a signal, an image or a volume, or None if grey."""
    is_grey = channel_axis in ("auto", None)
    if _is_pillow_image(image):
        if is_grey:
            return None
        raise ValueError(
            f"channel_axis must be None for a Pillow image, which is read as grey; "
            f"got {channel_axis!r} (convert the image with numpy.asarray)"
        )
    shape = np.shape(image)
    if not 1 <= len(shape) - (not is_grey) <= 3 or 0 in shape:
        raise ValueError(
            "image must be a non-empty array with 1 to 3 axes besides channel_axis; "
            f"got shape {shape} and channel_axis={channel_axis!r}"
        )
    if channel_axis == "auto" and len(shape) == 3 and shape[-1] <= _MAX_COLOUR_CHANNELS:
        raise ValueError(
            f"channel_axis must be given for an image of shape {shape}: "
            "-1 for a colour image, or None for a volume"
        )
    if channel_axis is None or channel_axis == "auto":
        return None
    if isinstance(channel_axis, bool) or channel_axis not in range(-len(shape), len(shape)):
        raise ValueError(
            f"channel_axis must be None or an axis of shape {shape}; got {channel_axis!r}"
        )
    return int(channel_axis) % len(shape)


def split_channels(image: ArrayLike, axis: int) -> Array:
    """Return a view of `image` whose first axis is `axis`. A masked array keeps its mask."""
    return np.moveaxis(np.asanyarray(image), axis, 0)


def build_output_stack(
    stack: Array, image: ArrayLike, valid_mask: Array | None, scale_indices: Array | None = None
) -> Array:
    """Give a stack the caller's order of scales, and the shape and mask of `image`."""
    if scale_indices is not None and not np.array_equal(scale_indices, np.arange(len(stack))):
        stack = stack[scale_indices]
    if valid_mask is not None:
        invalid_mask = np.broadcast_to(~valid_mask, stack.shape).copy()
        stack = np.ma.array(stack * valid_mask, mask=invalid_mask)
    return stack[:, 0] if np.ndim(image) == 1 else stack
