"""Assign images to groups, such as specimens, and build splits that keep each group whole."""

from collections.abc import Sequence

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.readers.label_specs import Spec, resolve_spec
from textonlib.datasets import Database
from textonlib.model_selection.splits import Splits

MAX_SPLITS = 1000
_MAX_DEFAULT_SPLITS = 10
#: The default number of splits times the number of images does not exceed this.
_DEFAULT_IMAGE_BUDGET = 50_000
_MAX_ATTEMPTS = 50


def resolve_groups(dataset: Database, spec: Spec | None = None) -> Array:
    """Return each image's group index: from `spec`, by subdirectory for None, unique for "none"."""
    labels = dataset.labels.tolist()
    if isinstance(spec, str) and spec == "none":
        return np.arange(len(labels))
    if spec is not None:
        keys = resolve_spec(spec, dataset.names, "group", dataset.images.names)
    elif len(set(zip(dataset.subdirectories, labels, strict=False))) > len(set(labels)):
        keys = [name or f"/{index}" for index, name in enumerate(dataset.subdirectories)]
    else:  # The only subdirectory of a class, such as "Imgs", is not a group.
        return np.arange(len(labels))
    return np.unique(keys, return_inverse=True)[1]


def build_grouped_splits(
    dataset: Database,
    groups: Array,
    train: int | Sequence[int] | None,
    splits: int | None,
    folds: int | None,
    seed: int,
) -> dict[int | str, Splits]:
    """Return splits with no group on both sides, by training size; "all" if that is unlimited."""
    if seed < 0:
        raise ValueError(f"seed must not be negative; got {seed}")
    if splits is not None and not 1 <= splits <= MAX_SPLITS:
        raise ValueError(f"splits must be 1 to {MAX_SPLITS}; got {splits}")
    if dataset.problems is not None:
        if train is not None or folds is not None:
            raise ValueError(f"a fixed split takes no train= or folds=; got {train=}, {folds=}")
        return {"all": _remove_leaks(dataset, dataset.problems[1][:splits], groups)}
    splitter = GroupedSplitter(dataset.labels, groups, dataset.classes)
    if folds is not None:
        if train is not None or splits is not None:
            raise ValueError(f"folds= takes no train= or splits=; got {train=}, {splits=}")
        return {"all": splitter.build_folds(folds, seed)}
    splits = splits or int(np.clip(_DEFAULT_IMAGE_BUDGET // len(groups), 1, _MAX_DEFAULT_SPLITS))
    train_sizes = np.ravel(splitter.get_default_train_size() if train is None else train).tolist()
    return {size: splitter.build_random_splits(size, splits, seed) for size in train_sizes}


def _remove_leaks(dataset: Database, test_masks: Array, groups: Array) -> Splits:
    """Return the fixed splits without the test images that share a group with a training image."""
    train_masks = np.zeros_like(test_masks)
    for split_index, train_mask in enumerate(train_masks):
        train_mask[dataset.get_training_indices(split_index)] = True
    test_masks = test_masks & [~np.isin(groups, groups[mask]) for mask in train_masks]
    if not test_masks.any(axis=1).all():
        raise ValueError("every test image has a duplicate, or an image of its group, in training")
    return Splits(train_masks, test_masks)


class GroupedSplitter:
    """Builds stratified splits in which no group is on both sides. A group may span classes."""

    def __init__(self, labels: Array, groups: Array, classes: Sequence[str]) -> None:
        self.labels = labels
        self.groups = groups
        self.classes = classes
        self.class_sizes = np.bincount(labels)
        pairs, counts = np.unique(np.column_stack([groups, labels]), axis=0, return_counts=True)
        #: For each group, its number of images of each class that it contains.
        self.class_counts: list[dict[int, int]] = [{} for _ in range(groups.max() + 1)]
        for (group, label), count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self.class_counts[group][label] = count
        #: For each class, its number of images in each group that contains it.
        self.group_sizes = [counts[pairs[:, 1] == label] for label in range(len(classes))]

    def get_default_train_size(self) -> int:
        """Return half of the smallest class, or less if some group could never be tested."""
        limits = [min(sizes.sum() // 2, sizes.sum() - sizes.max()) for sizes in self.group_sizes]
        return max(1, min(limits))

    def build_folds(self, fold_count: int, seed: int) -> Splits:
        """Assign each group, largest first, to the fold that has the least of its classes.

        scikit-learn's StratifiedGroupKFold balances equally well, but it is over 10 times slower
        and rejects more folds than the largest class has images.
        """
        group_count = len(self.class_counts)
        max_folds = min(group_count, MAX_SPLITS)
        if not 2 <= fold_count <= max_folds:
            raise ValueError(f"folds must be 2 to {max_folds} for these groups; got {fold_count}")
        order = np.random.default_rng(seed).permutation(group_count)
        order = order[np.argsort(-np.bincount(self.groups)[order], kind="stable")]
        fold_fractions = np.zeros((len(self.class_sizes), fold_count))
        fold_sizes = np.zeros(fold_count)
        group_folds = np.zeros(group_count, int)
        for group in order.tolist():
            labels = list(self.class_counts[group])
            counts = list(self.class_counts[group].values())
            fractions = counts / self.class_sizes[labels]
            # This fold adds least to the sum of the squared fractions.
            fold = np.lexsort((fold_sizes, fractions @ fold_fractions[labels]))[0]
            group_folds[group] = fold
            fold_fractions[labels, fold] += fractions
            fold_sizes[fold] += sum(counts)
        for name, fractions in zip(self.classes, fold_fractions, strict=True):
            if np.count_nonzero(fractions) < 2:
                raise ValueError(f"the class {name} has too few images or groups for two folds")
        test_masks = group_folds[self.groups] == np.arange(fold_count)[:, None]
        return Splits(~test_masks, test_masks)

    def build_random_splits(self, train_size: int, split_count: int, seed: int) -> Splits:
        """Train on `train_size` random images per class, and test on the unused groups."""
        if train_size < 1:
            raise ValueError(f"train must be at least 1; got {train_size}")
        for name, sizes in zip(self.classes, self.group_sizes, strict=True):
            if sizes.sum() - sizes.min() < train_size:
                raise ValueError(
                    f"the class {name} has too few images ({sizes.sum()} in {len(sizes)} groups) "
                    f"for train={train_size} and a test set"
                )
        train_masks = np.zeros((split_count, len(self.labels)), bool)
        for split_index, train_mask in enumerate(train_masks):
            rng = np.random.default_rng([seed, train_size, split_index])
            is_candidate = np.isin(self.groups, self._sample_training_groups(train_size, rng))
            for label in range(len(self.classes)):
                candidates = np.flatnonzero(is_candidate & (self.labels == label))
                train_mask[rng.choice(candidates, train_size, replace=False)] = True
        test_masks = [~np.isin(self.groups, self.groups[mask]) for mask in train_masks]
        return Splits(train_masks, np.array(test_masks))

    def _sample_training_groups(self, train_size: int, rng: np.random.Generator) -> list[int]:
        """Reserve a test group for each class, then select groups until each has `train_size`."""
        for _ in range(_MAX_ATTEMPTS):
            surplus = (self.class_sizes - train_size).tolist()
            untested_classes = set(range(len(surplus)))
            missing_counts = dict.fromkeys(untested_classes, train_size)
            training_groups = []
            for group in rng.permutation(len(self.class_counts)).tolist():
                counts = self.class_counts[group]
                is_needed = not untested_classes.isdisjoint(counts)
                if is_needed and all(count <= surplus[label] for label, count in counts.items()):
                    untested_classes -= counts.keys()
                    for label, count in counts.items():
                        surplus[label] -= count
                elif not missing_counts.keys().isdisjoint(counts):
                    training_groups.append(group)
                    for label, count in counts.items():
                        missing_count = missing_counts.pop(label, 0) - count
                        if missing_count > 0:
                            missing_counts[label] = missing_count
            if not untested_classes:
                return training_groups
        raise ValueError(
            f"no split with train={train_size} was found, because groups span classes; reduce train"
        )
