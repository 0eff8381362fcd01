"""The inputs that every experiment shares: databases, a feature cache and parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from textonlib._utils.arrays import Array
from textonlib._utils.paths import get_cache_directory
from textonlib.datasets import DATABASES, Database, load_database
from textonlib.datasets.outex import draw_half_splits
from textonlib.descriptors import DESCRIPTORS, STATISTICAL_FEATURES
from textonlib.experiments import stored
from textonlib.experiments.measurements import Measurement, RowSpec, measure_accuracies
from textonlib.experiments.parameters import (
    check_descriptor_parameters,
    check_minimum,
    check_positive_integers,
    format_parameters,
    get_default_parameters,
)
from textonlib.extraction import Extractor
from textonlib.model_selection.cross_validation import cross_validate
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.protocols import (
    SEED,
    build_protocol,
    get_guo_spec,
    make_paper_textons,
)
from textonlib.transformers import descriptor

#: A descriptor's name, a function of one image, an estimator, or a feature matrix.
Method: TypeAlias = str | Callable[..., Array] | BaseEstimator | Array


def find_databases(directory: Path) -> list[str]:
    """Return the names of the databases that have a subdirectory in `directory`."""
    return [
        name
        for name, spec in DATABASES.items()
        if any((directory / subdirectory).is_dir() for subdirectory in spec.directories)
    ]


def build_descriptor(spec: RowSpec, database: Database) -> Any:
    """Return the unfitted transformer of a row, with the paper's dictionary size if it has one."""
    if spec.method in STATISTICAL_FEATURES:
        return make_paper_textons(spec.method, database, **spec.parameters)
    return descriptor(spec.method, **spec.parameters)


def _has_drawn_outex_splits(database: Database) -> bool:
    """Return whether `database` is the substitute for Outex, which has no official splits."""
    return database.name == "outex" and database.status == "stand-in"


class ExperimentContext:
    """Loads each database once, and cross-validates methods on it. See `Study` for parameters."""

    def __init__(
        self,
        data: str | Path | None = None,
        jobs: int | None = None,
        cache: Path | None = None,
        *,
        seed: int = SEED,
        train: Sequence[int] = (),
        demo: bool = False,
        shared_draw: bool = True,
        textons_per_class: int | None = None,
        patch_size: int | None = None,
        max_radius: int | None = None,
        measure: str | Callable[[Array], Array] | None = None,
        scales: Sequence[int] | None = None,
    ) -> None:
        self.data = None if data is None else Path(data).expanduser()
        if self.data is not None and not find_databases(self.data):
            reason = "holds none of the databases" if self.data.is_dir() else "is not a directory"
            raise FileNotFoundError(
                f"data must be a directory of databases, but {self.data.absolute()} {reason}; "
                "see: textonlib data add --help"
            )
        self.extractor = Extractor(cache or get_cache_directory(), jobs)
        self.seed = check_minimum("seed", seed, 0)
        self.train = check_positive_integers("train", train)
        if not isinstance(shared_draw, bool | np.bool_):
            raise ValueError(f"shared_draw must be True or False; got {shared_draw!r}")
        self.shared_draw = bool(shared_draw)
        self.descriptor_parameters = check_descriptor_parameters(
            textons_per_class=textons_per_class,
            patch_size=patch_size,
            max_radius=max_radius,
            measure=measure,
            scales=scales,
        )
        self.demo = demo
        #: The error message for each database that was not found.
        self.load_errors: dict[str, str] = {}
        #: The intermediates computed from images so far, by row and database name.
        self.intermediates: dict[tuple[str, str], Array] = {}
        self._databases: dict[str, Database] = {}

    def has_images(self, name: str) -> bool:
        """Return whether the images of the database `name` are available."""
        if self.data is None and not self.demo:
            return False
        if name not in self._databases and name not in self.load_errors:
            try:
                self._databases[name] = load_database(name, self.data, demo=self.demo)
            except FileNotFoundError as error:
                self.load_errors[name] = str(error)
        return name in self._databases

    def get_database(self, name: str) -> Database:
        """Return the database `name`, or only its stored metadata if its images are unavailable."""
        return self._databases[name] if self.has_images(name) else stored.read_metadata(name)

    def get_non_default_parameters(self) -> dict[str, Any]:
        """Return the parameters that differ from the defaults of the constructor."""
        values = {"seed": self.seed, "train": self.train, "shared_draw": self.shared_draw}
        defaults = {"seed": SEED, "train": (), "shared_draw": True}
        changes = {name: value for name, value in values.items() if value != defaults[name]}
        return changes | self.descriptor_parameters

    def get_split_changes(self, database: Database) -> dict[str, Any]:
        """Return the parameters that make the splits of `database` differ from the recorded run."""
        spec = get_guo_spec(database)
        changes: dict[str, Any] = {}
        if self.seed != SEED and (spec or _has_drawn_outex_splits(database)):
            changes["seed"] = self.seed
        if spec and self.train and self.train != tuple(spec.train_sizes):
            changes["train"] = self.train
        if spec and not self.shared_draw:
            changes["shared_draw"] = False
        return changes

    def get_row_changes(self, spec: RowSpec, database: Database) -> dict[str, Any]:
        """Return the parameters that make the features of a row differ from the recorded run."""
        defaults = get_default_parameters(spec.method, database) | dict(spec.parameters)
        return {
            name: value
            for name, value in self.descriptor_parameters.items()
            if name in defaults and value != defaults[name]
        }

    def apply_changes(self, spec: RowSpec, database: Database) -> RowSpec:
        """Return the row `spec` with this context's descriptor parameters."""
        return spec._replace(parameters={**spec.parameters, **self.get_row_changes(spec, database)})

    def require_images(self, names: Sequence[str], changes: dict[str, Any], subject: str) -> None:
        """Raise ValueError if `subject` has `changes` and a database in `names` has no images."""
        missing_names = [name for name in names if changes and not self.has_images(name)]
        if missing_names:
            raise ValueError(
                f"{subject} with {format_parameters(changes)} needs the images of "
                f"{', '.join(missing_names)}, because the stored data is for the default "
                "parameters; pass their directory as data (--data DIR)"
            )

    def cross_validate(
        self,
        method: Method,
        database: Database,
        count: int | None = None,
        train: Sequence[int] | None = None,
        *,
        shared: bool | None = None,
        classifier: BaseEstimator | None = None,
    ) -> SplitPredictions:
        """Cross-validate `method` on the first `count` splits of the database's protocol.

        The context's parameters apply to a `method` given by name, and are the defaults of `train`
        and `shared`.
        """
        if _has_drawn_outex_splits(database):
            database = replace(database, problems=draw_half_splits(database.labels, self.seed))
        title = f"{method if isinstance(method, str) else 'variant'} on {database.description}"
        if isinstance(method, str) and method in DESCRIPTORS:
            spec = self.apply_changes(RowSpec(method), database)
            method = build_descriptor(spec, database) if spec.parameters else method
        if train is None:
            train = self.get_split_changes(database).get("train")
        shared = self.shared_draw if shared is None else shared
        splits = build_protocol(database, count, train, shared=shared, seed=self.seed)
        return cross_validate(
            method, database, splits, self.extractor, title, classifier=classifier
        )

    def measure_row(
        self, row: str, method: Method, database: Database, **options: Any
    ) -> Iterator[Measurement]:
        """Yield the accuracies of ``cross_validate(method, database, **options)`` as `row`."""
        return measure_accuracies(row, self.cross_validate(method, database, **options), database)
