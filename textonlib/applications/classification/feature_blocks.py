"""The features of an image: seven feature blocks, in four feature groups."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from textonlib._kernels.mirror import reflect_across_mask
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array, check_masked_image
from textonlib.applications.classification.scales import (
    MIN_IMAGE_SIZE,
    PYRAMID_LEVEL_COUNT,
    SCALE_COUNT,
    ImageAndMask,
    iterate_pyramid,
    iterate_scales,
)
from textonlib.applications.common import colour, gradients
from textonlib.applications.common.feature_groups import check_ignored
from textonlib.applications.common.gradients import DIRECTION_BINS, MOMENT_COUNT
from textonlib.applications.common.intensity import IntensityScale, get_dtype_range
from textonlib.extensions.multiscale import BIN_COUNTS, multiscale
from textonlib.textons.histograms import compute_histograms

#: Features are int16 fixed-point numbers, in which this value represents 1.
FIXED_POINT_ONE = 1024
#: Accepts only images whose dtype declares their range.
DTYPE_SCALE = IntensityScale()
_INT16_MAX = 32767
_QUANTILES = np.array([0.002, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998])
#: Luminance and chromaticity are sampled at about this many pixels at most.
_MAX_SAMPLE_SIZE = 2**20
#: At each end of the range, 3 pixels and one value in this many may be outliers.
_VALUES_PER_OUTLIER = 2000


class FeatureBlock(NamedTuple):
    """Features that share one kernel ridge regression, and its hyperparameters."""

    group: str
    width: int  #: The number of features per scale.
    std_floor: float  #: See `KernelRidge.from_landmarks`.
    gamma_scale: float  #: See `KernelRidge.from_landmarks`.
    alpha: float  #: The ridge penalty.
    scale_count: int = 1


#: The names are keys of the model file. `_ImageFeatures.compute_<name>` computes each block.
FEATURE_BLOCKS = {
    "textons": FeatureBlock("pattern", sum(BIN_COUNTS), 1, 1.5, 0.005, SCALE_COUNT),
    "moments": FeatureBlock("pattern", PYRAMID_LEVEL_COUNT * MOMENT_COUNT, 0.1, 0.5, 0.01),
    "hues": FeatureBlock("colour", colour.CHROMATICITY_BIN_COUNT**2, 5, 1.5, 0.02),
    "colour_textons": FeatureBlock("colour", 2 * sum(BIN_COUNTS), 5, 1, 0.005),
    "tones": FeatureBlock("tone", colour.LUMINANCE_BIN_COUNT, 5, 1, 0.05),
    "contrasts": FeatureBlock(
        "tone", len(_QUANTILES) + 1 + 3 * PYRAMID_LEVEL_COUNT, 0.1, 0.5, 0.01
    ),
    "directions": FeatureBlock("direction", PYRAMID_LEVEL_COUNT * sum(DIRECTION_BINS), 1, 1, 0.01),
}
#: A feature vector starts with metadata: the band count (1 if grey), and log₂ of the valid area.
BAND_COUNT_COLUMN = 0
_LOG_AREA_COLUMN = 1
_WIDTHS = [block.scale_count * block.width for block in FEATURE_BLOCKS.values()]
_BOUNDS = np.cumsum([_LOG_AREA_COLUMN + 1, *_WIDTHS]).tolist()
#: The columns of each block in a feature vector.
COLUMNS = {name: slice(_BOUNDS[i], _BOUNDS[i + 1]) for i, name in enumerate(FEATURE_BLOCKS)}


def select_blocks(ignore: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the names of the blocks whose feature group is not in `ignore`."""
    ignored_groups = check_ignored(ignore)
    return tuple(
        name for name in FEATURE_BLOCKS if FEATURE_BLOCKS[name].group not in ignored_groups
    )


