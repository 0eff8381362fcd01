"""Copy the datasets from archives, repositories and directories into the data directory."""

import io
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from textonlib._utils.output import write_atomically
from textonlib._utils.paths import ROOT
from textonlib.datasets import Database, load_database
from textonlib.datasets.archives import FileCollector, FileMap, UnpackQuota
from textonlib.datasets.class_directories import list_image_files
from textonlib.datasets.filenames import group_by_dataset, is_dataset_file
from textonlib.datasets.registry import DATABASES
from textonlib.io import read_image

#: The names of the datasets that have one subdirectory per class, by directory.
_CLASS_DATASETS = {
    spec.directories[0]: name for name, spec in DATABASES.items() if spec.train_sizes
}
_TEXT_EXTENSIONS = (".txt", ".rtf")


@dataclass
class InstallReport:
    """The outcome of installing the files of one dataset directory."""

    directory: str
    added_count: int = 0
    existing_count: int = 0
    differing: list[str] = field(default_factory=list)  #: Existing files with other content.
    corrupt: list[str] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)  #: Omitted classes or photographs.


def load_recorded_fingerprints(name: str) -> set[str]:
    """Return the fingerprints of the copies of a dataset that produced the recorded results."""
    tables = json.loads((ROOT / "data" / "provenance.json").read_text("utf-8")).values()
    return {table["data"][name][1] for table in tables if name in table["data"]}


def try_load_database(name: str, data_directory: Path) -> Database | None:
    """Return the installed copy of a dataset, or None if it is missing or does not load."""
    try:
        return load_database(name, data_directory)
    except (OSError, ValueError):
        return None


def is_complete(name: str, data_directory: Path) -> bool:
    """Return whether everything that is available of a dataset is installed."""
    database = try_load_database(name, data_directory)
    best_status = "stand-in" if name == "scenes" else "complete"
    return database is not None and database.status == best_status


def install_databases(
    paths: Iterable[Path], data_directory: Path, directories: Collection[str] = ()
) -> tuple[list[InstallReport], list[OSError]]:
    """Install the datasets that `paths` contain together; only `directories`, if any are given.

    The sources are not modified, and no installed file is replaced. Return a report for each
    dataset directory, and an error for each path that contains no such dataset.
    """

    def select_datasets(files: FileMap) -> dict[str, FileMap]:
        datasets = group_by_dataset(files)
        return {
            name: datasets[name] for name in sorted(directories or datasets) if name in datasets
        }

    data_directory.mkdir(parents=True, exist_ok=True)
    commits = {spec.pinned.commit for spec in DATABASES.values()}
    quota = UnpackQuota()
    all_files: FileMap = {}
    errors = []
    with tempfile.TemporaryDirectory(dir=data_directory, prefix=".unpacking-") as temporary:
        for path in paths:
            collector = FileCollector(is_dataset_file, Path(temporary), commits, quota)
            try:
                files = collector.collect_files(path)
                if not select_datasets(files):
                    expected = " or ".join(directories) or "dataset of the papers"
                    reasons = [f"there is no {expected} in {path}", *collector.errors[:3]]
                    raise OSError("; ".join(reasons))
                all_files |= files
            except OSError as error:
                errors.append(error)
        datasets = select_datasets(all_files)
        return [_install_files(datasets[name], data_directory / name) for name in datasets], errors


def _install_files(files: FileMap, directory: Path) -> InstallReport:
    """Write the missing files of each group that they complete."""
    report = InstallReport(directory.name)
    has_classes = directory.name in _CLASS_DATASETS
    # A complete copy may use other file names; more files would then make its classes too large.
    is_full = has_classes and is_complete(_CLASS_DATASETS[directory.name], directory.parent)
    for (group_name, full_size), group in _group_files(files, directory.name).items():
        contents = {}
        for name, source in group.items():
            try:
                exists = os.path.lexists(directory / name)
                if not (exists or is_full):
                    contents[name] = _read_content(source, name.suffix, to_grey=has_classes)
                    continue
                report.existing_count += 1
                if exists and not _has_same_content(source, directory / name):
                    report.differing.append(str(name))
            except ValueError:
                report.corrupt.append(str(name))
        if has_classes and (directory / group_name).is_dir():
            size = len(contents) + len(list_image_files(directory / group_name))
        else:
            size = len(contents) + sum((directory / name).exists() for name in group)
        if contents and size != full_size:
            report.incomplete.append(f"{group_name} ({size} of {full_size} files)")
            continue
        for name, content in contents.items():
            write_atomically(directory / name, content)
        report.added_count += len(contents)
    return report


def _group_files(files: FileMap, directory_name: str) -> dict[tuple[str, int], FileMap]:
    """Group the files that are usable only together, by the group's name and full size."""
    groups: dict[tuple[str, int], FileMap] = defaultdict(dict)
    is_scenes = directory_name in DATABASES["scenes"].directories
    for name, source in sorted(files.items()):
        if directory_name in _CLASS_DATASETS:
            key = name.parent.name, DATABASES[_CLASS_DATASETS[directory_name]].images_per_class
        elif is_scenes and name.suffix not in _TEXT_EXTENSIONS:
            key = name.stem.removesuffix("_GT"), 2
        else:
            key = str(name), 1
        groups[key][name] = source
    return groups


def _read_content(source: Path, extension: str, *, to_grey: bool) -> bytes:
    """Return the bytes to install; raise ValueError if `source` is an unreadable image."""
    if extension in _TEXT_EXTENSIONS:
        return source.read_bytes()
    pixels = read_image(source)
    with Image.open(source) as image:
        if not (to_grey and extension == ".png" and image.mode == "RGB"):
            return source.read_bytes()
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _has_same_content(source: Path, installed: Path) -> bool:
    """Compare text apart from whitespace, and images by their grey pixels."""
    if not installed.is_file():
        return False
    if installed.suffix in _TEXT_EXTENSIONS:
        return source.read_bytes().split() == installed.read_bytes().split()
    if source.read_bytes() == installed.read_bytes():
        return True
    pixels = read_image(source)
    try:
        return np.array_equal(pixels, read_image(installed))
    except ValueError:
        return False
