"""Training images and their labels, with one numbering of the classes."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from sklearn.utils.multiclass import check_classification_targets

from textonlib._utils.arrays import Array
from textonlib.applications.segmentation.label_values import (
    MAX_SCRIBBLE_FRACTION,
    LabelSummary,
    assign_classes,
    summarise_labels,
)
from textonlib.io import ImageSequence, is_image_file
from textonlib.io.antialiasing import remove_ramps
from textonlib.io.labels import (
    BLANK,
    MAX_CLASSES,
    LabelValue,
    Unlabeled,
    decode_labels,
    parse_unlabeled,
)
from textonlib.io.loading import decode_image

_STRIP_HEIGHT = 256


class AnnotatedImage(NamedTuple):
    """An (H, W, bands) image, and the (H, W) uint8 class number of each pixel."""

    image: Array
    class_numbers: Array
    is_scribbled: bool


class AnnotatedImages:
    """Images and their labels. Each iteration decodes them again, so they take no memory.

    Parameters
    ----------
    images : ImageSequence
        Each has shape (H, W, bands).
    labels : sequence
        For each image, its class or its label image.
    names : mapping
        The class of each label value that is to be renamed.
    unlabeled : int, str or None
        As for `TextureMapper`.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    colours : list of str
        The label colour of each class, or "".
    values : list of int
        The label value of each class, or else an unused value.
    has_label_images, is_scribbled : bool
        Whether any label is an image, and whether at least half of those hold scribbles.
    class_areas, region_widths : ndarray of shape (n_classes,)
        Each class's pixel count, and the typical width of its regions where they meet others.
    """

    def __init__(
        self,
        images: ImageSequence,
        labels: Sequence[Any],
        names: Mapping[LabelValue, Any],
        unlabeled: Unlabeled = "auto",
    ) -> None:
        if len(labels) != len(images):
            raise ValueError(
                f"labels must be a list with one label per image; got {len(labels)} labels "
                f"for {len(images)} images"
            )
        self.images = images
        self.labels = labels
        self._build_lookup_tables(names, parse_unlabeled(unlabeled))
        self._measure_regions()

    def __iter__(self) -> Iterator[AnnotatedImage]:
        for index, label in enumerate(self.labels):
            image = self.images[index]
            valid_mask = _get_valid_mask(image)
            if index in self._lookup_tables:
                labels = decode_labels(decode_image(label), image)
                if self._summaries[index].has_soft_edges:
                    labels = remove_ramps(labels)
                class_numbers = _map_codes(labels.codes, *self._lookup_tables[index]) * valid_mask
            else:
                class_numbers = np.uint8(self._class_numbers[np.asarray(label).item()]) * valid_mask
            max_scribble_area = MAX_SCRIBBLE_FRACTION * np.count_nonzero(valid_mask)
            yield AnnotatedImage(
                image, class_numbers, bool(0 < np.count_nonzero(class_numbers) < max_scribble_area)
            )

    def _summarise_label_image(self, index: int, declared: set[LabelValue]) -> LabelSummary:
        label = self.labels[index]
        image = self.images[index]
        is_path = isinstance(label, str | os.PathLike)
        title = f"the label image{f' {label}' if is_path else ''} of {self.images.names[index]}"
        try:
            decoded = decode_image(label)
            if decoded.is_lossy:
                raise ValueError("lossy compression, as in JPEG, alters labels; use PNG or TIFF")
            if decoded.samples.shape[:2] != image.shape[:2]:
                actual = "{}×{}".format(*decoded.samples.shape)
                expected = "{}×{}".format(*image.shape)
                raise ValueError(f"it has {actual} pixels, and its image has {expected}")
            has_tag = is_path and decoded.nodata_mask is not None
            labels = decode_labels(decoded, image)
            return summarise_labels(labels, _get_valid_mask(image), declared, title, has_tag)
        except ValueError as error:
            raise ValueError(f"cannot use {title}: {error}") from error

    def _build_lookup_tables(self, names: Mapping[LabelValue, Any], unlabeled: Unlabeled) -> None:
        """Find the classes, and the class number of each code of each label image."""
        names = {_normalise_colour(key): name for key, name in names.items()}
        declared = {*names} if unlabeled is None else {*names, unlabeled}
        summaries = {}
        colours: dict[Any, str] = {}  # For every label value and every class of a whole image.
        for index, label in enumerate(self.labels):
            if _is_label_image(label):
                summaries[index] = self._summarise_label_image(index, declared)
            else:
                colours[np.asarray(label).item()] = ""
        if colours:
            check_classification_targets(list(colours)[:20])
        self._summaries = summaries
        self.has_label_images = bool(summaries)
        assignments = assign_classes([*summaries.values()], unlabeled, names, colours)
        aliases: dict[LabelValue, LabelValue] = {}
        for summary, assignment in zip(summaries.values(), assignments, strict=True):
            for code, value in assignment.items():
                is_background = value == 0 and code == summary.background
                colour = "" if is_background else summary.colours[code]
                colours[value] = colours.get(value) or colour
                aliases |= dict.fromkeys(summary.aliases.get(code, ()), value)
        aliases |= {value: value for value in colours}
        unknown_keys = [key for key in names if key not in aliases]
        if unknown_keys:
            raise ValueError(f"the keys of names must be in {list(colours)}; got {unknown_keys}")
        self._assign_class_numbers(colours, {aliases[key]: name for key, name in names.items()})

        self._lookup_tables = {}
        for (index, summary), assignment in zip(summaries.items(), assignments, strict=True):
            targets = {BLANK: BLANK} | summary.targets
            codes = sorted(code for code, target in targets.items() if target in assignment)
            class_numbers = [self._class_numbers[assignment[targets[code]]] for code in codes]
            self._lookup_tables[index] = (
                np.array(codes, np.int32),
                np.array(class_numbers, np.uint8),
            )

    def _assign_class_numbers(self, colours: dict[Any, str], names: dict[Any, Any]) -> None:
        """Rename and merge the label values, which are the keys of `colours`, into classes."""
        renamed = np.array([names.get(value, value) for value in colours])
        self.classes, class_indices = np.unique(renamed, return_inverse=True)
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            message = f"labels must have 2 to {MAX_CLASSES} classes; got {len(self.classes)}"
            if self.has_label_images and len(self.classes) < 2:
                message += "; unlabeled=None makes every value a class"
            raise ValueError(message)
        self._class_numbers = dict(zip(colours, (class_indices + 1).tolist(), strict=True))
        integers = [value for value in colours if type(value) is int and 0 <= value < 2**16]
        unused_values = (value for value in itertools.count(1) if value not in integers)
        self.colours = []
        self.values = []
        for class_number in range(1, len(self.classes) + 1):
            members = [value for value in colours if self._class_numbers[value] == class_number]
            self.colours.append(next(filter(None, map(colours.get, members)), ""))
            stored_values = [value for value in members if value in integers]
            self.values.append(min(stored_values) if stored_values else next(unused_values))

    def _measure_regions(self) -> None:
        """Set `is_scribbled`, `class_areas` and `region_widths`."""
        areas = np.zeros(len(self.classes) + 1)
        border_lengths = np.zeros(len(self.classes) + 1)
        scribbled_count = 0
        for annotated in self:
            scribbled_count += annotated.is_scribbled
            for top in range(0, len(annotated.class_numbers), _STRIP_HEIGHT):
                strip = annotated.class_numbers[top : top + _STRIP_HEIGHT]
                areas += np.bincount(strip.ravel(), minlength=len(areas))
                border_lengths += np.bincount(_list_border_classes(strip), minlength=len(areas))
        self.is_scribbled = scribbled_count > 0 and 2 * scribbled_count >= len(self._lookup_tables)
        self.class_areas = areas[1:]
        self.region_widths = 4 * self.class_areas / (border_lengths[1:] + 1e-9)
        if not self.class_areas.all():
            name = self.classes[self.class_areas.argmin()].item()
            raise ValueError(f"class {name!r} must have an unmasked pixel; got none")


def _normalise_colour(key: LabelValue) -> LabelValue:
    return key.lower() if isinstance(key, str) and key.startswith("#") else key


def _is_label_image(label: Any) -> bool:
    """Return whether `label` is a label image or the path of one, as opposed to a class."""
    if isinstance(label, str):
        return is_image_file(Path(label))
    return isinstance(label, os.PathLike | Image.Image) or np.ndim(label) > 0


def _get_valid_mask(image: Array) -> Array:
    invalid_mask = np.broadcast_to(np.ma.getmask(image), image.shape)
    return np.asarray(~invalid_mask[..., 0])


def _map_codes(pixel_codes: Array, codes: Array, class_numbers: Array) -> Array:
    """Return the uint8 class number of each pixel, or 0 if its code is not in `codes`."""
    number_image = np.zeros(pixel_codes.shape, np.uint8)
    for class_number in np.unique(class_numbers):
        number_image[np.isin(pixel_codes, codes[class_numbers == class_number])] = class_number
    return number_image


def _list_border_classes(class_numbers: Array) -> Array:
    """Return the class number on each side of each edge between pixels of two classes."""
    border_classes = []
    for first, second in (
        (class_numbers[1:], class_numbers[:-1]),
        (class_numbers[:, 1:], class_numbers[:, :-1]),
    ):
        is_border = (first != second) & (first > 0) & (second > 0)
        border_classes += [first[is_border], second[is_border]]
    return np.concatenate(border_classes)