def compute_features(
    image: Array,
    blocks: Collection[str] = tuple(FEATURE_BLOCKS),
    intensity_scale: IntensityScale | None = DTYPE_SCALE,
) -> Array:
    """Compute the feature vector of one image.

    Parameters
    ----------
    image : (H, W) or (H, W, n_bands) array
        As `load_image` returns it, optionally masked.
    blocks : collection of str
        The feature blocks to compute. The columns of the others are 0.
    intensity_scale : IntensityScale or None
        Only the tone blocks depend on its values. None gives the features of model formats 1 and
        2, which infer the white level from each image.

    Returns
    -------
    (n_features,) int16 array
        See `COLUMNS` and `FIXED_POINT_ONE`.
    """
    image_features = _ImageFeatures(image, intensity_scale)
    features = np.zeros(_BOUNDS[-1], np.int16)
    features[BAND_COUNT_COLUMN] = image_features.pixels.shape[2]
    features[_LOG_AREA_COLUMN] = round(FIXED_POINT_ONE * np.log2(image_features.area))
    for name in blocks:
        values = getattr(image_features, f"compute_{name}")()
        features[COLUMNS[name]] = np.rint(FIXED_POINT_ONE * values).clip(-_INT16_MAX, _INT16_MAX)
    return features


def get_areas(features: Array) -> Array:
    """Return the approximate number of valid pixels of each row of `features`."""
    return np.asarray(2 ** (features[:, _LOG_AREA_COLUMN] / FIXED_POINT_ONE))


def _find_extent(is_valid: Array) -> slice:
    """Return the shortest slice of at least `MIN_IMAGE_SIZE` that holds all valid indices."""
    first, last = np.flatnonzero(is_valid)[[0, -1]]
    start = min(first, len(is_valid) - MIN_IMAGE_SIZE)
    return slice(start, max(last + 1, start + MIN_IMAGE_SIZE))


def _compute_derived_textons(image: Array, valid_mask: Array | None) -> Array:
    """Apply `multiscale` to a computed image. As float64, it is not tested for quantised levels."""
    return multiscale(image.astype(np.float64), mask=valid_mask)


def _clip_outliers(pixels: Array, valid_mask: Array | None) -> Array:
    """Clip the few (H, W, n_bands) values that lie far outside the range of all the others."""
    values = (pixels if valid_mask is None else pixels[valid_mask]).ravel()
    rank = 3 * pixels.shape[2] + values.size // _VALUES_PER_OUTLIER
    low, high = np.partition(values, [rank, -1 - rank])[[rank, -1 - rank]].astype(np.float64)
    lower_bound = low - (high - low)
    upper_bound = high + (high - low)
    if lower_bound <= values.min() and values.max() <= upper_bound:
        return pixels
    return np.asarray(pixels.clip(lower_bound, upper_bound))


