"""Decode Pillow images, and the formats whose headers Pillow parses."""

import os
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from textonlib._utils.arrays import Array, check_size
from textonlib.io.decoded import DecodedImage, is_continuous
from textonlib.io.pixels import GDAL_NODATA_TAG, check_page_count, match_nodata


class FileFormat(NamedTuple):
    """A supported file format."""

    plugin: str  #: Pillow's module for it, without "ImagePlugin".
    name: str  #: Pillow's name for it.
    extensions: str
    codec: str = ""  #: The imagecodecs function for bit depths that Pillow truncates.


FORMATS = (
    FileFormat("Png", "PNG", "png apng", "png_decode"),
    FileFormat("Jpeg", "JPEG", "jpg jpeg jpe jfif jif jfi pjpeg pjp mpo"),
    FileFormat("Bmp", "BMP", "bmp"),
    FileFormat("Sun", "SUN", "ras sun"),
    FileFormat("Ppm", "PPM", "pbm pgm ppm pnm pfm"),
    FileFormat("Gif", "GIF", "gif"),
    FileFormat("WebP", "WEBP", "webp"),
    FileFormat("Jpeg2K", "JPEG2000", "jp2 j2k j2c jpc jpf jpx", "jpeg2k_decode"),
    FileFormat("Avif", "AVIF", "avif", "avif_decode"),
    FileFormat("Qoi", "QOI", "qoi"),
    FileFormat("Bmp", "DIB", "dib"),
    FileFormat("Pcx", "PCX", "pcx"),
    FileFormat("Tga", "TGA", "tga"),
)
#: What Pillow raises on malformed EXIF data, which leaves the pixels intact.
EXIF_ERRORS = (SyntaxError, ValueError, TypeError, OSError, struct.error)
_ORIENTATION_KEYS = {"exif", "Raw profile type exif", "XML:com.adobe.xmp"}
#: Values of the TIFF tag ExtraSamples.
_ASSOCIATED_ALPHA = 1
_UNASSOCIATED_ALPHA = 2


@cache
def _get_opener(file_format: FileFormat) -> tuple[Any, Callable[[bytes], bool | str] | None]:
    """Return a plugin's opener and signature test. This bypasses `Image.open`'s size limit."""
    import_module(f"PIL.{file_format.plugin}ImagePlugin")
    return Image.OPEN[file_format.name]


def decode_with_pillow(file: BinaryIO, header: bytes, extension: str) -> DecodedImage | None:
    """Decode a file that starts with `header`; return None if it is in none of `FORMATS`."""
    for file_format in FORMATS:
        opener, accepts = _get_opener(file_format)
        if accepts is None and extension[1:] in file_format.extensions.split():  # No signature.
            break
        if accepts is not None and accepts(header) is True:
            break
    else:
        return None
    content = file.read() if file_format.codec or file_format.name == "WEBP" else b""
    file.seek(0)
    with opener(file, "") as image:
        check_size(image.height, image.width)
        if file_format.name != "JPEG":  # A camera JPEG's further frames are previews.
            check_page_count(getattr(image, "n_frames", 1))
        if file_format.codec and not _should_use_pillow(image):
            decoded = _split_alpha(getattr(imagecodecs, file_format.codec)(content))
            # To find a PNG's EXIF data, Pillow decodes the pixels.
            has_tags = image.info.keys() & _ORIENTATION_KEYS or b"eXIf" in content[-65536:]
            if image.format != "PNG" or has_tags:
                decoded = decoded.apply_orientation(_read_orientation(image))
        else:
            decoded = _decode_samples(image)
        return replace(decoded, is_lossy=_is_lossy(image, content))


def decode_pillow_image(image: Image.Image) -> DecodedImage:
    """Decode a Pillow image of any mode."""
    content = b""
    if image.format in ("WEBP", "JPEG2000"):  # Pillow does not report which codec they use.
        with suppress(OSError):
            content = Path(os.fsdecode(getattr(image, "filename", ""))).read_bytes()
    return replace(_decode_samples(image), is_lossy=_is_lossy(image, content))


