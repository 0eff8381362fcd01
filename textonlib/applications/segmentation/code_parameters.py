"""The parameters of the per-pixel codes, and how they are fitted to the training images."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.common import colour, gradients
from textonlib.applications.common.intensity import IntensityScale, fit_intensity_scale
from textonlib.applications.segmentation.annotations import AnnotatedImages
from textonlib.extensions import multiscale

#: Direction codes are computed after downsampling by each of these factors.
DIRECTION_STRIDES = (1, 2, 4)
#: The shapes of the joint histograms of the colour and tone groups.
CHROMATICITY_BINS = (14, 14)
LUMINANCE_CONTRAST_BINS = (12, 8)
CENTRE_SURROUND_BINS = (12, 12)
#: The number of codes in each code map of each feature group.
_BIN_COUNTS = {
    "pattern": multiscale.BIN_COUNTS,
    "colour": [int(np.prod(CHROMATICITY_BINS))],
    "tone": [int(np.prod(LUMINANCE_CONTRAST_BINS)), int(np.prod(CENTRE_SURROUND_BINS))],
    "direction": gradients.DIRECTION_BINS * len(DIRECTION_STRIDES),
}
_COLOUR_ADVICE = 'convert the images to the same bands, or pass ignore="colour"'


class CodeParameters(NamedTuple):
    """The fitted parameters of the per-pixel codes."""

    groups: tuple[str, ...]  #: The feature groups.
    band_count: int
    #: The lowest training luminance and the width of its range, as fractions of the white level.
    min_luminance: float
    luminance_range: float
    #: Whether some class is achromatic, so that an image with equal bands is valid colour input.
    accepts_equal_bands: bool = True
    #: None in a model of format 2, whose codes use a white level inferred from each image.
    intensity_scale: IntensityScale | None = IntensityScale()

    def get_bin_counts(self) -> list[int]:
        """Return the number of codes in each code map."""
        return [bin_count for group in self.groups for bin_count in _BIN_COUNTS[group]]

    def get_column_mask(self, groups: Collection[str]) -> Array:
        """Return the mask of the columns of the concatenated histograms that belong to `groups`."""
        widths = [sum(_BIN_COUNTS[group]) for group in self.groups]
        return np.repeat([group in groups for group in self.groups], widths)

    def is_colour_missing(self, image: Array) -> bool:
        """Return whether colour is in use and the (H, W, bands) `image` does not provide it."""
        if "colour" not in self.groups:
            return False
        if image.shape[2] != self.band_count:
            return True
        return not self.accepts_equal_bands and is_grey(image)

    def get_white_level(self, image: Array) -> float | None:
        """Return the white level of a whole image, or None if the codes do not depend on it."""
        if self.intensity_scale is None:
            return 1.0 if np.ma.getmask(image).all() else colour.infer_white_level(image)
        if "tone" not in self.groups:
            return None
        black, white = self.intensity_scale.get_range(image.dtype)
        return white - black


def is_grey(image: Array) -> bool:
    """Return whether an (H, W, bands) image has one band, or equal bands that are not constant."""
    if image.shape[2] == 1:
        return True
    return not _find_chromatic_pixels(image).any() and bool(image.min() < image.max())


def _find_chromatic_pixels(image: Array) -> Array:
    """Return the (H, W) mask of the valid pixels of an (H, W, bands) image whose bands differ."""
    pixels = np.ma.filled(image, 0)
    is_chromatic = np.zeros(image.shape[:2], bool)
    for band_index in range(1, image.shape[2]):
        is_chromatic |= pixels[..., band_index] != pixels[..., 0]
    return is_chromatic


def fit_code_parameters(
    dataset: AnnotatedImages, groups: Sequence[str], white_level: float | None
) -> CodeParameters:
    """Fit the codes of the candidate `groups`. "colour" is dropped if no labelled pixel has any."""
    parameters = CodeParameters(tuple(groups), band_count=1, min_luminance=0.0, luminance_range=1.0)
    if "colour" in groups:
        parameters = _fit_colour(parameters, dataset)
    if "tone" in groups or white_level is not None:
        intensity_scale = fit_intensity_scale(dataset.images, white_level)
        parameters = parameters._replace(intensity_scale=intensity_scale)
    if "tone" in groups:
        parameters = _fit_luminance_range(parameters, dataset)
    return parameters


def _fit_colour(parameters: CodeParameters, dataset: AnnotatedImages) -> CodeParameters:
    """Set the band count of colour images; raise ValueError if it is ambiguous."""
    has_bands = np.zeros(len(dataset.classes) + 1, bool)  # Indexed by class number.
    has_colour = has_bands.copy()
    names_by_band_count: dict[int, str] = {}
    for name, (image, class_numbers, _) in zip(dataset.images.names, dataset, strict=True):
        if image.shape[2] > 1:
            names_by_band_count.setdefault(image.shape[2], name)
            has_bands[class_numbers] = True
            has_colour[class_numbers[_find_chromatic_pixels(image)]] = True
    if not has_colour[1:].any():
        groups = tuple(group for group in parameters.groups if group != "colour")
        return parameters._replace(groups=groups)
    if len(names_by_band_count) > 1:
        examples = ", ".join(f"{name} has {count}" for count, name in names_by_band_count.items())
        raise ValueError(f"the images differ in band count ({examples}); {_COLOUR_ADVICE}")
    if not has_bands[1:].all():
        class_name = dataset.classes[has_bands[1:].argmin()].item()
        raise ValueError(
            f"class {class_name!r} has only grey images while other classes have colour images, "
            f"so its colour is unknown; {_COLOUR_ADVICE}"
        )
    (band_count,) = names_by_band_count
    return parameters._replace(band_count=band_count, accepts_equal_bands=not has_colour[1:].all())


def _fit_luminance_range(parameters: CodeParameters, dataset: AnnotatedImages) -> CodeParameters:
    """Set the luminance range to the union of each image's central 99%."""

    def measure_range(image: Array) -> list[float]:
        white_level = parameters.get_white_level(image)
        assert white_level is not None
        stride = 1 + int(np.sqrt(image.size) / 256)
        sample = image[::stride, ::stride]
        valid_pixels = np.asarray(sample)[~np.ma.getmaskarray(sample)[..., 0]]
        if valid_pixels.size == 0:
            return []
        luminance = colour.compute_luminance(colour.scale_bands(valid_pixels[None], white_level))
        return list(np.quantile(luminance, (0.005, 0.995)))

    limits = [limit for pair in dataset.images.apply(measure_range) for limit in pair] or [0.0]
    low = float(min(limits))
    return parameters._replace(min_luminance=low, luminance_range=float(max(limits)) - low or 1.0)
