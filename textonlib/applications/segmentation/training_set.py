"""Sample labelled windows from annotated images, one tile at a time, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from textonlib._utils.arrays import Array
from textonlib._utils.labels import get_within_class_indices
from textonlib._utils.parallel import show_progress
from textonlib.applications.segmentation import cell_grid
from textonlib.applications.segmentation.annotations import AnnotatedImages
from textonlib.applications.segmentation.code_parameters import CodeParameters
from textonlib.applications.segmentation.linear_model import (
    RidgeRegression,
    Samples,
    compute_balanced_weights,
)
from textonlib.applications.segmentation.pixel_codes import HALO, CodeMaps

#: The total number of samples, which is divided equally among the classes.
_SAMPLE_COUNT = 3000
_MIN_SAMPLES_PER_CLASS = 16
#: A sample has at least 1 / this of the pixels of the largest sample of its class in its tile.
_MAX_AREA_RATIO = 5
#: The width of a cross-validation block, in windows.
_WINDOWS_PER_BLOCK = 5
_TILE_SIZE = 1024
#: The capacity of the code map cache, and the minimum size that it counts per tile, in pixels.
_CACHE_PIXELS = 5_000_000
_MIN_ENTRY_PIXELS = 256**2


class LabelledTile(NamedTuple):
    """One tile of a training image. The arrays include the halo."""

    image_index: int
    bounds: cell_grid.Tile
    pixels: Array
    class_numbers: Array
    is_scribbled: bool
    white_level: float | None
    is_colour_missing: bool

    def get_block_indices(self, y: Array, x: Array, cell_size: int, block_size: int) -> Array:
        """Return an identifier of the image block that contains each cell (y, x) of this tile."""
        rows, columns = self.bounds.padded
        block_rows = (rows.start + y * cell_size) // block_size
        return np.asarray(block_rows * 2**32 + (columns.start + x * cell_size) // block_size)


class StratifiedReservoir:
    """A uniform random sample of a stream, with at most `class_capacity` items of each class."""

    def __init__(self, class_capacity: int) -> None:
        self._class_capacity = class_capacity
        self._rng = np.random.default_rng(0)
        self._keys = np.empty(0)
        self._class_indices = np.empty(0, int)
        self._items: list[tuple[object, ...]] = []

    def select_candidates(self, class_indices: Array) -> Array:
        """Return the indices of the accepted candidates, which must then go to `add_items`."""
        old_count = len(self._keys)
        keys = np.append(self._keys, self._rng.random(len(class_indices)))
        class_indices = np.append(self._class_indices, class_indices)
        order = np.argsort(keys)
        ranks = get_within_class_indices(class_indices[order])
        selected = np.sort(order[ranks < self._class_capacity])
        self._keys = keys[selected]
        self._class_indices = class_indices[selected]
        self._items = [self._items[i] for i in selected[selected < old_count].tolist()]
        return selected[selected >= old_count] - old_count

    def add_items(self, X: Array, pixel_counts: Array, image_index: int, blocks: Array) -> None:
        """Store the accepted candidates. Rows are copied, so that eviction frees their memory."""
        for row, pixel_count, block in zip(X, pixel_counts, blocks, strict=True):
            self._items.append((row.copy(), pixel_count, image_index, block))

    def get_samples(self) -> Samples:
        """Return the stored items."""
        X, pixel_counts, image_indices, blocks = map(np.array, zip(*self._items, strict=True))
        return Samples(X, self._class_indices, pixel_counts, image_indices, blocks)


class TrainingSet:
    """The tiles of `dataset` that have labels. Each iteration is one pass over the images."""

    def __init__(self, dataset: AnnotatedImages, parameters: CodeParameters) -> None:
        self.dataset = dataset
        self.parameters = parameters
        self.class_count = len(dataset.classes)
        self._code_cache: dict[tuple[int, int, int], CodeMaps] = {}

    def __iter__(self) -> Iterator[LabelledTile]:
        dataset = show_progress(self.dataset, "Learning", len(self.dataset.images))
        for index, (image, class_numbers, is_scribbled) in enumerate(dataset):
            white_level = self.parameters.get_white_level(image)
            is_missing = self.parameters.is_colour_missing(image)
            for bounds in cell_grid.make_tiles(image.shape, _TILE_SIZE, HALO):
                if class_numbers[bounds.core].any():
                    pixels = image[bounds.padded]
                    labels = class_numbers[bounds.padded]
                    yield LabelledTile(
                        index, bounds, pixels, labels, is_scribbled, white_level, is_missing
                    )

    def compute_codes(self, tile: LabelledTile) -> CodeMaps:
        """Return the code maps of `tile`. Those of the first tiles are cached for later passes."""
        key = (tile.image_index, tile.bounds.core[0].start, tile.bounds.core[1].start)
        cache = self._code_cache
        if key not in cache:
            if len(cache) * max(tile.class_numbers.size, _MIN_ENTRY_PIXELS) > _CACHE_PIXELS:
                cache.popitem()
            cache[key] = CodeMaps(tile.pixels, tile.white_level, self.parameters)
        return cache[key]

    def count_labels(self, tile: LabelledTile, cell_size: int) -> Array:
        """Return the (n_classes, rows, columns) counts of labelled pixels in each cell."""
        grid_shape = cell_grid.get_grid_shape(tile.class_numbers.shape, cell_size)
        counts = np.zeros((self.class_count, *grid_shape), np.float32)
        for i in np.flatnonzero(np.bincount(tile.class_numbers.ravel())[1:]).tolist():
            counts[i] = cell_grid.sum_cells(tile.class_numbers == i + 1, cell_size)
        return counts

    def build_regression(
        self, window_size: int, grow_regions: Callable[[LabelledTile, int], Array] | None = None
    ) -> RidgeRegression:
        """Return the regression on a sample of windows.

        If given, ``grow_regions(tile, cell_size)`` replaces the class numbers of each tile.
        The colour of a grey image among colour images is a missing value. It is imputed with the
        mean, so that it favours no class, and such windows do not count in feature selection.
        """
        capacity = max(_SAMPLE_COUNT // self.class_count, _MIN_SAMPLES_PER_CLASS)
        reservoir = StratifiedReservoir(capacity)
        cell_size = window_size // cell_grid.CELLS_PER_WINDOW
        grey_image_indices = []
        for tile in self:
            if tile.is_colour_missing:
                grey_image_indices.append(tile.image_index)
            if grow_regions:
                tile = tile._replace(class_numbers=grow_regions(tile, cell_size))
            self._sample_windows(tile, window_size, reservoir)
        samples = reservoir.get_samples()
        is_complete = ~np.isin(samples.image_indices, grey_image_indices)
        if not is_complete.all():
            columns = self.parameters.get_column_mask(["colour"])
            weights = compute_balanced_weights(samples, self.class_count, is_complete)
            samples.features[np.ix_(~is_complete, columns)] = weights @ samples.features[:, columns]
        return RidgeRegression(samples, self.class_count, is_complete)

    def _sample_windows(
        self, tile: LabelledTile, window_size: int, reservoir: StratifiedReservoir
    ) -> None:
        """Offer each segment of `tile` to `reservoir`: the pixels of one class in one window."""
        labels = tile.class_numbers
        core = tile.bounds.core_in_padded
        height, width = cell_grid.get_grid_shape(labels.shape, window_size)
        stride = self.class_count + 1  # A segment's key is window_index * stride + class_number.
        offsets = np.arange(height * width, dtype=np.int32).reshape(height, width) * stride
        pixel_keys = cell_grid.upsample_nearest(offsets, window_size, labels.shape) + labels
        areas = np.bincount(pixel_keys[core][labels[core] > 0], minlength=offsets.size * stride)
        areas_by_class = areas.reshape(-1, stride)
        is_large = _MAX_AREA_RATIO * areas_by_class >= areas_by_class.max(axis=0, initial=1)
        keys = np.flatnonzero(is_large)
        keys = keys[reservoir.select_candidates(keys % stride - 1)]
        if len(keys):
            sample_indices = np.full(len(areas), -1, np.int32)
            sample_indices[keys] = np.arange(len(keys))
            X = self.compute_codes(tile).compute_histograms(sample_indices[pixel_keys], len(keys))
            y, x = np.divmod(keys // stride, width)
            blocks = tile.get_block_indices(y, x, window_size, _WINDOWS_PER_BLOCK * window_size)
            reservoir.add_items(X, areas[keys], tile.image_index, blocks)
