"""Every descriptor, and any function of an image, as a scikit-learn transformer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from textonlib._kernels.mirror import get_bounding_box, reflect_across_mask
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array, check_choice, check_masked_image, iterate_tiles
from textonlib._utils.labels import encode_labels
from textonlib._utils.parallel import map_parallel
from textonlib.descriptors import (
    DESCRIPTORS,
    FEATURE_FACTORIES,
    NAMES,
    STATISTICAL_FEATURES,
    check_options,
    get_default_arguments,
    get_descriptor_name,
    has_user_function,
)
from textonlib.extraction import (
    CacheKey,
    Extractor,
    Task,
    apply_per_band,
    make_descriptor_task,
    make_user_task,
)
from textonlib.io import Channel, ImageSequence, as_image_sequence, compute_digest
from textonlib.morphology.features import Reading
from textonlib.textons.histograms import apply_mask
from textonlib.textons.lbp import METHODS as LBP_METHODS
from textonlib.textons.nearest import TextonIndex
from textonlib.textons.power_law import Measure
from textonlib.textons.statistical import (
    FilterBank,
    PixelFeatures,
    compute_texton_histogram,
    k_means,
    sample_vectors,
)

ImageFunction = Callable[..., ArrayLike]

_DEFAULT_TEXTONS_PER_CLASS = 40
_SEED_BYTES = 8
_TILE_SIZE = 256
_DESCRIPTOR_OPTIONS = (
    "points",
    "radius",
    "patch_size",
    "max_radius",
    "measure",
    "scales",
    "reading",
)
_STATISTICAL_OPTIONS = ("patch_size", "max_radius", "measure", "pixel_features")


def descriptor(
    name: str | ImageFunction | None = None, /, **parameters: Any
) -> "Descriptor | StatisticalTextons":
    """Return a transformer from a sequence of images, of any sizes, to a feature matrix.

    Images may be grey arrays, colour arrays, masked arrays or paths.

    Parameters
    ----------
    name : str or callable
        One of `textonlib.descriptors.NAMES`, or a function from an image to a vector.
    **parameters
        Those of `Descriptor` or, for the statistical methods, those of `StatisticalTextons`.
        They include `patch_size`, `max_radius`, `measure`, `pixel_features`, `scales` and
        `reading`. None means the method's default; one that the method lacks is a ValueError.

    Returns
    -------
    Descriptor or StatisticalTextons
        Its ``transform`` returns a float64 array of shape (n_images, n_features).

    Examples
    --------
    >>> descriptor("lbp").transform([np.eye(20), np.eye(30)]).shape
    (2, 54)
    >>> descriptor("lbp", channel="all").transform([np.ones((20, 20, 3))]).shape
    (1, 162)
    >>> descriptor("sieve_2d", scales=(2, 50)).transform([np.eye(20)]).shape
    (1, 6)
    >>> descriptor(lambda image: [image.max()]).transform([np.eye(2)])
    array([[1.]])
    """
    method = parameters.pop("method", name)
    if name is not None and method != name:
        if get_descriptor_name(name) != "lbp":
            raise ValueError(f'only "lbp" has the parameter method; got name={name!r}')
        check_choice("method of LBP", method, LBP_METHODS)
    elif not callable(method):
        check_choice("method", method, NAMES)
    method_name = get_descriptor_name(method)
    cls = StatisticalTextons if method_name in STATISTICAL_FEATURES else Descriptor
    accepted = get_default_arguments(cls)
    check_options(method_name, {key: parameters[key] for key in parameters if key not in accepted})
    return cls(method, **{key: parameters[key] for key in parameters if key in accepted})


class ImageInputMixin:
    """Tells scikit-learn that `X` is a sequence of images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


