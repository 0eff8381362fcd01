"""Decode TIFF, whose pages may be images, bands, masks or previews."""

import logging
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile

from textonlib._utils.arrays import Array
from textonlib.io.decoded import DecodedImage, is_continuous, is_opaque
from textonlib.io.pixels import GDAL_NODATA_TAG, check_page_count, check_sample_count, match_nodata

_BAND_COUNTS = {
    "MINISBLACK": 1,
    "MINISWHITE": 1,
    "PALETTE": 1,
    "RGB": 3,
    "YCBCR": 3,
    "SEPARATED": 4,
}
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_LIBTIFF_COMPRESSIONS = (5, 8, 32773, 32946)  # LZW, Deflate and PackBits.
_MASK_PHOTOMETRIC = 4
_ORIENTATION_TAG = 274
#: In a smaller file, tifffile's overhead per strip is significant.
_SMALL_FILE_BYTES = 2**22
#: True while this thread parses a file for `decode_tiff`.
_is_decoding = ContextVar("is_decoding", default=False)


def _should_log_record(record: logging.LogRecord) -> bool:
    """Drop tifffile's warnings about GDAL_NODATA during our calls: `match_nodata` parses it."""
    return not (_is_decoding.get() and "GDAL_NODATA" in record.getMessage())


tifffile.logger().addFilter(_should_log_record)


def decode_tiff(file: BinaryIO) -> DecodedImage:
    """Decode the single image in a TIFF file."""
    token = _is_decoding.set(True)
    try:
        with tifffile.TiffFile(file) as tiff:
            return _decode_pages(tiff, file)
    finally:
        _is_decoding.reset(token)


def _decode_pages(tiff: tifffile.TiffFile, file: BinaryIO) -> DecodedImage:
    """Decode the largest page, with its no-data value, mask pages and orientation."""
    pages: list[Any] = list(tiff.pages)
    if not pages:
        raise ValueError("it is corrupt: it has no pages")
    pages += pages[0].pages or []  # The image may be a SubIFD of its thumbnail.
    mask_pages = [page for page in pages if page.is_mask or page.photometric == _MASK_PHOTOMETRIC]
    pages = [page for page in pages if page not in mask_pages] or mask_pages
    page = max(pages, key=lambda page: page.imagelength * page.imagewidth)
    check_sample_count(page.imagelength, page.imagewidth, page.samplesperpixel)
    if page.dtype is not None and page.dtype.kind == "c":
        raise ValueError("it contains complex numbers; save their magnitudes")
    data_end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
    if page.is_contiguous:  # Some writers overstate the byte count of uncompressed data.
        data_end = page.dataoffsets[0] + page.nbytes
    if data_end > tiff.filehandle.size:
        raise ValueError("it is truncated")
    page_count = sum(other.imagedepth for other in pages if not _is_preview(other, page))

    stored = _read_declared_axes(tiff, page, page_count)
    if stored is None:
        check_page_count(page_count)
        stored = _read_page(page, file)
        decoded = _interpret_samples(stored, page, tiff.is_imagej)
    else:
        decoded = DecodedImage(stored, has_data_bands=stored.shape[2] > 1)

    nodata_mask = None
    if GDAL_NODATA_TAG in page.tags:
        nodata_mask = match_nodata(stored, page.tags.valueof(GDAL_NODATA_TAG))
        nodata_mask = nodata_mask[..., : decoded.samples.shape[2]]
    for mask_page in mask_pages:
        if mask_page is not page and mask_page.shape == stored.shape[:2]:
            is_invalid = mask_page.asarray()[..., None] == 0
            nodata_mask = is_invalid if nodata_mask is None else nodata_mask | is_invalid
    is_lossy = page.compression in _JPEG_COMPRESSIONS
    decoded = replace(decoded, nodata_mask=nodata_mask, is_lossy=is_lossy)
    return decoded.apply_orientation(page.tags.valueof(_ORIENTATION_TAG, 1))


