"""Convert image files and objects to arrays, with masks of their invalid pixels."""

from textonlib.io.decoded import DecodedImage
from textonlib.io.files import IMAGE_EXTENSIONS, is_image_file
from textonlib.io.loading import (
    ImageLike,
    MaskedSource,
    decode_image,
    load_image,
    read_image,
    to_grey,
)
from textonlib.io.pixels import CHANNELS, LUMA, Channel, check_channel, resize_image
from textonlib.io.sequence import ImageSequence, as_image_sequence, compute_digest

__all__ = [
    "CHANNELS",
    "IMAGE_EXTENSIONS",
    "LUMA",
    "Channel",
    "DecodedImage",
    "ImageLike",
    "ImageSequence",
    "MaskedSource",
    "as_image_sequence",
    "check_channel",
    "compute_digest",
    "decode_image",
    "is_image_file",
    "load_image",
    "read_image",
    "resize_image",
    "to_grey",
]
