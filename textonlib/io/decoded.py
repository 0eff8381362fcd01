"""The samples of an image with what its file declares about them, and the selection of bands."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from textonlib._utils.arrays import Array, to_native_array
from textonlib.io.pixels import CHANNELS, Channel, check_sample_count, compute_luma, mask_pixels

#: The value of opaque alpha in float, 8-bit and 16-bit arrays; a cast leaves it unchanged.
_OPAQUE_VALUES = (1, 255, 65535)


@dataclass(frozen=True)
class DecodedImage:
    """An image before its palette, alpha and no-data mask are applied.

    Attributes
    ----------
    samples : ndarray of shape (H, W, C)
        The bands other than alpha, at the stored bit depth; or palette indices, with C = 1.
    palette : ndarray of shape (N, 3), optional
        The RGB colour of each index.
    alpha : ndarray of shape (H, W), optional
        The declared opacity, from an alpha band, the palette or a transparent colour.
    nodata_mask : bool ndarray of shape (H, W, C) or (H, W, 1), optional
        True where the file or the masked array declares no data. NaN is left in `samples`.
    has_data_bands : bool
        True unless the bands are one grey band or RGB.
    is_alpha_certain : bool
        True if `alpha` cannot be a data band: it is premultiplied or comes from a palette.
    is_alpha_ambiguous : bool
        True if the last band of `samples` may be alpha or data, and nothing declares which.
    is_lossy : bool
        True if the codec may have changed the values.
    """

    samples: Array
    palette: Array | None = None
    alpha: Array | None = None
    nodata_mask: Array | None = None
    has_data_bands: bool = False
    is_alpha_certain: bool = False
    is_alpha_ambiguous: bool = False
    is_lossy: bool = False

    @classmethod
    def from_array(cls, image: ArrayLike) -> Self:
        """Validate an (H, W) or (H, W, C) array, which declares no alpha."""
        samples = np.asarray(image)
        _check_array(samples)
        samples = np.atleast_3d(samples)
        if samples.shape[2] in (2, 4) and is_opaque(samples[..., -1]):
            samples = samples[..., :-1]
        band_count = samples.shape[2]
        decoded = cls(samples, has_data_bands=band_count not in (1, 3))
        if type(image) is not np.ndarray and np.ma.isMaskedArray(image):  # np.ma is slow to import.
            nodata_mask = np.atleast_3d(np.ma.getmaskarray(image))[..., :band_count]
            return replace(decoded, nodata_mask=nodata_mask)
        if band_count == 4 and _is_binary_alpha(samples[..., 3]):
            return replace(decoded, is_alpha_ambiguous=True)
        return decoded

    def apply_orientation(self, orientation: object) -> Self:
        """Return the image as displayed, given the value of its EXIF orientation tag."""

        def orient_array(array: Array) -> Array:
            array = array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
            array = array[:, ::-1] if orientation in (2, 3, 6, 7) else array
            return array[::-1] if orientation in (3, 4, 7, 8) else array

        if orientation == 1:
            return self
        return replace(
            self,
            samples=orient_array(self.samples),
            alpha=None if self.alpha is None else orient_array(self.alpha),
            nodata_mask=None if self.nodata_mask is None else orient_array(self.nodata_mask),
        )

    def select_channel(self, channel: Channel) -> Array:
        """Return `channel` as a contiguous array, masked where it is transparent or has no data."""
        bands = self.samples if self.palette is None else self.palette[self.samples[..., 0]]
        if self.alpha is not None and str(channel) == str(bands.shape[2]):
            return to_native_array(self.alpha)
        band_slice = self._find_bands(channel, bands.shape)
        pixels = to_native_array(bands[..., band_slice])
        invalid_mask = self._compute_invalid_mask(band_slice)
        if channel != "all":
            pixels = compute_luma(pixels) if pixels.shape[2] == 3 else pixels[..., 0]
        elif self.alpha is not None and not self.is_alpha_certain and is_continuous(self.alpha):
            pixels = np.dstack([pixels, to_native_array(self.alpha)])
        result = mask_pixels(pixels, invalid_mask)
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            result = mask_pixels(result, np.asarray(np.isnan(bands[..., band_slice]).any(axis=2)))
            if not np.isfinite(np.ma.filled(result, 0)).all():
                raise ValueError("the image must have finite values; it contains infinity")
        return result

    def _find_bands(self, channel: Channel, shape: tuple[int, ...]) -> slice:
        """Return the bands from which `channel` is computed."""
        band_count = shape[2]
        if channel not in CHANNELS:
            if int(channel) >= band_count:
                suffix = "" if self.alpha is None else f", or {band_count} for alpha"
                raise ValueError(
                    f"there is no band {channel}: channel must be 0 to {band_count - 1}{suffix}"
                )
            return slice(int(channel), int(channel) + 1)
        if self.is_alpha_ambiguous and channel in ("grey", "all"):
            raise ValueError(
                "band 3 of the array is binary, so it may be alpha or data; pass "
                "PIL.Image.fromarray(array) for alpha, np.ma.asarray(array) for 4 bands of data, "
                "or a band index as channel="
            )
        if channel == "all" or band_count == 1 or (channel == "grey" and not self.has_data_bands):
            return slice(None)
        if channel != "grey" and band_count in (3, 4):
            index = ("red", "green", "blue").index(str(channel))
            return slice(index, index + 1)
        hint = ", or remove the last band if it is alpha" if band_count in (2, 4) else ""
        raise ValueError(
            f"the image has {band_count} bands that are not just RGB (shape {shape}), so "
            f'channel="{channel}" is undefined; pass a band index or "all" as channel={hint}'
        )

    def _compute_invalid_mask(self, band_slice: slice) -> Array | None:
        """Return the (H, W) pixels that are transparent or have no data in a selected band."""
        invalid_mask = None
        if self.nodata_mask is not None:
            is_shared = self.nodata_mask.shape[2] == 1
            invalid_mask = self.nodata_mask[..., slice(None) if is_shared else band_slice]
            invalid_mask = np.asarray(invalid_mask.any(axis=2))
        if self.alpha is None or not self.alpha.any():  # All-zero alpha is padding.
            return invalid_mask
        is_transparent: Array = self.alpha == 0
        return is_transparent if invalid_mask is None else is_transparent | invalid_mask


def is_opaque(band: Array) -> bool:
    """Return whether `band` is opaque everywhere, so that it neither masks nor holds data."""
    first_value = band[0, 0]
    return first_value.item() in _OPAQUE_VALUES and bool((band == first_value).all())


def is_continuous(alpha: Array) -> bool:
    """Return whether most non-zero values of `alpha` are below its maximum, unlike a mask's."""
    return bool(0 < 2 * np.count_nonzero(alpha == alpha.max()) < np.count_nonzero(alpha))


def _is_binary_alpha(band: Array) -> bool:
    """Return whether `band` holds only 0 and an opaque value."""
    maximum = band.max().item()
    return maximum in _OPAQUE_VALUES and bool(((band == 0) | (band == maximum)).all())


def _check_array(array: Array) -> None:
    """Reject an array whose dtype, shape or size is not that of an image."""
    if array.dtype.kind not in "buif":
        raise ValueError(f"an image must be an array of real numbers; got dtype {array.dtype}")
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(
            f"an image must be non-empty, 2-D or (H, W, bands); got shape {array.shape}"
        )
    height, width, band_count = np.atleast_3d(array).shape
    if band_count > 4 and (2 * height <= min(width, band_count) or height != width == band_count):
        raise ValueError(
            f"an array must have shape (H, W, bands), but {array.shape} is channel-first, "
            "(bands, H, W); convert it with np.moveaxis(array, 0, -1)"
        )
    check_sample_count(height, width, band_count)
