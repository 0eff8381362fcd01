"""Decode JPEG with libjpeg. Pillow is slower, and rejects 12-bit and very large images."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from textonlib._utils.arrays import check_size
from textonlib.io.decoded import DecodedImage
from textonlib.io.pillow import EXIF_ERRORS

_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.S)
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_MARKER = 0xE1
_SCAN_MARKER = 0xDA


def decode_jpeg(content: bytes) -> DecodedImage | None:
    """Decode grey or RGB; return None for CMYK, or a truncated file, which libjpeg would pad."""
    band_count = 0
    orientation = None
    for marker, start, end in _iterate_segments(content):
        if marker in _FRAME_MARKERS:
            height, width, band_count = struct.unpack_from(">HHB", content, start + 1)
            check_size(height, width)
        elif marker == _EXIF_MARKER and content.startswith(b"Exif\0\0", start) and not orientation:
            with suppress(*EXIF_ERRORS):
                exif = Image.Exif()
                exif.load(content[start:end])
                orientation = exif.get(ExifTags.Base.Orientation)
        elif marker == _SCAN_MARKER:
            if band_count not in (1, 3) or content.rfind(b"\xff\xd9", end) < 0:
                break
            colour_space = "RGB" if band_count == 3 else "GRAY"
            samples = np.atleast_3d(imagecodecs.jpeg8_decode(content, outcolorspace=colour_space))
            return DecodedImage(samples, is_lossy=True).apply_orientation(orientation or 1)
    return None


def _iterate_segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each segment's marker, and the start and end offsets of its body."""
    end = 2
    while match := _MARKER.search(content, end):
        end = match.start(2) + max(2, int.from_bytes(match[2]))
        yield match[1][0], match.end(), end
