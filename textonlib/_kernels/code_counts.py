"""Count per-pixel codes into normalised histograms."""

from collections.abc import Iterable

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._utils.arrays import Array


def accumulate_histograms(
    tiles: Iterable[tuple[Array, Array | None]],
    map_count: int,
    bin_count: int,
    code_to_bin: Array | None = None,
) -> Array:
    """Return (map_count, bin_count) frequencies, given each tile's unsigned codes and mask."""
    if code_to_bin is None:
        code_to_bin = np.arange(bin_count, dtype=np.int32)
    counts = np.zeros((3, map_count, max(len(code_to_bin), bin_count)), np.int32)
    for codes, valid_mask in tiles:
        _count_codes(codes.reshape(map_count, -1, codes.shape[-1]), valid_mask, counts)
    histograms = np.empty((map_count, bin_count))
    _normalise_counts(counts, code_to_bin, histograms)
    return histograms


@compile_kernel
def _count_codes(codes: Array, valid_mask: Array | None, counts: Array) -> None:
    """Count even and odd columns separately, so that equal neighbours do not stall the pipeline."""
    for i in range(len(codes)):
        even_counts = counts[0, i]
        odd_counts = counts[1, i]
        for y in range(codes.shape[1]):
            row = codes[i, y]
            for pair in range(len(row) // 2):
                left = np.uintp(2 * pair)
                right = np.uintp(2 * pair + 1)
                even_counts[row[left]] += 1 if valid_mask is None else valid_mask[y, left]
                odd_counts[row[right]] += 1 if valid_mask is None else valid_mask[y, right]
            if len(row) % 2:
                even_counts[row[-1]] += 1 if valid_mask is None else valid_mask[y, -1]


@compile_kernel
def _normalise_counts(counts: Array, code_to_bin: Array, out: Array) -> None:
    """Merge the even and odd counts by bin into ``counts[2]``, and divide by their total."""
    for i in range(len(out)):
        bin_counts = counts[2, i]
        pixel_count = 0
        for code in range(len(code_to_bin)):
            code_count = counts[0, i, code] + counts[1, i, code]
            bin_counts[np.uint32(code_to_bin[code])] += code_count
            pixel_count += code_count
        for j in range(out.shape[1]):
            out[i, j] = bin_counts[j] / pixel_count
