"""The intensity scale of a model: which pixel values are black and white.

Boolean, 8-bit and 16-bit dtypes declare their range. Floats and wider integers do not, so their
range is the caller's `white_level`, or else is measured once on the training images.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.io import ImageSequence

#: The full range of an image's values and, within it, a range that excludes outliers.
_QUANTILES = (0, 0.01, 0.99, 1)
#: A measured range is widened at each end by this fraction, for brighter and darker queries.
_MARGIN = 0.25

IntensityRange = tuple[float, float]


class IntensityScale(NamedTuple):
    """The black and white of images whose dtype declares no range. The fields are JSON values."""

    black: float = 0.0
    #: None if every training image had a dtype that declares its range.
    white: float | None = None
    #: Whether the range was measured, so that its relation to 8-bit and 16-bit levels is unknown.
    is_measured: bool = False

    def get_range(self, dtype: np.dtype) -> IntensityRange:
        """Return (black, white) for an image of `dtype`, or raise ValueError if unknown."""
        dtype_range = get_dtype_range(dtype)
        if dtype_range is not None and not self.is_measured:
            return dtype_range
        if dtype_range is None and self.white is not None:
            return self.black, self.white
        trained_on = "floats or wider integers" if self.is_measured else "8-bit or 16-bit integers"
        raise ValueError(
            f"the image has dtype {dtype}, but the intensity scale was fitted on {trained_on}, "
            "and the white level of floats and wider integers is unknown; convert the images to "
            'one dtype, or fit with white_level= (such as 1 or 255) or ignore="tone"'
        )


def get_dtype_range(dtype: np.dtype) -> IntensityRange | None:
    """Return the (black, white) that a boolean, 8-bit or 16-bit integer dtype declares, or None."""
    if dtype.kind == "b":
        return 0.0, 1.0
    if dtype.kind in "ui" and dtype.itemsize <= 2:
        return 0.0, float(np.iinfo(dtype).max)
    return None


def fit_intensity_scale(images: ImageSequence, white_level: float | None = None) -> IntensityScale:
    """Fix the intensity scale of a model from its training images.

    Multiplying float images by a positive constant, or adding one, transforms the measured range
    in the same way. Up to 1% of each image's values may be outliers at each end.

    Parameters
    ----------
    images : ImageSequence
        Each (H, W) or (H, W, n_bands), optionally masked. If the dtype of the first declares its
        range, no other is read, and `IntensityScale.get_range` rejects a later float image.
    white_level : float, optional
        The value of white in images of floats or wider integers, whose black is then 0.

    Returns
    -------
    IntensityScale
        The fitted scale.
    """
    if white_level is not None:
        if not isinstance(white_level, Real) or not 0 < white_level < np.inf:
            raise ValueError(f"white_level must be a positive number or None; got {white_level!r}")
        return IntensityScale(white=float(white_level))
    if all(images[:1].apply(lambda image: get_dtype_range(image.dtype))):
        return IntensityScale()
    image_quantiles = [row for row in images.apply(_measure_quantiles) if row] or [[0.0] * 4]
    minimum, black, _, _ = np.min(image_quantiles, axis=0).tolist()
    _, _, white, maximum = np.max(image_quantiles, axis=0).tolist()
    if black == white:  # The images are constant except for a few pixels.
        black = minimum
        white = maximum
    margin = _MARGIN * (white - black or abs(white) or 1.0)
    return IntensityScale(black - margin, white + margin, is_measured=True)


def _measure_quantiles(image: Array) -> list[float]:
    """Return the `_QUANTILES` of the valid values, or an empty list if all are masked."""
    values = np.ma.compressed(image)
    if values.size == 0:
        return []
    return [float(value) for value in np.quantile(values, _QUANTILES, method="nearest")]
