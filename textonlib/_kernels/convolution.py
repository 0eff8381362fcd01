"""Convolve an image with a bank of 49 × 49 filters in float32, with the signs of float64.

Tiles are filtered by FFT. A response that is within the rounding error of zero is recomputed
directly in float64.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from textonlib._kernels import fft
from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import (
    LANE_COUNT,
    absolute,
    compare_greater_equal,
    compare_less_equal,
    count_trailing_zeros,
    load,
    maximum,
    prefetch,
    reduce_sum,
    store,
)
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import (
    ZERO_TOLERANCE,
    Array,
    TileIndex,
    allocate_aligned,
    iterate_tiles,
)

#: `_convolve_pixel` is unrolled for this size.
_FILTER_SIZE = 49
_RADIUS = _FILTER_SIZE // 2
#: A float32 response below this times the tile's root mean square may have the wrong sign.
#: The error also grows with the tile's peak, at a tenth of this rate.
_RELATIVE_ERROR = 2e-6
#: If more responses than this are uncertain, the whole tile is filtered again in float64.
_MAX_RECOMPUTED = 1500
#: The transform lengths of `iterate_responses`. They determine the last bits of the responses,
#: which k-means amplifies, so changing them changes recorded results. Signs do not depend on them.
_RESPONSE_LENGTHS = (64, 80, 128, 160, 200, 256)
#: How far ahead the output is prefetched: a tile's rows are too short for the hardware to do it.
_PREFETCH_ROWS = 4
#: The flipped filters, and the `pairs` and `coordinates` of `BankConvolver`.
Bank = tuple[Array, Array, Array]
#: A tile's conjugated spectrum, the filters' spectra, a scratch strip, and the two plans.
InverseTransform = tuple[Array, Array, Array, fft.Plan, fft.Plan]
#: The pixels, the strips that receive a pair's responses, and last the bound on their error.
Tile = tuple[Array, Array, InverseTransform, Bank, float]
IndexedTiles = list[tuple[TileIndex, Tile]]
#: The output planes of a pair's two responses.
Planes = tuple[int, int]


def standardise_for_filtering(pixels: Array, valid_mask: Array | None) -> Array:
    """Standardise an image, and fill the pixels outside `valid_mask` with fixed noise.

    No valid window contains the noise. Zeros would give responses near zero, which are slow.
    """
    image = standardise_image(pixels, valid_mask=valid_mask)
    if valid_mask is not None:
        noise = _make_noise()
        for region, tile_mask in iterate_tiles(valid_mask, 1, len(noise)):
            height, width = tile_mask.shape
            np.copyto(image[region], noise[:height, :width], where=~tile_mask)
    return image


@cache
def _make_noise() -> Array:
    return np.random.RandomState(0).uniform(-2, 2, (256, 256))  # NumPy keeps this stream fixed.


class BankConvolver:
    """Computes the 'valid' convolutions of standardised images with a filter bank.

    Parameters
    ----------
    filters : (n, 49, 49) float64 array
        The filters, each with even or odd point symmetry.
    pairs : (m, 2) integer array
        The indices of an even filter and of an odd one, or -1 for none. The two share one complex
        transform, in which their joint spectrum is real.
    coordinates : (n, 2) integer array
        The plane and the bit that hold each filter's sign in `compute_signs`.
    """

    def __init__(self, filters: Array, pairs: Array, coordinates: Array) -> None:
        self._filters = filters
        self._pairs = pairs
        self._coordinates = coordinates
        self._plane_count = coordinates[:, 0].max() + 1
        self._bank = filters[:, ::-1, ::-1].copy(), pairs, coordinates
        self._get_spectra = cache(self._compute_spectra)

    def iterate_responses(self, image: Array, lower_bound: float) -> Iterator[tuple[int, Array]]:
        """Yield each filter's index and its float32 response, clipped at `lower_bound`."""
        tiles = self._transform_tiles(iterate_tiles(image, _FILTER_SIZE), _RESPONSE_LENGTHS)
        out = _allocate_responses(image, 2)
        for pair, indices in enumerate(self._pairs.tolist()):
            self._write_responses(tiles, pair, float(lower_bound), out, (0, 1))
            for component, index in enumerate(indices):
                if index >= 0:
                    yield index, out[component]

    def compute_responses(self, image: Array, planes: Sequence[int]) -> Array:
        """Return float32 planes, each the maximum response of the filters that `planes` maps to it.

        Filters that share a plane must be in consecutive pairs, whose partners share one too.
        """
        tiles = self._transform_tiles(_iterate_largest_tiles(image), fft.RADICES)
        out = _allocate_responses(image, max(planes) + 1)
        previous_planes = None
        for pair, (even, odd) in enumerate(self._pairs.tolist()):
            pair_planes = planes[even], planes[odd] if odd >= 0 else -1
            floor = None if pair_planes == previous_planes else -np.inf
            self._write_responses(tiles, pair, floor, out, pair_planes)
            previous_planes = pair_planes
        return out

    def compute_signs(self, pixels: Array) -> Array:
        """Return uint8 planes whose bits tell which responses of one tile are at least 0."""
        height = pixels.shape[0] - 2 * _RADIUS
        width = pixels.shape[1] - 2 * _RADIUS
        padded_width = fft.count_strips(width) * LANE_COUNT
        padded = np.zeros((self._plane_count, height, padded_width), np.uint8)
        tile = self._transform_tile(pixels, _allocate_scratch(), fft.RADICES)
        failed = _write_signs(tile, padded)
        signs = np.ascontiguousarray(padded[..., :width])
        for index in _list_set_bits(failed):
            plane, bit = self._coordinates[index].tolist()
            signs[plane] &= 0xFF ^ (1 << bit)
            signs[plane] |= (self._convolve_float64(pixels, index) >= 0).view(np.uint8) << bit
        return signs

    def _transform_tiles(
        self, tiles: Iterable[tuple[TileIndex, Array]], lengths: Collection[int]
    ) -> IndexedTiles:
        scratch = _allocate_scratch()
        return [(index, self._transform_tile(pixels, scratch, lengths)) for index, pixels in tiles]

    def _write_responses(
        self, tiles: IndexedTiles, pair: int, floor: float | None, out: Array, planes: Planes
    ) -> None:
        """Write a pair's responses to `out`, clipped at `floor` or, if None, at its old values."""
        for (_, rows, columns), tile in tiles:
            failed = _write_pair(tile, pair, floor, out, planes, rows.start, columns.start)
            for index in _list_set_bits(failed):
                target = out[planes[self._pairs[pair].tolist().index(index)], rows, columns]
                response = self._convolve_float64(tile[0], index)
                target[:] = np.maximum(response, target if floor is None else floor)

    def _convolve_float64(self, pixels: Array, index: int) -> Array:
        product = np.fft.rfft2(pixels) * np.fft.rfft2(self._filters[index], pixels.shape)
        response = np.fft.irfft2(product, pixels.shape)[2 * _RADIUS :, 2 * _RADIUS :]
        response[np.abs(response) <= ZERO_TOLERANCE] = 0
        return response

    def _transform_tile(self, pixels: Array, scratch: Array, lengths: Collection[int]) -> Tile:
        """Compute a tile's spectrum, padded to the smallest of `lengths` that fits."""
        height = min(length for length in lengths if length >= pixels.shape[0])
        width = min(length for length in lengths if length >= pixels.shape[1])
        y_plan = fft.make_plan(height)
        x_plan = fft.make_plan(width)
        # Without a padding row, a power-of-two height would map every strip to the same cache sets.
        shape = (fft.count_strips(pixels.shape[1] - 2 * _RADIUS), height + 1, 2, LANE_COUNT)
        responses = scratch[1:].ravel()[: math.prod(shape)].reshape(shape)
        real = allocate_aligned((fft.count_strips(width), height, LANE_COUNT), np.float32)
        fft.fill_strips(pixels, real)
        rms = np.sqrt(np.einsum("ij,ij", pixels, pixels) / pixels.size)
        peak = max(real.max(), -real.min())
        error_bound = float(_RELATIVE_ERROR * (rms + peak / 10) + 2 * ZERO_TOLERANCE)
        spectrum = fft.allocate_strips(width, height)
        ones = _make_ones(height, width)
        fft.transform_product(ones, real, 0, scratch[0], spectrum, y_plan, x_plan)
        fft.conjugate_strips(spectrum)  # A forward transform then inverts it.
        inverse = spectrum, self._get_spectra(height, width), scratch[0], x_plan, y_plan
        return pixels, responses, inverse, self._bank, error_bound

    def _compute_spectra(self, height: int, width: int) -> Array:
        """Return each pair's real spectrum, transposed and in strips."""
        shape = (len(self._pairs), fft.count_strips(height), width, LANE_COUNT)
        spectra = allocate_aligned(shape, np.float32)
        offsets = np.arange(_FILTER_SIZE) - _RADIUS
        for spectrum, (even, odd) in zip(spectra, self._pairs, strict=True):
            weights = self._filters[even] - 1j * (odd >= 0) * self._filters[odd]
            padded = np.zeros((height, width), complex)
            padded[np.ix_(offsets, offsets)] = weights
            fft.fill_strips(np.fft.fft2(padded).real.round(11).T.copy() / padded.size, spectrum)
        return spectra


