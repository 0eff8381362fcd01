"""Load a user's images, from a directory or from memory."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.readers import layouts
from textonlib.applications.readers.label_specs import Spec, is_value_sequence, resolve_spec
from textonlib.applications.readers.mask_files import check_no_masks, pair_masks
from textonlib.datasets.database import Database
from textonlib.io import (
    Channel,
    ImageLike,
    ImageSequence,
    MaskedSource,
    as_image_sequence,
    check_channel,
    listing,
)
from textonlib.io.listing import DirectoryListing, normalise_unicode

MAX_CLASSES = 1000
PathLike = str | os.PathLike[str]
Globs = str | Iterable[str]


class ImageListing(NamedTuple):
    """Unlabelled images."""

    images: ImageSequence
    names: list[str]  #: Each image's path, starting with its source as that was given.
    ignored: list[str]  #: The files that are not images.


class _Layout(NamedTuple):
    """The files of a source, and what its directory structure defines for each image."""

    contents: DirectoryListing
    directories: layouts.Directories  #: Without the level of the split.
    split_parts: list[str]  #: Empty unless there is a fixed split.
    labels: list[str]  #: Empty unless the directories are the classes.


def load_images(
    source: PathLike | Iterable[ImageLike],
    labels: Spec | None = None,
    masks: PathLike | Iterable[ImageLike] | None = None,
    exclude: Globs = (),
    *,
    test: PathLike | None = None,
    channel: Channel = "grey",
    name: str | None = None,
) -> Database:
    r"""Return your own images and their labels. Files are listed now, and read when used.

    Parameters
    ----------
    source : path, or sequence of arrays, paths or Pillow images
        A directory with a subdirectory for each class, or any directory if `labels` is given.
        Subdirectories named train, val and test define a fixed split. An array has shape
        (height, width) or (height, width, n_bands).
    labels : str, path, DataFrame, mapping, callable or sequence, optional
        A regular expression that finds the class in a file name, such as ``r"(.+)_\d+"``; a
        table of files and labels; a function of an image's name; or one label per image.
    masks : str, path or sequence, optional
        The location of each image's mask: a name in which * stands for the image's stem, such as
        ``"*_mask.png"``; a directory; one file for all images; or, for a sequence of images, one
        mask per image. By default, mask files among the images raise ValueError; "none" disables
        that check.
    exclude : str or sequence of str
        Globs for the files and directories to omit.
    test : path, optional
        A directory of test images, with the same structure as `source`.
    channel : {"grey", "red", "green", "blue", "all"} or int
        As for `read_image`.
    name : str, optional
        The dataset's name in tables. By default, the name of the directory.

    Returns
    -------
    Database
        The images, their class indices of shape (n_images,), and any fixed split.

    Examples
    --------
    >>> load_images(np.ones((3, 8, 8)), ["oak", "ash", "oak"]).classes
    ('ash', 'oak')
    """
    check_channel(channel)
    if not isinstance(source, str | os.PathLike):
        if exclude or test is not None or labels is None:
            raise ValueError("a sequence of images needs labels=, and takes no exclude= or test=")
        return _load_sequence(as_image_sequence(source, channel), labels, masks, name or "images")
    if not (masks is None or isinstance(masks, str | os.PathLike)):
        raise ValueError(
            "masks must be a path or a name such as '*_mask.png' if source is a directory; "
            f"got {type(masks).__name__}"
        )
    layout = _read_layout(source, masks, exclude, labels is None)
    name = name or layout.contents.root.resolve().name
    if test is not None:
        layout = _join_layouts(layout, _read_layout(test, masks, exclude, labels is None))
    contents = layout.contents
    images = _build_image_sequence([contents], channel)
    names = list(contents.images)
    values = _resolve_labels(layout.labels if labels is None else labels, names, images)
    dataset = Database(name, images=images, labels=values, names=names, ignored=contents.ignored)
    if not 2 <= len(dataset.classes) <= MAX_CLASSES:
        raise (layouts.NoClassesError if len(dataset.classes) == 1 else ValueError)(
            f"{contents.root} has {len(dataset.classes)} classes (the first is "
            f"{dataset.classes[0]}); subdirectories or labels= must define 2 to {MAX_CLASSES}"
        )
    class_indices = dataset.labels.tolist()
    layouts.check_split_labels(contents, layout.directories, class_indices)
    subdirectories = layouts.read_group_directories(layout.directories, class_indices)
    dataset = replace(dataset, subdirectories=subdirectories)
    return _apply_split(dataset, layout.split_parts) if layout.split_parts else dataset


def list_images(
    sources: PathLike | Iterable[PathLike],
    masks: PathLike | None = None,
    exclude: Globs = (),
    *,
    channel: Channel = "grey",
) -> ImageListing:
    """List unlabelled files and the images in directories. The options are as in `load_images`."""
    paths = list(map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources))
    listings = []
    for parent, siblings in groupby(paths, _get_file_parent):
        if parent is None:
            listings += [_list_directory(path, masks, exclude, False) for path in siblings]
        else:
            listings.append(_list_files(parent, siblings, masks, exclude))
    images = _build_image_sequence(listings, channel)
    ignored = [str(contents.root / name) for contents in listings for name in contents.ignored]
    if not images:
        location = ", ".join(map(str, paths[:3]))
        reason = layouts.describe_unsupported(ignored)
        raise ValueError(f"there are no images in {location}{reason}")
    return ImageListing(images, list(images.names), ignored)


def _get_file_parent(path: Path) -> Path | None:
    return None if path.expanduser().is_dir() else path.parent


def _list_files(
    parent: Path, paths: Iterable[Path], masks: PathLike | None, exclude: Globs
) -> DirectoryListing:
    """List explicitly named files of one directory, whatever their extensions."""
    exclude_pattern = listing.compile_exclude_pattern(exclude, Path())
    contents = DirectoryListing(parent)
    for path in paths:
        if not exclude_pattern.match(normalise_unicode(path.as_posix())):
            contents.images[normalise_unicode(path.name)] = str(path)
    if masks is not None and masks != "none":
        pair_masks(contents, masks)
    return contents


def _list_directory(
    source: PathLike, masks: PathLike | None, exclude: Globs, has_size_limit: bool
) -> DirectoryListing:
    contents = listing.list_directory(source, exclude, has_size_limit)
    if masks != "none":
        if masks is not None:
            pair_masks(contents, masks)
        check_no_masks(contents)
    return contents


def _read_layout(
    source: PathLike, masks: PathLike | None, exclude: Globs, has_class_directories: bool
) -> _Layout:
    contents = _list_directory(source, masks, exclude, has_size_limit=True)
    listing.check_image_count(len(contents.images), contents.root)
    if not contents.images:
        reason = layouts.describe_unsupported(contents.ignored)
        raise ValueError(f"there are no images in {contents.root}{reason}")
    contents = layouts.enter_wrapper_directory(contents)
    names = list(contents.images)
    split_depth, split_parts = layouts.find_split(names)
    directories = layouts.list_directories(names, split_depth)
    layouts.check_split_names(contents, directories)
    labels = layouts.read_classes(contents, split_depth) if has_class_directories else []
    return _Layout(contents, directories, split_parts if len(set(split_parts)) > 1 else [], labels)


def _join_layouts(train: _Layout, test: _Layout) -> _Layout:
    """Combine two sources as the parts of a fixed split."""
    train_root = train.contents.root.resolve()
    test_root = test.contents.root.resolve()
    if train.split_parts or test.split_parts:
        root = train_root if train.split_parts else test_root
        raise ValueError(f"{root} is already split; give one of its parts, or omit test=")
    if train_root.is_relative_to(test_root):
        raise ValueError(f"test must not contain the training directory; got {test_root}")
    if test_root.is_relative_to(train_root):
        prefix = normalise_unicode(test_root.relative_to(train_root).as_posix()) + "/"
        if any(name.startswith(prefix) for name in train.contents.images):
            raise ValueError(f"test must not be inside the training directory; got {test_root}")
    combined = DirectoryListing(train.contents.root)
    split_parts = []
    for part, root, source in (
        ("train", train_root, train.contents),
        ("test", test_root, test.contents),
    ):
        prefix = part if train_root.name == test_root.name else normalise_unicode(root.name)
        combined.images |= {f"{prefix}/{name}": path for name, path in source.images.items()}
        combined.masks |= {f"{prefix}/{name}": path for name, path in source.masks.items()}
        combined.ignored += [f"{prefix}/{name}" for name in source.ignored]
        split_parts += [part] * len(source.images)
    directories = train.directories + test.directories
    return _Layout(combined, directories, split_parts, train.labels + test.labels)


def _build_image_sequence(listings: list[DirectoryListing], channel: Channel) -> ImageSequence:
    sources = [
        MaskedSource(path, contents.masks[name]) if contents.masks else path
        for contents in listings
        for name, path in contents.images.items()
    ]
    return ImageSequence(sources, channel=channel)


def _resolve_labels(labels: Spec, names: list[str], images: ImageSequence) -> Array:
    """Return one label per image. Explicit values keep their type, so that numbers sort."""
    values = list(labels) if isinstance(labels, Iterator) else labels
    if not is_value_sequence(values):
        values = resolve_spec(values, names, "label", images.names)
    return np.array(values, object)


def _apply_split(dataset: Database, split_parts: list[str]) -> Database:
    """Return `dataset` with a fixed split. The val part is tested if there is no test part."""
    parts = np.array(split_parts)
    if "train" not in parts:
        raise ValueError(f"{dataset.name} has val and test directories, but no train directory")
    train_mask = parts == "train"
    test_mask = parts == ("test" if "test" in parts else "val")
    is_unseen = test_mask & ~np.isin(dataset.labels, dataset.labels[train_mask])
    if is_unseen.any():
        index = is_unseen.argmax()
        raise ValueError(
            f"the class {dataset.classes[dataset.labels[index]]} has test images, such as "
            f"{dataset.names[index]}, but no training images"
        )
    unused = np.sum(~train_mask & ~test_mask)
    note = f"the {unused} validation images are neither trained nor tested on" if unused else ""
    problems = train_mask[None], test_mask[None]
    return replace(dataset, problems=problems, note=note, split_parts=split_parts)


def _load_sequence(
    images: ImageSequence, labels: Spec, masks: PathLike | Iterable[ImageLike] | None, name: str
) -> Database:
    if not images:
        raise ValueError("source must have at least one image; got none")
    if isinstance(masks, str | os.PathLike):
        raise ValueError(f"masks must be a sequence if source is a sequence; got {masks!r}")
    names = [normalise_unicode(path).replace(os.sep, "/") for path in images.names]
    images = images if masks is None else images.with_masks(list(masks))
    return Database(name, images=images, labels=_resolve_labels(labels, names, images), names=names)