class _ImageFeatures:
    """Computes the feature blocks of one image, and caches the arrays that several need.

    Histograms are square-rooted, which is the Hellinger embedding.
    """

    def __init__(self, image: Array, intensity_scale: IntensityScale | None) -> None:
        image = image if image.ndim == 3 else image[..., None]
        pixels = np.asarray(image)
        _, valid_mask = check_masked_image(image[..., 0], None, MIN_IMAGE_SIZE)
        if valid_mask is not None:
            box = (_find_extent(valid_mask.max(axis=1)), _find_extent(valid_mask.max(axis=0)))
            valid_mask = np.ascontiguousarray(valid_mask[box])
            pixels = pixels[box].copy()
            pixels[~valid_mask] = pixels[valid_mask][0]
        first_band, *other_bands = np.moveaxis(pixels, 2, 0)
        are_bands_equal = all(np.array_equal(first_band, band) for band in other_bands)
        if are_bands_equal and first_band.min() < first_band.max():
            pixels = pixels[..., :1]  # A grey image in a colour file.
        self.dtype = pixels.dtype
        self.intensity_scale = intensity_scale
        self.has_fitted_range = intensity_scale is not None and not get_dtype_range(pixels.dtype)
        self.pixels = _clip_outliers(pixels, valid_mask) if self.has_fitted_range else pixels
        self.valid_mask = None if valid_mask is None or valid_mask.all() else valid_mask
        self.area = first_band.size if valid_mask is None else np.count_nonzero(valid_mask)
        self.is_grey = pixels.shape[2] == 1

    @cached_property
    def _bands(self) -> Array:
        """The bands in a unit that suits float32. Pattern and colour do not depend on the unit."""
        if self.has_fitted_range:
            magnitude = max(float(self.pixels.max()), -float(self.pixels.min()))
            return colour.scale_bands(self.pixels, magnitude or 1.0)
        return colour.scale_bands(self.pixels, colour.infer_white_level(self.pixels))

    @cached_property
    def _luminance(self) -> Array:
        return colour.compute_luminance(self._bands)

    @cached_property
    def _calibrated_luminance(self) -> Array:
        """The luminance on the model's intensity scale, where black is 0 and white is 1."""
        if self.intensity_scale is None:
            return self._luminance
        black, white = self.intensity_scale.get_range(self.dtype)  # Raises for a wrong dtype.
        if not self.has_fitted_range:
            return self._luminance
        limit = colour.MAX_RELATIVE_INTENSITY * (white - black)
        shifted = np.subtract(self.pixels, black, dtype=np.float64).clip(-limit, limit)
        return colour.compute_luminance(colour.scale_bands(shifted, white - black))

    @cached_property
    def _standardised(self) -> Array:
        grey = self.pixels[..., 0] if self.is_grey else self._luminance.astype(np.float64)
        image = standardise_image(grey, np.float32, self.valid_mask)
        return image if self.valid_mask is None else reflect_across_mask(image, self.valid_mask)

    @cached_property
    def _pyramid(self) -> list[tuple[ImageAndMask, Array, Array]]:
        """Each level, its derivative magnitudes and its moments."""
        levels = iterate_pyramid(self._standardised, self.valid_mask)
        return [(level, *gradients.compute_gradient_moments(*level)) for level in levels]

    @cached_property
    def _opponent_colours(self) -> Array:
        band_mean = np.abs(self._sample_pixels(self._bands)).mean(dtype=np.float64)
        mean_intensity = band_mean * len(self._bands)
        return colour.compute_opponent_colours(self._bands, 0.1 * mean_intensity or 1)

    def _sample_pixels(self, array: Array) -> Array:
        """Return (..., n_samples) valid pixels of a (..., H, W) array, at an odd stride."""
        values = array.reshape(*array.shape[:-2], -1)
        values = values if self.valid_mask is None else values[..., self.valid_mask.ravel()]
        return values[..., :: self.area // _MAX_SAMPLE_SIZE | 1]

    def compute_textons(self) -> Array:
        """Return the `multiscale` histograms of each scale."""
        (image, valid_mask), *reduced_scales = iterate_scales(self._standardised, self.valid_mask)
        histograms = [multiscale(image, mask=valid_mask)]
        histograms += [_compute_derived_textons(*scale) for scale in reduced_scales]
        return np.sqrt(histograms).ravel()

    def compute_moments(self) -> Array:
        """Return the moments of the derivatives at each pyramid level."""
        return np.concatenate([moments for _, _, moments in self._pyramid])

    def compute_hues(self) -> Array:
        """Return the joint histogram of the two opponent colours."""
        colours = np.zeros((2, 1)) if self.is_grey else self._sample_pixels(self._opponent_colours)
        return np.sqrt(colour.compute_chromaticity_histogram(colours))

    def compute_colour_textons(self) -> Array:
        """Return the `multiscale` histograms of each opponent colour."""
        if self.is_grey:
            return np.zeros(1)
        channels = self._opponent_colours
        return np.sqrt([_compute_derived_textons(x, self.valid_mask) for x in channels]).ravel()

    def compute_tones(self) -> Array:
        """Return the histogram of luminance."""
        luminance = self._sample_pixels(self._calibrated_luminance)
        return np.sqrt(colour.compute_luminance_histogram(luminance))

    def compute_contrasts(self) -> Array:
        """Return quantiles of luminance, and the log contrast of the image and of each level."""
        luminance = np.sort(self._sample_pixels(self._calibrated_luminance)).astype(np.float64)
        quantiles = luminance[np.rint(_QUANTILES * (len(luminance) - 1)).astype(int)]
        level_magnitudes = [magnitudes for _, magnitudes, _ in self._pyramid]
        contrasts = luminance.std() * np.concatenate([[1], *level_magnitudes])
        return np.concatenate([np.arcsinh(20 * quantiles), np.log(contrasts + 1e-4)])

    def compute_directions(self) -> Array:
        """Return the histograms of the edge codes and the line codes at each pyramid level."""
        edge_bin_count, line_bin_count = DIRECTION_BINS
        histograms = []
        for (image, valid_mask), (gradient, _, anisotropy), _ in self._pyramid:
            codes = gradients.compute_direction_codes(image, gradient, anisotropy)
            edges, lines = compute_histograms([codes], 2, line_bin_count, valid_mask)
            histograms += [edges[:edge_bin_count], lines]
        return np.sqrt(np.concatenate(histograms))
