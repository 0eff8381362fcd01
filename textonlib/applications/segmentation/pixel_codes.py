"""Per-pixel texture codes. A code depends only on the pixels within `HALO` of it."""

import math
from collections.abc import Iterator

import numpy as np

from textonlib._kernels import cells as kernels
from textonlib._utils.arrays import Array
from textonlib.applications.common import colour, gradients
from textonlib.applications.segmentation import cell_grid, code_parameters
from textonlib.applications.segmentation.code_parameters import CodeParameters
from textonlib.extensions import multiscale

#: Local contrast normalisation uses cells of this many pixels, and a Gaussian of this many cells.
_CELL_SIZE = 8
_SIGMA = 2
#: The distance to the farthest pixel that can change a code.
HALO = 2 * (cell_grid.get_kernel_radius(_SIGMA) + 2) * _CELL_SIZE + multiscale.HALO + 1
#: The magnitude threshold of each ring, in local mean absolute deviations.
_RING_THRESHOLDS = (0.5, 0.7, 1.0, 1.0)
#: The typical derivatives of a normalised image, which set the thresholds of the direction codes.
_GRADIENT_MAGNITUDE = 0.8
_HESSIAN_ANISOTROPY = 0.6
#: A pixel may exceed the range of its eight neighbours by this multiple of that range.
_OUTLIER_FACTOR = 16


def clip_outliers(pixels: Array) -> Array:
    """Return (H, W, bands) `pixels` as floats, with isolated extreme values clipped.

    An unbounded value would dominate every local mean that includes it. A pixel whose neighbours
    are all equal is kept, since dots on a constant background are a texture.
    """
    bands = np.moveaxis(pixels, 2, 0).astype(np.result_type(pixels, np.float32), order="C")
    padded = np.pad(bands, ((0, 0), (1, 1), (1, 1)), "reflect")

    def reduce_neighbours(function: np.ufunc) -> Array:
        left_right = function(padded[..., :-2], padded[..., 2:])
        rows = function(left_right, padded[..., 1:-1])
        return np.asarray(function(function(rows[:, :-2], rows[:, 2:]), left_right[:, 1:-1]))

    low = reduce_neighbours(np.minimum)
    high = reduce_neighbours(np.maximum)
    with np.errstate(over="ignore"):  # An infinite margin clips nothing.
        margin = _OUTLIER_FACTOR * (high - low)
        margin[margin == 0] = np.inf
        np.minimum(bands, high + margin, out=bands)
        np.maximum(bands, low - margin, out=bands)
    return np.moveaxis(bands, 0, 2)


