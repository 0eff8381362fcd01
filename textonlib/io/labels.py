"""Decode a label image or a mask to one integer code per pixel."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.io.decoded import DecodedImage

#: The label of a pixel: a number, or a colour such as "#ff0000".
LabelValue = int | str
#: The label value that means no class; None if there is none; or "auto".
Unlabeled = int | str | None

MAX_CLASSES = 255
#: The code of no-data and NaN.
NODATA = -(2**31)
#: The code of unpainted pixels: transparent, or unchanged in a copy of the image.
BLANK = NODATA + 1
#: Pascal VOC's void value and its 16-bit equivalent.
VOID_VALUES = (255, 65535)
#: Numbers below this are class indices, not grey levels.
SMALL_INDEX_LIMIT = 32
#: Labels may share this many grey levels with their image by chance.
_FEW_LEVELS = 8


@dataclass(frozen=True)
class LabelImage:
    """A decoded label image or mask.

    Attributes
    ----------
    codes : int32 ndarray of shape (H, W)
        Numbers, palette indices or 0xRRGGBB colours; or `NODATA` or `BLANK`.
    palette : uint8 ndarray of shape (N, 3), optional
    is_rgb : bool
        True if the codes are colours.
    is_overlay : bool
        True if the labels were painted on a copy of the image.
    """

    codes: Array
    palette: Array | None = None
    is_rgb: bool = False
    is_overlay: bool = False

    @cached_property
    def present_codes(self) -> Array:
        """The sorted distinct codes other than `NODATA` and `BLANK`."""
        flat_codes = self.codes.ravel()
        codes = np.union1d(flat_codes[:1], flat_codes[1:][flat_codes[1:] != flat_codes[:-1]])
        return np.asarray(codes[codes > BLANK])

    @cached_property
    def pixel_counts(self) -> Array:
        """The number of pixels of each present code."""
        return self.count_pixels(self.codes > BLANK)

    @cached_property
    def has_blank(self) -> bool:
        """Whether any pixel is `BLANK`."""
        return bool((self.codes == BLANK).any())

    def count_pixels(self, mask: Array) -> Array:
        """Return the number of pixels of each present code within the (H, W) `mask`."""
        codes = np.sort(self.codes[mask])
        ends = np.searchsorted(codes, self.present_codes, "right")
        return np.asarray(ends - np.searchsorted(codes, self.present_codes))

    def get_vectors(self, codes: Array) -> Array:
        """Return (N, 3) RGB colours or (N, 1) numbers as floats; NaN for `NODATA` and `BLANK`."""
        vectors = codes[:, None]
        if self.is_rgb:
            vectors = codes[:, None] >> np.array([16, 8, 0]) & 255
        elif self.palette is not None:
            vectors = self.palette.take(codes, axis=0, mode="clip")
        return np.where(codes[:, None] > BLANK, vectors, np.nan)

    def get_value(self, code: int) -> LabelValue:
        """Return the label value by which users refer to `code`."""
        return f"#{code:06x}" if self.is_rgb else code

    def get_colour(self, code: int) -> str:
        """Return the colour of `code` as "#rrggbb", or "" if it is a plain number."""
        if self.palette is not None:
            return "#" + self.palette[code].tobytes().hex()
        return f"#{code:06x}" if self.is_rgb else ""


def decode_labels(decoded: DecodedImage, image: Array | None = None) -> LabelImage:
    """Convert the samples of a label image or mask to codes.

    `image`, of shape (H, W, bands), is the image on a copy of which the labels may be painted.
    """
    samples, alpha = _split_bands(decoded)
    nodata_mask = np.isnan(samples).any(axis=2)
    if decoded.nodata_mask is not None:
        nodata_mask |= decoded.nodata_mask.all(axis=2)  # A colour may equal no-data in one band.
    is_blank = np.zeros_like(nodata_mask) if alpha is None else alpha == 0
    samples = np.where((nodata_mask | is_blank)[..., None], samples.dtype.type(0), samples)
    palette = _convert_palette(decoded.palette, samples)
    is_overlay = False
    if image is not None and image.shape[2] in (1, 3):
        colours = samples if palette is None else palette[samples[..., 0]]
        is_unchanged = _find_unchanged_pixels(colours, image)
        is_overlay = bool(is_unchanged.any())
        is_blank |= is_unchanged
        samples[is_unchanged] = 0
    is_rgb = bool((samples[..., 1:] != samples[..., :1]).any())
    codes = _pack_colours(samples) if is_rgb else _convert_numbers(samples[..., 0])
    codes[is_blank] = BLANK
    codes[nodata_mask] = NODATA
    labels = LabelImage(codes, palette, is_rgb, is_overlay)
    return labels if alpha is None else _restore_colours(labels, alpha)


def _split_bands(decoded: DecodedImage) -> tuple[Array, Array | None]:
    """Return the (H, W, 1 or 3) samples, and alpha unless it is absent or all-zero padding."""
    samples = decoded.samples
    alpha = decoded.alpha
    band_count = samples.shape[2]
    if band_count == 4 and alpha is None:  # An RGBA array.
        alpha = samples[..., 3]
        samples = samples[..., :3]
    is_one_hot = False
    if samples.shape[2] == 3:
        bands = samples if alpha is None else np.dstack([samples, alpha])
        is_binary = samples.dtype.kind != "f" and bands.max() == 1
        if is_binary or (alpha is not None and np.count_nonzero(bands, axis=2).max() == 1):
            is_one_hot = bands.any(axis=(0, 1)).sum() > 1
    if is_one_hot or samples.shape[2] not in (1, 3):
        raise ValueError(
            f"it has {band_count} bands, but one number or RGB colour per pixel is required; "
            "convert one-hot labels with argmax(axis=-1)"
        )
    return samples, alpha if alpha is not None and alpha.any() else None


def _convert_palette(palette: Array | None, indices: Array) -> Array | None:
    """Return the palette in 8 bits, or None if it shows each used index as that grey level."""
    if palette is None:
        return None
    palette = (palette if palette.dtype == np.uint8 else palette >> 8).astype(np.uint8)
    is_grey_level = (palette == np.arange(len(palette))[:, None]).all(axis=1)
    return None if is_grey_level[indices].all() else palette


def _find_unchanged_pixels(colours: Array, image: Array) -> Array:
    """Return the pixels where `colours` equals `image`; none unless it is a copy of `image`."""
    band = colours[..., 0]
    is_edge = band[:, 1:] != band[:, :-1]
    edge_levels = band[:, 1:][is_edge]
    copied_levels = edge_levels[edge_levels == np.asarray(image)[:, 1:, 0][is_edge]]
    if 2 * len(copied_levels) <= len(edge_levels) or len(np.unique(copied_levels)) <= _FEW_LEVELS:
        return np.zeros(band.shape, bool)
    return np.asarray((colours == np.asarray(image)).all(axis=2))


def _pack_colours(colours: Array) -> Array:
    """Convert (H, W, 3) colours of any bit depth to 0xRRGGBB codes."""
    maximum = colours.max()
    if maximum > 255 or colours.dtype.kind == "f":
        white_level = 255 if maximum > 1 else 1
        colours = np.rint(colours * (255 / (65535 if maximum > 255 else white_level)))
    red, green, blue = np.moveaxis(colours, 2, 0).astype(np.int32, order="C")
    return np.asarray(red << 16 | green << 8 | blue)


def _convert_numbers(numbers: Array) -> Array:
    """Validate label numbers, and convert them to int32 codes."""
    if numbers.dtype.kind == "f" and (numbers != np.rint(numbers)).any():
        raise ValueError("its values must be whole numbers")
    if numbers.max().item() >= 2**31:
        raise ValueError(f"its values must be below 2**31; got {numbers.max()}")
    if numbers.min().item() <= BLANK:  # Such as the float32 minimum, a common fill value.
        numbers = np.maximum(numbers, np.float64(NODATA))
    return numbers.astype(np.int32)


def _restore_colours(labels: LabelImage, alpha: Array) -> LabelImage:
    """Undo the rounding that premultiplied alpha leaves in the colours of soft edges."""
    codes = labels.present_codes
    if labels.palette is not None or (codes < SMALL_INDEX_LIMIT).all() or alpha.dtype != np.uint8:
        return labels
    is_painted = labels.codes > BLANK
    pixel_alpha = alpha[is_painted]
    if np.ptp(pixel_alpha) == 0 or len(codes) > 16 * MAX_CLASSES:  # Hard edges, or a photograph.
        return labels
    positions = np.searchsorted(codes, labels.codes[is_painted])
    opacities = np.zeros(len(codes))
    np.maximum.at(opacities, positions, pixel_alpha)
    tolerances = np.where(opacities < 255, 3 * 255 / opacities, 0)
    vectors = labels.get_vectors(codes)
    restored_codes = np.full(len(codes), BLANK)
    for index in np.lexsort((-labels.pixel_counts, -opacities)):
        if restored_codes[index] == BLANK:
            is_near = np.abs(vectors - vectors[index]).max(axis=1) <= tolerances
            restored_codes[is_near & (restored_codes == BLANK)] = codes[index]
    is_faint = pixel_alpha < alpha.max() // 16  # Too coarsely rounded to tell classes apart.
    pixel_codes = labels.codes.copy()
    pixel_codes[is_painted] = np.where(is_faint, BLANK, restored_codes[positions])
    return replace(labels, codes=pixel_codes)


def parse_label_value(text: str) -> LabelValue:
    """Return `text` as an integer or a lower-case "#rrggbb" colour, or else unchanged."""
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    return text.lower() if re.fullmatch(r"#[0-9a-fA-F]{6}", text) else text


def parse_unlabeled(unlabeled: object) -> Unlabeled:
    """Validate `unlabeled`, given as a Python value or as the text of ``--unlabeled``."""
    if isinstance(unlabeled, Integral):
        return int(unlabeled)
    text = str(unlabeled).lower()
    if text == "none":
        return None
    if not re.fullmatch(r"auto|-?\d+|#[0-9a-f]{6}", text):
        raise ValueError(
            f'unlabeled must be an integer, a "#rrggbb" colour, None or "auto"; got {unlabeled!r}'
        )
    return parse_label_value(text)
