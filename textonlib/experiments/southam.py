"""Tables 1 and 2 of Southam and Harvey, and experiments that test statements in their text."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.base import BaseEstimator

from textonlib._utils.arrays import Array
from textonlib.classify import PcaNeighbours
from textonlib.descriptors import SOUTHAM_ROWS
from textonlib.experiments.context import ExperimentContext, build_descriptor
from textonlib.experiments.measurements import Measurement, RowSpec, TableSpec, measure_accuracies
from textonlib.experiments.published import load_published_values
from textonlib.experiments.rows import get_intermediate
from textonlib.model_selection.predictions import SplitPredictions
from textonlib.model_selection.significance import CRITICAL_CHI_SQUARE, compute_mcnemar_statistic
from textonlib.morphology.features import CASCADES, TABLE_READING
from textonlib.transformers import descriptor

_SCENE_CLASSES = ("sky", "tree", "bush", "grass", "road", "building")
_PAPER_NEIGHBOUR_COUNTS = {"outex": 1, "scenes": 3}
_NEIGHBOUR_COUNTS = (1, 3, 5, 7)
_COMPONENT_COUNTS = (2, 5, 10, 20, 40, 77, None)
_LARGEST_SCALES = (10, 30, 100, 300)
_SCALE_COUNT = 5

_SCENE_ROWS = {
    row: RowSpec(method, parameters={"reading": TABLE_READING})
    for row, method in SOUTHAM_ROWS.items()
    if method in CASCADES
}
_OUTEX_ROWS = {row: RowSpec(method) for row, method in SOUTHAM_ROWS.items()} | _SCENE_ROWS
ROWS = {"outex": _OUTEX_ROWS, "scenes": _SCENE_ROWS}


def get_features(context: ExperimentContext, row: str, name: str) -> Array:
    """Return the float32 feature matrix of `row` on the database `name`."""
    return get_intermediate(context, row, name, ROWS[name][row])


def predict_row(
    context: ExperimentContext, row: str, name: str, classifier: BaseEstimator | None = None
) -> SplitPredictions:
    """Cross-validate the features of `row`, by default with the paper's classifier."""
    X = get_features(context, row, name).astype(float)
    classifier = classifier or PcaNeighbours(_PAPER_NEIGHBOUR_COUNTS[name])
    return context.cross_validate(X, context.get_database(name), classifier=classifier)


def _get_correct_mask(predictions: SplitPredictions) -> Array:
    """Return (n_splits, n_samples) booleans. Leave-one-out counts as a single split."""
    ((column, splits),) = predictions.protocol.items()
    is_correct = predictions.get_correct_mask(column)
    return is_correct.diagonal()[None] if splits.test[0].sum() == 1 else is_correct


def _compute_balanced_scores(predictions: SplitPredictions) -> Array:
    """Return one score per region, weighted so that their mean is the balanced accuracy."""
    class_sizes = np.bincount(predictions.labels)
    denominators = np.count_nonzero(class_sizes) * class_sizes[predictions.labels]
    return _get_correct_mask(predictions)[0] * class_sizes.sum() / denominators


