"""Openings and closings, as a few erosions and dilations of the padded, flattened image."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import load, maximum, minimum, store
from textonlib._utils.arrays import Array, allocate_aligned

#: A structuring element: the (row, column) offsets of its pixels.
Element = tuple[tuple[int, int], ...]
_LANES = 256
#: The last pass works row by row, so a shorter vector wastes less work at the end of each row.
_LAST_PASS_LANES = 128
_STRIDE_ALIGNMENT = 64
#: The size of a band of rows that stays in the CPU cache through all the passes.
_BAND_BYTES = 2**18
#: Larger elements are decomposed into pairs only, because the search for triples is cubic.
_MAX_POINTS_FOR_TRIPLES = 40


def open_or_close(
    image: Array, pad_value: float, is_opening: bool, elements: Sequence[Element]
) -> Array:
    """Return the (n, H, W) openings or closings of an image that is padded with `pad_value`."""
    height, width = image.shape
    halo, stride, plans = _build_plans(tuple(map(tuple, elements)), width)
    margin = (halo + 1) * stride
    padded = allocate_aligned((height * stride + 2 * margin + _LANES,), image.dtype)
    padded[:] = pad_value
    padded[margin : margin + height * stride].reshape(height, stride)[:, :width] = image
    band_height = min(height, max(4 * halo, _BAND_BYTES // (width * image.itemsize), 1))
    scratch = allocate_aligned((band_height * stride + 2 * margin + _LANES,), image.dtype)
    # The last vector of each row overruns into the next row, or into these extra `_LANES`.
    out = allocate_aligned((len(plans) * image.size + _LANES,), image.dtype)
    layout = (height, width, stride, margin, band_height)
    for index, (offsets, bounds) in enumerate(plans):
        target = out[index * image.size :]
        _filter_bands(padded, layout, is_opening, offsets, bounds, scratch, target)
    return out[:-_LANES].reshape(-1, height, width)


@lru_cache(256)
def _build_plans(
    elements: tuple[Element, ...], width: int
) -> tuple[int, int, list[tuple[Array, Array]]]:
    """Return the number of padding rows, the padded width, and (offsets, bounds) per element.

    ``offsets[bounds[i] : bounds[i + 1]]`` is the element's factor i in the flattened image.
    """
    extents = [np.ptp(element, axis=0) for element in elements]
    row_halo, column_halo = np.max([(0, 0), *extents], axis=0)
    stride = math.ceil((width + column_halo) / _STRIDE_ALIGNMENT) * _STRIDE_ALIGNMENT
    plans = []
    for element in elements:
        factors = [np.sort(factor @ (stride, 1)) for factor in _decompose_element(element)]
        offsets = np.concatenate([factor - factor[0] for factor in factors])
        plans.append((offsets, np.cumsum([0, *map(len, factors)])))
    return int(row_halo), stride, plans


@lru_cache(256)
def _decompose_element(element: Element) -> tuple[Array, ...]:
    """Decompose an element into small factors whose Minkowski sum is the element.

    Each step greedily factors out the pair or triple of offsets that minimises the remaining cost.
    A straight line of n pixels becomes log n pairs.
    """
    points = set(element)
    factors: list[Array] = []
    while True:
        (top, left), *others = sorted(points)
        steps = [(y - top, x - left) for y, x in others]
        candidates = [  # Most pairs fail this test within a few points, before any erosion.
            [(0, 0), (dy, dx)]
            for dy, dx in steps
            if all((y + dy, x + dx) in points or (y - dy, x - dx) in points for y, x in points)
        ]
        if len(points) <= _MAX_POINTS_FOR_TRIPLES:
            candidates += [[(0, 0), *pair] for pair in combinations(steps, 2)]
        best_cost = len(points)
        best_split = None
        for factor in candidates:
            eroded = points
            for dy, dx in factor[1:]:
                eroded = {(y, x) for y, x in eroded if (y + dy, x + dx) in points}
            cost = len(eroded) + len(factor) + 1  # An extra pass costs about as much as one point.
            if cost >= best_cost:
                continue
            if {(y + dy, x + dx) for y, x in eroded for dy, dx in factor} == points:
                best_cost = cost
                best_split = (eroded, factor)
        if best_split is None:
            return (*factors, np.array(sorted(points)))
        points, factor = best_split
        factors.append(np.array(factor))


@compile_inline
def _erode_or_dilate(
    source: Array,
    target: Array,
    size: int,
    offsets: Array,
    is_reflected: bool,
    is_erosion: bool,
    lanes: int,
) -> None:
    """Write the minimum or the maximum over `offsets`, or over their reflection, at each index."""
    origin = offsets[-1] if is_reflected else 0
    sign = -1 if is_reflected else 1
    for index in range(0, size, lanes):
        result = load(source, index + origin, lanes)
        if is_erosion:
            for i in range(1, len(offsets)):
                result = minimum(result, load(source, index + origin + sign * offsets[i], lanes))
        else:
            for i in range(1, len(offsets)):
                result = maximum(result, load(source, index + origin + sign * offsets[i], lanes))
        store(target, index, result)


@compile_kernel
def _filter_bands(
    padded: Array,
    layout: tuple[int, int, int, int, int],
    is_opening: bool,
    offsets: Array,
    bounds: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Apply each factor, then each reflected factor, to each band of rows as one flat array.

    The band's halo shrinks with each pass. The last pass writes to `out`, without the padding.
    """
    height, width, stride, margin, band_height = layout
    factor_count = len(bounds) - 1
    halo = 0
    for stop in bounds[1:]:
        halo += offsets[stop - 1]
    for top in range(0, height, band_height):
        row_count = min(band_height, height - top)
        source = padded[margin + top * stride - halo :]
        size = row_count * stride + 2 * halo
        for step in range(2 * factor_count - 1):
            factor = offsets[bounds[step % factor_count] : bounds[step % factor_count + 1]]
            is_reflected = step >= factor_count
            is_erosion = is_opening != is_reflected
            size -= factor[-1]
            _erode_or_dilate(source, scratch, size, factor, is_reflected, is_erosion, _LANES)
            source = scratch
        for y in range(row_count):
            row = scratch[y * stride :]
            target = out[(top + y) * width :]
            factor = offsets[bounds[-2] :]
            _erode_or_dilate(row, target, width, factor, True, not is_opening, _LAST_PASS_LANES)
