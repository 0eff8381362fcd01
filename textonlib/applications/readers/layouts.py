"""Read classes, groups and a fixed split from the directory structure of a dataset."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from textonlib.io.files import IMAGE_EXTENSIONS, UNSUPPORTED_FORMATS, get_extension
from textonlib.io.listing import DirectoryListing

#: For each image, the names of the directories between the source and the file.
Directories = list[tuple[str, ...]]

_SPLIT_PART = re.compile(
    r"(?:\w+[-_ ])?(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?|dev|eval(?:uation)?)"
    r"|(?P<test>test(?:ing)?))(?:[-_ ]?(?:set|data|images|imgs|split))?",
    re.I,
)
#: Names that suggest a split without defining one, such as train2017, holdout or fold1.
_TRAINING_WORD = re.compile(r"(?<![a-z])(train|learn)|(?-i:Train)", re.I)
_HELD_OUT_WORD = re.compile(
    r"(?<![a-z])(test|eval|(val|valid|validat\w+|dev|pred|query|unseen)(?![a-z])"
    r"|h[eo]ld[-_ ]?out|(fold|split)[-_ ]?\d|unlabell?ed)|(?-i:Test)",
    re.I,
)
_SPLIT_ADVICE = (
    "name the parts train, val and test, pass the test directory as test=, or omit a directory "
    "with exclude="
)


class NoClassesError(ValueError):
    """The directory structure defines no classes."""


def parse_split_part(directory_name: str) -> str | None:
    """Return "train", "val" or "test" if `directory_name` spells that part of a split."""
    match = _SPLIT_PART.fullmatch(directory_name)
    return match.lastgroup if match else None


def enter_wrapper_directory(contents: DirectoryListing) -> DirectoryListing:
    """Descend into a lone directory that cannot be a class, such as one that an archive adds."""
    top_names = {name.partition("/")[0] for name in contents.images}
    inner_names = {name.split("/")[1] for name in contents.images if name.count("/") > 1}
    if len(top_names) > 1 or not inner_names:
        return contents
    top_name = top_names.pop()
    wrapper_names = contents.root.resolve().name.casefold(), "images", "data", "dataset"
    if top_name.casefold() not in wrapper_names and not all(map(parse_split_part, inner_names)):
        return contents
    prefix = f"{top_name}/"
    return DirectoryListing(
        contents.root / top_name,
        {name.removeprefix(prefix): path for name, path in contents.images.items()},
        {name.removeprefix(prefix): path for name, path in contents.masks.items()},
        [name.removeprefix(prefix) for name in contents.ignored if name.startswith(prefix)],
        [
            name.removeprefix(prefix)
            for name in contents.empty_directories
            if name.startswith(prefix)
        ],
    )


def find_split(names: Sequence[str]) -> tuple[int | None, list[str]]:
    """Find the directory level at which every image is in a part of a fixed split.

    Parameters
    ----------
    names : sequence of str, length n_images
        Each image's path within its source.

    Returns
    -------
    split_depth : int or None
        The index of that level; None if there is none.
    split_parts : list of str
        "train", "val" or "test" for each image; empty if there is no such level.
    """
    for depth, level in enumerate(zip(*list_directories(names, None), strict=False)):
        parts = {name: parse_split_part(name) or "" for name in set(level)}
        if all(parts.values()) and (len(parts) == 1 or len(set(parts.values())) > 1):
            return depth, [parts[name] for name in level]
    return None, []


def list_directories(names: Sequence[str], split_depth: int | None) -> Directories:
    """Return the directories of each name, without the level at `split_depth`."""
    return [
        tuple(part for depth, part in enumerate(name.split("/")[:-1]) if depth != split_depth)
        for name in names
    ]


def check_split_names(contents: DirectoryListing, directories: Directories) -> None:
    """Reject a level that has training and held-out directories but is not a fixed split."""
    for level in zip_longest(*directories, fillvalue=""):
        names = sorted(set(level))
        if len({parse_split_part(name) for name in names} - {None}) > 1:
            paths = zip(contents.images, level, strict=True)
            others = (name or path for path, name in paths if not parse_split_part(name))
            raise ValueError(
                f"{contents.root} is split into training and test directories, and "
                f"{next(others, names[0])} is in neither; {_SPLIT_ADVICE}"
            )
        training_names = set(filter(_TRAINING_WORD.search, names))
        other_names = set(filter(None, names)) - training_names
        if not (training_names and other_names and all(map(_HELD_OUT_WORD.search, other_names))):
            training_names = {name for name in names if "train" in name}
            counterparts = {name.replace("train", "test") for name in training_names}
            counterparts |= {name.replace("train", "val") for name in training_names}
            other_names = counterparts.intersection(names)
        if other_names:
            raise ValueError(
                f"{min(training_names)} and {min(other_names)} in {contents.root} look like the "
                f"parts of a split; {_SPLIT_ADVICE}"
            )


def check_split_labels(
    contents: DirectoryListing, directories: Directories, labels: Sequence[int]
) -> None:
    """Reject a train or test directory that holds several classes but only some of the images."""
    labels_by_name = defaultdict(list)
    for path, label in zip(directories, labels, strict=True):
        for name in set(path):
            labels_by_name[name].append(label)
    for name, inner_labels in sorted(labels_by_name.items()):
        is_part = _TRAINING_WORD.search(name) or parse_split_part(name) == "test"
        if is_part and len(set(inner_labels)) > 1 and len(inner_labels) < len(labels):
            raise ValueError(
                f"{name} in {contents.root} looks like a part of a split, but some images are in "
                f"no part; {_SPLIT_ADVICE}"
            )


def read_classes(contents: DirectoryListing, split_depth: int | None) -> list[str]:
    """Return each image's class directory. It is an error if an image or a class would be lost."""
    directories = list_directories(list(contents.images), split_depth)
    for path, image_directories in zip(contents.images.values(), directories, strict=True):
        if not image_directories:
            raise (ValueError if any(directories) else NoClassesError)(
                f"{path} is in no class directory; put each class in a subdirectory, give a "
                "pattern or a table as labels=, or omit it with exclude="
            )
    _check_classes_are_not_parts(contents, directories)
    labels = [path[0] for path in directories]
    classes = set(labels)
    class_depth = 1 if split_depth == 0 else 0
    for name in (*contents.empty_directories, *contents.ignored):
        components = name.split("/")
        is_beside_split = class_depth and not parse_split_part(components[0])
        if get_extension(name) in IMAGE_EXTENSIONS or is_beside_split:
            continue  # An unused mask, or a file beside the parts of the split.
        if len(components) > class_depth + 1 and components[class_depth] not in classes:
            prefix = "/".join(components[: class_depth + 1]) + "/"
            ignored_names = [path for path in contents.ignored if path.startswith(prefix)]
            raise ValueError(
                f"the class directory {contents.root / prefix} holds no images that can be read"
                f"{describe_unsupported(ignored_names)}; "
                f"if it is not a class, omit it with exclude='{components[class_depth]}'"
            )
    return labels


