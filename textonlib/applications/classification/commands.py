"""What ``textonlib train`` and ``textonlib predict`` do, apart from parsing their arguments."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from textonlib._utils.arrays import Array
from textonlib.applications.classification.classifier import TextureClassifier
from textonlib.applications.classification.stacked_ridge import iterate_batches
from textonlib.datasets import Database
from textonlib.io import ImageSequence
from textonlib.rendering.tables import to_csv


def fit_to_dataset(classifier: TextureClassifier, dataset: Database, groups: Array) -> None:
    """Fit to the training images of `dataset`, and record the dataset's names for them."""
    indices = dataset.get_training_indices()
    labels = np.array(dataset.classes)[dataset.labels]
    classifier.fit(dataset.images[indices], labels[indices], groups[indices])
    classifier.names_.update({index: dataset.names[indices[index]] for index in classifier.names_})


def format_summary(classifier: TextureClassifier, dataset: Database) -> str:
    """Describe a classifier that was fitted to `dataset`."""
    image_count = len(dataset.get_training_indices())
    subset = "" if dataset.problems is None else f" (the training part of {len(dataset.labels)})"
    cues = classifier.cues_
    groups = sorted(cues, key=cues.__getitem__, reverse=True)
    summary = f"{len(classifier.classes_)} classes, from {image_count} images{subset}\n"
    summary += "It relies on " + ", ".join(f"{x} ({cues[x]:.0%})" for x in groups if cues[x])
    if classifier.window_:
        size = round(classifier.window_**0.5)
        summary += f"\nClasses differ in image size, so all are compared on {size} by {size} crops"
    return summary


def write_predictions(
    classifier: TextureClassifier,
    images: ImageSequence,
    output: BinaryIO,
    report_error: Callable[[Exception], None],
) -> None:
    """Write one CSV row per image. Images that fail are reported, and then raise one ValueError."""

    def iterate_tables(batch_images: ImageSequence) -> Iterator[pd.DataFrame]:
        try:
            yield _build_prediction_table(classifier, batch_images)
        except (OSError, ValueError) as error:
            if len(images) == 1:
                raise
            if len(batch_images) == 1:
                report_error(error)
                return
            for index in range(len(batch_images)):  # Retry separately, to find which images fail.
                yield from iterate_tables(batch_images[index : index + 1])

    row_count = 0
    for batch in iterate_batches(len(images)):
        for table in iterate_tables(images[batch]):
            repeated_header = to_csv(table[:0]) if row_count else ""
            output.write(to_csv(table).removeprefix(repeated_header).encode("utf-8", "replace"))
            row_count += len(table)
    if row_count < len(images):
        failure_count = len(images) - row_count
        raise ValueError(f"{failure_count} of the {len(images)} images could not be labelled")


def _build_prediction_table(classifier: TextureClassifier, images: ImageSequence) -> pd.DataFrame:
    scores, is_inlier, nearest_indices, is_exact_match = classifier.compute_predictions(images, 1)
    nearest_names = []
    for path, index, is_exact in zip(images.names, nearest_indices, is_exact_match, strict=True):
        name = classifier.names_.get(index.item(), "")
        nearest_names.append("itself" if is_exact and Path(name).name == Path(path).name else name)
    columns = {
        "image": list(images.names),
        "label": classifier.classes_[scores.argmax(axis=1)],
        "score": scores.max(axis=1),
        **{f"score {name}": scores[:, i] for i, name in enumerate(classifier.classes_)},
        "probability": classifier.state_.model.compute_probabilities(scores).max(axis=1),
        "familiar": "" if is_inlier is None else is_inlier,
        "nearest": nearest_names,
    }
    return pd.DataFrame(columns).round(4)
