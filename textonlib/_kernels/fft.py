"""A float32 2-D Fourier transform of small tiles, vectorised over columns.

A complex plane is stored as *strips*: an array of shape (columns / LANE_COUNT, rows, 2, LANE_COUNT)
with the real and imaginary parts of adjacent columns. A strip stays in the L1 cache while it is
transformed, and outputs that a 'valid' convolution discards are not computed.
"""

from functools import cache

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import LANE_COUNT, Lanes, convert, load, load_columns, splat, store
from textonlib._utils.arrays import Array, allocate_aligned

#: The supported transform lengths, with their factors.
RADICES = {
    64: (4, 4, 4),
    80: (4, 4, 5),
    128: (4, 4, 4, 2),
    160: (4, 4, 5, 2),
    192: (4, 4, 4, 3),
    200: (5, 5, 4, 2),
    216: (4, 3, 3, 3, 2),
    256: (4, 4, 4, 4),
}
_ROW_SIZE = 2 * LANE_COUNT
_SIN60 = np.float32(0.75**0.5)
_COS72, _COS144 = np.cos([0.4 * np.pi, 0.8 * np.pi]).astype(np.float32)
_SIN72, _SIN144 = np.sin([0.4 * np.pi, 0.8 * np.pi]).astype(np.float32)

#: The radices, the digit-reversed offset of each input in a strip, and the twiddle factors as
#: interleaved cosines and sines. Numba unboxes a plain tuple much faster than a named tuple.
Plan = tuple[Array, Array, Array]
#: The real and imaginary parts of a vector of complex numbers.
ComplexLanes = tuple[Lanes, Lanes]


@cache
def make_plan(length: int) -> Plan:
    """Return the plan of an in-place decimation-in-time transform; `length` is in `RADICES`."""
    radices = RADICES[length]
    permutation = np.arange(length).reshape(radices[::-1]).T.ravel()
    twiddles = np.exp(-2j * np.pi * np.arange(length) / length).round(15).astype(np.complex64)
    return np.array(radices), _ROW_SIZE * permutation, twiddles.view(np.float32)