def _is_preview(other: Any, page: Any) -> bool:
    """Return whether `other` is a thumbnail or pyramid level of `page`; not all are flagged."""
    is_narrow = 2 * other.imagewidth <= page.imagewidth + 1
    is_short = 2 * other.imagelength <= page.imagelength + 1
    return other is not page and bool(other.is_reduced or (is_narrow and is_short))


def _read_declared_axes(tiff: tifffile.TiffFile, page: Any, page_count: int) -> Array | None:
    """Return (H, W, C) samples if ImageJ, OME or tifffile metadata overrides the page's layout."""
    has_axes = '"axes"' in page.description or '"truncated"' in page.description
    if not (has_axes or page.is_imagej or page.is_ome):
        return None
    series = next((series for series in tiff.series if series.keyframe == page), tiff.series[0])
    sizes = dict(zip(series.axes, series.shape, strict=True))
    axes = "".join(axis for axis in series.axes if sizes[axis] > 1 or axis in "YX")
    if axes.replace("C", "S") == page.axes and series.size == page.size:
        return None
    if sorted(axes.replace("S", "C")) not in (["X", "Y"], ["C", "X", "Y"]):
        plane_count = series.size // (sizes.get("Y", 1) * sizes.get("X", 1))
        raise ValueError(
            f"it has {plane_count} pages (axes {series.axes}, shape {series.shape}); "
            "only Y, X and one channel axis, C or S, are supported"
        )
    if any(series_page is None for series_page in series):  # tifffile would return zeros.
        raise ValueError("its metadata lists a band whose page or companion file is missing")
    if page_count > len(series):  # The other pages belong to other images.
        check_page_count(page_count)
    check_sample_count(sizes["Y"], sizes["X"], series.size // (sizes["Y"] * sizes["X"]))
    stored = series.asarray().reshape([sizes[axis] for axis in axes])
    return np.atleast_3d(stored.transpose([axes.index(axis) for axis in "YXCS" if axis in axes]))


def _read_page(page: Any, file: BinaryIO) -> Array:
    """Return a page's samples as (H, W, C)."""
    if _should_use_libtiff(page):
        file.seek(0)
        stored = imagecodecs.tiff_decode(file.read(), index=page.index)
        return np.reshape(stored, (page.imagelength, page.imagewidth, -1))
    stored = page.asarray(maxworkers=1)
    return np.moveaxis(stored, 0, -1) if page.axes.startswith("S") else np.atleast_3d(stored)


def _should_use_libtiff(page: Any) -> bool:
    """Return whether `page` has small compressed strips, which libtiff decodes faster."""
    return bool(
        page.parent.filehandle.size < _SMALL_FILE_BYTES
        and page.compression in _LIBTIFF_COMPRESSIONS
        and page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        and page.axes in ("YX", "YXS")
        and page.bitspersample in (8, 16)
        and not (page.is_subifd or page.is_tiled)
        and all(page.databytecounts)
    )


def _interpret_samples(stored: Array, page: Any, is_imagej: bool) -> DecodedImage:
    """Apply the PhotometricInterpretation and ExtraSamples tags to (H, W, C) samples."""
    photometric = getattr(page.photometric, "name", page.photometric)
    if photometric not in _BAND_COUNTS:
        raise ValueError(f"its colour space is {photometric}; save it as grey or RGB")
    colour = stored[..., : _BAND_COUNTS[photometric]]
    extra = stored[..., _BAND_COUNTS[photometric] :]
    maximum = 1 if stored.dtype.kind == "f" else 2 ** int(np.max(page.bitspersample)) - 1

    alpha = None
    is_premultiplied = False
    for index, meaning in enumerate(page.extrasamples[: extra.shape[2]]):
        band = extra[..., index]
        is_premultiplied = meaning == tifffile.EXTRASAMPLE.ASSOCALPHA
        # GDAL and tifffile tag a fourth band as unassociated alpha by default, whatever it holds.
        is_straight = meaning == tifffile.EXTRASAMPLE.UNASSALPHA and not is_continuous(band)
        if is_premultiplied or is_straight:
            alpha = band
            if index == extra.shape[2] - 1:  # Otherwise it stays, so that no band index shifts.
                extra = extra[..., :-1]
            break
    if alpha is not None and is_premultiplied:
        colour = _unpremultiply_colour(colour, alpha, maximum)
    if photometric == "RGB" and extra.shape[2] == 1 and alpha is None and is_opaque(extra[..., 0]):
        extra = extra[..., :0]

    palette = None
    if photometric == "YCBCR":
        if page.compression not in _JPEG_COMPRESSIONS or page.axes.startswith("S"):
            colour = _convert_ycbcr(colour, page.tags, maximum)  # Otherwise libjpeg has done it.
    elif photometric != "PALETTE":
        colour = _convert_colour(colour, photometric, maximum)
    elif not is_imagej:  # ImageJ's lookup table is for display; the samples are the measurement.
        palette = page.colormap.T  # 16-bit entries, which usually hold 8-bit colours.
        if not (palette % 256).any() or not (palette % 257).any():
            palette = palette >> 8
        palette = palette.astype(np.min_scalar_type(palette.max()))
        colour = colour.astype(np.min_scalar_type(maximum), copy=False)
    if extra.shape[2] == 0:
        return DecodedImage(colour, palette, alpha, is_alpha_certain=is_premultiplied)
    samples = np.dstack([colour if palette is None else palette[colour[..., 0]], extra])
    return DecodedImage(samples, alpha=alpha, has_data_bands=True, is_alpha_certain=True)


def _unpremultiply_colour(colour: Array, alpha: Array, maximum: int) -> Array:
    straight = colour * (maximum / np.where(alpha > 0, alpha, maximum).astype(float))[..., None]
    if colour.dtype.kind != "f":
        straight = np.rint(straight).clip(max=maximum)
    return np.asarray(straight, colour.dtype)


def _convert_ycbcr(ycbcr: Array, tags: tifffile.TiffTags, maximum: int) -> Array:
    """Convert to RGB with the file's range and coefficients. libtiff is up to 4 levels off."""
    if ycbcr.dtype.kind != "u":
        raise ValueError(f"it is YCbCr of {ycbcr.dtype}; save it as grey or RGB")
    centre = (maximum + 1) // 2
    full_range = (0, 1, maximum, 1, centre, 1, maximum, 1, centre, 1, maximum, 1)
    black, white = _read_rationals(tags, "ReferenceBlackWhite", full_range).reshape(3, 2).T
    weights = _read_rationals(tags, "YCbCrCoefficients", (299, 1000, 587, 1000, 114, 1000))
    scales = np.array([maximum, centre - 1, centre - 1]) / (white - black)
    luma, chroma_blue, chroma_red = np.moveaxis((ycbcr - black) * scales, 2, 0)
    red = luma + chroma_red * (2 - 2 * weights[0])
    blue = luma + chroma_blue * (2 - 2 * weights[2])
    green = (luma - weights[0] * red - weights[2] * blue) / weights[1]
    return np.asarray(np.rint(np.dstack([red, green, blue])).clip(0, maximum), ycbcr.dtype)


def _read_rationals(tags: tifffile.TiffTags, name: str, default: tuple[int, ...]) -> Array:
    values = np.array(tags.valueof(name, default), float)
    return values[::2] / values[1::2]


def _convert_colour(colour: Array, photometric: str, maximum: int) -> Array:
    """Convert CMYK to RGB and white-is-zero to black-is-zero; scale 1 to 7 bits to 8."""
    is_float = colour.dtype.kind == "f"
    if photometric == "SEPARATED":
        rgb = (maximum - colour[..., :3]) * (1 - colour[..., 3:] / np.float32(maximum))
        return np.asarray(rgb if is_float else np.rint(rgb), colour.dtype)
    if photometric == "MINISWHITE":
        colour = ~colour if colour.dtype.kind == "i" else maximum - colour
    if not is_float and maximum < 255:
        return np.asarray(colour * (255 // maximum), np.uint8)
    return colour