class ImageTransformer(ImageInputMixin, TransformerMixin, BaseEstimator):
    """Applies a function of one image to a sequence of images."""

    method: Any
    n_jobs: int | None
    channel: Channel | None = None
    dtype: DTypeLike = np.float64

    def get_function(self) -> Callable[..., Any]:
        """Return the function from one image to its features."""
        raise NotImplementedError

    def get_task(self) -> Task:
        """Return the task for an `Extractor`. Only a named method is cached or pickled."""
        is_builtin = self._is_builtin()
        cache_key = self._get_cache_key(getattr(self, "textons_", None)) if is_builtin else None
        return Task(self.get_function(), self.dtype, self.channel, cache_key, is_builtin)

    def _is_builtin(self) -> bool:
        return isinstance(self.method, str) and not has_user_function(vars(self))

    def _get_cache_key(self, fitted_state: object = None) -> CacheKey:
        parameters = self.get_params(deep=False) | {"n_jobs": None}
        return CacheKey(type(self).__module__, (type(self).__name__, parameters, fitted_state))

    def transform(self, X: Iterable[object]) -> Array:
        """Compute the features of each image.

        Parameters
        ----------
        X : sequence of images
            Paths, or optionally masked arrays of shape (H, W) or (H, W, n_bands).

        Returns
        -------
        ndarray of float64, shape (n_images, n_features)
            One row per image.
        """
        images = as_image_sequence(X, self.channel)
        return Extractor(None, self.n_jobs).extract(self, images)

    def fit_transform(self, X: Iterable[object], y: ArrayLike | None = None) -> Array:
        """Fit, and then transform.

        Parameters
        ----------
        X : iterable of images
            As for `transform`, or an iterator such as the result of ``Path.glob``.
        y : array-like, shape (n_images,), optional
            Class labels.

        Returns
        -------
        ndarray of float64, shape (n_images, n_features)
            One row per image.
        """
        images = list(X) if isinstance(X, Iterator) else X
        return self.fit(images, y).transform(images)

    def codes(self, image: object) -> Any:
        """Compute the per-pixel codes that a histogram descriptor counts.

        Parameters
        ----------
        image : path or array-like, shape (H, W) or (H, W, n_bands)
            One image.

        Returns
        -------
        ndarray of int, shape (n_maps, H', W'), or list
            The code maps. Under ``channel="all"``, a list with those of each band.
        """
        return self.get_function()(as_image_sequence([image], self.channel)[0], codes=True)

    def _count_bands(self, images: ImageSequence) -> None:
        """Set `n_bands_`, which is None for grey images."""
        self.n_bands_ = None
        if images.channel == "all" and len(images) > 0:
            self.n_bands_ = next(images.apply(np.shape))[2]

    def _prefix_names(self, prefix: str, names: Sequence[object]) -> Array:
        """Return `names` with `prefix`, repeated for each band."""
        if self.channel == "all" and not hasattr(self, "n_bands_"):
            raise NotFittedError('with channel="all", call fit first: it counts the bands')
        band_count = getattr(self, "n_bands_", None) or 0
        prefixes = [f"{prefix}_band{band}" for band in range(band_count)] or [prefix]
        return np.array([f"{prefix}_{name}" for prefix in prefixes for name in names], object)