def count_strips(column_count: int) -> int:
    """Return the number of strips that hold `column_count` columns."""
    return -(-column_count // LANE_COUNT)


def allocate_strips(row_count: int, column_count: int) -> Array:
    """Return an uninitialised complex plane."""
    return allocate_aligned((count_strips(column_count), row_count, 2, LANE_COUNT), np.float32)


@compile_kernel
def fill_strips(plane: Array, out: Array) -> None:
    """Copy a real `plane` to real strips (columns / LANE_COUNT, rows, LANE_COUNT), zero-padded."""
    height, width = plane.shape
    for strip_index in range(len(out)):
        x = LANE_COUNT * strip_index
        for y in range(out.shape[1]):
            offset = LANE_COUNT * (strip_index * out.shape[1] + y)
            column_count = (width - x) * (y < height)
            if column_count >= LANE_COUNT:
                store(out, offset, convert(load(plane, y * width + x, LANE_COUNT), np.float32))
            else:
                store(out, offset, splat(np.float32(0), LANE_COUNT))
                for lane in range(column_count):
                    out[strip_index, y, lane] = plane[y, x + lane]


@compile_kernel
def conjugate_strips(strips: Array) -> None:
    """Negate the imaginary parts in place."""
    for offset in range(LANE_COUNT, strips.size, _ROW_SIZE):
        store(strips, offset, load(strips, offset, LANE_COUNT) * -1)


@compile_inline
def _load_complex(strip: Array, offset: int) -> ComplexLanes:
    return load(strip, offset, LANE_COUNT), load(strip, offset + LANE_COUNT, LANE_COUNT)


@compile_inline
def _load_twiddled(strip: Array, offset: int, twiddles: Array, power: int) -> ComplexLanes:
    real, imaginary = _load_complex(strip, offset)
    if power == 0:
        return real, imaginary
    cosine = twiddles[np.uintp(2 * power)]
    sine = twiddles[np.uintp(2 * power + 1)]
    return real * cosine - imaginary * sine, real * sine + imaginary * cosine


@compile_inline
def _store_complex(strip: Array, offset: int, value: ComplexLanes) -> None:
    store(strip, offset, value[0])
    store(strip, offset + LANE_COUNT, value[1])


@compile_inline
def _add(x: ComplexLanes, y: ComplexLanes) -> ComplexLanes:
    return x[0] + y[0], x[1] + y[1]


@compile_inline
def _subtract(x: ComplexLanes, y: ComplexLanes) -> ComplexLanes:
    return x[0] - y[0], x[1] - y[1]


@compile_inline
def _scale(x: ComplexLanes, factor: Lanes) -> ComplexLanes:
    return x[0] * factor, x[1] * factor


@compile_inline
def _store_pair(strip: Array, first: int, second: int, x: ComplexLanes, y: ComplexLanes) -> None:
    """Store x - i y at the offset `first`, and x + i y at the offset `second`."""
    _store_complex(strip, first, (x[0] + y[1], x[1] - y[0]))
    _store_complex(strip, second, (x[0] - y[1], x[1] + y[0]))


# Each butterfly transforms in place the inputs x0, x1, ..., which are `stride` elements apart.


@compile_inline
def _apply_radix2(strip: Array, offset: int, stride: int, twiddles: Array, power: int) -> None:
    x0 = _load_complex(strip, offset)
    x1 = _load_twiddled(strip, offset + stride, twiddles, power)
    _store_complex(strip, offset, _add(x0, x1))
    _store_complex(strip, offset + stride, _subtract(x0, x1))


@compile_inline
def _apply_radix3(strip: Array, offset: int, stride: int, twiddles: Array, power: int) -> None:
    x0 = _load_complex(strip, offset)
    x1 = _load_twiddled(strip, offset + stride, twiddles, power)
    x2 = _load_twiddled(strip, offset + 2 * stride, twiddles, 2 * power)
    sum12 = _add(x1, x2)
    odd = _scale(_subtract(x1, x2), _SIN60)
    even = _subtract(x0, _scale(sum12, 0.5))
    _store_complex(strip, offset, _add(x0, sum12))
    _store_pair(strip, offset + stride, offset + 2 * stride, even, odd)


@compile_inline
def _apply_radix4(strip: Array, offset: int, stride: int, twiddles: Array, power: int) -> None:
    x0 = _load_complex(strip, offset)
    x2 = _load_twiddled(strip, offset + 2 * stride, twiddles, 2 * power)
    sum02 = _add(x0, x2)
    even = _subtract(x0, x2)
    x1 = _load_twiddled(strip, offset + stride, twiddles, power)
    x3 = _load_twiddled(strip, offset + 3 * stride, twiddles, 3 * power)
    sum13 = _add(x1, x3)
    odd = _subtract(x1, x3)
    _store_complex(strip, offset, _add(sum02, sum13))
    _store_complex(strip, offset + 2 * stride, _subtract(sum02, sum13))
    _store_pair(strip, offset + stride, offset + 3 * stride, even, odd)


@compile_inline
def _apply_radix5(strip: Array, offset: int, stride: int, twiddles: Array, power: int) -> None:
    x1 = _load_twiddled(strip, offset + stride, twiddles, power)
    x4 = _load_twiddled(strip, offset + 4 * stride, twiddles, 4 * power)
    sum14 = _add(x1, x4)
    difference14 = _subtract(x1, x4)
    x2 = _load_twiddled(strip, offset + 2 * stride, twiddles, 2 * power)
    x3 = _load_twiddled(strip, offset + 3 * stride, twiddles, 3 * power)
    sum23 = _add(x2, x3)
    difference23 = _subtract(x2, x3)
    x0 = _load_complex(strip, offset)
    _store_complex(strip, offset, _add(_add(x0, sum14), sum23))
    even = _add(_add(x0, _scale(sum14, _COS72)), _scale(sum23, _COS144))
    odd = _add(_scale(difference14, _SIN72), _scale(difference23, _SIN144))
    _store_pair(strip, offset + stride, offset + 4 * stride, even, odd)
    even = _add(_add(x0, _scale(sum14, _COS144)), _scale(sum23, _COS72))
    odd = _subtract(_scale(difference14, _SIN144), _scale(difference23, _SIN72))
    _store_pair(strip, offset + 2 * stride, offset + 3 * stride, even, odd)


@compile_kernel
def _transform_strip(strip: Array, radices: Array, twiddles: Array) -> None:
    """Transform in place the columns of a strip whose rows are in digit-reversed order."""
    transformed_length = 1
    for radix in radices:
        stride = _ROW_SIZE * transformed_length
        block_size = stride * radix
        block_count = len(strip) // (transformed_length * radix)
        for frequency in range(transformed_length):
            offset = _ROW_SIZE * frequency
            power = frequency * block_count
            if radix == 4:
                for i in range(block_count):
                    _apply_radix4(strip, offset + i * block_size, stride, twiddles, power)
            elif radix == 5:
                for i in range(block_count):
                    _apply_radix5(strip, offset + i * block_size, stride, twiddles, power)
            elif radix == 3:
                for i in range(block_count):
                    _apply_radix3(strip, offset + i * block_size, stride, twiddles, power)
            else:
                for i in range(block_count):
                    _apply_radix2(strip, offset + i * block_size, stride, twiddles, power)
        transformed_length *= radix


@compile_kernel
def transform_product(
    plane: Array, gain: Array, first_row: int, strip: Array, out: Array, y_plan: Plan, x_plan: Plan
) -> None:
    """Write the transposed Fourier transform of ``plane * gain`` to `out`.

    `gain` comes from `fill_strips`. Only the rows from `first_row` that fit in `out` are computed.
    The strips of `out` may have padding rows at their end.
    `strip` is a scratch buffer for one strip of `plane`, followed by `LANE_COUNT` rows of zeros.
    """
    y_radices, y_offsets, y_twiddles = y_plan
    x_radices, x_offsets, x_twiddles = x_plan
    height = len(y_offsets)
    width = len(x_offsets)
    for strip_index in range(len(plane)):
        for y in range(height):
            offset = LANE_COUNT * (strip_index * height + y)
            product = _scale(_load_complex(plane, 2 * offset), load(gain, offset, LANE_COUNT))
            _store_complex(strip, y_offsets[y], product)
        _transform_strip(strip[:height], y_radices, y_twiddles)
        for block in range(len(out)):
            for component in (0, LANE_COUNT):
                source = _ROW_SIZE * (first_row + LANE_COUNT * block) + component
                columns = load_columns(strip, source, _ROW_SIZE, LANE_COUNT)
                target = _ROW_SIZE * block * out.shape[1] + component
                for lane in range(LANE_COUNT):
                    x = LANE_COUNT * strip_index + lane
                    if x < width:
                        store(out, target + x_offsets[np.uintp(x)], columns[lane])
    for block in range(len(out)):
        _transform_strip(out[block, :width], x_radices, x_twiddles)
