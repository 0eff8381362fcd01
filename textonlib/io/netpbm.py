"""Decode PGM, PPM and PFM as stored. Pillow rescales or truncates them, and lacks colour PFM."""

import math
import re

import numpy as np

from textonlib._utils.arrays import check_size
from textonlib.io.decoded import DecodedImage

_FIELD = rb"(?:\s|#[^\r\n]*+)++([-+.\w]+)"
_HEADER = re.compile(rb"P([2356fF])" + 3 * _FIELD + rb"(?:#[^\r\n]*)?\s")


def decode_netpbm(content: bytes) -> DecodedImage | None:
    """Decode the content of a file; return None if it has no PGM, PPM or PFM header."""
    header = _HEADER.match(content)
    if header is None:
        return None
    variant, width, height, scale = header.groups()
    shape = (int(height), int(width), 3 if variant in b"36F" else 1)
    check_size(*shape[:2])
    dtype: np.dtype[np.number]
    if variant in b"fF":
        dtype = np.dtype("<f4" if float(scale) < 0 else ">f4")
    else:
        dtype = np.dtype(">u2" if int(scale) > 255 else "u1")
    sample_count = math.prod(shape)
    body = content[header.end() :]
    if variant in b"23":
        samples = np.fromstring(re.sub(rb"#.*", b"", body), dtype.newbyteorder("="), sep=" ")
    else:
        samples = np.frombuffer(body, dtype, len(body) // dtype.itemsize)
    if not 0 < sample_count <= samples.size:
        raise ValueError(f"it is truncated: {samples.size} of {sample_count} samples are present")
    samples = samples[:sample_count].reshape(shape)
    return DecodedImage(samples[::-1] if variant in b"fF" else samples)  # PFM is stored bottom-up.
