"""Recognise the datasets' files by name, and map them to paths in the data directory."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath

from textonlib.datasets.archives import FileMap
from textonlib.datasets.registry import DATABASES, KTH_TIPS_CLASSES, UIUC_CLASSES

_KTH_TIPS = re.compile(r"(\d\d)(-scale_\d_im_\d)_(?:grey|col)\.png", re.I | re.A)
_UIUC = re.compile(r"T(\d\d)_(\d\d)\.jpe?g", re.I | re.A)
_CURET = re.compile(r"(\d\d)-(\d{3})\.png", re.I | re.A)
_MSRC = re.compile(r"(\d+_\d+_s)(_GT)?\.bmp", re.I | re.A)
_MSRC_LICENCE = "MSR Cambridge EULA for Digital Images_download.rtf"
_OUTEX_FILE = re.compile(
    r"(?:problems|images|defs)\.txt|\d{3}/(?:classes|train|test)\.txt|images/\d{6}\.(?:ras|bmp)",
    re.A,
)
_OUTEX_SUITE = re.compile(r"Outex[-_ ]?TC[-_ ]?(\d{5})", re.I | re.A)
#: The suites that the papers use, by their numbers of problems and of images.
_OUTEX_SHAPES = {(100, 480): "Outex_TC_00000", (1, 4320): "Outex_TC_00010"}
#: Renamed files are recognised if they are in a class directory of a dataset's directory.
_RENAMED = re.compile(r"(KTH_TIPS|curetgrey|uiuc)/\w[\w -]*/\w[\w .-]*\.(?:png|jpg|bmp|tif)")


def _resolve_by_name(path: PurePosixPath) -> str | None:
    """Return the destination of a file that has its official name, or None."""
    match = _KTH_TIPS.fullmatch(path.name)
    if match and match[1] in KTH_TIPS_CLASSES:
        return f"KTH_TIPS/{KTH_TIPS_CLASSES[match[1]]}/{match[1]}{match[2].lower()}_grey.png"
    match = _UIUC.fullmatch(path.name)
    if match and 1 <= int(match[1]) <= len(UIUC_CLASSES):
        return f"uiuc/T{match[1]}_{UIUC_CLASSES[int(match[1]) - 1]}/T{match[1]}_{match[2]}.jpg"
    match = _CURET.fullmatch(path.name)
    if match and 1 <= int(match[1]) <= DATABASES["curet"].class_count:
        return f"curetgrey/sample{match[1]}/{match[1]}-{match[2]}.png"
    msrc = DATABASES["scenes"].directories[0]
    match = _MSRC.fullmatch(path.name)
    if match:
        stem = match[1].lower()
        return f"{msrc}/GroundTruth/{stem}_GT.bmp" if match[2] else f"{msrc}/Images/{stem}.bmp"
    return f"{msrc}/{path.name}" if path.name == _MSRC_LICENCE else None


def _resolve_by_directory(path: PurePosixPath) -> str | None:
    """Return the destination of a file that is in a dataset's class directory, or None."""
    tail = "/".join(path.parts[-3:])
    return tail if _RENAMED.fullmatch(tail) else None


def _find_suite_root(path: PurePosixPath) -> PurePosixPath | None:
    """Return the directory of the Outex suite to which a file would belong, or None."""
    for depth in 1, 2:
        if _OUTEX_FILE.fullmatch("/".join(path.parts[-depth:])):
            return path.parents[depth - 1]
    return None


def is_dataset_file(path: PurePosixPath) -> bool:
    """Return whether a file with this name may belong to a dataset."""
    return bool(_resolve_by_name(path) or _resolve_by_directory(path) or _find_suite_root(path))


def _select_copies(
    files: FileMap, resolve: Callable[[PurePosixPath], str | None]
) -> dict[str, FileMap]:
    """Group the files that `resolve` recognises by dataset directory, with one copy of each.

    Prefer a grey copy, then the directory with the most files, then that with the most bytes.
    """
    names = list(filter(resolve, files))
    file_counts = Counter(name.parent for name in names)
    byte_counts = Counter[PurePosixPath]()
    for name in names:
        byte_counts[name.parent] += files[name].stat().st_size

    def get_priority(name: PurePosixPath) -> tuple[bool, int, int]:
        return not name.stem.endswith("_col"), file_counts[name.parent], byte_counts[name.parent]

    datasets: dict[str, FileMap] = defaultdict(dict)
    for name in sorted(names, key=get_priority):
        directory, _, destination = str(resolve(name)).partition("/")
        datasets[directory][PurePosixPath(destination)] = files[name]
    return datasets


def group_by_dataset(files: FileMap) -> dict[str, FileMap]:
    """Return each dataset directory in `files`, with its files by their paths relative to it."""
    datasets = _select_copies(files, _resolve_by_directory)
    datasets |= _select_copies(files, _resolve_by_name)
    suites: dict[PurePosixPath, FileMap] = defaultdict(dict)
    for name, file in files.items():
        root = _find_suite_root(name)
        if root is not None:
            suites[root][name.relative_to(root)] = file
    for root, members in sorted(suites.items(), key=lambda item: -len(item[1])):  # Largest first.
        problem_count = sum(name.name == "train.txt" for name in members)
        image_count = len({name.stem for name in members if name.parent.name == "images"})
        numbers = _OUTEX_SUITE.findall(str(root))
        shape = (problem_count, image_count)
        suite = f"Outex_TC_{numbers[-1]}" if numbers else _OUTEX_SHAPES.get(shape)
        if suite and all(shape) and PurePosixPath("problems.txt") in members:
            datasets.setdefault(suite, members)
    return dict(datasets)