def _decode_samples(image: Image.Image) -> DecodedImage:
    """Decode the pixels with Pillow, and apply the EXIF orientation."""
    image.load()
    tiff_tags = getattr(image, "tag_v2", {})
    if image.mode in ("P", "PA"):
        decoded = _decode_palette_image(image)
    elif image.mode in ("F", "I") or image.mode.startswith("I;16"):
        samples = np.atleast_3d(np.asarray(image))
        if image.format == "PPM" and image.mode == "I":
            samples = samples.astype(np.uint16)
        decoded = DecodedImage(samples)
        if "transparency" in image.info:
            is_visible = samples[..., 0] != image.info["transparency"]
            decoded = replace(decoded, alpha=is_visible * np.uint16(65535))
    else:
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        samples = np.asarray(image if image.mode == mode else image.convert(mode))
        extra_samples = tiff_tags.get(ExifTags.Base.ExtraSamples, ())
        is_premultiplied = image.mode in ("La", "RGBa") or _ASSOCIATED_ALPHA in extra_samples
        decoded = replace(_split_alpha(samples), is_alpha_certain=is_premultiplied)
        is_straight = _UNASSOCIATED_ALPHA in extra_samples
        if is_straight and decoded.alpha is not None and is_continuous(decoded.alpha):
            decoded = DecodedImage(samples, has_data_bands=True)  # As in the TIFF decoder.
    if GDAL_NODATA_TAG in tiff_tags:
        nodata_mask = match_nodata(decoded.samples, tiff_tags[GDAL_NODATA_TAG])
        decoded = replace(decoded, nodata_mask=nodata_mask)
    return decoded.apply_orientation(_read_orientation(image))


def _decode_palette_image(image: Image.Image) -> DecodedImage:
    """Decode an image of mode P or PA to palette indices."""
    ramp = image.crop((0, 0, 256, 1))  # This keeps the palette and its transparency.
    ramp.frombytes(bytes(range(256)) if image.mode == "P" else np.arange(256, dtype="<u2").data)
    palette = np.asarray(ramp.convert("RGBA"))[0]
    samples = np.atleast_3d(np.asarray(image))
    alpha = None
    if image.has_transparency_data:
        alpha = samples[..., 1] if image.mode == "PA" else palette[:, 3][samples[..., 0]]
    return DecodedImage(samples[..., :1], palette[:, :3], alpha, is_alpha_certain=True)


def _split_alpha(samples: Array) -> DecodedImage:
    """Separate alpha, in a format where the last of 2 or 4 bands is alpha by definition."""
    samples = np.atleast_3d(samples)
    if samples.shape[2] in (2, 4):
        return DecodedImage(samples[..., :-1], alpha=samples[..., -1])
    return DecodedImage(samples, has_data_bands=samples.shape[2] > 4)


def _should_use_pillow(image: ImageFile.ImageFile) -> bool:
    """Return whether imagecodecs would expand the palette, leave CMYK or log a libpng warning."""
    if image.format == "PNG" and image.info.keys() & {"icc_profile", "interlace"}:
        return image.mode == "I;16" or "16" not in str(image.tile[0].args)
    return image.mode in ("P", "PA", "CMYK")


def _read_orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except EXIF_ERRORS:
        return 1


def _is_lossy(image: Image.Image, content: bytes) -> bool:
    """Return whether the codec is lossy. Without `content`, that is the format's usual codec."""
    if image.format == "WEBP":
        offset = 12
        while offset < len(content) and not content.startswith((b"VP8 ", b"VP8L"), offset):
            chunk_size = int.from_bytes(content[offset + 4 : offset + 8], "little")
            offset += 8 + chunk_size + chunk_size % 2
        return not content.startswith(b"VP8L", offset)
    if image.format == "JPEG2000":  # Byte 13 of the COD segment is 0 for the irreversible wavelet.
        offset = content.find(b"\xff\x52\0", content.find(b"\xff\x4f\xff\x51"))
        return content.startswith(b"\0", offset + 13)
    if image.format == "TIFF":
        return image.info.get("compression") in ("jpeg", "tiff_jpeg")
    return image.format in ("JPEG", "MPO", "AVIF")
