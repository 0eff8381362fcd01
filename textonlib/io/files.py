"""Detect the format of an image file, and call its decoder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from textonlib.io import jpeg, netpbm, pillow
from textonlib.io.decoded import DecodedImage

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
#: Enough bytes to contain every signature; DICOM's is the last.
_HEADER_SIZE = 132
#: The file extensions of the supported formats.
IMAGE_EXTENSIONS = frozenset(
    f".{name}"
    for names in ["tif tiff btf tf8 npy"] + [entry.extensions for entry in pillow.FORMATS]
    for name in names.split()
)
#: A description of each unsupported image format, by file extension.
UNSUPPORTED_FORMATS = {
    f".{name}": description
    for description, names in {
        "a HEIC image": "heic heif hif",
        "a DICOM file": "dcm dicom",
        "a camera's raw file": "dng cr2 cr3 nef arw orf rw2 raf pef",
        "a JPEG XL image": "jxl",
        "a Photoshop document": "psd",
        "a PDF document": "pdf",
        "a vector drawing": "svg eps",
        "an OpenEXR image": "exr",
        "a proprietary microscope file": "czi nd2 lif",
    }.items()
    for name in names.split()
}
#: The offset and the signatures of unsupported formats, for files with a wrong or no extension.
_UNSUPPORTED_SIGNATURES = {
    ".heic": (4, (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")),
    ".dcm": (128, (b"DICM",)),
    ".jxl": (0, (b"\xff\x0a", b"\0\0\0\x0cJXL ")),
    ".psd": (0, (b"8BPS",)),
    ".pdf": (0, (b"%PDF",)),
}


def get_extension(name: str) -> str:
    """Return the extension of a file name, in lower case and including the dot."""
    return name[name.rfind(".") :].lower()


def is_image_file(path: Path) -> bool:
    """Return whether `path` has an image extension, and is neither hidden nor a directory."""
    return (
        path.suffix.lower() in IMAGE_EXTENSIONS
        and not path.name.startswith(".")
        and not path.is_dir()
    )


def decode_file(path: str | os.PathLike[str]) -> DecodedImage:
    """Decode the single image in a file. A corrupt file may raise any exception."""
    extension = get_extension(os.fspath(path))
    with open(path, "rb") as file:  # noqa: PTH123 (a Path takes a tenth of a small image's time)
        header = file.read(_HEADER_SIZE)
        if len(header) < 4:
            raise ValueError("the file is truncated" if header else "the file is empty")
        for unsupported_extension, (offset, signatures) in _UNSUPPORTED_SIGNATURES.items():
            if header.startswith(signatures, offset) and b"avif" not in header:
                extension = unsupported_extension
                break
        else:
            file.seek(0)
            decoded = _dispatch_decoder(file, header, extension)
            if decoded is not None:
                return decoded
    if extension in UNSUPPORTED_FORMATS:
        description = UNSUPPORTED_FORMATS[extension]
        raise ValueError(f"it is {description}, which is not supported; convert it to PNG or TIFF")
    if header.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; download the image with git lfs pull")
    raise ValueError("it is corrupt or not an image")


def _dispatch_decoder(file: BinaryIO, header: bytes, extension: str) -> DecodedImage | None:
    """Call the decoder that matches `header`; return None if there is none."""
    # Many camera raw formats have a TIFF header.
    if header.startswith(_TIFF_SIGNATURES) and extension not in UNSUPPORTED_FORMATS:
        from textonlib.io.tiff import decode_tiff  # tifffile is slow to import.

        return decode_tiff(file)
    if header.startswith(b"\x93NUMPY"):
        # The memory map lets the size be checked before the samples are read.
        mapped = DecodedImage.from_array(np.asarray(np.load(file.name, mmap_mode="r")))
        return replace(mapped, samples=mapped.samples.copy())
    decoded = None
    if header.startswith(b"\xff\xd8\xff"):
        decoded = jpeg.decode_jpeg(file.read())
    elif header.startswith(b"P"):
        decoded = netpbm.decode_netpbm(file.read())
    file.seek(0)
    return decoded or pillow.decode_with_pillow(file, header, extension)
