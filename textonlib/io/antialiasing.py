"""Separate the classes of a label image from the blends that anti-aliasing leaves between them."""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import ndimage

from textonlib._utils.arrays import Array
from textonlib.io.labels import (
    BLANK,
    MAX_CLASSES,
    NODATA,
    SMALL_INDEX_LIMIT,
    VOID_VALUES,
    LabelImage,
)

#: Values that differ by less than this fraction of the image's contrast may be shades of one class.
_SHADE_TOLERANCE = 1 / 8
#: The number of pixels from which a thin region may be a stroke.
_STROKE_PIXEL_COUNT = 16
#: The size of a window that extends across an edge from its Lanczos ringing.
_EDGE_SIZE = 9
#: In a label image, at least this fraction of the pixels equal the pixel above them.
_MIN_FLAT_FRACTION = 0.3


def resolve_blends(labels: LabelImage, declared_codes: Collection[int]) -> dict[int, int]:
    """Map each code of `labels` to the code of its class, omitting blends that stay unlabeled.

    `declared_codes` are named by the caller, and so are never blends. The map is the identity for
    a hard-edged image. With two classes, a blend maps to the nearer one. A value that may be
    either a blend or a class raises ValueError.
    """
    codes = labels.present_codes
    has_many_codes = len(codes) > SMALL_INDEX_LIMIT
    if has_many_codes and np.mean(labels.codes[1:] == labels.codes[:-1]) < _MIN_FLAT_FRACTION:
        raise ValueError("it looks like a photograph; classes must be painted in flat colours")
    identity = {code: code for code in codes.tolist()}
    if len(codes) < 2:
        return identity
    is_declared = np.isin(codes, [*declared_codes])
    ramp_mask, gradient_mask = _find_ramps(labels)
    is_blend = _has_majority(labels, ramp_mask)
    if labels.has_blank:  # Resampling a transparent layer leaves ringing, but no ramps.
        is_thin = ~find_solid_codes(labels)
        distances = _measure_distances(labels, codes[~is_thin].tolist())
        is_blend |= is_thin & (distances <= _get_tolerance(labels)).any(axis=1)
    is_blend &= ~is_declared
    if not is_blend.any():
        return identity

    is_plateau = ~_has_majority(labels, ramp_mask | gradient_mask)
    is_solid = is_declared | (is_plateau & find_solid_codes(labels))
    indices = np.setdiff1d(codes[is_solid], [0, *VOID_VALUES])
    has_indices = not labels.is_rgb and len(indices) > 0 and indices.max() < SMALL_INDEX_LIMIT
    has_palette = labels.palette is not None
    has_few_blends = is_blend.sum() < is_solid.sum()  # As from thin classes between others.
    if has_few_blends and (has_indices or has_palette):
        return identity
    if has_few_blends or (has_indices and not has_palette):
        raise _build_ambiguity_error(labels, labels.pixel_counts * is_blend)

    classes = _select_classes(labels, is_solid, is_plateau, is_declared)
    if np.isin(classes, codes).all():
        _check_strokes(labels, classes, ramp_mask)
    if len(classes) == 2 and not labels.has_blank:
        nearest_classes = np.take(classes, _measure_distances(labels, classes).argmin(axis=1))
        return dict(zip(identity, nearest_classes.tolist(), strict=True))
    return {code: code for code in classes}


def remove_ramps(labels: LabelImage) -> LabelImage:
    """Return `labels` with `NODATA` on its soft edges, where a blend may equal a third class."""
    ramp_mask, _ = _find_ramps(labels)
    return replace(labels, codes=np.where(ramp_mask, NODATA, labels.codes))


def find_solid_codes(labels: LabelImage, size: int = 3) -> Array:
    """Return whether each present code fills some square of `size` × `size` pixels."""
    maxima = ndimage.maximum_filter(labels.codes, size)
    return labels.count_pixels(maxima == ndimage.minimum_filter(labels.codes, size)) > 0


