"""Score any method under a database's published protocol."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from textonlib._utils.arrays import Array
from textonlib._utils.graph import merge_groups
from textonlib._utils.output import OutputDirectory
from textonlib._utils.paths import get_cache_directory
from textonlib.applications.evaluation.groups import build_grouped_splits, resolve_groups
from textonlib.applications.evaluation.methods import name_methods
from textonlib.applications.evaluation.perturbations import Perturbation, perturb_test_images
from textonlib.applications.evaluation.published_notes import describe_differences
from textonlib.datasets import Database, load_database
from textonlib.experiments.published import get_published_rows
from textonlib.extraction import Extractor, Task
from textonlib.io import Channel
from textonlib.model_selection import significance
from textonlib.model_selection.cross_validation import cross_validate
from textonlib.model_selection.methods import resolve_method
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.protocols import SEED, build_protocol, get_guo_spec
from textonlib.model_selection.splits import Splits
from textonlib.rendering.tables import Bold, to_csv, to_latex
from textonlib.textons.parameters import check_integer

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Benchmark(pd.DataFrame):
    """A table of mean accuracies in percent, with one row per method.

    Attributes
    ----------
    scores : DataFrame
        The accuracy for each method, column and split.
    splits : dict
        For each column, the boolean masks `train` and `test`, of shape (n_splits, n_images).
    database : Database
        The images that were scored.
    trials : dict
        The predictions of each method.
    perturbation : str
        The perturbation of the test images, or "".
    duplicate_count : int or None
        For a fixed split of your own images, the number of test images that have a near-duplicate
        or an overlapping crop in training. They are scored. None for other splits.
    split_settings : str
        The arguments `seed` and `shared_draw`, if they changed the splits, or "".
    notes : dict
        For each method that differs from its published row, the settings that give that row. If
        there are any, they are also in the column "note".
    """

    _metadata = [  # noqa: RUF012
        "scores",
        "splits",
        "database",
        "trials",
        "perturbation",
        "duplicate_count",
        "split_settings",
        "notes",
    ]
    scores: pd.DataFrame
    splits: dict[str, Splits]
    database: Database
    trials: dict[str, SplitPredictions]
    perturbation: str
    duplicate_count: int | None
    split_settings: str
    notes: dict[str, str]

    def mcnemar(self) -> pd.DataFrame:
        """Apply McNemar's test to each pair of methods.

        Returns
        -------
        DataFrame
            For each pair and column, the number of splits in which the test favours each method.
        """
        return significance.build_mcnemar_table(self.trials, "column")

    def intervals(self) -> pd.DataFrame:
        """Estimate the difference in accuracy of each pair of methods.

        Returns
        -------
        DataFrame
            The difference in percentage points, with 95% intervals for these and for new images.
        """
        return significance.build_interval_table(self.trials, "column")

    def latex(self) -> str:
        """Format the table for LaTeX.

        Returns
        -------
        str
            Means ± sd, with the best of each column in bold, above any published rows. A method in
            `notes` has an asterisk, which the caption explains.
        """
        names = [f"{name} *" if name in self.notes else name for name in self.trials]
        table = pd.DataFrame({"method": names})
        for column in self.splits:
            table[column] = self._format_column(column)
        table["classifier"] = [trial.classifier for trial in self.trials.values()]
        split_count = len(next(iter(self.splits.values())).test)
        caption = f"Accuracy (%) on {self.database.description}; splits: {split_count}."
        if self.split_settings:
            caption += f" Splits drawn with {self.split_settings}."
        if self.duplicate_count is not None:
            caption += f" Test images with a duplicate in training: {self.duplicate_count}."
        source, published = get_published_rows(self.database, list(self.splits))
        if self.perturbation:
            caption += f" Test images with {self.perturbation}."
        elif len(published):
            rows: dict[str, dict[str, str]] = {}
            for entry in published.itertuples():
                row = rows.setdefault(entry.row, {"method": f"{entry.row} (published)"})
                row[entry.column] = _format_accuracy(entry.value, entry.sd)
            table = pd.concat([table, pd.DataFrame(list(rows.values()))])
            caption += f" Published rows are from {source}."
            caption += "".join(f" * {name}: the {note}." for name, note in self.notes.items())
        return to_latex(table, caption)

    def _format_column(self, column: str) -> list[str]:
        scores = [100 * trial.scores(column) for trial in self.trials.values()]
        has_std = len(scores[0]) > 1 and self.database.regions is None
        best_mean = max(values.mean().round(2) for values in scores)
        texts = []
        for values in scores:
            text = _format_accuracy(values.mean(), values.std(ddof=1) if has_std else np.nan)
            texts.append(Bold(text) if values.mean().round(2) == best_mean else text)
        return texts

    def export(self, folder: str | Path) -> None:
        """Write ``table.tex``, and the scores, tests, items and splits as CSV files.

        Parameters
        ----------
        folder : path
            The output directory. Item indices in its ``splits.csv`` start at 0.
        """
        database = self.database
        names = np.array(database.names)
        if database.regions is not None:
            names = names.repeat([regions.max() + 1 for regions in database.regions])
        items = pd.DataFrame({"image": names, "class": np.array(database.classes)[database.labels]})
        split_rows = [
            (column, i, _format_indices(splits.train[i]), _format_indices(splits.test[i]))
            for column, splits in self.splits.items()
            for i in range(len(splits.train))
        ]
        tables = {
            "scores.csv": self.scores,
            "mcnemar.csv": self.mcnemar(),
            "intervals.csv": self.intervals(),
            "items.csv": items.reset_index(names="item"),
            "splits.csv": pd.DataFrame(split_rows, columns=["column", "split", "train", "test"]),
        }
        texts = {name: to_csv(table) for name, table in tables.items()}
        OutputDirectory(folder).write_all(texts | {"table.tex": self.latex()})


def _format_accuracy(mean: float, std: float) -> str:
    return f"{mean:.2f}" + ("" if np.isnan(std) else f" ± {std:.2f}")


def _format_indices(mask: Array) -> str:
    return " ".join(map(str, np.flatnonzero(mask)))


def benchmark(
    methods: Any,
    database: Database | str,
    *,
    splits: int | None = None,
    train: Sequence[int] | None = None,
    seed: int = SEED,
    shared_draw: bool = True,
    classifier: "BaseEstimator | None" = None,
    noise: float = 0,
    blur: float = 0,
    rotation: float = 0,
    channel: Channel | None = None,
    jobs: int | None = -1,
) -> Benchmark:
    """Score methods on the same splits as the paper's table for that database.

    Histograms are classified by chi-square nearest neighbour. Other features are standardised and
    classified by Euclidean k-NN. On Guo et al.'s databases, as in their paper, the statistical
    methods learn their dictionary from images that are also tested; any other estimator is fitted
    on each training set. Your own images are split as `evaluate` splits them, except that a fixed
    split is scored whole, including test images that have a duplicate in training.

    Parameters
    ----------
    methods : a method, a list of them, or a dict of them by row name
        A method is a name, a function of an image, a scikit-learn transformer or classifier of
        images, or a matrix of shape (n_images, n_features) in the database's order.
    database : Database or str
        The images, or a name for `load_database`.
    splits : int, optional
        Use only this many splits, starting from the first.
    train : sequence of int, optional
        The numbers of training images per class; by default, the paper's.
    seed : int, default=0
        Seeds random splits; fixed splits and leave-one-out accept only 0. A dictionary has its own
        seed, the descriptor's `random_state`.
    shared_draw : bool, default True
        On Guo et al.'s databases, whether a split trains on the same within-class indices in every
        class, as in their tables. Random splits of any other dataset draw each class separately.
    classifier : scikit-learn classifier, optional
        For every method that has no classifier. Southam and Harvey's is ``PcaNeighbours()``.
    noise : float, default=0
        The standard deviation of Gaussian noise added to each test image, relative to the image's.
    blur : float, default=0
        The standard deviation, in pixels, of a Gaussian blur of the test images.
    rotation : float, default=0
        Rotate the test images by this many degrees, and crop the empty corners.
    channel : str or int, optional
        As for `read_image`; by default, the database's.
    jobs : int, default=-1
        The number of workers; -1 is one per core.

    Returns
    -------
    Benchmark
        A DataFrame of mean accuracies in percent, with one row per method. A column "note" is added
        if a method differs from the published row of its name.

    Examples
    --------
    >>> demo = load_database("uiuc", demo=True)
    >>> benchmark({"LBP": "lbp", "range": np.ptp}, demo, splits=5).columns.tolist()
    ['L=20', 'L=15', 'L=10', 'L=5', 'classifier', 'database']
    """
    named_methods = name_methods(methods)
    perturbation = Perturbation(rotation, blur, noise)
    if classifier is not None and not hasattr(classifier, "predict"):
        raise ValueError(
            f"classifier must be an estimator such as ChiSquareNN(); got {classifier!r}"
        )
    dataset = load_database(database) if isinstance(database, str) else database
    if channel is not None:
        dataset = dataset.with_channel(channel)
    seed = check_integer("seed", seed, range(2**32))
    split_settings = _check_split_settings(dataset, seed, shared_draw)
    specs = {name: resolve_method(method, dataset) for name, method in named_methods.items()}
    if str(perturbation) and any(spec.features is not None for spec in specs.values()):
        raise ValueError(f"a feature matrix cannot be given {perturbation}; pass its function")
    extractor = Extractor(get_cache_directory(), jobs)
    protocol, duplicate_count = _build_splits(dataset, splits, train, seed, shared_draw, extractor)
    inputs = dataset, protocol
    description = dataset.description
    if split_settings:
        description += f", split with {split_settings}"
    if str(perturbation):
        inputs = perturb_test_images(dataset, protocol, perturbation)
        description += f", tested with {perturbation}"

    trials = {}
    rows = []
    score_rows = []
    for name, spec in specs.items():
        trial = cross_validate(spec, *inputs, extractor, name, classifier=classifier)
        trials[name] = replace(trial, features=None)
        means = {}
        for column in protocol:
            scores = 100 * trial.scores(column)
            means[column] = scores.mean()
            score_rows += [(name, column, i, score) for i, score in enumerate(scores)]
        rows.append(means | {"classifier": trial.classifier, "database": description})
    table = Benchmark(rows, list(specs))
    table.notes = {}
    if not str(perturbation) and len(get_published_rows(dataset, list(protocol))[1]):
        notes = {
            name: describe_differences(method, trials[name].classifier, dataset)
            for name, method in named_methods.items()
        }
        table.notes = {name: note for name, note in notes.items() if note}
        if table.notes:
            table["note"] = list(notes.values())
    table.split_settings = split_settings
    table.scores = pd.DataFrame(score_rows, columns=["method", "column", "split", "accuracy"])
    table.splits = protocol
    table.database = dataset
    table.trials = trials
    table.perturbation = str(perturbation)
    table.duplicate_count = duplicate_count
    return table


def _check_split_settings(dataset: Database, seed: int, shared_draw: bool) -> str:
    """Raise if an argument cannot apply to `dataset`; return those that change its splits."""
    if not isinstance(shared_draw, bool | np.bool_):
        raise ValueError(f"shared_draw must be True or False; got {shared_draw!r}")
    is_fixed = dataset.problems is not None or dataset.regions is not None
    if is_fixed and (seed != SEED or not shared_draw):
        raise ValueError(
            f"seed must be {SEED} and shared_draw must be True, their defaults, because the "
            f"splits of {dataset.name} are not random; got {seed=}, {shared_draw=}"
        )
    settings = [f"{seed=}"] if seed != SEED else []
    if not shared_draw and get_guo_spec(dataset) is not None:
        settings.append("shared_draw=False")
    return ", ".join(settings)


def _build_splits(
    dataset: Database,
    split_count: int | None,
    train: Sequence[int] | None,
    seed: int,
    shared_draw: bool,
    extractor: Extractor,
) -> tuple[dict[str, Splits], int | None]:
    """Return the splits and, for a user's fixed split, the number of duplicated test images."""
    if dataset.status != "own" or dataset.regions is not None:
        return build_protocol(dataset, split_count, train, shared=shared_draw, seed=seed), None
    # These modules import much of SciPy.
    from textonlib.applications.evaluation.duplicates.grouping import label_duplicates
    from textonlib.applications.evaluation.duplicates.signatures import compute_signature

    signature_task = Task(compute_signature, dtype=None)
    signatures = extractor.extract(signature_task, dataset.images, "reading")
    duplicate_sets = label_duplicates(signatures, dataset.images)
    if dataset.problems is not None:
        protocol = build_protocol(dataset, split_count, train)
        train_masks, test_masks = protocol["mean"]
        has_duplicate = [np.isin(duplicate_sets, duplicate_sets[mask]) for mask in train_masks]
        return protocol, int((test_masks & has_duplicate).any(axis=0).sum())
    groups = merge_groups(resolve_groups(dataset), duplicate_sets)
    splits_by_size = build_grouped_splits(dataset, groups, train, split_count, None, seed)
    return {f"L={size}": splits for size, splits in splits_by_size.items()}, None
