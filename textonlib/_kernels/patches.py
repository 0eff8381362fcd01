"""Loops over square patches, for Binary_Joint and Statistical_Joint of Guo et al."""

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._utils.arrays import Array, allocate_aligned

#: 0 to P - 1, for P × P patches. Numba knows the length of a tuple, so it unrolls loops over it.
LineIndices = tuple[int, ...]
#: This many patches are encoded at a time, so that their bits stay in the cache.
_CHUNK_SIZE = 2048


@compile_kernel
def sum_pixels(pixels: Array) -> int:
    """Return the sum of unsigned integers, several times faster than NumPy."""
    return int(pixels.sum())


def encode_patch_blocks(tile: Array, mean: float, patch_size: int) -> Array:
    """Return (P - 1, H', W') uint16 codes: 9 × (the middle line's P bits) + 3 ST_l + ST_r."""
    # The tile is treated as one flat row. Patches that wrap around its edge are discarded.
    height, width = tile.shape
    margin = patch_size - 1
    dtype = np.uint8 if patch_size <= 8 else np.uint16
    patterns, bit_counts = allocate_aligned((2, 2 * patch_size, _CHUNK_SIZE), dtype)
    codes = np.empty((patch_size - 1, (height - margin) * width), np.uint16)
    _encode_chunks(tile.ravel(), width, mean, tuple(range(patch_size)), patterns, bit_counts, codes)
    return codes.reshape(len(codes), -1, width)[..., :-margin]


@compile_kernel
def _encode_chunks(
    pixels: Array,
    width: int,
    mean: float,
    indices: LineIndices,
    patterns: Array,
    bit_counts: Array,
    out: Array,
) -> None:
    for start in range(0, out.shape[1], _CHUNK_SIZE):
        chunk = pixels[start : start + _CHUNK_SIZE + (len(indices) - 1) * (width + 1)]
        _binarise_lines(chunk, width, mean, indices, patterns, bit_counts)
        _encode_blocks(patterns, bit_counts, out, start)


@compile_inline
def _binarise_lines(
    pixels: Array, width: int, mean: float, indices: LineIndices, patterns: Array, bit_counts: Array
) -> None:
    """Write the bit pattern and the number of ones of each column, then row (Eqs. 8–10)."""
    size = len(indices)
    margin = size // 2 * (width + 1)
    centres = pixels[margin : len(pixels) - margin]
    for line in range(2 * size):
        start = line if line < size else (line - size) * width
        stride = width if line < size else 1
        is_central = line % size == size // 2
        for i in range(len(centres)):
            centre = centres[i]
            pattern = 0
            bit_count = 0
            for shift in range(size):
                value = pixels[np.uintp(start + shift * stride + i)]
                bit = centre >= mean if is_central and shift == size // 2 else value >= centre
                pattern |= bit << shift
                bit_count += bit
            if line % size % 2:  # Only the middle line of a block needs its pattern.
                patterns[line, i] = pattern
            bit_counts[line, i] = bit_count


@compile_inline
def _encode_blocks(patterns: Array, bit_counts: Array, out: Array, start: int) -> None:
    """Combine each block's middle pattern with ST_l and ST_r (Eqs. 12 and 13)."""
    for block in range(len(out)):
        # The middle lines are the odd columns, then the odd rows.
        line = 2 * block + 1 + (block >= len(out) // 2)
        left = bit_counts[line - 1]
        middle = bit_counts[line]
        right = bit_counts[line + 1]
        pattern = patterns[line]
        codes = out[block, start : start + _CHUNK_SIZE]
        for i in range(len(codes)):
            st_l = (left[i] >= middle[i]) + (left[i] > middle[i])
            st_r = (right[i] >= middle[i]) + (right[i] > middle[i])
            codes[i] = 9 * pattern[i] + 3 * st_l + st_r


def compute_squared_patch_norms(image: Array, patch_size: int) -> Array:
    """Return the (H - P + 1, W - P + 1) float64 sum of squares of each P × P patch."""
    squared_norms = np.zeros(np.subtract(image.shape, patch_size - 1))
    _add_squares(image, patch_size, squared_norms)
    return squared_norms


@compile_kernel
def _add_squares(image: Array, patch_size: int, out: Array) -> None:
    for y in range(len(out)):
        sums = out[y]
        for i in range(patch_size):
            for j in range(patch_size):
                row = image[y + i, j:]
                for x in range(len(sums)):
                    sums[x] += np.float64(row[x]) ** 2


def gather_patches(image: Array, patch_size: int, factors: Array) -> Array:
    """Return (H', W', P²) float32 patches, each multiplied by its entry of `factors`."""
    patches = np.empty((*factors.shape, patch_size**2), np.float32)
    _fill_patches(image, tuple(range(patch_size)), factors, patches)
    return patches


@compile_kernel
def _fill_patches(image: Array, indices: LineIndices, factors: Array, out: Array) -> None:
    size = len(indices)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            patch = out[y, x]
            factor = factors[y, x]
            for i in range(size):
                row = image[y + i, x:]
                for j in range(size):
                    patch[i * size + j] = row[j] * factor
