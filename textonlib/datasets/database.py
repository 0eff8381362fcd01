"""A labelled collection of images, and the variants of it that the papers use."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array
from textonlib._utils.labels import check_labels, encode_labels, get_within_class_indices
from textonlib.io import Channel, ImageSequence, as_image_sequence, resize_image
from textonlib.io.pixels import get_invalid_mask, mask_pixels


@dataclass(frozen=True)
class Database:
    """A labelled dataset: one of the papers', or the user's own.

    `load_database` and `load_images` return one. To create one directly, pass `name`, `images`
    and `labels`.

    Parameters
    ----------
    name : str
        The name passed to `load_database`, or any name for the user's own images.
    description : str, default=name
        The text that identifies these images in tables.
    status : {"own", "complete", "partial", "stand-in", "demo"}, default="own"
        The kind of copy. "stand-in" is a substitute for a dataset that is unavailable.
    images : sequence of arrays or paths
        Stored as an `ImageSequence`, which yields (H, W) or (H, W, bands) arrays.
    labels : array_like of shape (n_items,)
        The label of each image or region. Stored as integer indices into `classes`.
    classes : tuple of str, optional
        The class names; by default, the sorted distinct labels.
    comparable : bool, default=False
        Whether results can be compared with the entries of a paper's table.
    note : str, optional
        What was omitted in loading.
    problems : tuple of two bool ndarrays of shape (n_splits, n_images), optional
        Fixed splits, as masks of the training images and of the test images.
    regions : ImageSequence, optional
        For scenes, an (H, W) int16 array per image: region indices from 0, and -1 elsewhere.
    names : list of str, optional
        Each image's path relative to its source, with forward slashes.
    ignored : list of str, optional
        The files in the source that are not images.
    subdirectories : list of str, optional
        Each image's directory at the first level that subdivides a class, or "".
    split_parts : list of str, optional
        "train", "val" or "test" for each image, if its directories are a fixed split.

    Examples
    --------
    >>> dataset = Database("mine", images=np.ones((3, 8, 8)), labels=["oak", "ash", "oak"])
    >>> dataset.classes, dataset.labels
    (('ash', 'oak'), array([1, 0, 1]))
    """

    name: str
    description: str = ""
    status: str = "own"
    images: ImageSequence = field(default_factory=lambda: ImageSequence([]), repr=False)
    labels: Array = field(default_factory=lambda: np.empty(0, int), repr=False)
    classes: tuple[str, ...] = field(default=(), repr=False)
    comparable: bool = False
    note: str = ""
    problems: tuple[Array, Array] | None = field(default=None, repr=False)
    regions: ImageSequence | None = field(default=None, repr=False)
    names: list[str] = field(default_factory=list, repr=False)
    ignored: list[str] = field(default_factory=list, repr=False)
    subdirectories: list[str] = field(default_factory=list, repr=False)
    split_parts: list[str] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        images = as_image_sequence(self.images)
        classes, labels = _resolve_classes(self.labels, tuple(self.classes))
        if self.regions is None and len(labels) != len(images):
            raise ValueError(f"there are {len(images)} images but {len(labels)} labels")
        # The dataclass is frozen, so its fields cannot be assigned.
        vars(self).update(images=images, labels=labels, classes=classes)
        vars(self)["names"] = list(self.names or images.names)
        vars(self)["description"] = self.description or self.name

    def with_channel(self, channel: Channel) -> Self:
        """Return a copy that loads another channel of the same images.

        Parameters
        ----------
        channel : {"grey", "red", "green", "blue", "all"} or int
            As for `read_image`.

        Returns
        -------
        Database
            The copy.
        """
        return replace(self, images=self.images.with_channel(channel))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pixels and the labels, which identifies this copy."""
        digests = self.images.compute_digests()
        if self.regions is not None:
            digests += self.regions.compute_digests()
        text = " ".join(digests + [str(label) for label in self.labels])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def get_training_indices(self, split_index: int = 0) -> Array:
        """Return the indices of the images that a model may learn from.

        Parameters
        ----------
        split_index : int, default=0
            Which fixed split to use. Only an Outex suite has more than one.

        Returns
        -------
        ndarray of int, shape (n_training_images,)
            The training part of the fixed split, or every index if there is no fixed split.
        """
        if self.problems is None:
            return np.arange(len(self.labels))
        return np.flatnonzero(self.problems[0][split_index])

    def get_within_class_indices(self) -> Array:
        """Return each image's index within its class.

        Returns
        -------
        ndarray of int, shape (n_images,)
            The number of earlier images with the same label.
        """
        return get_within_class_indices(self.labels)

    def noisy(self, sd: float, *, normalised: bool = True) -> Self:
        """Return a copy that adds seeded Gaussian noise to each image (Guo et al., Eq. 15).

        Parameters
        ----------
        sd : float
            The standard deviation of the noise.
        normalised : bool, default=True
            If True, each image is first standardised to zero mean and unit variance. If False,
            the noise is added to the raw grey levels.

        Returns
        -------
        Database
            The copy, whose images are float64.
        """
        return replace(self, images=self.images.with_transform(partial(_add_noise, sd, normalised)))

    def with_downsampling(self, factor: int, *, smooth: bool = True) -> Self:
        """Return a copy that downsamples each image.

        Parameters
        ----------
        factor : int
            The divisor of the height and the width. The results are rounded up.
        smooth : bool, default=True
            If True, resample bicubically with anti-aliasing. If False, drop pixels.

        Returns
        -------
        Database
            The copy.
        """
        transform = partial(_downsample_image, factor, smooth)
        return replace(self, images=self.images.with_transform(transform))


def _resolve_classes(labels: ArrayLike, classes: tuple[str, ...]) -> tuple[tuple[str, ...], Array]:
    """Return the classes and each label's class index. A label may already be an index."""
    labels = np.asarray(labels, None if hasattr(labels, "dtype") else object)
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"labels must be 1-D, one label per image; got shape {labels.shape}")
    check_labels(labels)
    values = labels.tolist()
    if not classes:
        distinct, indices = encode_labels(
            np.array(values), len(values), allow_one_class=True, allow_fractions=True
        )
        return tuple(map(str, distinct.tolist())), indices
    class_indices: dict[object, int] = {name: index for index, name in enumerate(classes)}
    class_indices |= {index: index for index in range(len(classes))}
    for label in values:
        if label not in class_indices:
            raise ValueError(f"labels must be among the {len(classes)} classes; got {label!r}")
    return classes, np.array([class_indices[label] for label in values], int)


def _add_noise(std: float, standardise: bool, image: Array, seed: int) -> Array:
    noise = np.random.default_rng(seed).standard_normal(image.shape)
    invalid_mask = get_invalid_mask(image)
    if standardise and (invalid_mask is not None or image.ndim == 3):
        image = (image - image.mean(dtype=float)) / (image.std(dtype=float) or 1)
    elif standardise:
        image = standardise_image(image)
    return mask_pixels(np.asarray(image) + std * noise, invalid_mask)


def _downsample_image(factor: int, smooth: bool, image: Array, _index: int) -> Array:
    if not smooth:
        return image[::factor, ::factor]
    return resize_image(image, ceil(image.shape[0] / factor), ceil(image.shape[1] / factor))