def measure_outex_accuracy(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure the left half of Table 1."""
    outex = context.get_database(name)
    for row in rows:
        scores = predict_row(context, row, name).scores("mean")
        sd = scores.std(ddof=1)
        feature_count = get_features(context, row, name).shape[1]
        yield Measurement(row, "mean", outex, scores.mean(), sd, "fraction", scores=scores)
        yield Measurement(row, "max", outex, scores.max(), unit="fraction")
        yield Measurement(row, "min", outex, scores.min(), unit="fraction")
        yield Measurement(row, "features", outex, feature_count, unit="count")


def measure_scene_accuracy(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure the left half of Table 2. The mean is over the classes that are present."""
    scenes = context.get_database(name)
    for row in rows:
        predictions = predict_row(context, row, name)
        recalls = predictions.compute_class_recalls("leave-one-out")
        class_recalls = dict(zip(scenes.classes, recalls, strict=False))
        for column in _SCENE_CLASSES:
            yield Measurement(
                row, column, scenes, class_recalls.get(column, np.nan), unit="fraction"
            )
        scores = _compute_balanced_scores(predictions)
        yield Measurement(row, "mean", scenes, scores.mean(), unit="fraction", scores=scores)


def measure_significance(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure the right half of Table 1 (counts of significant splits) or 2 (McNemar's χ²)."""
    database = context.get_database(name)
    table = "1-right" if name == "outex" else "2-right"
    is_correct = {row: _get_correct_mask(predict_row(context, row, name)) for row in rows}
    for row, column in load_published_values().xs("southam").xs(table).index:
        statistics = compute_mcnemar_statistic(is_correct[row], is_correct[column])
        if name == "outex":
            significant_count = sum(statistics > CRITICAL_CHI_SQUARE)
            yield Measurement(row, column, database, significant_count, unit="problems")
        else:
            yield Measurement(row, column, database, statistics.item(), unit="chi-square")


def measure_component_counts(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure the accuracy on Outex for each number of principal components."""
    for row in rows:
        for component_count in _COMPONENT_COUNTS:
            predictions = predict_row(context, row, name, PcaNeighbours(components=component_count))
            (entry,) = measure_accuracies(row, predictions, context.get_database(name))
            yield entry._replace(column=str(component_count or "all"))


def measure_neighbour_counts(
    context: ExperimentContext, name: str, rows: Iterable[str]
) -> Iterator[Measurement]:
    """Measure the mean accuracy of Table 1 or 2 for each number of neighbours."""
    database = context.get_database(name)
    for row in rows:
        for n_neighbors in _NEIGHBOUR_COUNTS:
            predictions = predict_row(context, row, name, PcaNeighbours(n_neighbors))
            if name == "outex":
                scores = 100 * predictions.scores("mean")
            else:
                scores = 100 * _compute_balanced_scores(predictions)
            yield Measurement(row, f"k={n_neighbors}", database, scores.mean(), scores=scores)


def measure_largest_scales(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the accuracy on Outex for each value of the largest sieve scale."""
    outex = context.get_database("outex")
    for row in ("2D sieve", "oc-sieve"):
        for largest_scale in _LARGEST_SCALES:
            scales = np.geomspace(1, largest_scale, _SCALE_COUNT).round().astype(int).tolist()
            method = descriptor(SOUTHAM_ROWS[row], scales=scales, reading=TABLE_READING)
            (entry,) = context.measure_row(row, method, outex, classifier=PcaNeighbours())
            yield entry._replace(column=f"up to {largest_scale}")


def measure_rotation(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the accuracy on unrotated and rotated textures, after training on unrotated ones."""
    outex = context.get_database("outex")
    rotated = context.get_database("outex_rotated")
    for row, spec in _OUTEX_ROWS.items():
        (entry,) = measure_accuracies(row, predict_row(context, row, "outex"), outex)
        yield entry._replace(column="upright")
        method = build_descriptor(context.apply_changes(spec, rotated), rotated)
        predictions = context.cross_validate(method, rotated, classifier=PcaNeighbours())
        scores = 100.0 * predictions.get_correct_mask("mean")[predictions.protocol["mean"].test]
        yield Measurement(row, "rotated", rotated, scores.mean(), scores=scores)


TABLES = {
    "southam/1-left": TableSpec(
        "10", "Southam, Table 1: Outex", ["outex"], measure_outex_accuracy, list(_OUTEX_ROWS)
    ),
    "southam/1-right": TableSpec(
        "10", "Southam, Table 1: McNemar", ["outex"], measure_significance, list(_OUTEX_ROWS)
    ),
    "extra/pca": TableSpec(
        "10",
        "Principal components kept",
        ["outex"],
        measure_component_counts,
        ["1D sieve", "DTCWT"],
    ),
    "extra/k-outex": TableSpec(
        "10", "Voters on Outex", ["outex"], measure_neighbour_counts, list(_OUTEX_ROWS)
    ),
    "extra/scales": TableSpec(
        "10",
        "The largest scale",
        ["outex"],
        measure_largest_scales,
        stores_scores=True,
        descriptors={},
    ),
    "extra/rotation": TableSpec(
        "10",
        "Trained upright",
        ["outex", "outex_rotated"],
        measure_rotation,
        stores_scores=True,
        descriptors=_OUTEX_ROWS,
    ),
    "southam/2-left": TableSpec(
        "11", "Southam, Table 2: scenes", ["scenes"], measure_scene_accuracy, list(_SCENE_ROWS)
    ),
    "southam/2-right": TableSpec(
        "11", "Southam, Table 2: McNemar", ["scenes"], measure_significance, list(_SCENE_ROWS)
    ),
    "extra/k-scenes": TableSpec(
        "11", "Voters on the scenes", ["scenes"], measure_neighbour_counts, list(_SCENE_ROWS)
    ),
}
