"""Nearest-neighbour novelty detection: find texture unlike the training pixels of its class."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from textonlib._utils.arrays import Array
from textonlib.applications.segmentation import cell_grid
from textonlib.applications.segmentation.linear_model import (
    RidgeRegression,
    Samples,
    assign_validation_groups,
)
from textonlib.applications.segmentation.pixel_codes import CodeMaps
from textonlib.applications.segmentation.training_set import StratifiedReservoir, TrainingSet

_COMPONENT_COUNT = 16
_EXAMPLES_PER_CLASS = 256
#: The standard deviation of the Gaussian neighbourhood, in cells.
_SIGMA = 2
#: The distance to the farthest cell that can change an inlier margin.
HALO_CELLS = 2 * cell_grid.get_kernel_radius(_SIGMA) + 2
#: With dense labels, the threshold is this multiple of this quantile of within-class distances.
_WITHIN_CLASS_FACTOR = 1.6
_WITHIN_CLASS_QUANTILE = 0.95
#: With scribbles, it is this fraction of the mean distance to the other classes, up to a limit.
_BETWEEN_CLASS_FRACTION = 0.8
_MAX_BETWEEN_CLASS_THRESHOLD = 6.5


class NoveltyDetector(NamedTuple):
    """Training neighbourhoods, projected onto the principal components of the histograms."""

    projection: Array  #: (n_features, n_components)
    examples: Array  #: (n_examples, n_components)
    class_indices: Array  #: (n_examples,)
    thresholds: Array  #: (n_classes,) The largest distance from an inlier to its nearest example.

    def compute_inlier_margins(self, codes: CodeMaps, predicted: Array, cell_size: int) -> Array:
        """Return a grid that is positive where a cell is an inlier of its `predicted` class."""
        points = codes.project_histograms(self.projection, cell_size)
        margins = np.zeros(predicted.shape)
        for class_index, threshold in enumerate(self.thresholds):
            counts = codes.count_pixels(cell_size) * (predicted == class_index)
            mask = counts > 0
            if mask.any():
                tree = KDTree(self.examples[self.class_indices == class_index])
                distances, _ = tree.query(_smooth_points(points, counts)[mask])
                margins[mask] = 1 - distances / threshold
                margins[mask] = cell_grid.compute_local_means(margins * counts, counts, _SIGMA)[
                    mask
                ]
        return margins


def _smooth_points(points: Array, pixel_counts: Array) -> Array:
    """Return the local means of (n_components, rows, columns) points, with components last."""
    means = cell_grid.compute_local_means(points * pixel_counts, pixel_counts, _SIGMA)
    return np.moveaxis(means, 0, 2)


def fit_novelty_detector(
    training_set: TrainingSet, regression: RidgeRegression, groups: list[str], window_size: int
) -> NoveltyDetector:
    """Sample examples from the labelled cells, and set a distance threshold for each class."""
    column_mask = training_set.parameters.get_column_mask(groups)
    projection = _fit_projection(regression, column_mask)
    cell_size = window_size // cell_grid.CELLS_PER_WINDOW
    reservoir = StratifiedReservoir(_EXAMPLES_PER_CLASS)
    for tile in training_set:
        if tile.is_colour_missing and "colour" in groups:
            continue
        counts = training_set.count_labels(tile, cell_size)
        candidates = np.argwhere(2 * counts > counts.max(axis=(1, 2), keepdims=True))
        classes, y, x = candidates[reservoir.select_candidates(candidates[:, 0])].T
        if len(classes):
            points = training_set.compute_codes(tile).project_histograms(projection, cell_size)
            rows = [
                _smooth_points(points, counts[i])[y, x][classes == i] for i in np.unique(classes)
            ]
            blocks = tile.get_block_indices(y, x, cell_size, 2 * window_size)
            reservoir.add_items(np.vstack(rows), counts[classes, y, x], tile.image_index, blocks)
    examples = reservoir.get_samples()
    if training_set.dataset.is_scribbled:
        thresholds = _compute_between_class_thresholds(examples)
    else:
        thresholds = _compute_within_class_thresholds(examples)
    return NoveltyDetector(
        projection[column_mask],
        examples.features,
        examples.class_indices,
        np.maximum(thresholds, 1),
    )


def _compute_within_class_thresholds(examples: Samples) -> Array:
    """Use each example's distance to the nearest of its class in another validation group."""
    groups = assign_validation_groups(examples)
    quantiles = []
    for class_index in np.unique(examples.class_indices):
        mask = examples.class_indices == class_index
        distances = cdist(examples.features[mask], examples.features[mask])
        distances[np.equal.outer(groups[mask], groups[mask])] = np.inf
        nearest_distances = np.nan_to_num(distances.min(axis=1), posinf=0)
        quantiles.append(np.quantile(nearest_distances, _WITHIN_CLASS_QUANTILE))
    return _WITHIN_CLASS_FACTOR * np.array(quantiles)


def _compute_between_class_thresholds(examples: Samples) -> Array:
    """Use the distances between class means, as scribbles underestimate within-class variance."""
    classes = examples.class_indices
    means = [examples.features[classes == i].mean(axis=0) for i in np.unique(classes)]
    thresholds = _BETWEEN_CLASS_FRACTION * cdist(means, means).sum(axis=1) / (len(means) - 1)
    return np.minimum(thresholds, _MAX_BETWEEN_CLASS_THRESHOLD)


def _fit_projection(regression: RidgeRegression, column_mask: Array) -> Array:
    """Return principal components, whitened by the regularised within-class covariance."""
    X = regression.X * column_mask
    components = randomized_svd(X, min(_COMPONENT_COUNT, len(X)), n_iter=2, random_state=0)[2]
    projection = regression.feature_scales[:, None] * components.T
    points = regression.samples.features @ projection
    weights = regression.sample_weights
    for class_index in np.unique(regression.samples.class_indices):
        mask = regression.samples.class_indices == class_index
        points[mask] -= np.average(points[mask], axis=0, weights=weights[mask])
    variances, rotation = np.linalg.eigh(points.T * weights @ points)
    regularised_variances = np.abs(variances) + 0.1 * variances.mean() + 1e-4
    return np.asarray(projection @ rotation / np.sqrt(regularised_variances))