def _check_classes_are_not_parts(contents: DirectoryListing, directories: Directories) -> None:
    """Reject a class that is named like a part of a split and seems to contain the classes."""
    children: dict[str, set[str]] = defaultdict(set)
    for path in directories:
        children[path[0]].update(path[1:2])
    for name, child_names in children.items():
        if len(child_names) < 2 or len(children) < 2:
            continue
        shared_counts = (len(child_names & children[other]) for other in children if other != name)
        if _TRAINING_WORD.search(name) or (_HELD_OUT_WORD.search(name) and max(shared_counts) > 1):
            raise ValueError(
                f"{contents.root / name} looks like a part of a split, not a class; "
                f"{_SPLIT_ADVICE}. If it is a class, pass labels='^([^/]+)/'"
            )


def read_group_directories(directories: Directories, labels: Sequence[int]) -> list[str]:
    """Return each image's directory at the first level that subdivides a class.

    Parameters
    ----------
    directories : list of tuple of str, length n_images
    labels : sequence of int, length n_images

    Returns
    -------
    list of str
        "" for an image with no directory at that level. The list is empty unless the top-level
        directories correspond one to one to the classes.
    """
    class_count = len(set(labels))
    levels = zip_longest(*directories, fillvalue="")
    class_level = next(levels, [""] * len(labels))
    if not len(set(class_level)) == len(set(zip(class_level, labels, strict=True))) == class_count:
        return []
    for level in levels:
        if len(set(zip(level, labels, strict=True))) > class_count:
            return list(level)
    return [""] * len(labels)


def describe_unsupported(ignored_names: Sequence[str]) -> str:
    """Return a parenthesis that names the first image in an unsupported format, or ""."""
    for name in ignored_names:
        file_format = UNSUPPORTED_FORMATS.get(get_extension(name))
        if file_format:
            return f" ({name} is {file_format}: convert it to PNG or TIFF)"
    return ""