class CodeMaps:
    """The code maps of one tile. A masked pixel has an extra code, which is never counted.

    Parameters
    ----------
    image : (H, W, bands) array
        The tile, optionally masked.
    white_level : float or None
        `CodeParameters.get_white_level` of the whole image.
    parameters : CodeParameters
        The feature groups to compute, and their fitted parameters.
    """

    def __init__(self, image: Array, white_level: float | None, parameters: CodeParameters) -> None:
        self.valid_mask = ~np.ma.getmaskarray(image)[..., 0]
        self._parameters = parameters
        self._pixel_counts: dict[int, Array] = {}
        pixels = np.ma.filled(image, 0)
        if parameters.intensity_scale is not None:
            pixels = clip_outliers(pixels)
        if white_level is None:
            # A power of two avoids float32 overflow without rounding, so tiles stay consistent.
            white_level = math.ldexp(0.5, math.frexp(np.abs(pixels).max())[1])
        bands = colour.scale_bands(pixels, white_level)
        luminance = colour.compute_luminance(bands)
        float_dtype = np.result_type(pixels, np.float32)
        grey = luminance if len(bands) > 1 else pixels[..., 0].astype(float_dtype)
        normalised = self._normalise_local_contrast(grey)
        generators = {
            "pattern": _generate_pattern_codes(normalised),
            "colour": self._generate_colour_codes(bands),
            "tone": self._generate_tone_codes(luminance),
            "direction": _generate_direction_codes(normalised),
        }
        self._bin_counts = parameters.get_bin_counts()
        self._maps = [
            codes.astype(np.uint16, "C") for name in parameters.groups for codes in generators[name]
        ]
        if not self.valid_mask.all():
            for codes, bin_count in zip(self._maps, self._bin_counts, strict=True):
                codes[~self.valid_mask] = bin_count

    def count_pixels(self, cell_size: int) -> Array:
        """Return the number of valid pixels in each cell."""
        if cell_size not in self._pixel_counts:
            self._pixel_counts[cell_size] = cell_grid.sum_cells(self.valid_mask, cell_size)
        return self._pixel_counts[cell_size]

    def compute_histograms(self, region_indices: Array, region_count: int) -> Array:
        """Return (region_count, n_features) histograms; a pixel of region -1 is not counted."""
        blocks = [np.zeros((region_count, size + 1), np.float32) for size in self._bin_counts]
        for codes, block in zip(self._maps, blocks, strict=True):
            kernels.count_codes(codes, region_indices, block)
        return np.hstack([block[:, :-1] for block in blocks]) / blocks[0].sum(axis=1, keepdims=True)

    def project_histograms(self, weights: Array, cell_size: int) -> Array:
        """Return each cell's histogram times (n_features, n) `weights`, as (n, rows, columns).

        The histograms are never formed: each pixel adds the row of `weights` of each of its codes.
        """
        pixel_counts = self.count_pixels(cell_size)
        depth = weights.shape[1]
        padded_depth = depth + -depth % kernels.LANE_COUNT
        sums = np.zeros((*pixel_counts.shape, padded_depth), np.float32)
        blocks = np.split(weights, np.cumsum(self._bin_counts)[:-1])
        for codes, block in zip(self._maps, blocks, strict=True):
            lookup_table = np.zeros((len(block) + 1, padded_depth), np.float32)
            lookup_table[:-1, :depth] = block
            kernels.accumulate_weights(codes, lookup_table, cell_size, sums)
        return np.moveaxis(sums[..., :depth], 2, 0) / np.maximum(pixel_counts, 1, dtype=np.float32)

    def _blur_image(
        self, image: Array, cell_size: int = _CELL_SIZE, sigma: float = _SIGMA
    ) -> Array:
        """Return the local mean of the valid pixels; `image` must be 0 at the other pixels."""
        sums = cell_grid.sum_cells(image, cell_size)
        means = cell_grid.compute_local_means(sums, self.count_pixels(cell_size), sigma)
        box = np.s_[0 : image.shape[0], 0 : image.shape[1]]
        return cell_grid.upsample_bilinear(means.astype(image.dtype), cell_size, box)

    def _normalise_local_contrast(self, grey: Array) -> Array:
        """Give each neighbourhood mean 0 and, unless it is constant, mean absolute deviation 1."""
        mean = self._blur_image(grey)
        deviation = (grey - mean) * self.valid_mask
        scale = self._blur_image(np.abs(deviation))
        rounding_error = 4 * np.finfo(grey.dtype).eps * np.abs(mean)
        out = np.zeros(grey.shape, np.float32)
        return np.asarray(np.divide(deviation, scale, out=out, where=scale > rounding_error))

    def _generate_tone_codes(self, luminance: Array) -> Iterator[Array]:
        """Yield luminance with contrast, then centre-surround differences at two scales."""
        luminance_range = self._parameters.luminance_range
        centre = self._blur_image(luminance, 2, 0.6)
        deviation = np.abs(luminance - centre) * self.valid_mask
        contrast = self._blur_image(deviation, 2, 0.6) / luminance_range
        yield _quantise_jointly(
            (luminance - self._parameters.min_luminance) / luminance_range,
            np.log2(contrast + 1e-4) / 8 + 1.25,
            code_parameters.LUMINANCE_CONTRAST_BINS,
        )
        surround = self._blur_image(luminance, sigma=1.5)
        unit = 0.04 * (np.abs(surround) + 0.02 * luminance_range)
        fine = _compress_range((centre - surround) / unit)
        difference = self._blur_image(luminance, 4, 0.8) - self._blur_image(luminance, sigma=3)
        coarse = _compress_range(difference / unit)
        yield _quantise_jointly(fine, coarse, code_parameters.CENTRE_SURROUND_BINS)

    def _generate_colour_codes(self, bands: Array) -> Iterator[Array]:
        floor: Array | float
        if self._parameters.intensity_scale is None:
            floor = 0.15 * self._parameters.luminance_range
        else:  # Proportional to the local brightness, so that exposure and unit cancel.
            floor = 0.3 * self._blur_image(np.abs(bands).mean(axis=0)) + np.finfo(np.float32).tiny
        first, second = _compress_range(colour.compute_opponent_colours(bands, floor) * 50)
        yield _quantise_jointly(first, second, code_parameters.CHROMATICITY_BINS)


def _generate_pattern_codes(normalised: Array) -> Iterator[Array]:
    maps = dict(
        multiscale.iterate_code_maps(normalised, get_threshold=lambda i, _: _RING_THRESHOLDS[i])
    )
    yield from (maps[index] for index in sorted(maps))


def _generate_direction_codes(normalised: Array) -> Iterator[Array]:
    for stride in code_parameters.DIRECTION_STRIDES:
        image = normalised
        if stride > 1:
            image = cell_grid.sum_cells(normalised, stride).astype(np.float32) / stride**2
        image = gradients.blur_binomial(image)
        maps = gradients.compute_direction_codes(image, _GRADIENT_MAGNITUDE, _HESSIAN_ANISOTROPY)
        yield from (cell_grid.upsample_nearest(codes, stride, normalised.shape) for codes in maps)


def _compress_range(values: Array) -> Array:
    """Map real values to (0, 1) by a softsign function, which is steepest at 0."""
    return 0.5 + 0.5 * values / (np.abs(values) + 3)


def _quantise_jointly(first: Array, second: Array, bin_counts: tuple[int, int]) -> Array:
    """Return the joint uint16 code of two images in [0, 1], with independent dither patterns."""
    rows = _quantise_dithered(first, bin_counts[0], row_step=17, column_step=40)
    columns = _quantise_dithered(second, bin_counts[1], row_step=24, column_step=37)
    return rows * np.uint16(bin_counts[1]) + columns


def _quantise_dithered(image: Array, bin_count: int, row_step: int, column_step: int) -> Array:
    """Quantise with 8 × 8 ordered dither, so that histograms vary smoothly with `image`."""
    matrix = np.add.outer(np.arange(8) * row_step, np.arange(8) * column_step) % 64 / 64
    dither = np.tile(matrix.astype(np.float32), cell_grid.get_grid_shape(image.shape, 8))
    levels = np.fmin(np.fmax(image, 0), 1) * (bin_count - 1)
    return np.asarray(levels + dither[: image.shape[0], : image.shape[1]], np.uint16)
