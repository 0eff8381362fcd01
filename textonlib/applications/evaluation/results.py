"""The result of an evaluation: its tables, warnings and remarks."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from textonlib._utils.arrays import Array
from textonlib._utils.graph import find_first_members
from textonlib.applications.evaluation import leakage
from textonlib.datasets import Database
from textonlib.model_selection import significance
from textonlib.model_selection.predictions import SplitPredictions, find_top_confusions
from textonlib.model_selection.splits import Splits

_ASSUMPTION = "No groups were given, so the score assumes that the images are independent."
_MAX_LISTED_NAMES = 5
_MAX_ARGUMENT_ITEMS = 20
_MAX_ARGUMENT_LENGTH = 300


@dataclass(repr=False)
class Evaluation:
    """The predictions of methods on labelled images, as returned by `evaluate`.

    Accuracies are percentages. L is the number of training images per class, or "all".
    """

    dataset: Database
    splits: dict[int | str, Splits]  #: By L.
    settings: dict[str, object]  #: The arguments that were passed to `evaluate`.
    source_groups: Array  #: Each image's group index, from groups= or its subdirectory.
    duplicate_groups: Array  #: The index that an image shares with its duplicates.
    groups: Array  #: The groups that every split keeps whole.
    signatures: Array
    trials: dict[str, SplitPredictions] = field(default_factory=dict)
    milliseconds: dict[str, float] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)

    def scores(self) -> pd.DataFrame:
        """Score each split.

        Returns
        -------
        DataFrame
            Columns method, L, split, accuracy and balanced (the mean recall of the classes).
        """
        rows = []
        for method, predictions in self.trials.items():
            for size, splits in self.splits.items():
                for index, is_correct in enumerate(predictions.get_correct_mask(size)):
                    accuracies = self._compute_accuracies(is_correct, splits.test[index])
                    rows.append((method, size, index, *accuracies))
        return pd.DataFrame(rows, columns=["method", "L", "split", "accuracy", "balanced"])

    def _compute_accuracies(self, is_correct: Array, test_mask: Array) -> tuple[float, float]:
        """Return the accuracy and the balanced accuracy."""
        correct_counts = np.bincount(self.dataset.labels, is_correct)
        test_counts = np.bincount(self.dataset.labels, test_mask)
        recalls = correct_counts[test_counts > 0] / test_counts[test_counts > 0]
        return 100 * correct_counts.sum() / test_counts.sum(), 100 * np.mean(recalls)

    def accuracy(self) -> pd.DataFrame:
        """Summarise `scores` over the splits.

        Folds are pooled, so that the weight of a class does not depend on its distribution.

        Returns
        -------
        DataFrame
            Columns method, L, accuracy, accuracy_sd, balanced, balanced_sd, classifier and
            ms_per_image (the time to describe one image).
        """
        scores = self.scores().groupby(["method", "L"], sort=False, as_index=False)
        table = scores.agg(
            accuracy=("accuracy", "mean"),
            accuracy_sd=("accuracy", "std"),
            balanced=("balanced", "mean"),
            balanced_sd=("balanced", "std"),
        )
        if "folds" in self.settings:
            for index, predictions in enumerate(self.trials.values()):
                is_correct = predictions.get_correct_mask("all").max(axis=0)
                accuracies = self._compute_accuracies(is_correct, np.ones_like(is_correct))
                table.loc[index, ["accuracy", "balanced"]] = accuracies
        table["classifier"] = [self.trials[method].classifier for method in table["method"]]
        table["ms_per_image"] = table["method"].map(self.milliseconds)
        return table

    def _generate_confusion_matrices(self) -> Iterator[tuple[str, int | str, Array]]:
        for method, predictions in self.trials.items():
            for size in self.splits:
                yield method, size, predictions.confusion(size)

    def confusion(self) -> pd.DataFrame:
        """Count the predictions for each true class, summed over the splits.

        Returns
        -------
        DataFrame
            Columns method, L and "true class", and an integer column for each predicted class.
        """
        classes = list(self.dataset.classes)
        tables = []
        for method, size, counts in self._generate_confusion_matrices():
            keys = pd.DataFrame({"method": method, "L": size, "true class": classes})
            tables.append(pd.concat([keys, pd.DataFrame(counts, columns=classes)], axis=1))
        return pd.concat(tables, ignore_index=True)

    def classes(self) -> pd.DataFrame:
        """Score each class over all splits.

        Returns
        -------
        DataFrame
            Columns method, L, class, images, recall and precision.
        """
        tables = []
        for method, size, counts in self._generate_confusion_matrices():
            table = pd.DataFrame({"method": method, "L": size, "class": self.dataset.classes})
            table["images"] = np.bincount(self.dataset.labels)
            table["recall"] = pd.Series(100 * counts.diagonal()) / counts.sum(axis=1)
            table["precision"] = pd.Series(100 * counts.diagonal()) / counts.sum(axis=0)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def find_top_confusions(self, max_count: int = 10) -> pd.DataFrame:
        """Return each method's `count` most frequent errors, as percentages of the true class."""
        rows = [
            (method, size, *confusion)
            for method, size, counts in self._generate_confusion_matrices()
            for confusion in find_top_confusions(counts, self.dataset.classes, max_count)
        ]
        return pd.DataFrame(rows, columns=["method", "L", "class", "taken for", "%"])

    def misclassified(self) -> pd.DataFrame:
        """List the images that were misclassified in any split, most frequent first.

        Returns
        -------
        DataFrame
            Columns method, L, image, class, "taken for" (the predicted class), and wrong and
            tested (numbers of splits).
        """
        names = self.dataset.names
        classes = self.dataset.classes
        rows = [
            (method, size, names[i], classes[self.dataset.labels[i]], classes[predicted], *counts)
            for method, predictions in self.trials.items()
            for size in self.splits
            for i, predicted, *counts in predictions.iterate_misclassified(size)
        ]
        columns = ["method", "L", "image", "class", "taken for", "wrong", "tested"]
        return pd.DataFrame(rows, columns=columns)

    def mcnemar(self) -> pd.DataFrame:
        """Apply McNemar's test to each split, or to all folds at once.

        Returns
        -------
        DataFrame
            One row for each L and pair of methods.
        """
        return significance.build_mcnemar_table(self.trials, "L")

    def intervals(self) -> pd.DataFrame:
        """Estimate differences in accuracy, with 95% intervals for these and for new images.

        Returns
        -------
        DataFrame
            One row for each L and pair of methods.
        """
        return significance.build_interval_table(self.trials, "L", self.groups)

    def duplicates(self) -> pd.DataFrame:
        """List the near-duplicates and overlapping crops.

        Returns
        -------
        DataFrame
            Columns image and "copy of" (the first image of its set).
        """
        names = self.dataset.names
        first_members = find_first_members(self.duplicate_groups)
        rows = [(names[i], names[first]) for i, first in enumerate(first_members) if i != first]
        return pd.DataFrame(rows, columns=["image", "copy of"])

    def _find_best_row(self) -> pd.Series:
        """Return the row of `accuracy` with the highest balanced accuracy at the largest L."""
        table = self.accuracy()
        return table.loc[table[table["L"] == max(self.splits)]["balanced"].idxmax()]

    def format_command(self) -> str:
        """Return the command that repeats this evaluation or, if none can, the Python call."""
        words = ["textonlib", "evaluate"]
        for name, value in self.settings.items():
            takes_list = name in ("methods", "train", "exclude", "ignore")
            values = list(value) if takes_list and isinstance(value, list | tuple) else [value]
            if not all(isinstance(item, str | int) for item in values):
                arguments = [f"{key}={_format_value(item)}" for key, item in self.settings.items()]
                return f"textonlib.evaluate({', '.join(arguments)})"
            for index, item in enumerate(values):
                if name == "exclude" or (index == 0 and name != "folder"):
                    words.append("--method" if name == "methods" else f"--{name}")
                words.append(str(item))
        return shlex.join(words)

    def summary(self) -> str:
        """State the accuracy of the best method.

        Returns
        -------
        str
            One sentence.
        """
        best = self._find_best_row()
        ranking = f", the best of {len(self.trials)} methods," if len(self.trials) > 1 else ""
        size = "" if best["L"] == "all" else f" with L={best['L']} training images per class"
        return (
            f"{best['method']}{ranking} has a balanced accuracy of {best['balanced']:.1f}% "
            f"and an accuracy of {best['accuracy']:.1f}%{size}."
        )

    @cached_property
    def leakage_evidence(self) -> list[str]:
        """Sentences that indicate that images without groups are not independent."""
        if self._has_groups():
            return []
        methods = [self._find_best_row()["method"], *self.trials]
        matrices = (self.trials[method].features for method in methods)
        features = next((X for X in matrices if X is not None), self.signatures["thumbnail"])
        test_mask = None if self.dataset.problems is None else self.dataset.problems[1][0]
        by_name = leakage.detect_leakage_by_name(
            self.dataset.names, self.dataset.labels, features, self.duplicate_groups, test_mask
        )
        by_pixels = leakage.detect_leakage_by_pixels(
            self.signatures, self.duplicate_groups, test_mask
        )
        return [sentence for sentence in (by_name, by_pixels) if sentence]

    def _has_groups(self) -> bool:
        return len(np.unique(self.source_groups)) < len(self.source_groups)

    def list_warnings(self) -> list[str]:
        """Return the methods that failed, and the reasons why the score may be too high."""
        warnings = [f"{name} failed: {error}" for name, error in self.failures.items()]
        if self.leakage_evidence:
            warnings.append(" ".join([_ASSUMPTION, *self.leakage_evidence]))
        if self.dataset.problems is None:
            return warnings
        train, test = self.splits["all"]
        is_leaked = (self.dataset.problems[1][: len(test)] & ~test).any(axis=0)
        if is_leaked.any():
            warnings.append(
                f"The fixed split leaks: {is_leaked.sum()} test images have a copy, an overlapping "
                "crop or an image of their group in training, and were not scored: "
                f"{_format_names(np.array(self.dataset.names)[is_leaked].tolist())}."
            )
        shared_groups = np.intersect1d(self.source_groups[train[0]], self.source_groups[test[0]])
        if len(shared_groups):
            warnings.append(
                f"The fixed split may leak: {len(shared_groups)} subdirectory names are on both "
                "sides. If they are specimens, give them as --groups."
            )
        return warnings

    def list_remarks(self) -> list[str]:
        """Describe the images, the splits, and the feature groups that each classifier used."""
        dataset = self.dataset
        remarks = [] if self._has_groups() or self.leakage_evidence else [_ASSUMPTION]
        train, test = next(iter(self.splits.values()))
        protocol = f"random splits for each L: {len(train)}"
        if "folds" in self.settings:
            protocol = f"{len(train)} folds, which test each image once"
        elif dataset.problems is not None:
            sizes = f"training on {train[0].sum()} and testing on {test[0].sum()}"
            protocol = f"fixed splits: {len(train)}, {sizes}"
        group_count = len(np.unique(self.groups))
        groups = f" and {group_count} groups" if group_count < len(self.groups) else ""
        remarks.append(
            f"{len(dataset.names)} images in {len(dataset.classes)} classes{groups}; {protocol}."
        )
        for method, predictions in self.trials.items():
            if predictions.group_importances:
                weights = (
                    pd.DataFrame(predictions.group_importances).mean().sort_values(ascending=False)
                )
                terms = [f"{name} {weight:.0%}" for name, weight in weights.items() if weight]
                remarks.append(f"{method} relies on {', '.join(terms)}.")
        pairs = _format_names([" = ".join(pair) for pair in self.duplicates().to_numpy()])
        if pairs:
            remarks.append(f"Copies and overlapping crops, on one side of each split: {pairs}.")
            class_counts = pd.Series(dataset.labels).groupby(self.duplicate_groups).nunique()
            mixed_count = (class_counts > 1).sum()
            if mixed_count:
                remarks.append(f"Sets of copies that span more than one class: {mixed_count}.")
        if dataset.note:
            remarks.append(f"Note: {dataset.note}.")
        if dataset.ignored:
            remarks.append(f"Skipped, not supported images: {_format_names(dataset.ignored)}.")
        return remarks

    def notes(self) -> list[str]:
        """List the warnings, then the remarks on the images and the splits.

        Returns
        -------
        list of str
            One or more sentences each.
        """
        return self.list_warnings() + self.list_remarks()


def _format_value(value: object) -> str:
    """Return an argument as short Python source, with functions by name."""
    if isinstance(value, list | tuple) and len(value) <= _MAX_ARGUMENT_ITEMS:
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict) and len(value) <= _MAX_ARGUMENT_ITEMS:
        items = [f"{key!r}: {_format_value(item)}" for key, item in value.items()]
        return "{" + ", ".join(items) + "}"
    text = " ".join(getattr(value, "__name__", repr(value)).split())
    return text if len(text) <= _MAX_ARGUMENT_LENGTH else "..."


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f"; and {omitted_count} more" if omitted_count > 0 else ""
    return "; ".join(names[:_MAX_LISTED_NAMES]) + suffix
