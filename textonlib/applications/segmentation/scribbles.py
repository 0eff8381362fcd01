"""Seeded region growing from scribbles, and the choice of the window size."""

import numpy as np
from scipy import ndimage

from textonlib._utils.arrays import Array
from textonlib.applications.segmentation import cell_grid
from textonlib.applications.segmentation.annotations import AnnotatedImages
from textonlib.applications.segmentation.linear_model import FOLD_COUNT, select_features
from textonlib.applications.segmentation.training_set import LabelledTile, TrainingSet

#: The window sizes that can be selected automatically, in order of preference.
_AUTOMATIC_WINDOW_SIZES = (32, 16, 8)
#: The narrowest labelled regions must be at least this many windows wide.
_MIN_REGION_WIDTH = 1.5
#: A window size must give at least this recall on the scribbles of every class.
_MIN_RECALL = 0.5
#: The score penalty per cell of distance from a class's scribbles, and its upper limit.
_DISTANCE_PENALTY = 0.015
_MAX_DISTANCE_PENALTY = 0.4
_DENOISING_STRENGTH = 0.3


class RegionGrower:
    """Extends scribbles with an initial classifier, which is fitted to the scribbles alone."""

    def __init__(self, training_set: TrainingSet) -> None:
        self._training_set = training_set
        parameters = training_set.parameters
        regression = training_set.build_regression(min(_AUTOMATIC_WINDOW_SIZES))
        groups, gram, _ = select_features(regression, parameters)
        column_mask = parameters.get_column_mask(groups)
        self._uses_colour = "colour" in groups
        self._weights = np.zeros((len(column_mask), training_set.class_count))
        self._weights[column_mask] = regression.fit_weights(gram, column_mask)

    def _is_applicable(self, tile: LabelledTile) -> bool:
        return tile.is_scribbled and not (tile.is_colour_missing and self._uses_colour)

    def grow_regions(self, tile: LabelledTile, cell_size: int) -> Array:
        """Return class numbers in which each scribble covers its connected predicted region."""
        labels = tile.class_numbers
        if not self._is_applicable(tile):
            return labels
        codes = self._training_set.compute_codes(tile)
        seed_masks = self._training_set.count_labels(tile, cell_size) > 0
        is_present = seed_masks.any(axis=(1, 2))
        distances = np.array(
            [ndimage.distance_transform_edt(~mask) for mask in seed_masks[is_present]]
        )
        distances -= distances.min(axis=0)
        penalties = np.zeros(seed_masks.shape)
        penalties[is_present] = np.minimum(_DISTANCE_PENALTY * distances, _MAX_DISTANCE_PENALTY)
        scores = codes.project_histograms(self._weights, cell_size) + seed_masks - penalties
        scores = cell_grid.denoise_scores(
            scores, codes.count_pixels(cell_size), _DENOISING_STRENGTH
        )
        predicted = scores.argmax(axis=0)
        grown = np.zeros(predicted.shape, np.uint8)
        for class_index, seed_mask in enumerate(seed_masks):
            regions = ndimage.label(predicted == class_index)[0]
            grown[np.isin(regions, regions[seed_mask & (regions > 0)])] = class_index + 1
        grown = cell_grid.upsample_nearest(grown, cell_size, labels.shape) * codes.valid_mask
        return np.where(labels > 0, labels, grown)

    def compute_min_recall(self, window_size: int) -> float:
        """Return the initial classifier's lowest per-class recall on the scribbles."""
        cell_size = window_size // cell_grid.CELLS_PER_WINDOW
        correct_counts = np.zeros(self._training_set.class_count)
        total_counts = np.zeros(self._training_set.class_count)
        for tile in filter(self._is_applicable, self._training_set):
            codes = self._training_set.compute_codes(tile)
            scores = codes.project_histograms(self._weights, cell_size)
            scores = cell_grid.denoise_scores(
                scores, codes.count_pixels(cell_size), _DENOISING_STRENGTH
            )
            predicted = scores.argmax(axis=0)
            label_counts = self._training_set.count_labels(tile, cell_size)
            correct_counts += [
                counts[predicted == i].sum() for i, counts in enumerate(label_counts)
            ]
            total_counts += label_counts.sum(axis=(1, 2))
        is_present = total_counts > 0
        return float((correct_counts[is_present] / total_counts[is_present]).min(initial=1))


def select_window_size(dataset: AnnotatedImages, grower: RegionGrower | None) -> int:
    """Return the largest window that fits the labelled regions and has `_MIN_RECALL`."""
    max_size = dataset.region_widths.min() / _MIN_REGION_WIDTH
    if grower is None:  # Feature selection needs a window of each class in each fold.
        max_size = min(max_size, np.sqrt(dataset.class_areas.min() / FOLD_COUNT))
    max_size = max(max_size, min(_AUTOMATIC_WINDOW_SIZES))
    recalls = {}
    for size in _AUTOMATIC_WINDOW_SIZES:
        if size <= max_size:
            recalls[size] = grower.compute_min_recall(size) if grower else 1
            if recalls[size] >= _MIN_RECALL:
                return size
    return max(recalls, key=recalls.__getitem__)
