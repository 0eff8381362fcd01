"""Pair images with their mask files, and detect masks that are listed as samples."""

import math
import os
import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.io import read_image
from textonlib.io.files import IMAGE_EXTENSIONS, get_extension
from textonlib.io.listing import DirectoryListing, normalise_unicode, scan_directory

_MASK_WORD = re.compile(
    r"(?<![a-z])(masks?|gt|ground.?truths?|seg|segmentations?|labels?|annotations?|roi)(?![a-z])",
    re.I,
)
#: These capture a stem without its last field, and without its first.
_AFFIX_PATTERNS = re.compile(r"(.+)[-_. ][^-_. ]+"), re.compile(r"[^-_. ]+[-_. ](.+)")
#: The maximum number of files that are read for each directory and glob.
_MAX_INSPECTED_FILES = 5
_MAX_INSPECTED_ROWS = 256
_MAX_MASK_LEVELS = 8


def _get_stem(name: str) -> str:
    return name.rpartition(".")[0]


class _MaskLocator:
    """Finds masks by a name with * for the image's stem, a directory, or both."""

    def __init__(self, spec: str | os.PathLike[str], root: Path) -> None:
        path = Path(os.fspath(spec).replace("{stem}", "*")).expanduser()
        is_affix = len(path.parts) == 1 and path.name.startswith(("_", "-", "."))
        if "*" not in path.name:
            path = Path(f"*{path}") if is_affix and not path.is_dir() else path / "*"
        self.root = root.resolve()
        self.directory = path.parent
        trees = [tree.resolve() for tree in (root / path.parent, path.parent) if tree.is_dir()]
        #: The directories whose structure may mirror that of `root`.
        self.mirror_roots = [tree for tree in trees if not self.root.is_relative_to(tree)]
        prefix, _, suffix = normalise_unicode(path.name).partition("*")
        suffix = suffix.removesuffix("*").removesuffix(".")
        extension = "" if get_extension(suffix) in IMAGE_EXTENSIONS else r"\.[^.]+"
        self.pattern = re.compile(
            f"{re.escape(prefix)}(.+){re.escape(suffix)}{extension}", re.I | re.S
        )
        self.list_directories = cache(self._list_directories)
        self.index_masks = cache(self._index_masks)

    def _list_directories(self, image_directory: str) -> list[Path]:
        """Return the directories that may hold the masks of `image_directory`, nearest first."""
        paths = []
        if not self.directory.is_absolute():
            paths.append(self.root / image_directory / self.directory)
        if self.directory.parts:
            parts = (self.root.name, *Path(image_directory).parts)
            tails = [Path(*parts[start:]) for start in range(len(parts) + 1)]
            paths += [mirror_root / tail for mirror_root in self.mirror_roots for tail in tails]
        return [path.resolve() for path in paths if path.is_dir()]

    def _index_masks(self, directory: Path) -> dict[str, list[str]]:
        """Return the mask paths in `directory`, by the text that * matches."""
        masks = defaultdict(list)
        for entry in scan_directory(directory):
            match = self.pattern.fullmatch(normalise_unicode(entry.name))
            if match and get_extension(entry.name) in IMAGE_EXTENSIONS:
                masks[match[1]].append(entry.path)
        return masks

    def find_masks(self, image_name: str) -> list[str]:
        """Return the masks that match an image, from the first directory that has any."""
        image_directory, _, file_name = image_name.rpartition("/")
        for directory in self.list_directories(image_directory):
            for key in _get_stem(file_name), file_name:
                if key in self.index_masks(directory):
                    return self.index_masks(directory)[key]
        return []


def pair_masks(listing: DirectoryListing, spec: str | os.PathLike[str]) -> None:
    """Fill `listing.masks`, and remove the mask files from `listing.images`."""
    if Path(spec).is_file():  # One mask for all images.
        mask_path = Path(spec).resolve()
        for name, path in list(listing.images.items()):
            if path.endswith(mask_path.name) and mask_path.samefile(path):
                del listing.images[name]
        listing.masks = dict.fromkeys(listing.images, str(mask_path))
        return
    locator = _MaskLocator(spec, listing.root)
    directories = {name.rpartition("/")[0] for name in listing.images}
    searched_paths = {path for name in directories for path in locator.list_directories(name)}
    mask_directories = {}
    for directory in directories:
        resolved = (listing.root / directory).resolve()
        if resolved in searched_paths or any(map(resolved.is_relative_to, locator.mirror_roots)):
            mask_directories[directory] = resolved
    image_names: dict[str, str] = {}  # By mask path.
    mask_paths = {}  # By name in the listing.
    for name, path in list(listing.images.items()):
        directory, _, file_name = name.rpartition("/")
        if directory in mask_directories and locator.pattern.fullmatch(file_name):
            mask_paths[name] = str(mask_directories[directory] / Path(path).name)
            del listing.images[name]
            continue
        masks = locator.find_masks(name)
        if len(masks) != 1:
            count = f"{len(masks)} masks" if masks else "no mask"
            raise ValueError(f"'{spec}' finds {count} for {path}; it must match exactly one file")
        other_name = image_names.setdefault(masks[0], name)
        if other_name != name:
            raise ValueError(f"'{spec}' makes {masks[0]} the mask of both {other_name} and {name}")
        listing.masks[name] = masks[0]
    if mask_paths and not listing.images:
        raise ValueError(f"'{spec}' matches every file in {listing.root}, which leaves no images")
    listing.ignored += [name for name, path in mask_paths.items() if path not in image_names]


