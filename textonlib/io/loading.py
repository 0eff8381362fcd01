"""Load one image, from a file, an array or a Pillow image, with its mask."""

import os
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from textonlib._utils.arrays import Array
from textonlib.io import files, pillow
from textonlib.io.decoded import DecodedImage
from textonlib.io.masks import decode_mask
from textonlib.io.pixels import Channel, check_channel, mask_pixels

ImageLike: TypeAlias = (
    "ArrayLike | str | os.PathLike[str] | Image.Image | MaskedSource | DecodedImage"
)


@dataclass(frozen=True)
class MaskedSource:
    """An image with a mask, which is non-zero on its valid pixels."""

    image: ImageLike
    mask: ImageLike


def read_image(path: str | os.PathLike[str], *, channel: Channel = "grey") -> Array:
    """Read an image file at its stored bit depth, with its EXIF orientation applied.

    Parameters
    ----------
    path : path
        A file that holds one image: PNG, TIFF, JPEG, BMP, PGM, NumPy's ``.npy`` and others.
    channel : {"grey", "red", "green", "blue", "all"} or int
        The bands to return; see `to_grey`. A band index counts from 0, and alpha comes last.

    Returns
    -------
    ndarray of shape (H, W), or (H, W, bands) for "all"
        In the file's dtype. It is a masked array if some pixels are transparent, NaN or no-data.
        "all" omits alpha, unless most of its non-zero values are below its maximum: such a band
        may hold data.

    Raises
    ------
    ValueError
        If the file is corrupt, too large, in an unsupported format or holds several images, or
        if `channel` is undefined for its bands.
    """
    return load_image(path, channel)


def to_grey(image: ArrayLike, channel: Channel = "grey") -> Array:
    """Reduce an image to one band.

    Parameters
    ----------
    image : array_like of shape (H, W) or (H, W, bands), or PIL.Image.Image
        Three bands are RGB, not BGR. A second or fourth band that is opaque everywhere is ignored.
    channel : {"grey", "red", "green", "blue"} or int
        "grey" is 0.2989 R + 0.5870 G + 0.1140 B, rounded for integer dtypes; an int is an index.

    Returns
    -------
    ndarray of shape (H, W)
        In the dtype of `image`; a masked array if `image` has masked, NaN or transparent pixels.

    Examples
    --------
    >>> to_grey(np.array([[[255, 0, 0], [9, 9, 9]]], np.uint8))
    array([[76,  9]], dtype=uint8)
    """
    check_channel(channel)
    if channel == "all":
        raise ValueError('channel must be "grey", "red", "green", "blue" or an index; got "all"')
    if not isinstance(image, Image.Image) and np.ndim(image) == 2:
        return np.asanyarray(image)
    return load_image(image, channel)


def decode_image(image: ImageLike) -> DecodedImage:
    """Return the stored samples of a file, an array or a Pillow image."""
    if isinstance(image, DecodedImage):
        return image
    if isinstance(image, Image.Image):
        return pillow.decode_pillow_image(image)
    if isinstance(image, MaskedSource):
        return DecodedImage.from_array(load_image(image, "all"))
    if not isinstance(image, str | os.PathLike):
        return DecodedImage.from_array(image)
    try:
        return files.decode_file(image)
    except (FileNotFoundError, IsADirectoryError, PermissionError, MemoryError):
        raise
    except (ValueError, NotImplementedError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {image}: {error}") from error
    except Exception as error:  # Decoders raise many exception types on a corrupt file.
        raise ValueError(f"cannot read {image}: it is corrupt or truncated ({error})") from error


def load_image(image: ImageLike, channel: Channel = "grey") -> Array:
    """Return an image as `read_image` does, given a path, an array or a Pillow image."""
    check_channel(channel)
    if isinstance(image, MaskedSource):
        return apply_mask(load_image(image.image, channel), image.mask)
    decoded = decode_image(image)
    try:
        return decoded.select_channel(channel)
    except ValueError as error:
        if isinstance(image, str | os.PathLike):
            raise ValueError(f"cannot read {image}: {error}") from error
        raise


def apply_mask(image: Array, mask: ImageLike) -> Array:
    """Mask `image` where `mask` is 0 or unlabeled; if that is nowhere, return `image` itself."""
    title = f"the mask {mask}" if isinstance(mask, str | os.PathLike) else "the mask"
    decoded = decode_image(mask)
    height, width = decoded.samples.shape[:2]
    if (height, width) != image.shape[:2]:
        image_size = f"{image.shape[0]}×{image.shape[1]}"
        raise ValueError(f"{title} has {height}×{width} pixels, and the image {image_size}")
    try:
        valid_mask = decode_mask(decoded)
    except ValueError as error:
        raise ValueError(f"cannot use {title}: {error}") from error
    if not valid_mask.any():
        raise ValueError(
            f"{title} is empty, so no pixel is valid; if the masks mark defects and not the "
            "region to describe, omit them with exclude= instead of masks="
        )
    return mask_pixels(image, ~valid_mask)
