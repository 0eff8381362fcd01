"""Export the named features of a directory's images, for use in other programs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from textonlib._utils.arrays import check_choice
from textonlib._utils.paths import get_cache_directory
from textonlib.applications.readers.layouts import NoClassesError, find_split
from textonlib.applications.readers.loading import PathLike, list_images, load_images
from textonlib.descriptors import STATELESS_NAMES, STATISTICAL_FEATURES
from textonlib.extraction import Extractor
from textonlib.io import Channel, ImageSequence
from textonlib.transformers import descriptor


def build_feature_table(
    source: PathLike,
    methods: Sequence[str],
    *,
    labels: str | None,
    masks: str | None,
    exclude: Sequence[str],
    channel: Channel,
    jobs: int | None,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Compute the features of every image in a source, whatever its part of a split.

    Parameters
    ----------
    source : path
        As for `load_images`.
    methods : sequence of str
        Names of descriptors that learn nothing.
    labels : str or None
        As for `load_images`, or "none" to export no labels.
    masks, exclude, channel
        As for `load_images`.
    jobs : int or None
        The number of workers.

    Returns
    -------
    keys : DataFrame of str, n_images rows
        The column "image", and "label" and "split" if the source defines them.
    features : DataFrame of float, shape (n_images, n_features)
    ignored_names : list of str
        The files that are not images in a supported format.
    """
    for method in methods:
        if method in STATISTICAL_FEATURES:
            raise ValueError(
                f"method {method!r} learns a dictionary, which must not be fitted on test images; "
                "fit textonlib.descriptor in a pipeline"
            )
        check_choice("method", method, STATELESS_NAMES)
    images, keys, ignored_names = _read_source(source, labels, masks, exclude, channel)
    steps = [descriptor(method).fit(images) for method in dict.fromkeys(methods)]
    tasks = [step.get_task() for step in steps]
    matrices = Extractor(get_cache_directory(), jobs).extract_all(tasks, images, "describing")
    columns = np.concatenate([step.get_feature_names_out() for step in steps])
    features = pd.DataFrame(np.hstack(matrices), columns=columns, copy=False)
    return pd.DataFrame(keys), features, ignored_names


def _read_source(
    source: PathLike,
    labels: str | None,
    masks: str | None,
    exclude: Sequence[str],
    channel: Channel,
) -> tuple[ImageSequence, dict[str, list[str]], list[str]]:
    """Return the images, the key columns and the ignored files."""
    root = Path(source).expanduser()
    if labels == "none" or (labels is None and root.is_file()):
        return _read_unlabelled(root, masks, exclude, channel)
    try:
        dataset = load_images(root, labels, masks, exclude, channel=channel)
    except ValueError as error:
        if labels is not None:
            raise
        if isinstance(error, NoClassesError):
            return _read_unlabelled(root, masks, exclude, channel)
        raise ValueError(f"{error}. To export without labels, set labels to 'none'") from error
    keys = {"image": dataset.names, "label": [dataset.classes[index] for index in dataset.labels]}
    if dataset.split_parts:
        keys["split"] = dataset.split_parts
    return dataset.images, keys, dataset.ignored


def _read_unlabelled(
    root: Path, masks: str | None, exclude: Sequence[str], channel: Channel
) -> tuple[ImageSequence, dict[str, list[str]], list[str]]:
    images, names, ignored_names = list_images(root, masks, exclude, channel=channel)
    keys = {"image": names}
    _, split_parts = find_split([Path(name).relative_to(root).as_posix() for name in names])
    if len(set(split_parts)) > 1:
        keys["split"] = split_parts
    return images, keys, ignored_names
