"""Label circular bit patterns. `bits` is always a (P, n) uint8 array of n patterns of P bits."""

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array

#: Masking a shift count tells LLVM that it is below 32, which lets it vectorise on uint32.
_SHIFT_MASK = 31


def encode_riu2(bits: Array) -> Array:
    """Return each pattern's number of ones if it has at most two transitions, else P + 1."""
    labels, transition_counts = np.zeros((2, bits.shape[1]), np.uint8)
    _fill_riu2(bits, transition_counts, labels)
    return labels


@compile_kernel
def _fill_riu2(bits: Array, transition_counts: Array, labels: Array) -> None:
    for point in range(len(bits)):
        current = bits[point]
        previous = bits[point - 1]
        for i in range(len(labels)):
            labels[i] += current[i]
            transition_counts[i] += current[i] ^ previous[i]
    for i in range(len(labels)):
        labels[i] = labels[i] if transition_counts[i] <= 2 else np.uint8(len(bits) + 1)


def encode_uniform_arcs(bits: Array) -> Array:
    """Return the "nri_uniform" labels: arcs of ones ordered by length, then by clockwise start."""
    codes = np.zeros(bits.shape[1], np.uint32)
    _fill_arc_labels(bits, encode_riu2(bits), codes)
    return codes


@compile_kernel
def _fill_arc_labels(bits: Array, riu2: Array, codes: Array) -> None:
    points = len(bits)
    for point in range(1, points):
        for i in range(len(codes)):
            codes[i] += (bits[point, i] > bits[point - 1, i]) * (points - point)
    for i in range(len(codes)):
        arc_label = 1 + (riu2[i] - 1) * points + codes[i]
        other_label = points * (points - 2) + 1 + riu2[i] if riu2[i] else 0
        codes[i] = arc_label if 0 < riu2[i] < points else other_label


def pack_bits(bits: Array) -> Array:
    """Return each pattern as a uint32, whose lowest bit is the first."""
    codes = np.zeros(bits.shape[1], np.uint32)
    _fill_packed(bits, codes)
    return codes


@compile_kernel
def _fill_packed(bits: Array, codes: Array) -> None:
    for point in range(len(bits)):
        for i in range(len(codes)):
            codes[i] |= np.uint32(bits[point, i]) << np.uint32(point & _SHIFT_MASK)


def find_minimal_rotations(patterns: Array, points: int) -> Array:
    """Return the smallest circular shift of each uint32 pattern of `points` bits."""
    minima = patterns.copy()
    _minimise_rotations(patterns, points, minima)
    return minima


@compile_kernel
def _minimise_rotations(patterns: Array, points: int, minima: Array) -> None:
    for shift in range(1, points):
        for i in range(len(minima)):
            low_bits = patterns[i] >> (shift & _SHIFT_MASK)
            high_bits = patterns[i] << ((points - shift) & _SHIFT_MASK)
            minima[i] = min(minima[i], np.uint32((low_bits | high_bits) & ((1 << points) - 1)))


def combine_labels(patterns: list[Array], labels: Array, weights: tuple[int, ...]) -> Array:
    """Return ``weights @ labels[patterns[:3]] + patterns[3]`` as uint16, for four uint8 planes."""
    codes = np.empty(patterns[0].shape, np.uint16)
    _fill_combined(tuple(plane.ravel() for plane in patterns), labels, weights, codes.ravel())
    return codes


@compile_kernel
def _fill_combined(
    patterns: tuple[Array, ...], labels: Array, weights: tuple[int, ...], codes: Array
) -> None:
    first, second, third, last = patterns
    for i in range(len(codes)):
        code = weights[0] * labels[first[i]] + weights[1] * labels[second[i]]
        codes[i] = code + weights[2] * labels[third[i]] + last[i]
