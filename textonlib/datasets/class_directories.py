"""Datasets with one directory of images per class: KTH-TIPS, CUReT and UIUC."""

from pathlib import Path

import numpy as np

from textonlib.datasets.database import Database
from textonlib.datasets.registry import DATABASES
from textonlib.io import ImageSequence, is_image_file
from textonlib.io.listing import scan_directory


def list_image_files(directory: Path) -> list[Path]:
    """Return the image files in `directory`, sorted by name."""
    return list(filter(is_image_file, map(Path, scan_directory(directory))))


def load_class_directories(name: str, directory: Path) -> Database:
    """Load the complete classes of a dataset; the paper's splits need classes of equal size."""
    spec = DATABASES[name]
    class_files = {}
    incomplete_classes = []
    for child in filter(Path.is_dir, map(Path, scan_directory(directory))):
        paths = list_image_files(child)
        if len(paths) == spec.images_per_class:
            class_files[child.name] = paths
        else:
            incomplete_classes.append(f"{child.name} ({len(paths)} images)")
    class_count = len(class_files)
    if not 2 <= class_count <= spec.class_count:
        raise ValueError(
            f"{directory} has {class_count} classes of {spec.images_per_class} images, "
            f"and {spec.title} has {spec.class_count}"
        )
    is_complete = class_count == spec.class_count
    suffix = "" if is_complete else f" (partial: {class_count} of {spec.class_count})"
    return Database(
        name,
        spec.title + suffix,
        "complete" if is_complete else "partial",
        ImageSequence([path for paths in class_files.values() for path in paths]),
        np.repeat(np.arange(class_count), spec.images_per_class),
        tuple(class_files),
        comparable=is_complete,
        note=f"left out: {', '.join(incomplete_classes)}" if incomplete_classes else "",
    )