def _iterate_largest_tiles(image: Array) -> Iterator[tuple[TileIndex, Array]]:
    """Tile like `iterate_tiles`, but so that only the last row and column need zero padding."""
    size = max(fft.RADICES)
    step = size - 2 * _RADIUS
    for top in range(0, image.shape[0] - 2 * _RADIUS, step):
        for left in range(0, image.shape[1] - 2 * _RADIUS, step):
            tile = np.ascontiguousarray(image[top : top + size, left : left + size])
            yield (..., slice(top, top + step), slice(left, left + step)), tile


def _allocate_responses(image: Array, plane_count: int) -> Array:
    height, width = image.shape
    return allocate_aligned((plane_count, height - 2 * _RADIUS, width - 2 * _RADIUS), np.float32)


def _list_set_bits(mask: int) -> list[int]:
    return [index for index in range(mask.bit_length()) if mask >> index & 1]


def _allocate_scratch() -> Array:
    scratch = fft.allocate_strips(max(fft.RADICES) + LANE_COUNT, max(fft.RADICES))
    scratch[0] = 0
    return scratch


@cache
def _make_ones(height: int, width: int) -> Array:
    strips = fft.allocate_strips(height, width)
    strips[:, :, 0] = 1
    strips[:, :, 1] = 0
    return strips


