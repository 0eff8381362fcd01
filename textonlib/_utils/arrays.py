"""Validation, allocation and tiling of grey-level image arrays."""

import math
from collections.abc import Callable, Collection, Iterator
from ctypes import addressof, c_char
from difflib import get_close_matches
from functools import reduce
from importlib import import_module
from itertools import pairwise
from types import EllipsisType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
#: An index into the last two axes of an array.
TileIndex = tuple[EllipsisType, slice, slice]

#: Admits a 200-megapixel photograph, and keeps pixel counts and indices within int32.
MAX_PIXELS = 250_000_000
#: A difference or response below this, in standard deviations of the image, is treated as zero.
ZERO_TOLERANCE = 1e-10
_CACHE_LINE_BYTES = 64
#: Replacements for the dtypes that kernels do not accept: bool, float16 and long double.
_KERNEL_DTYPES = {"?": "u1", "e": "f4", "g": "f8"}


def check_size(height: int, width: int) -> None:
    """Raise ValueError if an image has more than `MAX_PIXELS` pixels."""
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"image has {height}×{width} pixels and the limit is {MAX_PIXELS:,}; crop or resize it"
        )


def check_choice(parameter: str, value: object, choices: Collection[str]) -> None:
    """Raise ValueError, suggesting the closest match, if `value` is not in `choices`."""
    if value not in choices:
        matches = get_close_matches(str(value), list(choices), 1)
        hint = f" (did you mean {matches[0]!r}?)" if matches else ""
        raise ValueError(f"unknown {parameter} {value!r}{hint}; choose from {', '.join(choices)}")


def check_masked_image(
    image: ArrayLike, mask: ArrayLike | None = None, min_size: int = 1
) -> tuple[Array, Array | None]:
    """Validate a grey-level image, and find its valid pixels.

    A pixel is invalid if `mask` is zero there, if `image` is a masked array that masks it, or if
    it is NaN. A Pillow image is converted to grey as `textonlib.read_image` converts a file.

    Returns
    -------
    pixels : (H, W) array
        Finite, contiguous and in native byte order. Invalid pixels get the minimum valid value.
    valid_mask : (H, W) bool array, or None if every pixel is valid
    """
    if _is_pillow_image(image):
        image = _import_io().load_image(image)
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif":
        raise ValueError(
            f"image must be an array of real numbers; got dtype {pixels.dtype} "
            "(read files with textonlib.read_image)"
        )
    if pixels.ndim != 2:
        raise ValueError(
            f"image must be a 2-D array of grey levels; got shape {pixels.shape} "
            "(convert an (H, W, bands) array with textonlib.to_grey)"
        )
    if min(pixels.shape) < min_size:
        raise ValueError(
            f"image must have at least {min_size}×{min_size} pixels; "
            f"got {pixels.shape[0]}×{pixels.shape[1]}"
        )
    check_size(*pixels.shape)
    is_finite = pixels.dtype.kind != "f" or np.isfinite(pixels).all()
    invalid_masks = [] if is_finite else [np.isnan(pixels)]
    if mask is not None:
        invalid_masks.append(_invert_mask(mask, pixels.shape))
    if type(image) is not np.ndarray and np.ma.isMaskedArray(image):  # np.ma is slow to import.
        invalid_masks.append(np.ma.getmaskarray(image))
    valid_mask = None
    if any(map(np.any, invalid_masks)):
        invalid_mask = reduce(np.logical_or, invalid_masks)
        valid_mask = np.ascontiguousarray(~invalid_mask)
        valid_count = np.count_nonzero(valid_mask)
        if valid_count < min_size**2:
            raise ValueError(
                f"mask (or NaN) leaves {valid_count} pixels; "
                f"at least {min_size}×{min_size} are required"
            )
        pixels = pixels.copy()
        pixels[invalid_mask] = pixels[valid_mask].min()
    if not (is_finite or np.isfinite(pixels).all()):
        raise ValueError("image must have finite grey levels; got infinity")
    return to_native_array(pixels), valid_mask


