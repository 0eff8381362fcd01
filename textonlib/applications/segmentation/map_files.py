"""The input and output files of ``textonlib map``."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from textonlib._utils.arrays import Array
from textonlib._utils.output import OutputDirectory
from textonlib._utils.parallel import show_progress
from textonlib.applications.readers.loading import list_images
from textonlib.applications.segmentation.mapper import TextureMapper
from textonlib.applications.segmentation.visualisation import Legend
from textonlib.datasets import Database
from textonlib.io import ImageLike, ImageSequence
from textonlib.rendering.tables import to_csv


def pair_label_images(
    specs: Iterable[Sequence[str]], exclude: list[str]
) -> list[tuple[Path, Path]]:
    """Expand (image or directory, label image or directory or pattern) into pairs of paths."""
    pairs = []
    for source, spec in specs:
        if Path(source).is_dir() or Path(spec).is_dir() or "*" in spec:
            matches = list_images(source, spec, exclude).images.sources
            pairs += [(Path(match.image), Path(match.mask)) for match in matches]
        else:
            pairs.append((Path(source), Path(spec)))
    return pairs


def collect_training_data(
    pairs: Sequence[tuple[Path, Path]], dataset: Database | None
) -> tuple[list[ImageLike], list[object]]:
    """Return the images and labels of `pairs`, followed by the training split of `dataset`."""
    images: list[ImageLike] = [image for image, _ in pairs]
    labels: list[object] = [label_image for _, label_image in pairs]
    if dataset is not None:
        indices = dataset.get_training_indices()
        images += dataset.images[indices].sources
        labels += [dataset.classes[label] for label in dataset.labels[indices]]
    return images, labels


class MapWriter:
    """Writes the maps of `images`. The constructor checks the output paths, before any training."""

    def __init__(self, images: ImageSequence, output_directory: Path) -> None:
        self._images = images.with_channel("all")
        self._stems = _make_unique_stems(images.names)
        self._output = OutputDirectory(output_directory)
        names = [f"{stem}_{kind}.png" for stem in self._stems for kind in ("labels", "overlay")]
        self._output.check_writeable("areas.csv", *names)

    def write_maps(self, mapper: TextureMapper, familiar_only: bool) -> None:
        """Write each label image and overlay, and the table of areas; on failure, write nothing."""
        self._output.write_all(self._generate_files(mapper, familiar_only))

    def _generate_files(
        self, mapper: TextureMapper, familiar_only: bool
    ) -> Iterator[tuple[str, str | bytes]]:
        """Yield the name and content of each file, segmenting one image at a time."""
        legend = Legend(mapper.classes_, mapper.colours_, mapper.values_)

        def render_map(image: Array) -> tuple[bytes, bytes, pd.DataFrame]:
            labels = mapper.label_image(image, familiar_only=familiar_only)
            overlay_png = legend.encode_overlay(image, labels)
            return legend.encode_labels(labels), overlay_png, legend.measure_areas(labels)

        area_tables = []
        results = show_progress(self._images.apply(render_map), "Images", len(self._images))
        for index, (label_png, overlay_png, areas) in enumerate(results):
            areas.insert(0, "image", self._images.names[index])
            area_tables.append(areas)
            yield f"{self._stems[index]}_labels.png", label_png
            yield f"{self._stems[index]}_overlay.png", overlay_png
        yield "areas.csv", to_csv(pd.concat(area_tables))


def _make_unique_stems(names: Sequence[str]) -> list[str]:
    """Return the paths relative to their common directory; keep extensions only if needed."""
    paths = [Path(os.path.abspath(name)) for name in names]  # noqa: PTH100 (keeps symlink names)
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    paths = [path.relative_to(root) for path in paths]
    for stems in [path.with_suffix("") for path in paths], paths:
        if len({stem.as_posix().casefold() for stem in stems}) == len(stems):
            return [stem.as_posix() for stem in stems]
    raise ValueError("an image is given twice, or two differ only in the case of their names")
