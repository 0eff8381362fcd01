"""The published protocol of each database: its splits, and Guo's dictionaries."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from textonlib.datasets import DATABASES, Database, demo
from textonlib.datasets.registry import DatabaseSpec
from textonlib.datasets.sampling import draw_random_splits
from textonlib.extraction import Extractor
from textonlib.model_selection.splits import Splits
from textonlib.textons.statistical import PixelFeatures

if TYPE_CHECKING:
    from textonlib.transformers import StatisticalTextons

SEED = 0
_GUO_SPLIT_COUNT = 1000
_DEFAULT_SPLIT_COUNT = 100


def get_guo_spec(database: Database) -> DatabaseSpec | None:
    """Return the settings of Guo et al., if this is one of their databases."""
    spec = DATABASES.get(database.name)
    return spec if spec and spec.train_sizes and database.status != "own" else None


def build_protocol(
    database: Database,
    n_splits: int | None = None,
    train: Sequence[int] | None = None,
    *,
    shared: bool = True,
    seed: int = SEED,
) -> dict[str, Splits]:
    """Return the splits of each column of a database's table, limited to `n_splits` per column.

    A database with no published protocol trains on half of the smallest class, 100 times.
    """
    if n_splits is not None and n_splits < 1:
        raise ValueError(f"splits must be at least 1; got {n_splits}")
    if train is not None and not (database.problems is None and database.regions is None):
        raise ValueError(
            f"train must be None, because the training images of {database.name} are fixed by "
            f"its protocol; got {train}"
        )
    if database.regions is not None:
        test_masks = np.eye(len(database.labels), dtype=bool)
        return {"leave-one-out": Splits(~test_masks, test_masks)}
    if database.problems is not None:
        train_masks, test_masks = database.problems
        return {"mean": Splits(train_masks[:n_splits], test_masks[:n_splits])}
    spec = get_guo_spec(database)
    if train is None:
        train = spec.train_sizes if spec else [np.bincount(database.labels).min() // 2]
    n_splits = n_splits or (_GUO_SPLIT_COUNT if spec else _DEFAULT_SPLIT_COUNT)
    shared = shared and spec is not None
    protocol = {}
    for size in np.ravel(train):
        train_masks = draw_random_splits(database.labels, size, n_splits, seed=seed, shared=shared)
        protocol[f"L={size}"] = Splits(train_masks, ~train_masks)
    return protocol


def get_paper_texton_count(database: Database) -> int | None:
    """Return the paper's number of textons per class, if it has one for this database."""
    if database.status == "demo":
        return demo.TEXTONS_PER_CLASS
    spec = get_guo_spec(database)
    return spec.textons_per_class if spec else None


def make_paper_textons(
    method: str | PixelFeatures, database: Database, **parameters: Any
) -> "StatisticalTextons":
    """Return a statistical descriptor with the paper's number of textons for this database."""
    from textonlib.transformers import StatisticalTextons  # This imports scikit-learn.

    textons = StatisticalTextons(method, get_paper_texton_count(database), random_state=SEED)
    return textons.set_params(**parameters)


def fit_paper_dictionary(
    step: "StatisticalTextons",
    database: Database,
    extractor: Extractor,
    class_count: int | None = None,
) -> "StatisticalTextons":
    """Fit on the first images of the first `class_count` classes, test images included."""
    selected = database.get_within_class_indices() < DATABASES[database.name].dictionary_images
    selected &= database.labels < (class_count or len(database.classes))
    return step.fit_cached(database.images[selected], database.labels[selected], extractor)