class Descriptor(ImageTransformer):
    """A descriptor that learns nothing.

    Parameters
    ----------
    method : str or callable, default="lbp"
        A descriptor's name; one of scikit-image's LBP methods, such as "ror", which means "lbp"
        with that method; or a function of one image. If an image has a mask, the function gets a
        masked array or, if it has that parameter, ``mask=``, which is true for valid pixels.
    n_jobs : int, optional
        The number of workers.
    points, radius : number or sequence of numbers, optional
        The sampling circles of "lbp" and "clbp".
    channel : {"grey", "red", "green", "blue", "all"} or int, optional
        What to keep of a colour image. Under "all", a built-in descriptor is applied to each band,
        and a function gets an (H, W, n_bands) array. By default grey, or the channel that was
        given to `load_images`.
    patch_size : int, optional
        For "binary_joint": the width of a patch, as in `textonlib.binary_joint`. By default 7.
    max_radius : int, optional
        For the "binary_fractal" methods: the radius of the largest disc. By default 5.
    measure : {"positive_part", "magnitude", "offset"} or callable, optional
        For the same methods, as in `textonlib.binary_fractal`. By default "positive_part".
    scales : sequence of int, optional
        For the six morphological methods: strictly increasing lengths (of lines) or areas, in
        pixels. By default (1, 2, 5, 13, 30). A disc has radius round(sqrt(scale / π)), a square has
        side round(sqrt(scale)), and equal elements are used once. The granulometries
        accept scales up to 1000.
    reading : {"magnitude", "signed", "absolute", "absolute_skewness"}, optional
        For the same methods: the interpretation of the moments, as in `cascade_moments`. By default
        "magnitude". The reproduction of Southam and Harvey's tables uses "absolute_skewness".
    """

    def __init__(
        self,
        method: str | ImageFunction = "lbp",
        n_jobs: int | None = None,
        *,
        points: int | Sequence[int] | None = None,
        radius: float | Sequence[float] | None = None,
        channel: Channel | None = None,
        patch_size: int | None = None,
        max_radius: int | None = None,
        measure: str | Measure | None = None,
        scales: Sequence[int] | None = None,
        reading: Reading | None = None,
    ) -> None:
        self.method = method
        self.n_jobs = n_jobs
        self.points = points
        self.radius = radius
        self.channel = channel
        self.patch_size = patch_size
        self.max_radius = max_radius
        self.measure = measure
        self.scales = scales
        self.reading = reading

    def _check_parameters(self) -> tuple[str | None, dict[str, Any]]:
        """Return the name in the registry (None for a user's function) and the options."""
        name = get_descriptor_name(self.method)
        if name in STATISTICAL_FEATURES:
            raise ValueError(f"method={name!r} learns a dictionary; use descriptor({name!r})")
        if name is None and not callable(self.method):
            check_choice("method", self.method, (*NAMES, *LBP_METHODS))
        variant = self.method if isinstance(self.method, str) and self.method != name else None
        parameters = {key: getattr(self, key) for key in _DESCRIPTOR_OPTIONS}
        return name, check_options(name, parameters | {"method": variant})

    def get_task(self) -> Task:
        """Return the task for an `Extractor`."""
        name, options = self._check_parameters()
        task = make_descriptor_task(name, **options) if name else make_user_task(self.method)
        return task._replace(channel=self.channel)

    def get_function(self) -> Callable[..., Any]:
        """Return the function from one image to its features."""
        return self.get_task().function

    def fit(self, X: Iterable[object], y: object = None) -> Self:
        """Count the bands and the features. Nothing else is learned.

        Parameters
        ----------
        X : sequence of images
            As for `transform`.
        y : object, optional
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        images = as_image_sequence(X, self.channel)
        self._count_bands(images)
        if get_descriptor_name(self.method):
            self.n_features_out_ = len(self.get_feature_names_out())
        else:  # Not `transform`: `set_output` wraps it, and needs this count to name the columns.
            self.n_features_out_ = Extractor(None, 1).extract(self, images[:1]).shape[1]
        return self

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the features.

        Parameters
        ----------
        input_features : object, optional
            Ignored.

        Returns
        -------
        ndarray of str objects, shape (n_features,)
            The name of each column of `transform`.
        """
        name, options = self._check_parameters()
        if name is not None:
            return self._prefix_names(name, DESCRIPTORS[name].get_feature_names(**options))
        if not hasattr(self, "n_features_out_"):
            raise NotFittedError("for a function, call fit first: it counts the features")
        prefix = getattr(self.method, "__name__", "feature").strip("<>")
        return np.array([f"{prefix}_{i}" for i in range(self.n_features_out_)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class StatisticalTextons(ImageTransformer):
    """A histogram over a dictionary of textons, which `fit` learns from each class by k-means.

    Parameters
    ----------
    method : str or PixelFeatures, default="statistical_mr8"
        The per-pixel features: one of the four "statistical_" names.
    textons_per_class : int, optional
        By default 40 or, in `textonlib.benchmark`, the paper's number for that database.
    samples_per_texton : int, default=400
        k-means gets this many random pixels per texton, or all pixels if there are fewer.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sampling and k-means.
    n_jobs : int, optional
        The number of workers.
    channel : str or int, optional
        As for `Descriptor`. Under "all" the bands share a dictionary, and each has a histogram.
    patch_size : int, optional
        For "statistical_joint": the width of a patch, odd and from 3 to 31. By default 7.
    max_radius : int, optional
        For the fractal methods: the radius of the largest disc. By default 5.
    measure : {"positive_part", "magnitude", "offset"} or callable, optional
        For the fractal methods, as in `textonlib.binary_fractal`. By default "magnitude".
    pixel_features : callable or PixelFeatures, optional
        For "statistical_mr8" and the fractal methods: a filter bank that replaces the eight maximum
        responses. It maps the standardised (H, W) image to (H', W', d). Contrast normalisation, or
        the measure and the power law, follow. A function gets the whole image, and a
        `PixelFeatures` gets tiles.

    Attributes
    ----------
    textons_ : ndarray, shape (n_classes * textons_per_class, n_pixel_features)
        The dictionary.
    """

    def __init__(
        self,
        method: str | PixelFeatures = "statistical_mr8",
        textons_per_class: int | None = None,
        samples_per_texton: int = 400,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        n_jobs: int | None = None,
        *,
        channel: Channel | None = None,
        patch_size: int | None = None,
        max_radius: int | None = None,
        measure: str | Measure | None = None,
        pixel_features: FilterBank | None = None,
    ) -> None:
        self.method = method
        self.textons_per_class = textons_per_class
        self.samples_per_texton = samples_per_texton
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.channel = channel
        self.patch_size = patch_size
        self.max_radius = max_radius
        self.measure = measure
        self.pixel_features = pixel_features

    def _get_pixel_features(self) -> PixelFeatures:
        parameters = {key: getattr(self, key) for key in _STATISTICAL_OPTIONS}
        if isinstance(self.method, PixelFeatures):
            check_options(None, parameters)
            return self.method
        check_choice("method", self.method, FEATURE_FACTORIES)
        return FEATURE_FACTORIES[self.method](**check_options(self.method, parameters))

    def _get_fitted_features(self) -> PixelFeatures:
        """Return the pixel features, which raise if their length is not that of a texton."""
        check_is_fitted(self, "textons_")
        features = self._get_pixel_features()
        compute = partial(_compute_checked_vectors, features.compute, self.textons_.shape[1])
        return features._replace(compute=compute)

    def _get_seed(self) -> int:
        state = self.random_state
        if isinstance(state, Integral):
            return int(state)
        rng = state if isinstance(state, np.random.Generator) else check_random_state(state)
        return int.from_bytes(rng.bytes(_SEED_BYTES))

    def fit(self, X: Iterable[object], y: ArrayLike | None = None) -> Self:
        """Learn the dictionary.

        Parameters
        ----------
        X : sequence of images
            As for `transform`.
        y : array-like, shape (n_images,), optional
            Class labels. By default, all images are one class.

        Returns
        -------
        self
            The fitted transformer.
        """
        pixel_features = self._get_pixel_features()
        images = as_image_sequence(X, self.channel)
        if len(images) == 0:
            raise ValueError("X must hold at least one image; got 0")
        labels = np.zeros(len(images)) if y is None else y
        classes, class_indices = encode_labels(
            labels, len(images), allow_one_class=True, allow_fractions=True
        )
        texton_count = self.textons_per_class
        if texton_count is None:
            texton_count = _DEFAULT_TEXTONS_PER_CLASS
        if min(texton_count, self.samples_per_texton) < 1:
            raise ValueError(
                "textons_per_class and samples_per_texton must be at least 1; "
                f"got {texton_count} and {self.samples_per_texton}"
            )
        self._count_bands(images)
        indexed_images = [(i, images[class_indices == i]) for i in range(len(classes))]
        fit_class = partial(self._fit_class, pixel_features, texton_count, self._get_seed())
        self.textons_ = np.concatenate(list(map_parallel(fit_class, indexed_images, self.n_jobs)))
        return self

    def _fit_class(
        self,
        pixel_features: PixelFeatures,
        texton_count: int,
        seed: int,
        item: tuple[int, ImageSequence],
    ) -> Array:
        """Return the textons of one class."""
        class_index, images = item
        rng = np.random.default_rng([seed, class_index])
        band_count = len(images) * (self.n_bands_ or 1)
        samples_per_band = math.ceil(texton_count * self.samples_per_texton / band_count)

        def sample_band(band: Array) -> Array:
            return sample_vectors(band, pixel_features, samples_per_band, rng).T

        samples = [columns.T for columns in images.apply(partial(apply_per_band, sample_band))]
        return k_means(np.ascontiguousarray(np.concatenate(samples)), texton_count, rng)

    def fit_cached(self, images: ImageSequence, labels: Array, extractor: Extractor) -> Self:
        """Return a fitted copy. A deterministic, built-in dictionary goes through the cache."""
        fitted = copy(self).set_params(n_jobs=extractor.jobs)
        is_cacheable = self._is_builtin() and isinstance(self.random_state, Integral)
        if extractor.cache is None or not is_cacheable:
            return fitted.fit(images, labels)
        digest_task = Task(compute_digest, dtype=None, is_cheap=True)
        digests = extractor.extract(digest_task, as_image_sequence(images, self.channel), "reading")
        key = self._get_cache_key().compute_hash(labels.tolist(), digests.tolist())
        state = extractor.cache.get_or_compute(key, lambda: vars(fitted.fit(images, labels)))
        fitted.textons_ = state["textons_"]
        fitted.n_bands_ = state["n_bands_"]
        return fitted

    def get_function(self) -> Callable[..., Any]:
        """Return the function from one image to its histogram."""
        return partial(
            apply_per_band,
            compute_texton_histogram,
            pixel_features=self._get_fitted_features(),
            dictionary=TextonIndex(self.textons_),
        )

    def compute_label_map(self, image: object) -> Array:
        """Label every pixel with the index of its nearest texton.

        The labels equal `codes` wherever a pixel's window is inside the image and its mask. For the
        other pixels, the standardised image is reflected across the border and the mask's edge.

        Parameters
        ----------
        image : path or array-like, shape (H, W) or (H, W, n_bands)
            One image, with at least one complete window.

        Returns
        -------
        ndarray of int32, shape (H, W)
            Row indices of `textons_`; under ``channel="all"``, of shape (H, W, n_bands). It is a
            masked array if any pixel of `image` is masked or NaN.
        """
        label = partial(_label_pixels, self._get_fitted_features(), TextonIndex(self.textons_))
        pixels = as_image_sequence([image], self.channel)[0]
        if pixels.ndim == 2:
            return label(pixels)
        maps = [label(pixels[..., band]) for band in range(pixels.shape[2])]
        return np.ma.dstack(maps) if any(map(np.ma.isMaskedArray, maps)) else np.dstack(maps)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Name the bins.

        Parameters
        ----------
        input_features : object, optional
            Ignored.

        Returns
        -------
        ndarray of str objects, shape (n_features,)
            The name of each column of `transform`.
        """
        check_is_fitted(self, "textons_")
        prefix = get_descriptor_name(self.method) or "texton"
        return self._prefix_names(prefix, range(len(self.textons_)))


def _compute_checked_vectors(compute: Callable[..., Array], length: int, image: Array) -> Array:
    vectors = compute(image)
    if vectors.shape[-1] != length:
        raise ValueError(
            f"patch_size or pixel_features must give {length} values per pixel, as in fit; "
            f"got {vectors.shape[-1]}"
        )
    return vectors


def _label_pixels(features: PixelFeatures, dictionary: TextonIndex, image: Array) -> Array:
    """Return `StatisticalTextons.compute_label_map` of a grey image."""
    (codes,) = compute_texton_histogram(image, features, dictionary, codes=True)
    window_size = len(image) - len(codes) + 1
    padding = window_size // 2, (window_size - 1) // 2
    labels = np.pad(np.ma.filled(codes, -1), padding, constant_values=-1)  # -1 is unlabelled.

    pixels, valid_mask = check_masked_image(image)
    standardised = standardise_image(pixels, valid_mask=valid_mask)
    box = np.s_[:, :]
    if valid_mask is not None:
        labels[~valid_mask] = 0
        box = get_bounding_box(valid_mask)
        standardised = reflect_across_mask(standardised[box], valid_mask[box])
    padded = np.pad(standardised, padding, "symmetric")
    tile_size = _TILE_SIZE if features.is_tiled else max(padded.shape)
    for region, tile in iterate_tiles(padded, window_size, tile_size):
        tile_labels = labels[box][region]
        is_unlabelled = tile_labels < 0
        if is_unlabelled.any():
            tile_labels[is_unlabelled] = dictionary.search(features.compute(tile)[is_unlabelled])
    return apply_mask(labels, valid_mask)