def _is_pillow_image(image: object) -> bool:
    return hasattr(image, "getbands")  # An isinstance check would import Pillow.


def _import_io() -> ModuleType:
    """Import `textonlib.io` without making it a dependency for `compute_code_hash`.

    Every kernel depends on this module, but none on the readers, and cached features are keyed by
    the decoded pixels. An import statement would invalidate both caches whenever a reader changes.
    """
    return import_module("textonlib.io")


def _invert_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Validate a `mask` argument, and return a bool array that is True at invalid pixels."""
    if _is_pillow_image(mask):
        io = _import_io()
        source = io.MaskedSource(np.zeros(shape, np.uint8), mask)
        return np.ma.getmaskarray(io.load_image(source))
    values = np.asarray(np.ma.filled(mask, 0))
    if values.dtype.kind not in "buif" or values.shape != shape:
        raise ValueError(
            f"mask must be an array of the image's shape, {shape}, non-zero at valid pixels; "
            f"got shape {values.shape} and dtype {values.dtype}"
        )
    return (values == 0) | np.isnan(values) if values.dtype.kind == "f" else np.logical_not(values)


def to_native_array(pixels: Array) -> Array:
    """Return a contiguous, writeable array with a dtype and byte order that kernels accept."""
    dtype = _KERNEL_DTYPES.get(pixels.dtype.char)
    if dtype is None and pixels.dtype.isnative and pixels.flags.carray:
        return pixels
    return np.require(pixels, dtype or pixels.dtype.newbyteorder("="), ["C", "A", "W"])


def find_valid_windows(valid_mask: Array | None, window: int) -> Array | None:
    """Return which `window` × `window` patches contain only valid pixels; raise if none does."""
    if valid_mask is None:
        return None
    eroded = valid_mask
    size = 1
    while size < window:  # Each erosion doubles the size, at most.
        step = min(size, window - size)
        eroded = eroded[step:] & eroded[:-step]
        eroded = eroded[:, step:] & eroded[:, :-step]
        size += step
    if not eroded.any():
        raise ValueError(
            f"mask (or NaN) leaves no whole square of {window}×{window} valid pixels; "
            "this method requires at least one"
        )
    return eroded


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an uninitialised array that starts on a cache line, for fast vector loads."""
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    offset = -addressof(c_char.from_buffer(buffer.data)) % _CACHE_LINE_BYTES
    return np.ndarray(shape, dtype, buffer, offset)


def _split_axis(length: int, overlap: int, max_length: int) -> list[tuple[int, int]]:
    """Split `length` − `overlap` evenly into the fewest ranges of `max_length` − `overlap`."""
    tile_count = math.ceil((length - overlap) / (max_length - overlap))
    return list(pairwise((length - overlap) * i // tile_count for i in range(tile_count + 1)))


def iterate_tiles(image: Array, window: int, limit: int = 256) -> Iterator[tuple[TileIndex, Array]]:
    """Yield (index, tile) pairs such that each `window` × `window` patch is in exactly one tile.

    `limit` is the maximum tile size. The index selects the tile's patches in a map of all patches.
    """
    overlap = window - 1
    limit = max(limit, 2 * window)
    for top, bottom in _split_axis(image.shape[0], overlap, limit):
        for left, right in _split_axis(image.shape[1], overlap, limit):
            tile = np.ascontiguousarray(image[top : bottom + overlap, left : right + overlap])
            yield (..., slice(top, bottom), slice(left, right)), tile


def encode_by_tiles(
    image: Array, window: int, encode: Callable[[Array], Array], limit: int = 256
) -> Array:
    """Apply `encode` to each tile, and assemble the (n, H', W') maps of the whole image."""
    if max(image.shape) <= limit:
        return encode(np.ascontiguousarray(image))
    maps = np.empty(0)
    for index, tile in iterate_tiles(image, window, limit):
        tile_maps = encode(tile)
        if maps.size == 0:  # The first tile determines the map count and the dtype.
            height, width = np.subtract(image.shape, window - 1)
            maps = np.empty((len(tile_maps), height, width), tile_maps.dtype)
        maps[index] = tile_maps
    return maps
