"""A sequence that loads each image when it is accessed."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any, Self, TypeVar, overload

import numpy as np
from PIL import Image

from textonlib._utils.arrays import Array
from textonlib.io.decoded import DecodedImage
from textonlib.io.loading import ImageLike, MaskedSource, apply_mask, load_image
from textonlib.io.pixels import Channel, check_channel, get_invalid_mask

T = TypeVar("T")


class ImageSequence(Sequence[Array]):
    """A sequence that loads an image from its source on every access.

    Parameters
    ----------
    sources : sequence
        Paths, arrays or Pillow images; or the arguments of `loader`.
    loader : callable, optional
        Converts a source to a path or an array.
    names : sequence of str, optional
        The name of each image in error messages.
    channel : str or int
        As for `read_image`.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        loader: Callable[[Any], ImageLike] | None = None,
        names: Sequence[str] | None = None,
        *,
        channel: Channel = "grey",
    ) -> None:
        check_channel(channel)
        self.sources = sources
        self.loader = loader
        self.channel = channel
        self.names = names or [_get_name(source, index) for index, source in enumerate(sources)]
        # Each transform is a function, with its second argument for each image.
        self._transforms: list[tuple[Callable[[Array, Any], Array], Sequence[Any]]] = []

    @property
    def shape(self) -> tuple[int]:
        """The length as a tuple, so that scikit-learn indexes by arrays and loads no image."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.sources)

    def __repr__(self) -> str:
        return f"<{len(self)} images, channel {self.channel!r}>"

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Array: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | Array) -> Self: ...
    def __getitem__(self, index: Any) -> Array | Self:
        if isinstance(index, int | np.integer):
            source = self.sources[int(index)]
            image = load_image(self.loader(source) if self.loader else source, self.channel)
            for transform, arguments in self._transforms:
                image = transform(image, arguments[int(index)])
            return image
        is_slice = isinstance(index, slice)
        indices = range(len(self))[index] if is_slice else np.arange(len(self))[index].tolist()
        subset = copy(self)
        subset.sources = [self.sources[i] for i in indices]
        subset.names = [self.names[i] for i in indices]
        subset._transforms = [
            (transform, [arguments[i] for i in indices])
            for transform, arguments in self._transforms
        ]
        return subset

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def with_channel(self, channel: Channel) -> Self:
        """Return a copy that loads `channel` of the same images."""
        check_channel(channel)
        result = copy(self)
        result.channel = channel
        return result

    def with_transform(
        self, transform: Callable[[Array, Any], Array], arguments: Sequence[Any] | None = None
    ) -> Self:
        """Return a copy whose image i is ``transform(image, arguments[i])``, in any subset too.

        By default, each image's argument is its index in this sequence.
        """
        result = copy(self)
        arguments = range(len(self)) if arguments is None else arguments
        result._transforms = [*self._transforms, (transform, arguments)]
        return result

    def with_masks(self, masks: Sequence[ImageLike]) -> Self:
        """Return a copy in which each image is masked where its mask is 0."""
        if len(masks) != len(self):
            raise ValueError(f"there are {len(self)} images but {len(masks)} masks")
        return self.with_transform(apply_mask, masks)

    def load_into_memory(self) -> "ImageSequence":
        """Return a sequence of the loaded images, with the same names."""
        channel = "all" if self.channel == "all" else "grey"
        return ImageSequence(list(self.apply(_wrap_pixels)), names=self.names, channel=channel)

    def apply(self, function: Callable[[Array], T]) -> Iterator[T]:
        """Yield ``function(image)`` for each image, adding the image's name to a ValueError."""
        for index, name in enumerate(self.names):
            try:
                yield function(self[index])
            except ValueError as error:
                message = str(error) if name in str(error) else f"{name}: {error}"
                raise ValueError(message) from error

    def compute_digests(self) -> list[str]:
        """Return `compute_digest` of each image."""
        return list(self.apply(compute_digest))


def _wrap_pixels(pixels: Array) -> DecodedImage:
    """Wrap an image that is already loaded, so that loading it again keeps every band."""
    samples = np.atleast_3d(np.asarray(pixels))
    invalid_mask = get_invalid_mask(pixels)
    nodata_mask = None if invalid_mask is None else invalid_mask[..., None]
    has_data_bands = samples.shape[2] not in (1, 3)
    return DecodedImage(samples, nodata_mask=nodata_mask, has_data_bands=has_data_bands)


def _get_name(source: object, index: int) -> str:
    source = source.image if isinstance(source, MaskedSource) else source
    return str(source) if isinstance(source, str | os.PathLike) else f"image {index}"


def compute_digest(image: Array) -> str:
    """Return a hash of an image's shape, dtype, mask and valid pixels."""
    result = hashlib.sha256(f"{image.shape} {image.dtype}".encode())
    invalid_mask = get_invalid_mask(image)
    if invalid_mask is not None:
        result.update(np.packbits(invalid_mask).data)
        image = np.ma.filled(image, 0)
    result.update(np.ascontiguousarray(image).data)
    return result.hexdigest()


def as_image_sequence(images: Iterable[Any], channel: Channel | None = None) -> ImageSequence:
    """Convert any collection of arrays, paths or Pillow images to an `ImageSequence`.

    If `channel` is None, an `ImageSequence` keeps its channel, and other inputs are read as grey.
    """
    if isinstance(images, ImageSequence):
        return images if channel is None else images.with_channel(channel)
    if hasattr(images, "columns"):  # A data frame, which would yield the names of its columns.
        images = np.asarray(images)
    if isinstance(images, np.ndarray) and images.dtype.kind in "OUS" and images.ndim == 2:
        if images.shape[1] != 1:
            raise ValueError(f"a table of images must have one column; got {images.shape[1]}")
        images = images[:, 0]
    if _is_single_image(images):
        raise ValueError("expected a sequence of images; put a single image in a list")
    return ImageSequence(list(images), channel="grey" if channel is None else channel)


def _is_single_image(images: object) -> bool:
    if isinstance(images, np.ndarray) and images.dtype != object:
        return images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4 < images.shape[1])
    return isinstance(images, str | os.PathLike | Image.Image)
