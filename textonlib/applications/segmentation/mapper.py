"""`TextureMapper`, the estimator that assigns a class to each pixel."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from textonlib._utils.arrays import Array
from textonlib._utils.parallel import show_progress
from textonlib.applications.common import model_file
from textonlib.applications.common.feature_groups import FEATURE_GROUPS, check_ignored
from textonlib.applications.segmentation import cell_grid, novelty, pixel_codes
from textonlib.applications.segmentation.annotations import AnnotatedImages
from textonlib.applications.segmentation.code_parameters import fit_code_parameters, is_grey
from textonlib.applications.segmentation.linear_model import select_features
from textonlib.applications.segmentation.mapper_state import (
    WINDOW_SIZES,
    MapperState,
    downcast_classes,
)
from textonlib.applications.segmentation.scribbles import RegionGrower, select_window_size
from textonlib.applications.segmentation.training_set import TrainingSet
from textonlib.io import Channel, ImageLike, as_image_sequence, load_image
from textonlib.io.labels import LabelValue, Unlabeled, parse_unlabeled
from textonlib.io.pixels import get_invalid_mask, mask_pixels

#: The maximum width of a tile without its halo, in cells and in pixels.
MAX_TILE_CELLS = 384
MAX_TILE_PIXELS = 1536
#: The denoising strength is this multiple of the held-out RMS error, clipped to this range.
_DENOISING_FACTOR = 2.5
_DENOISING_RANGE = (0.1, 0.6)


class TextureMapper(BaseEstimator):
    """Segment an image by texture, with a linear classifier over local code histograms.

    It learns from whole images of one class, from label images, or from both; a few scribbles are
    enough. Each pixel's codes are weighted by linear ridge regression, and the scores are then
    smoothed within regions by total variation denoising [1]_. The class of a pixel depends only on
    the few hundred pixels around it, so large images are processed in tiles without seams.

    Parameters
    ----------
    window : {8, 16, 32, 64}, optional
        The approximate width in pixels of the smallest region that can be found. By default it is
        32, or less if the labels show narrower regions.
    ignore : collection of {"colour", "tone", "direction"}
        Feature groups never to use. The others are selected if they help on held-out labelled
        pixels; in a tie, the more invariant group is selected.
    channel : str or int
        As for `read_image`.
    unlabeled : int, str or None, default="auto"
        The label value or "#rrggbb" colour that means no class; None if every value is a class.
        "auto" uses what the label image declares (transparency, no-data, NaN, negative values, 255
        among small class indices), or else 0 where it is the background of scribbles. It raises
        ValueError if 0 may be a class.
    white_level : float, optional
        The value of white in images of floats or of integers wider than 16 bits. By default their
        range is measured once, on the training images. It is needed only to combine such images
        with 8-bit or 16-bit images while "tone" is in use.

    Attributes
    ----------
    classes_ : (n_classes,) array
    cues_ : tuple of str
        The feature groups in use, of which "pattern" is always the first.
    window_ : int
    colours_ : list of str
        The label colour of each class, or "".
    values_ : list of int
        The label value of each class, or else an unused value.

    References
    ----------
    .. [1] Chambolle and Pock, "A first-order primal-dual algorithm for convex problems with
       applications to imaging", 2011.

    Examples
    --------
    >>> stripes, dots = np.tile([0, 0, 1, 1], (64, 16)), np.tile(np.diag([1, 0, 0, 0]), (16, 16))
    >>> mapper = TextureMapper().fit([stripes, dots], ["stripes", "dots"])
    >>> mapper.predict(np.hstack([dots, stripes]))[32, [10, 120]].tolist()
    ['dots', 'stripes']
    """

    def __init__(
        self,
        *,
        window: int | None = None,
        ignore: Collection[str] = (),
        channel: Channel = "all",
        unlabeled: Unlabeled = "auto",
        white_level: float | None = None,
    ) -> None:
        self.window = window
        self.ignore = ignore
        self.channel = channel
        self.unlabeled = unlabeled
        self.white_level = white_level

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _get_state(self) -> MapperState:
        check_is_fitted(self)
        return self._state

    @property
    def classes_(self) -> Array:
        """The classes, sorted."""
        return self._get_state().classes

    @property
    def cues_(self) -> tuple[str, ...]:
        """The feature groups in use."""
        return self._get_state().code_parameters.groups

    @property
    def window_(self) -> int:
        """The window size in use, in pixels."""
        return self._get_state().window_size

    @property
    def colours_(self) -> list[str]:
        """The label colour of each class."""
        return self._get_state().colours

    @property
    def values_(self) -> list[int]:
        """The label value of each class."""
        return self._get_state().values

    def fit(
        self,
        images: Iterable[ImageLike],
        labels: Iterable[Any],
        *,
        names: Mapping[LabelValue, Any] | None = None,
    ) -> Self:
        """Learn from images and their labels. If this raises, the previous fit is kept.

        Parameters
        ----------
        images : sequence of paths, or of (H, W) or (H, W, bands) arrays
            The training images, of any real dtype. Masked pixels are ignored.
        labels : sequence
            For each image, its class, or a label image of the same size (an array or a path). The
            classes of a label image are its numbers, or its colours as "#rrggbb", except for the
            `unlabeled` value.
        names : mapping, optional
            New names for classes, such as ``{1: "oak", "#ff0000": "ash"}``. Classes that are given
            one name are merged. Naming 0 makes it a class.

        Returns
        -------
        self : TextureMapper
            The fitted estimator.
        """
        if self.window is not None and self.window not in WINDOW_SIZES:
            raise ValueError(f"window must be one of {WINDOW_SIZES} or None; got {self.window!r}")
        ignored_groups = check_ignored(self.ignore)
        candidate_groups = [group for group in FEATURE_GROUPS if group not in ignored_groups]
        sequence = as_image_sequence(images, self.channel)
        sequence = sequence.with_transform(lambda image, _: np.atleast_3d(image))
        label_list = [labels] if isinstance(labels, str) else list(labels)
        dataset = AnnotatedImages(sequence, label_list, names or {}, self.unlabeled)
        parameters = fit_code_parameters(dataset, candidate_groups, self.white_level)
        training_set = TrainingSet(dataset, parameters)

        grower = RegionGrower(training_set) if dataset.is_scribbled else None
        window_size = int(self.window or select_window_size(dataset, grower))
        regression = training_set.build_regression(
            window_size, grower.grow_regions if grower else None
        )
        groups, gram, scores = select_features(regression, parameters)
        has_priors = dataset.has_label_images and not dataset.is_scribbled
        offsets = regression.fit_prior_offsets(scores, dataset.class_areas) if has_priors else 0.0
        strength = _DENOISING_FACTOR * regression.compute_rms_error(scores)
        self._state: MapperState = MapperState(
            classes=downcast_classes(dataset.classes),
            colours=dataset.colours,
            values=dataset.values,
            channel=self.channel,
            code_parameters=parameters._replace(groups=tuple(groups)),
            window_size=window_size,
            denoising_strength=float(np.clip(strength, *_DENOISING_RANGE)),
            weights=regression.fit_weights(gram, parameters.get_column_mask(groups), offsets),
            novelty_detector=novelty.fit_novelty_detector(
                training_set, regression, groups, window_size
            ),
        )
        return self

    def class_scores(self, image: ImageLike) -> Array:
        """Return the score of each class at each pixel; `predict` gives the highest.

        Parameters
        ----------
        image : path, or (H, W) or (H, W, bands) array
            The image to segment, of any real dtype, optionally masked.

        Returns
        -------
        scores : (H, W, n_classes) float32 array
            About 1 for a certain class and 0 for the others. Masked where `image` is.
        """
        bands = self._load_image(image)
        result = np.empty((*bands.shape[:2], len(self.classes_)), np.float32)
        for tile, _, scores in self._score_tiles(bands):
            for class_index, cell_scores in enumerate(scores):
                result[tile.core][..., class_index] = self._upsample_cells(cell_scores, tile)
        return mask_pixels(result, get_invalid_mask(bands))

    def label_image(self, image: ImageLike, *, familiar_only: bool = False) -> Array:
        """Return the result of `predict` as class numbers, which take one byte per pixel.

        Parameters
        ----------
        image : path, or (H, W) or (H, W, bands) array
            The image to segment, of any real dtype, optionally masked.
        familiar_only : bool
            Whether to apply novelty detection, which leaves a pixel unassigned if its texture is
            unlike the training pixels of its class.

        Returns
        -------
        labels : (H, W) uint8 array
            n for ``classes_[n - 1]``, and 0 for unassigned pixels.
        """
        bands = self._load_image(image)
        result = np.empty(bands.shape[:2], np.uint8)
        novelty_halo = novelty.HALO_CELLS if familiar_only else 0
        for tile, codes, scores in self._score_tiles(bands, novelty_halo):
            labels = cell_grid.find_best_classes(
                self._upsample_cells(grid, tile) for grid in scores
            )
            if familiar_only:
                detector = self._state.novelty_detector
                margins = detector.compute_inlier_margins(
                    codes, scores.argmax(axis=0), self._cell_size
                )
                labels *= self._upsample_cells(margins, tile) >= 0
            result[tile.core] = labels * codes.valid_mask[tile.core_in_padded]
        return result

    def predict(self, image: ImageLike, *, familiar_only: bool = False) -> Array:
        """Return the class of each pixel.

        Parameters
        ----------
        image : path, or (H, W) or (H, W, bands) array
            The image to segment, of any real dtype, optionally masked.
        familiar_only : bool
            Whether to apply novelty detection, which leaves a pixel unassigned if its texture is
            unlike the training pixels of its class.

        Returns
        -------
        classes : (H, W) array, with the dtype of `classes_`
            A masked array if `image` is masked or `familiar_only` is set. Unassigned pixels are
            masked, and hold 0 or "".
        """
        labels = self.label_image(image, familiar_only=familiar_only)
        classes = np.append(np.zeros(1, self.classes_.dtype), self.classes_)[labels]
        is_masked = familiar_only or not labels.all()
        return np.ma.MaskedArray(classes, labels == 0) if is_masked else classes

    def _load_image(self, image: ImageLike) -> Array:
        """Return `image` as (H, W, bands), or raise ValueError if it lacks the bands in use."""
        state = self._get_state()
        bands = np.atleast_3d(load_image(image, state.channel))
        if state.code_parameters.is_colour_missing(bands):
            actual = "is grey" if is_grey(bands) else f"has {bands.shape[2]} bands"
            raise ValueError(
                f"the image {actual}, but the mapper uses the colour of "
                f"{state.code_parameters.band_count} bands; pass such an image, or fit with "
                'ignore="colour"'
            )
        return bands

    @property
    def _cell_size(self) -> int:
        return self._state.window_size // cell_grid.CELLS_PER_WINDOW

    def _score_tiles(
        self, image: Array, extra_halo_cells: int = 0
    ) -> Iterator[tuple[cell_grid.Tile, pixel_codes.CodeMaps, Array]]:
        """Yield each tile, its codes, and the (n_classes, rows, columns) scores of its cells."""
        state = self._state
        cell_size = self._cell_size
        halo_cells = cell_grid.DENOISING_ITERATIONS + 2 + extra_halo_cells  # 2 for interpolation.
        halo = pixel_codes.HALO + halo_cells * cell_size
        tile_size = min(MAX_TILE_CELLS * cell_size, MAX_TILE_PIXELS)
        white_level = state.code_parameters.get_white_level(image)
        for tile in show_progress(cell_grid.make_tiles(image.shape, tile_size, halo), "Mapping"):
            codes = pixel_codes.CodeMaps(image[tile.padded], white_level, state.code_parameters)
            scores = codes.project_histograms(state.weights, cell_size)
            counts = codes.count_pixels(cell_size)
            yield tile, codes, cell_grid.denoise_scores(scores, counts, state.denoising_strength)

    def _upsample_cells(self, cells: Array, tile: cell_grid.Tile) -> Array:
        return cell_grid.upsample_bilinear(cells, self._cell_size, tile.core_in_padded)

    def save(self, path: str | Path) -> None:
        """Write the fitted mapper.

        Parameters
        ----------
        path : str or Path
            An existing model file is replaced; any other file raises FileExistsError.
        """
        state = self._get_state()
        parameters = self.get_params() | {
            "channel": state.channel,
            "ignore": check_ignored(self.ignore),
            "unlabeled": parse_unlabeled(self.unlabeled),
        }
        model_file.save_model(Path(path), "mapper", state.to_record() | {"parameters": parameters})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a mapper that `save` wrote.

        Parameters
        ----------
        path : str or Path
            The model file. Reading it executes no code.

        Returns
        -------
        mapper : TextureMapper
            The fitted estimator.
        """
        return model_file.load_model(Path(path), "mapper", cls._from_record)

    @classmethod
    def _from_record(cls, record: model_file.Record) -> Self:
        mapper = cls(**record["parameters"])
        mapper._state = MapperState.from_record(record)
        return mapper