def check_no_masks(listing: DirectoryListing) -> None:
    """Raise ValueError if both the name and the pixels of a listed image indicate a mask."""
    for (_, glob), pairs in _find_mask_candidates(listing).items():
        has_mask_word = bool(_MASK_WORD.search(glob))
        for name, image_name in pairs[:: math.ceil(len(pairs) / _MAX_INSPECTED_FILES)]:
            if _is_mask(listing.images[name], listing.images.get(image_name), has_mask_word):
                role = f"the mask of {image_name}" if image_name else "a mask"
                option = f"masks='{glob}'" if image_name else "masks="
                raise ValueError(
                    f"{listing.images[name]} seems to be {role}, not a sample. If such files mark "
                    f"a defect or an object, omit them with exclude='{glob}'; to describe only the "
                    f"pixels that they mark, use {option}; if they are samples, use masks='none'"
                )


def _find_mask_candidates(
    listing: DirectoryListing,
) -> dict[tuple[str, str], list[tuple[str, str]]]:
    """Return (name, name of its image or "") of the files named like masks, by directory, glob."""
    names_by_stem = defaultdict(list)
    names_by_file_stem = {}
    for name in listing.images:
        names_by_stem[_get_stem(name)].append(name)
        directory, _, file_name = name.rpartition("/")
        if not _find_mask_directory(directory):
            names_by_file_stem[_get_stem(file_name)] = name
    candidates = defaultdict(list)
    for name in listing.images:
        directory, _, file_name = name.rpartition("/")
        glob, image_name = _infer_mask_glob(name, names_by_stem)
        if glob:
            candidates[directory, glob].append((name, image_name))
        mask_directory = _find_mask_directory(directory)
        if mask_directory:
            image_name = names_by_file_stem.get(_get_stem(file_name), "")
            candidates[directory, mask_directory].append((name, image_name))
    return candidates


@lru_cache
def _find_mask_directory(directory: str) -> str:
    """Return the first component of `directory` that contains a word for masks, or ""."""
    return next(filter(_MASK_WORD.search, directory.split("/")), "")


def _infer_mask_glob(name: str, names_by_stem: dict[str, list[str]]) -> tuple[str, str]:
    """Return the glob under which `name` may be a mask, and its image; "" for either if none."""
    directory, slash, file_name = name.rpartition("/")
    stem = _get_stem(file_name)
    matches = [pattern.fullmatch(stem) for pattern in _AFFIX_PATTERNS]
    for image_stem in [stem] + [match[1] for match in matches if match]:
        path = directory + slash + image_stem
        for image_name in names_by_stem.get(path, []) + names_by_stem.get(_get_stem(path), []):
            if image_name != name:
                return file_name.replace(image_stem, "*", 1), image_name
    word = _MASK_WORD.search(stem)
    return f"*{word[0]}*" if word else "", ""


def _is_mask(path: str, image_path: str | None, has_mask_word: bool) -> bool:
    """Return whether the pixels at `path` are a mask, and not a second copy of `image_path`."""
    try:
        mask = np.asarray(read_image(path))
        if not (_has_few_levels(mask) or (has_mask_word and _is_nearly_binary(mask))):
            return False
        if image_path is None:
            return True
        image = np.asarray(read_image(image_path))
    except (OSError, ValueError):  # The error is reported when the file is used.
        return False
    if has_mask_word or image.shape != mask.shape:
        return has_mask_word
    is_copy = np.abs(image.astype(np.float32) - mask).max() < np.ptp(mask.astype(np.float32)) / 2
    return not (_has_few_levels(image) or (is_copy and _is_nearly_binary(image)))


def _has_few_levels(image: Array) -> bool:
    """Return whether `image` has few grey levels, or two with antialiased edges between them."""
    counts = np.unique(image[:: math.ceil(len(image) / _MAX_INSPECTED_ROWS)], return_counts=True)[1]
    if len(counts) <= _MAX_MASK_LEVELS:
        return True
    return bool(counts[-1] > counts[1:-1].max() and counts[0] + counts[-1] > 0.8 * counts.sum())


def _is_nearly_binary(image: Array) -> bool:
    """Return whether `image` is black and white, apart from JPEG artefacts."""
    low = float(image.min())
    high = float(image.max())
    margin = (high - low) / 10
    return bool(np.mean((image <= low + margin) | (image >= high - margin)) > 0.95)
