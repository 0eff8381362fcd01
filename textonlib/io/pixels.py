"""Operations on pixel arrays: grey conversion, masks, size limits and resampling."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from textonlib._utils.arrays import MAX_PIXELS, Array, check_choice, check_size

#: ITU-R BT.601 luma, with the digits of MATLAB's rgb2gray, which made the grey CUReT images.
LUMA = (0.298936021293775, 0.587043074451121, 0.114020904255103)
CHANNELS = ("grey", "red", "green", "blue", "all")
#: One of `CHANNELS`, or a band index from 0.
Channel = str | int
GDAL_NODATA_TAG = 42113
_MAX_SAMPLES = 4 * MAX_PIXELS
#: Grey conversion works in blocks whose float64 temporaries fit in the CPU cache.
_BLOCK_PIXELS = 16_000


def check_channel(channel: Channel) -> None:
    """Reject a `channel` that is neither one of `CHANNELS` nor a band index."""
    if not str(channel).isdecimal():
        check_choice("channel", channel, CHANNELS)


def compute_luma(rgb: Array) -> Array:
    """Return the (H, W) luma of (H, W, 3) pixels, in their dtype. It is exact where R = G = B."""
    luma = np.empty(rgb.shape[:2], rgb.dtype)
    row_count = max(1, _BLOCK_PIXELS // rgb.shape[1])
    for start in range(0, len(rgb), row_count):
        rows = slice(start, start + row_count)
        if rgb.dtype == np.uint8:
            # No 8-bit colour is within 4e-6 of a rounding tie, so any summation order is exact.
            luma[rows] = (rgb[rows].reshape(-1, 3) @ np.array(LUMA) + 0.5).reshape(-1, rgb.shape[1])
            continue
        red, green, blue = np.moveaxis(rgb[rows], 2, 0).astype(np.float64, order="C")
        # G + w_R (R - G) + w_B (B - G), in place. No-data values may overflow.
        with np.errstate(invalid="ignore", over="ignore"):
            red -= green
            red *= LUMA[0]
            blue -= green
            blue *= LUMA[2]
            green += red
            green += blue
        luma[rows] = green if rgb.dtype.kind == "f" else np.floor(green + 0.5)
    return luma


def get_invalid_mask(image: ArrayLike) -> Array | None:
    """Return the (H, W) pixels that are masked in any band, or None if there are none."""
    mask = getattr(image, "mask", None) if isinstance(image, np.ndarray) else None
    if mask is None or not mask.any():
        return None
    return mask.any(axis=2) if mask.ndim == 3 else mask


def mask_pixels(image: Array, invalid_mask: Array | None) -> Array:
    """Add the (H, W) `invalid_mask` to every band's mask; if it is empty, return `image` itself."""
    if invalid_mask is None or not invalid_mask.any():
        return image
    mask = invalid_mask[..., None] if image.ndim == 3 else invalid_mask
    return np.ma.MaskedArray(np.asarray(image), np.ma.getmaskarray(image) | mask)


def match_nodata(stored: Array, tag_value: object) -> Array:
    """Return where `stored` equals GDAL_NODATA, with the tolerance of GDAL's ARE_REAL_EQUAL."""
    value = float(str(tag_value).replace(",", "."))
    if stored.dtype.kind != "f" or not np.isfinite(value):
        return np.asarray(stored == value)
    limit = float(np.finfo(stored.dtype).max)
    nodata = stored.dtype.type(np.clip(value, -limit, limit))
    # As in GDAL, the sum overflows near the limit, so that -3.4e38 matches the float32 minimum.
    with np.errstate(over="ignore"):
        tolerance = 2 * np.finfo(np.float32).eps * np.abs(stored + nodata)
        return np.asarray((stored == nodata) | (np.abs(stored - nodata) < tolerance))


def check_page_count(page_count: int) -> None:
    """Reject a file that contains several images."""
    if page_count != 1:
        raise ValueError(f"it has {page_count} pages; save each image as a separate file")


def check_sample_count(height: int, width: int, band_count: int) -> None:
    """Reject an image above the size limit, or with more samples than RGBA has at that limit."""
    check_size(height, width)
    if height * width * band_count > _MAX_SAMPLES:
        raise ValueError(
            f"the image has {height}×{width}×{band_count} values and the limit is "
            f"{_MAX_SAMPLES:,}; crop it, or save fewer bands"
        )


def resize_image(image: Array, height: int, width: int) -> Array:
    """Resample bicubically, with anti-aliasing; the result is float32 unless `image` is uint8.

    An output pixel is masked if it overlaps a masked input pixel. Masked values are not used.
    """
    if image.ndim == 3:
        bands = [resize_image(image[..., band], height, width) for band in range(image.shape[2])]
        return np.ma.dstack(bands) if np.ma.is_masked(image) else np.dstack(bands)

    def resample_band(band: Array, method: int = Image.Resampling.BICUBIC) -> Array:
        band = band if band.dtype == np.uint8 else band.astype(np.float32)
        return np.array(Image.fromarray(band).resize((width, height), method))

    invalid_mask = get_invalid_mask(image)
    if invalid_mask is None:
        return resample_band(np.asarray(image))
    weights = resample_band(~invalid_mask)
    sums = resample_band(np.where(invalid_mask, 0, np.asarray(image)).astype(np.float32))
    resized_mask = resample_band(invalid_mask, Image.Resampling.BOX) > 0
    result = np.divide(sums, weights, out=np.zeros_like(sums), where=~resized_mask)
    if image.dtype == np.uint8:
        result = np.rint(result).clip(0, 255).astype(np.uint8)
    return mask_pixels(result, resized_mask)