def _find_ramps(labels: LabelImage) -> tuple[Array, Array]:
    """Return (H, W) masks of the runs, in rows or columns, that lie between their neighbours.

    The first has the runs of at most 2 pixels; the second, those under 4 levels from both sides.
    """
    ramp_mask = np.zeros(labels.codes.shape, bool)
    gradient_mask = np.zeros(labels.codes.shape, bool)
    tolerance = _get_tolerance(labels)
    for axes in (0, 1), (1, 0):
        lines = labels.codes.transpose(axes)
        is_start = np.ones(lines.shape, bool)
        is_start[:, 1:] = lines[:, 1:] != lines[:, :-1]
        starts = np.flatnonzero(is_start)
        lengths = np.diff(starts, append=lines.size)
        runs = lines[is_start]
        is_inner = (starts % lines.shape[1] > 0) & ((starts + lengths) % lines.shape[1] > 0)
        is_inner &= np.roll(runs, 1) != np.roll(runs, -1)
        vectors = labels.get_vectors(runs)
        step_in = vectors - np.roll(vectors, 1, axis=0)
        step_out = np.roll(step_in, -1, axis=0)
        size_in = np.linalg.norm(step_in, axis=1)
        size_out = np.roll(size_in, -1)
        # Rounding and a third colour at a junction bend a ramp slightly.
        is_between = size_in + size_out <= 1.05 * np.linalg.norm(step_in + step_out, axis=1)
        # Beside blank pixels, a blend is a shade of the paint; over a photograph, any colour.
        is_shade = labels.is_overlay | (np.fmin(size_in, size_out) <= tolerance)
        is_between |= is_shade & ((np.roll(runs, 1) == BLANK) | (np.roll(runs, -1) == BLANK))
        is_between &= is_inner
        is_thin = is_between & (lengths <= 2)
        is_gradual = is_between & (np.maximum(size_in, size_out) < 4)
        is_gradual &= lengths <= 3 * np.maximum(np.roll(lengths, 1), np.roll(lengths, -1))
        ramp_mask |= np.repeat(is_thin, lengths).reshape(lines.shape).transpose(axes)
        gradient_mask |= np.repeat(is_gradual, lengths).reshape(lines.shape).transpose(axes)
    return ramp_mask, gradient_mask


def _has_majority(labels: LabelImage, mask: Array) -> Array:
    """Return whether `mask` covers most of the pixels of each present code."""
    return 2 * labels.count_pixels(mask) > labels.pixel_counts


def _get_tolerance(labels: LabelImage) -> float:
    vectors = labels.get_vectors(labels.present_codes)
    contrast = vectors.max(axis=0) if labels.has_blank else np.ptp(vectors, axis=0)
    return _SHADE_TOLERANCE * float(np.linalg.norm(contrast))


def _measure_distances(labels: LabelImage, classes: list[int]) -> Array:
    """Return the (present codes, classes) Euclidean distances between colours or numbers."""
    vectors = labels.get_vectors(labels.present_codes)
    return np.linalg.norm(vectors[:, None] - labels.get_vectors(np.array(classes, int)), axis=2)


def _find_mixtures(labels: LabelImage, classes: list[int]) -> Array:
    """Return whether each present code is within the tolerance of a mixture of two `classes`."""
    vectors = labels.get_vectors(labels.present_codes)
    distances = _measure_distances(labels, classes).min(axis=1, initial=np.inf)
    for start, end in combinations(labels.get_vectors(np.array(classes, int)), 2):
        direction = end - start
        weights = np.clip((vectors - start) @ direction / max(direction @ direction, 1), 0, 1)
        residuals = vectors - start - weights[:, None] * direction
        distances = np.minimum(distances, np.linalg.norm(residuals, axis=1))
    return np.asarray(distances <= _get_tolerance(labels))


