"""Recursive median filters, for the parallel lines of an image and for one long signal."""

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import load, maximum, minimum, store
from textonlib._utils.arrays import Array, allocate_aligned

#: The number of lines that are filtered together, one per lane.
_LANES = 64
#: The vector size for copying part of a row.
_COPY_LANES = 8


def sieve_lines(
    image: Array, valid_mask: Array | None, offsets: Array, is_reversed: bool, scales: Array
) -> Array:
    """Sieve each line x = k + offsets[y] to each of the increasing `scales`; return (n, H, W).

    Lines are scanned from top to bottom unless `is_reversed`, and skip invalid pixels.
    """
    out = np.empty((len(scales), *image.shape), image.dtype)
    if valid_mask is None:
        strip = allocate_aligned((len(image), _LANES), image.dtype)
        _sieve_strips(image, offsets, is_reversed, scales, strip, out)
        return out
    y, x = (indices[:: -1 if is_reversed else 1] for indices in np.nonzero(valid_mask))
    line_indices = x - offsets[y]
    order = np.argsort(line_indices, kind="stable")
    out[:] = 0
    for line in np.split(order, np.flatnonzero(np.diff(line_indices[order])) + 1):
        out[:, y[line], x[line]] = sieve_signal(image[y[line], x[line]], scales)
    return out


def sieve_signal(signal: Array, scales: Array) -> Array:
    """Sieve a signal to each of the increasing `scales`, in time almost independent of them."""
    out = np.empty((len(scales), len(signal)), signal.dtype)
    run_stops, run_starts, extrema = np.empty((3, len(signal) + 1), np.int32)
    _sieve_runs(signal.copy(), scales, run_stops, run_starts, extrema, out)
    return out


@compile_kernel
def _sieve_runs(
    signal: Array, scales: Array, run_stops: Array, run_starts: Array, extrema: Array, out: Array
) -> None:
    """At scale s, merge each extremal run of s samples with its closest neighbour, left to right.

    The run ``signal[start:stop]`` stores its level in ``signal[start]``, and has
    ``run_stops[start] == stop`` and ``run_starts[stop] == start``. A stop of 0 marks a merged run.
    `extrema` lists, in order, the starts of the runs that may be extremal: about len(signal) / s.
    """
    count = start = 0
    for stop in range(1, len(signal) + 1):
        run_stops[stop] = 0
        if stop == len(signal) or signal[stop] != signal[start]:
            run_stops[start] = stop
            run_starts[stop] = start
            extrema[count] = start
            count += 1
            start = stop
    for stage in range(len(scales)):
        for scale in range(scales[stage - 1] + 1 if stage else 1, scales[stage] + 1):
            candidates = extrema[:count]
            count = 0
            for start in candidates:
                stop = run_stops[start]
                if start == 0 or stop == 0 or stop == len(signal):  # The end runs never change.
                    continue
                left = signal[run_starts[start]]
                centre = signal[start]
                right = signal[stop]
                if (left < centre) != (right < centre):
                    continue
                if stop - start == scale:
                    signal[start] = level = max(left, right) if left < centre else min(left, right)
                    if right == level:
                        merged_start = stop
                        stop = run_stops[stop]
                        run_stops[merged_start] = 0
                    if left == level:
                        run_stops[start] = 0
                        start = run_starts[start]
                    run_stops[start] = stop
                    run_starts[stop] = start
                if count == 0 or extrema[count - 1] != start:
                    extrema[count] = start
                    count += 1
        start = 0
        while start < len(signal):
            for i in range(start, run_stops[start]):
                out[stage, i] = signal[start]
            start = run_stops[start]


@compile_inline
def _apply_medians(strip: Array, length: int, first_scale: int, last_scale: int) -> None:
    """Filter a strip in place. After scale s - 1, the median of 2 s + 1 values needs only three."""
    for scale in range(first_scale, min(last_scale, length) + 1):
        previous = load(strip, 0, _LANES)
        for i in range(1, length):
            current = load(strip, i * _LANES, _LANES)
            ahead = load(strip, min(i + scale, length - 1) * _LANES, _LANES)
            previous = minimum(maximum(previous, minimum(current, ahead)), maximum(current, ahead))
            store(strip, i * _LANES, previous)


@compile_inline
def _clip_lanes(x: int, width: int) -> tuple[int, int]:
    """Return the range of lanes that are within the image when lane 0 is at column `x`."""
    return max(0, -x), min(_LANES, width - x)


@compile_inline
def _copy_lanes(source: Array, start: int, target: Array, target_start: int, count: int) -> None:
    if count == _LANES:
        store(target, target_start, load(source, start, _LANES))
    elif count >= _COPY_LANES:
        for i in range(0, count, _COPY_LANES):
            offset = min(i, count - _COPY_LANES)
            store(target, target_start + offset, load(source, start + offset, _COPY_LANES))
    else:
        for i in range(count):
            store(target, target_start + i, load(source, start + i, 1))


@compile_kernel
def _sieve_strips(
    image: Array, offsets: Array, is_reversed: bool, scales: Array, strip: Array, out: Array
) -> None:
    """Shear `_LANES` lines at a time into the columns of `strip`, sieve them and copy them back."""
    height, width = image.shape
    top = bottom = 0
    for strip_index in range(-(-(width + abs(offsets[-1])) // _LANES)):
        # In this order, the rows top:bottom that a strip crosses only move down the image.
        left = width - (strip_index + 1) * _LANES if offsets[-1] >= 0 else strip_index * _LANES
        while not -_LANES < left + offsets[top] < width:
            top += 1
        bottom = max(top, bottom)
        while bottom < height and -_LANES < left + offsets[bottom] < width:
            bottom += 1
        length = bottom - top
        start = bottom - 1 if is_reversed else top
        step = -1 if is_reversed else 1

        for i in range(length):  # After a line leaves the image, its last pixel is replicated.
            y = start + i * step
            low, high = _clip_lanes(left + offsets[y], width)
            if i and high - low < _LANES:
                _copy_lanes(strip, (i - 1) * _LANES, strip, i * _LANES, _LANES)
            index = y * width + left + offsets[y] + low
            _copy_lanes(image, index, strip, i * _LANES + low, high - low)
        first_low, first_high = _clip_lanes(left + offsets[start], width)
        for i in range(length - 2, -1, -1):  # Before it enters, its first pixel is replicated.
            low, high = _clip_lanes(left + offsets[start + i * step], width)
            high = max(high, first_high)
            _copy_lanes(strip, (i + 1) * _LANES, strip, i * _LANES, min(low, first_low))
            _copy_lanes(strip, (i + 1) * _LANES + high, strip, i * _LANES + high, _LANES - high)

        for stage in range(len(scales)):
            _apply_medians(strip, length, scales[stage - 1] + 1 if stage else 1, scales[stage])
            for i in range(length):
                y = start + i * step
                low, high = _clip_lanes(left + offsets[y], width)
                index = (stage * height + y) * width + left + offsets[y] + low
                _copy_lanes(strip, i * _LANES + low, out, index, high - low)
