"""Comparisons and co-occurrence counts of adjacent pixels."""

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array


def encode_neighbour_signs(tile: Array) -> Array:
    """Return (1, H - 2, W - 2) uint8 codes: bit i is set if neighbour i is at least the centre.

    The eight neighbours are numbered in row-major order.
    """
    out = np.empty((1, *np.subtract(tile.shape, 2)), np.uint8)
    _encode_signs(tile, out[0])
    return out


@compile_kernel
def _encode_signs(tile: Array, out: Array) -> None:
    for y in range(len(out)):
        above = tile[y]
        row = tile[y + 1]
        below = tile[y + 2]
        for x in range(out.shape[1]):
            centre = row[x + 1]
            top = (above[x] >= centre) + 2 * (above[x + 1] >= centre) + 4 * (above[x + 2] >= centre)
            low = (below[x] >= centre) + 2 * (below[x + 1] >= centre) + 4 * (below[x + 2] >= centre)
            out[y, x] = top + 8 * (row[x] >= centre) + 16 * (row[x + 2] >= centre) + 32 * low


@compile_kernel
def count_pairs(levels: Array, valid_mask: Array | None, dy: int, dx: int, counts: Array) -> int:
    """Add each valid pair at offset (dy ≤ 0, dx ≥ 0) to `counts`; return the number of pairs."""
    height, width = levels.shape
    pair_count = 0
    for y in range(-dy, height):
        first = levels[y]
        second = levels[y + dy, dx:]
        for x in range(width - dx):
            is_valid = True if valid_mask is None else valid_mask[y, x] & valid_mask[y + dy, x + dx]
            counts[first[x], second[x]] += is_valid
            pair_count += is_valid
    return pair_count


@compile_kernel
def compute_cooccurrence_statistics(counts: Array, pair_count: int) -> tuple[float, ...]:
    """Return the energy, inertia, entropy and homogeneity of the symmetrised `counts`."""
    scale = 0.5 / pair_count
    energy = inertia = entropy = homogeneity = 0.0
    for i in range(len(counts)):
        for j in range(i + 1):
            probability = (counts[i, j] + counts[j, i]) * scale
            if probability > 0:
                weight = probability if i == j else 2 * probability  # Includes entry (j, i).
                energy += weight * probability
                inertia += weight * (i - j) ** 2
                entropy -= weight * np.log(probability)
                homogeneity += weight / (1 + (i - j) ** 2)
    return energy, inertia, entropy, homogeneity
