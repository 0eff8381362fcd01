"""`TextureClassifier`: the stacked ridge model as an estimator of images."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from textonlib._utils.arrays import Array
from textonlib._utils.cache import Cache, get_cache_limit
from textonlib._utils.labels import encode_groups, encode_labels
from textonlib._utils.parallel import map_parallel
from textonlib._utils.paths import get_cache_directory
from textonlib.applications.classification import crops, stacked_ridge
from textonlib.applications.classification.classifier_state import ClassifierState
from textonlib.applications.classification.feature_blocks import (
    BAND_COUNT_COLUMN,
    get_areas,
    select_blocks,
)
from textonlib.applications.classification.stacked_ridge import StackedRidge
from textonlib.applications.classification.transformer import BlockFeatureTransformer
from textonlib.applications.common import model_file
from textonlib.applications.common.feature_groups import check_ignored
from textonlib.applications.common.intensity import IntensityScale, fit_intensity_scale
from textonlib.io import Channel, ImageLike, ImageSequence, as_image_sequence
from textonlib.transformers import ImageInputMixin

#: The class scores, novelty scores and landmark distances of a batch of images.
_BatchScores = tuple[Array, Array, Array]


class Predictions(NamedTuple):
    """All outputs of a model for some images."""

    scores: Array  #: (n_images, n_classes)
    is_inlier: Array | None  #: (n_images,); None if the model has no novelty threshold.
    nearest_indices: Array  #: (n_images, n_neighbours): training images, the nearest first.
    is_exact_match: Array  #: (n_images,): whether the nearest has the same features.


class TextureClassifier(ImageInputMixin, ClassifierMixin, BaseEstimator):
    """Classify images by stacked kernel ridge regression on textons and other features.

    It has no hyperparameters to tune. It takes sequences of arrays, masked arrays or paths, grey or
    in colour, of any sizes from 24 × 24. It always uses the feature group "pattern", which is
    invariant to brightness and contrast, and largely to rotation and scale. It adds "colour",
    "tone" or "direction" if that clearly helps on held-out training images. Every class has equal
    weight, however many images it has.

    Parameters
    ----------
    channel : {"all", "grey", "red", "green", "blue"} or int
        The bands to use of a colour image. Images from `load_images` are read again under "all",
        unless they were loaded as one particular band.
    n_jobs : int, optional
        The number of workers that compute features, as in scikit-learn.
    ignore : str or sequence of {"colour", "tone", "direction"}
        Feature groups that must not be used, because they will differ in future images.
    white_level : float, optional
        The value of white in images of floats or of integers wider than 16 bits, such as 1 or 255.
        It is needed only to mix them with 8-bit or 16-bit images. By default their range is
        measured on the training images.

    Attributes
    ----------
    classes_ : (n_classes,) array
        The distinct labels, sorted.
    cues_ : dict of str to float
        The importance of "pattern", "colour", "tone" and "direction". They add up to 1.
    names_ : dict of int to str
        The name of each training image that `nearest` can return, by its index.
    window_ : int or None
        If the classes differed in the size of their images, the pixel count of the crops on which
        all classes are compared.
    intensity_scale_ : IntensityScale or None
        The black and white of float images. None in a model of format 1 or 2.

    Examples
    --------
    >>> stripes = np.tile([0, 0, 1, 1], (32, 8))
    >>> dots = np.tile(np.diag([1, 0, 0, 0]), (8, 8))
    >>> model = TextureClassifier().fit([stripes, dots], ["stripes", "dots"])
    >>> model.predict([stripes.T]).tolist()
    ['stripes']
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        channel: Channel = "all",
        n_jobs: int | None = None,
        *,
        ignore: str | Iterable[str] = (),
        white_level: float | None = None,
    ) -> None:
        self.channel = channel
        self.n_jobs = n_jobs
        self.ignore = ignore
        self.white_level = white_level

    def _get_state(self) -> ClassifierState:
        check_is_fitted(self, "state_")
        return self.state_

    @property
    def classes_(self) -> Array:
        """The distinct labels, sorted."""
        return self._get_state().classes

    @property
    def cues_(self) -> dict[str, float]:
        """The importance of each feature group."""
        return self._get_state().model.group_importances

    @property
    def names_(self) -> dict[int, str]:
        """The names of the training images that `nearest` can return."""
        return self._get_state().image_names

    @property
    def window_(self) -> int | None:
        """The pixel count of a crop, or None if whole images are used."""
        return self._get_state().crop_area

    @property
    def intensity_scale_(self) -> IntensityScale | None:
        """The black and white of float images."""
        return self._get_state().intensity_scale

    def fit(self, X: Iterable[ImageLike], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to images and their labels. If this raises, the previous fit is kept.

        Parameters
        ----------
        X : sequence of images
            Paths, or optionally masked arrays of shape (H, W) or (H, W, n_bands).
        y : (n_images,) array-like
            Strings or whole numbers.
        groups : (n_images,) array-like, optional
            Images of one group, such as one specimen, are held out together. The selected feature
            groups, the probabilities and `familiar` are then valid for new groups.

        Returns
        -------
        self
            The fitted classifier.
        """
        images = self._read_training_images(X)
        classes, labels = encode_labels(y, len(images))
        group_indices = encode_groups(groups, len(images))
        scale = fit_intensity_scale(images, self.white_level)
        self.state_: ClassifierState = self._fit_state(
            images, classes, labels, group_indices, scale
        )
        return self

    def _read_training_images(self, X: Iterable[ImageLike]) -> ImageSequence:
        if isinstance(X, ImageSequence) and X.channel != "grey" and self.channel == "all":
            return X
        return as_image_sequence(X, self.channel)

    def _make_transformer(
        self, blocks: Iterable[str], scale: IntensityScale | None
    ) -> BlockFeatureTransformer:
        return BlockFeatureTransformer(tuple(blocks), scale, n_jobs=self.n_jobs)

    def _fit_state(
        self,
        images: ImageSequence,
        classes: Array,
        labels: Array,
        groups: Array,
        scale: IntensityScale,
    ) -> ClassifierState:
        """Fit to whole images or, if their size would predict `labels`, to crops."""
        samples = images
        image_indices = np.arange(len(images))

        def get_features(indices: Array, blocks: tuple[str, ...]) -> Array:
            return self._make_transformer(blocks, scale).transform(samples[indices])

        blocks = select_blocks(self.ignore)
        landmarks = stacked_ridge.select_landmarks(labels)
        features = get_features(landmarks, blocks)
        plan = crops.plan_crops(get_areas(features), labels[landmarks])
        if plan is not None:
            areas = crops.measure_areas(images)
            samples, image_indices = crops.make_training_crops(
                images, areas, plan.area, stacked_ridge.MAX_LANDMARK_COUNT
            )
            landmarks = stacked_ridge.select_landmarks(labels[image_indices])
            features = get_features(landmarks, blocks)
        model = stacked_ridge.fit_stacked_ridge(
            features, landmarks, labels[image_indices], groups[image_indices], blocks, get_features
        )
        indices = image_indices[landmarks]
        names = {index: images.names[index] for index in indices.tolist()}
        ignored = check_ignored(self.ignore)
        state = ClassifierState(classes, images.channel, ignored, scale, model, indices, names)
        if plan is None:
            return state
        state.crop_area = plan.area
        is_large = crops.select_large_images(areas, labels, plan.min_large_area)
        large_classes, large_labels = np.unique(labels[is_large], return_inverse=True)
        if len(large_classes) > 1:
            large_state = self._fit_state(
                images[is_large], large_classes, large_labels, groups[is_large], scale
            )
            large_state.model = large_state.model._replace(band_counts=model.band_counts)
            for group, importance in large_state.model.group_importances.items():
                model.group_importances[group] = (model.group_importances[group] + importance) / 2
            state.large_image_state = large_state
            state.min_large_area = float(np.sqrt(plan.area * areas[is_large].min()))
        return state

    def compute_predictions(self, X: Iterable[ImageLike], neighbour_count: int = 0) -> Predictions:
        """Compute the results of `class_scores`, `familiar` and `nearest` in one pass.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.
        neighbour_count : int
            The number of nearest training images to find for each image.

        Returns
        -------
        Predictions
            One row per image.
        """
        state = self._get_state()
        return self._predict_images(state, as_image_sequence(X, state.channel), neighbour_count)

    def _predict_images(
        self, state: ClassifierState, images: ImageSequence, neighbour_count: int = 0
    ) -> Predictions:
        neighbour_count = min(neighbour_count, len(np.unique(state.image_indices)))
        scores = np.empty((len(images), len(state.classes)))
        novelty_scores = np.empty(len(images))
        nearest_indices = np.empty((len(images), neighbour_count), int)
        is_exact_match = np.empty(len(images), bool)
        for batch, (batch_scores, batch_novelty, distances) in self._score_batches(state, images):
            scores[batch] = batch_scores
            novelty_scores[batch] = batch_novelty
            is_exact_match[batch] = distances.min(axis=1) == 0
            if neighbour_count:
                # Several landmarks may be crops of one image, so repeated indices are removed.
                ranked = state.image_indices[np.argsort(distances, kind="stable")].tolist()
                nearest_indices[batch] = [list(dict.fromkeys(x))[:neighbour_count] for x in ranked]
        if state.large_image_state is not None:
            is_large = crops.measure_areas(images) >= state.min_large_area
            large_scores = self._predict_images(state.large_image_state, images[is_large]).scores
            scores[is_large] = _refine_scores(
                scores[is_large], state.model, large_scores, state.large_image_state
            )
        threshold = state.model.novelty_detector.threshold
        is_inlier = None if threshold is None else novelty_scores <= threshold
        return Predictions(scores, is_inlier, nearest_indices, is_exact_match)

    def _score_batches(
        self, state: ClassifierState, images: ImageSequence
    ) -> Iterator[tuple[slice, _BatchScores]]:
        """Yield each slice of `images` and its scores. An image's crops are averaged."""
        model = state.model
        transformer = self._make_transformer(model.ridges, state.intensity_scale)

        def score_features(features: Array) -> _BatchScores:
            scores, distances = model.compute_scores(features)
            return scores, model.novelty_detector.compute_scores(scores, distances), distances

        def score_crops(image: Array) -> _BatchScores:
            image_crops = crops.extract_crops(image, state.crop_area or 0)
            features = np.array(list(map(transformer.get_function(), image_crops)))
            self._check_band_count(model, features[:, BAND_COUNT_COLUMN].max(), "the image")
            scores, novelty_scores, distances = score_features(features)
            return scores.mean(axis=0), novelty_scores.mean(), distances.mean(axis=0)[None]

        def score_image(index: int) -> tuple[slice, _BatchScores]:
            batch = slice(index, index + 1)
            return batch, next(images[batch].apply(score_crops))

        if state.crop_area:
            yield from map_parallel(score_image, range(len(images)), self.n_jobs)
            return
        for batch in stacked_ridge.iterate_batches(len(images)):
            batch_images = images[batch]
            features = transformer.transform(batch_images)
            for name, row in zip(batch_images.names, features, strict=True):
                self._check_band_count(model, row[BAND_COUNT_COLUMN], name)
            yield batch, score_features(features)

    def _check_band_count(self, model: StackedRidge, band_count: int, image_name: str) -> None:
        if band_count not in model.band_counts and model.group_importances["colour"]:
            actual = "is grey" if band_count == 1 else f"has {band_count} bands"
            raise ValueError(
                f"{image_name} {actual}, but the model relies on colour, in "
                f'{max(model.band_counts)} bands; pass such an image, or fit with ignore="colour"'
            )

    def class_scores(self, X: Iterable[ImageLike]) -> Array:
        """Return the score of each class.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.

        Returns
        -------
        (n_images, n_classes) float64 array
            About 1 for a certain class, and about 0 for the others.
        """
        return self.compute_predictions(X).scores

    def decision_function(self, X: Iterable[ImageLike]) -> Array:
        """Return the scores in scikit-learn's convention.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.

        Returns
        -------
        (n_images, n_classes) or (n_images,) float64 array
            `class_scores` or, for two classes, the second class's score minus the first's.
        """
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Iterable[ImageLike]) -> Array:
        """Return the probability of each class, under equal prior probabilities.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.

        Returns
        -------
        (n_images, n_classes) float64 array
            The columns are in the order of `classes_`.
        """
        return self._get_state().model.compute_probabilities(self.class_scores(X))

    def predict(self, X: Iterable[ImageLike]) -> Array:
        """Return the class that has the highest score.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.

        Returns
        -------
        (n_images,) array
            With the dtype of `classes_`.
        """
        return np.asarray(self.classes_[self.class_scores(X).argmax(axis=1)])

    def familiar(self, X: Iterable[ImageLike]) -> Array:
        """Detect novelty: return whether each image is an inlier of some class.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.

        Returns
        -------
        (n_images,) bool array
            True for about 95% of the images of the training classes.
        """
        if self._get_state().model.novelty_detector.threshold is None:
            raise ValueError(
                "familiar needs a novelty threshold, but the model was fitted on only one image of "
                "each class, or is from a version 1 file; fit it again"
            )
        return np.asarray(self.compute_predictions(X).is_inlier)

    def nearest(self, X: Iterable[ImageLike], count: int = 3) -> Array:
        """Find the most similar training images.

        Parameters
        ----------
        X : sequence of images
            As for `fit`.
        count : int
            The number of training images to find for each image, if there are so many.

        Returns
        -------
        (n_images, count) int array
            Indices into the training images, the nearest first; see `names_`.
        """
        if not self.names_:
            raise ValueError("a version 1 file does not name its training images; fit it again")
        if count < 1:
            raise ValueError(f"count must be at least 1; got {count}")
        return self.compute_predictions(X, count).nearest_indices

    def get_stages(self, images: ImageSequence) -> list[BaseEstimator]:
        """Return equivalent estimators, which share work between cross-validation splits.

        Parameters
        ----------
        images : ImageSequence
            The images of all splits. If `channel` is "all", their channel is kept.

        Returns
        -------
        list of estimators
            A stateless transformer and a classifier of its features. If the intensity scale must
            be measured on the training images of each split, one classifier of images instead.
        """
        if type(self) is not TextureClassifier:  # A subclass may classify in another way.
            return [self]
        channel = images.channel if self.channel == "all" else self.channel
        scale = fit_intensity_scale(images[:1].with_channel(channel), self.white_level)
        if scale.is_measured and "tone" not in check_ignored(self.ignore):
            return [CachedTextureClassifier(**self.get_params())]
        transformer = BlockFeatureTransformer(select_blocks(self.ignore), scale, channel)
        return [transformer, stacked_ridge.StackedRidgeClassifier(self.ignore)]

    def get_image_estimator(self, features: Array, labels: ArrayLike) -> BaseEstimator | None:
        """Return an estimator to fit on each split's images, if it needs to crop them.

        Parameters
        ----------
        features : (n_images, n_features) int16 array
            The output of the transformer of `get_stages`.
        labels : (n_images,) array-like
            The class of each image.

        Returns
        -------
        estimator or None
            None if the second stage gives the same predictions from `features`.
        """
        if crops.plan_crops(get_areas(features), np.asarray(labels)) is None:
            return None
        return CachedTextureClassifier(**self.get_params())

    def save(self, path: str | Path) -> None:
        """Write the fitted model.

        Parameters
        ----------
        path : str or Path
            An existing model file is replaced; any other file raises FileExistsError.
        """
        model_file.save_model(Path(path), "classifier", self._get_state().to_record())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model that `save` wrote.

        Parameters
        ----------
        path : str or Path
            A model file of format version 1, 2 or 3.

        Returns
        -------
        TextureClassifier
            The fitted classifier.
        """
        state = model_file.load_model(Path(path), "classifier", ClassifierState.from_record)
        scale = state.intensity_scale
        classifier = cls()
        classifier.channel = state.channel
        classifier.ignore = state.ignored_groups
        classifier.white_level = None if scale is None or scale.is_measured else scale.white
        classifier.state_ = state
        return classifier


class CachedTextureClassifier(TextureClassifier):
    """Gives the same predictions, and caches the features of each sample for the next split."""

    def _read_training_images(self, X: Iterable[ImageLike]) -> ImageSequence:
        """Keep the dataset's channel, as `get_stages` does, and make space in the cache."""
        Cache(get_cache_directory()).trim(get_cache_limit())
        if isinstance(X, ImageSequence) and self.channel == "all":
            return X
        return super()._read_training_images(X)

    def _make_transformer(
        self, blocks: Iterable[str], scale: IntensityScale | None
    ) -> BlockFeatureTransformer:
        # Blocks that this split does not use are cached too, since the next split may use them.
        uncached_groups = ["tone"] if scale is not None and scale.is_measured else []
        cached_blocks = select_blocks([*check_ignored(self.ignore), *uncached_groups])
        return BlockFeatureTransformer(tuple(blocks), scale, None, self.n_jobs, cached_blocks)

    def _check_band_count(self, model: StackedRidge, band_count: int, image_name: str) -> None:
        """Accept every image, since cross-validation must predict each test image."""


def _refine_scores(
    scores: Array, model: StackedRidge, large_scores: Array, large_state: ClassifierState
) -> Array:
    """Let the model of large images divide the total probability of its classes among them."""
    columns = large_state.classes
    logits = model.inverse_temperature * scores
    large_logits = large_state.model.inverse_temperature * large_scores
    log_total = logsumexp(logits[:, columns], axis=1, keepdims=True)
    logits[:, columns] = log_total + log_softmax(large_logits, axis=1)
    # A constant per row changes no probability. It keeps the score of a certain class near 1.
    is_large_class = np.isin(logits.argmax(axis=1), columns)
    top_scores = np.where(is_large_class, large_scores.max(axis=1), scores.max(axis=1))
    differences = (logits - logits.max(axis=1, keepdims=True)) / model.inverse_temperature
    return np.asarray(top_scores[:, None] + differences)
