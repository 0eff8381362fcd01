"""The two steps of a separable filter: filtering along columns, and transposing."""

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._kernels.simd import load, load_columns, splat, store
from textonlib._utils.arrays import Array

_BLOCK_SIZE = 8
_BAND_HEIGHT = 64
_VECTOR_SIZE = 32


def transpose_planes(images: Array) -> Array:
    """Return a contiguous copy of a contiguous array with its last two axes swapped."""
    height, width = images.shape[-2:]
    if min(height, width) < _BLOCK_SIZE:
        return images.swapaxes(-1, -2).copy()
    out = np.empty((*images.shape[:-2], width, height), images.dtype)
    _transpose_blocks(images.reshape(-1, height, width), out.reshape(-1, width, height))
    return out


@compile_kernel
def _transpose_blocks(images: Array, out: Array) -> None:
    image_count, height, width = images.shape
    for i in range(image_count):
        for band_top in range(0, height, _BAND_HEIGHT):
            for left in range(0, width, _BLOCK_SIZE):
                for top in range(band_top, min(band_top + _BAND_HEIGHT, height), _BLOCK_SIZE):
                    y = min(top, height - _BLOCK_SIZE)
                    x = min(left, width - _BLOCK_SIZE)
                    columns = load_columns(images, (i * height + y) * width + x, width, _BLOCK_SIZE)
                    for j in range(_BLOCK_SIZE):
                        store(out, (i * width + x + j) * height + y, columns[j])


@compile_kernel
def combine_rows(images: Array, rows: Array, weights: Array, out: Array) -> None:
    """Set ``out[i, y] = weights[y % len(weights)] @ images[i, rows[y]]``, in float32."""
    image_count, height, width = images.shape
    for i in range(image_count):
        for y in range(len(rows)):
            sources = rows[y]
            taps = weights[y % len(weights)]
            if width < _VECTOR_SIZE:
                for x in range(width):
                    value = np.float32(0)
                    for j in range(len(taps)):
                        value += images[i, sources[j], x] * taps[j]
                    out[i, y, x] = value
                continue
            for left in range(0, width, _VECTOR_SIZE):
                x = min(left, width - _VECTOR_SIZE)
                values = splat(np.float32(0), _VECTOR_SIZE)
                for j in range(len(taps)):
                    offset = (i * height + sources[j]) * width + x
                    values += load(images, offset, _VECTOR_SIZE) * taps[j]
                store(out, (i * len(rows) + y) * width + x, values)