def _select_classes(
    labels: LabelImage, is_solid: Array, is_plateau: Array, is_declared: Array
) -> list[int]:
    """Return the solid codes, and those of thin strokes whose colour is no mixture of them."""
    codes = labels.present_codes
    classes: list[int] = codes[is_solid].tolist()
    if classes == [0] and not labels.is_rgb and labels.palette is None:
        is_speck = 127 < codes.max() < 255 and np.mean(labels.codes > 0) < 0.01
        if codes.max() == 255 or is_speck:
            return [0, 255]  # A soft mask whose regions are too thin to be solid.
    is_stroke = is_plateau & (labels.pixel_counts >= _STROKE_PIXEL_COUNT)
    is_stroke &= find_solid_codes(labels, 2)
    if not labels.is_overlay and len(classes) <= MAX_CLASSES:
        for index in np.argsort(-labels.pixel_counts)[:MAX_CLASSES]:
            if is_stroke[index] and not _find_mixtures(labels, classes)[index]:
                classes.append(int(codes[index]))
    if not 1 <= len(classes) <= MAX_CLASSES:
        raise _build_ambiguity_error(labels, labels.pixel_counts * ~is_solid)
    near_counts = (_measure_distances(labels, classes) <= _get_tolerance(labels)).sum(axis=1)
    is_ambiguous = (near_counts > 1) & np.isin(codes, classes) & ~is_declared
    is_ambiguous |= (near_counts == 0) & is_stroke  # In the colour of a blend.
    is_ambiguous[labels.pixel_counts.argmax()] = False
    if is_ambiguous.any():
        raise _build_ambiguity_error(labels, labels.pixel_counts * is_ambiguous)
    return classes


def _check_strokes(labels: LabelImage, classes: list[int], ramp_mask: Array) -> None:
    """Reject blends that lie between no two classes: they may be a thin stroke of another."""
    distances = _measure_distances(labels, classes)
    # The thin parts of a two-valued mask need not reach its full value.
    is_binary = len(classes) == 2 and not labels.has_blank
    is_class = distances.min(axis=1) <= (_get_tolerance(labels) if is_binary else 0)
    class_numbers = np.append(len(classes) + 1, (distances.argmin(axis=1) + 1) * is_class)
    positions = np.searchsorted(labels.present_codes, labels.codes, "right")
    number_image = class_numbers.astype(np.int16)[positions]
    is_blend = (number_image == 0) | (ramp_mask & (not is_binary))
    regions, region_count = ndimage.label(is_blend, np.ones((3, 3)))
    regions = regions[is_blend]
    number_image[is_blend] = 0
    highest = np.zeros(region_count + 1, int)
    np.maximum.at(highest, regions, ndimage.maximum_filter(number_image, _EDGE_SIZE)[is_blend])
    number_image[is_blend] = MAX_CLASSES + 2
    lowest = np.full(region_count + 1, MAX_CLASSES + 2)
    np.minimum.at(lowest, regions, ndimage.minimum_filter(number_image, _EDGE_SIZE)[is_blend])
    isolated_sizes = np.bincount(regions, minlength=1) * (highest == lowest)
    if (isolated_sizes.max() if is_binary else isolated_sizes.sum()) >= _STROKE_PIXEL_COUNT:
        is_blend[is_blend] = isolated_sizes[regions] > 0
        raise _build_ambiguity_error(labels, labels.count_pixels(is_blend) * ~is_class)
    if not labels.is_overlay:
        ridge_counts = labels.count_pixels(~ramp_mask) * ~_find_mixtures(labels, classes)
        if ridge_counts.sum() >= _STROKE_PIXEL_COUNT:
            raise _build_ambiguity_error(labels, ridge_counts)


def _build_ambiguity_error(labels: LabelImage, suspect_counts: Array) -> ValueError:
    code = int(labels.present_codes[suspect_counts.argmax()])
    return ValueError(
        f"its value {labels.get_value(code)!r} may be a class, or a blend left by anti-aliasing; "
        "name the classes with names=, or paint with a hard brush and resize with "
        "nearest-neighbour interpolation"
    )