@compile_inline
def _convolve_pixel(pixels: Array, weights: Array, y: int, x: int) -> float:
    """Return one response in float64, given the flipped filter."""
    response = 0.0
    for row in range(_FILTER_SIZE):
        offset = (y + row) * pixels.shape[1] + x
        start = row * _FILTER_SIZE
        products = load(pixels, offset, 16) * load(weights, start, 16)
        for column in (16, 32):
            products += load(pixels, offset + column, 16) * load(weights, start + column, 16)
        last_product = pixels[y + row, x + _FILTER_SIZE - 1] * weights[row, _FILTER_SIZE - 1]
        response += reduce_sum(products) + last_product
    return response if abs(response) > ZERO_TOLERANCE else 0.0


@compile_inline
def _get_offset(strips: Array, component: int, y: int, x: int) -> int:
    """Return the offset of a response in `strips`; `x` is a multiple of `LANE_COUNT`."""
    return 2 * x * strips.shape[1] + LANE_COUNT * (2 * (y + _RADIUS) + component)


@compile_inline
def _refine_responses(tile: Tile, component: int, index: int, signs: Array | None) -> bool:
    """Recompute uncertain responses and set bits in `signs`; return False if there are too many."""
    pixels, strips, _, (flipped_filters, _, coordinates), error_bound = tile
    weights = flipped_filters[index]
    plane = coordinates[index, 0]
    flag = 1 << coordinates[index, 1]
    height = pixels.shape[0] - 2 * _RADIUS
    width = pixels.shape[1] - 2 * _RADIUS
    recomputed_count = 0
    for x in range(0, width, LANE_COUNT):
        valid_lanes = (1 << min(LANE_COUNT, width - x)) - 1
        for y in range(height):
            offset = _get_offset(strips, component, y, x)
            magnitudes = absolute(load(strips, offset, LANE_COUNT))
            uncertain_lanes = compare_less_equal(magnitudes, error_bound) & valid_lanes
            while uncertain_lanes:
                lane = count_trailing_zeros(uncertain_lanes)
                response = _convolve_pixel(pixels, weights, y, x + lane)
                strips[x // LANE_COUNT, y + _RADIUS, component, lane] = response
                uncertain_lanes &= uncertain_lanes - 1
                recomputed_count += 1
                if recomputed_count > _MAX_RECOMPUTED:
                    return False
            if signs is not None:
                target = (plane * height + y) * signs.shape[2] + x
                is_non_negative = compare_greater_equal(load(strips, offset, LANE_COUNT), 0)
                store(signs, target, load(signs, target, LANE_COUNT) + (is_non_negative & flag))
    return True


@compile_inline
def _filter_pair(tile: Tile, pair: int, signs: Array | None) -> int:
    """Fill the tile's strips with a pair's responses; return a bit mask of the failed filters."""
    _, strips, (spectrum, spectra, scratch, x_plan, y_plan), (_, pairs, _), _ = tile
    first_row = np.int64(_RADIUS)
    fft.transform_product(spectrum, spectra[pair], first_row, scratch, strips, x_plan, y_plan)
    failed = 0
    for component, index in enumerate(pairs[pair]):
        if index >= 0 and not _refine_responses(tile, component, index, signs):
            failed |= 1 << index
    return failed


@compile_inline
def _copy_clipped(
    strips: Array, source: int, out: Array, target: int, floor: float | None, lane_count: int
) -> None:
    responses = load(strips, source, lane_count)
    if floor is None:
        # Adding 0 stops LLVM from emitting a masked store, which is slow on AMD processors.
        store(out, target, maximum(responses, load(out, target, lane_count) + 0))
    else:
        store(out, target, maximum(responses, floor))


@compile_kernel
def _write_pair(
    tile: Tile, pair: int, floor: float | None, out: Array, planes: Planes, top: int, left: int
) -> int:
    """Write a pair's responses at (top, left), except the failed filters; return their bit mask."""
    failed = _filter_pair(tile, pair, None)
    pixels, strips, _, (_, pairs, _), _ = tile
    height = pixels.shape[0] - 2 * _RADIUS
    width = pixels.shape[1] - 2 * _RADIUS
    tail_size = width % LANE_COUNT
    tail_start = width - tail_size
    for component, index in enumerate(pairs[pair]):
        if index < 0 or failed >> index & 1:
            continue
        for y in range(height):
            row = (planes[component] * out.shape[1] + top + y) * out.shape[2] + left
            for x in range(0, tail_start, LANE_COUNT):
                prefetch(out, row + x + _PREFETCH_ROWS * out.shape[2])
                source = _get_offset(strips, component, y, x)
                _copy_clipped(strips, source, out, row + x, floor, LANE_COUNT)
            source = _get_offset(strips, component, y, tail_start)
            target = row + tail_start
            if tail_size >= 8:
                for lane in (0, tail_size - 8):
                    _copy_clipped(strips, source + lane, out, target + lane, floor, 8)
            else:
                for lane in range(tail_size):
                    _copy_clipped(strips, source + lane, out, target + lane, floor, 1)
    return failed


@compile_kernel
def _write_signs(tile: Tile, signs: Array) -> int:
    """Set the bits of all filters in `signs`; return a bit mask of the failed filters."""
    _, pairs, _ = tile[3]
    failed = 0
    for pair in range(len(pairs)):
        failed |= _filter_pair(tile, pair, signs)
    return failed
