"""Decide which pixels a mask image marks as valid."""

from dataclasses import replace

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.io.decoded import DecodedImage
from textonlib.io.labels import BLANK, SMALL_INDEX_LIMIT, VOID_VALUES, decode_labels


def _quantize_samples(decoded: DecodedImage) -> DecodedImage:
    """Replace codec noise with the mask's two levels, and fractions with positive integers."""
    samples = decoded.samples
    if decoded.is_lossy:
        levels = samples.max(axis=2, keepdims=True)
        if levels.min() > levels.max() // 2 and np.ptp(levels) > levels.max() // 8:
            return decoded  # Several levels and no background.
        return replace(decoded, samples=levels > levels.max() // 2)
    if samples.dtype.kind == "f" and (np.nan_to_num(samples) % 1).any():
        return replace(decoded, samples=np.ceil(samples * (255 / np.nanmax(np.abs(samples)))))
    return decoded


def decode_mask(decoded: DecodedImage) -> Array:
    """Return the (H, W) boolean mask of the pixels that are neither 0 nor unlabeled."""
    labels = decode_labels(_quantize_samples(decoded))
    codes = labels.present_codes
    is_black = np.asarray(~labels.get_vectors(codes).any(axis=1))
    if labels.has_blank and (len(codes) == 1 or labels.palette is not None):
        return labels.codes > BLANK  # Paint on a transparent layer, even if it is black.
    if labels.has_blank and labels.is_rgb and is_black.any():
        raise ValueError(
            "it has transparent, black and coloured pixels, so black may be paint or background; "
            "use only one of transparency and black for the pixels to mask"
        )
    if 0 in codes and is_black.any() and not is_black[codes == 0].any():
        raise ValueError(
            f"its palette shows index 0 as {labels.get_colour(0)} and index {codes[is_black][0]} "
            "as black, so either may be the background; save it in greyscale, with 0 to mask"
        )
    valid_mask: Array = labels.codes > 0
    if labels.palette is not None and 0 not in codes:
        valid_mask &= ~np.isin(labels.codes, codes[is_black])
    if len(codes) > 1 and valid_mask.all():
        values = ", ".join(str(labels.get_value(code)) for code in codes[:2].tolist())
        raise ValueError(
            f"it has several values ({values}) but no 0, so it masks nothing; "
            "set the pixels to mask to 0, black or transparent"
        )
    void_code = codes[-1] if len(codes) else 0
    indices = codes[:-1][codes[:-1] > 0]
    has_indices = len(indices) > 0 and indices.max() < SMALL_INDEX_LIMIT
    if has_indices and void_code in VOID_VALUES and not labels.is_rgb:
        from textonlib.io.antialiasing import find_solid_codes  # This imports SciPy.

        if find_solid_codes(labels)[np.isin(codes, indices)].any():  # Not a faint soft edge.
            valid_mask &= labels.codes != void_code
    return valid_mask
