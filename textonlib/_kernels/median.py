"""Threshold values at their median, without sorting them."""

import math

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import compare_less_equal, count_trailing_zeros, load, splat
from textonlib._utils.arrays import Array

#: Above this number of values, a sample first selects the candidates for the median.
_SAMPLING_THRESHOLD = 60_000
_MAX_SECANT_STEPS = 20
_CHUNK_SIZE = 4096
_VECTOR_SIZE = 64


def mark_upper_half(values: Array, patterns: Array, flag: int) -> None:
    """Set the bit `flag` in the uint8 `patterns` whose float32 `values` are at least the median."""
    # No value lies between the two middle values, so the upper one is an equivalent threshold.
    candidates = values
    rank = len(values) // 2
    if len(values) > _SAMPLING_THRESHOLD:
        candidates, rank = _select_candidates(values)
    elif _search_and_mark(values, patterns, flag):
        return
    _mark_values(values, np.partition(candidates, rank)[rank], patterns, flag)


def _select_candidates(values: Array) -> tuple[Array, int]:
    """Return a subset of `values` that contains the median, and the median's rank in it."""
    sample = np.sort(values[:: int(2 * len(values) ** (1 / 3)) | 1])
    middle = len(sample) // 2
    margin = int(1.6 * math.sqrt(len(sample)))  # 3.2 standard errors of the median's rank.
    candidates = np.empty(len(values), np.float32)
    low = sample[middle - margin]
    high = sample[middle + margin]
    below_count, copied_count = _copy_range(values, low, high, candidates)
    rank = len(values) // 2 - below_count
    if 0 <= rank < copied_count:
        return candidates[:copied_count], rank
    return values, len(values) // 2


@compile_kernel
def _copy_range(values: Array, low: np.float32, high: np.float32, out: Array) -> tuple[int, int]:
    """Copy the values in [low, high] to `out`; return the numbers below `low` and copied."""
    vector_stop = len(values) - len(values) % _VECTOR_SIZE
    below_count = 0
    copied_count = 0
    for start in range(0, vector_stop, _CHUNK_SIZE):
        stop = min(start + _CHUNK_SIZE, vector_stop)
        below_count += _count_below(values[start:stop], low)
        for i in range(start, stop, _VECTOR_SIZE):
            vector = load(values, i, _VECTOR_SIZE)
            lanes = compare_less_equal(splat(low, _VECTOR_SIZE), vector)
            lanes &= compare_less_equal(vector, high)
            while lanes:
                out[np.uintp(copied_count)] = values[np.uintp(i + count_trailing_zeros(lanes))]
                lanes &= lanes - 1
                copied_count += 1
    for value in values[vector_stop:]:
        out[copied_count] = value
        below_count += value < low
        copied_count += low <= value <= high
    return below_count, copied_count


@compile_inline
def _count_below(values: Array, threshold: np.float32) -> int:
    below_count = np.int32(0)
    for i in range(len(values)):
        below_count = np.int32(below_count + (values[i] < threshold))
    return int(below_count)


@compile_inline
def _find_threshold(values: Array, rank: int) -> float | np.float32:
    """Find a threshold above exactly `rank` values by the secant method, or return NaN."""
    low = np.float32(-np.inf)
    high = np.float32(np.inf)
    # The initial estimates are the means of two small samples.
    previous = values[:: len(values) // 16 + 1].mean()
    estimate = values[:: len(values) // 37 + 1].mean()
    previous_error = _count_below(values, np.float32(previous)) - rank
    for _ in range(_MAX_SECANT_STEPS):
        threshold = np.float32(estimate)
        error = _count_below(values, threshold) - rank
        if error == 0:
            return threshold
        if error > 0:
            high = threshold
        else:
            low = threshold
        change = estimate - previous
        step = error * change / (previous_error - error) if error != previous_error else 2 * change
        previous = estimate
        previous_error = error
        estimate = estimate + step
        if not low < estimate < high:
            estimate = (low + high) / 2
    return np.nan


@compile_kernel
def _mark_values(values: Array, threshold: np.float32, patterns: Array, flag: int) -> None:
    flag_byte = np.uint8(flag)
    for i in range(len(patterns)):
        patterns[i] = patterns[i] | (flag_byte if values[i] >= threshold else np.uint8(0))


@compile_kernel
def _search_and_mark(values: Array, patterns: Array, flag: int) -> bool:
    """Mark the upper half, or change nothing and return False if ties prevent the search."""
    threshold = np.float32(_find_threshold(values, len(values) // 2))
    _mark_values(values, threshold, patterns, flag)
    return not np.isnan(threshold)
