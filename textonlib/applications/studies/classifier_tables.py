"""Tables for `TextureClassifier`, its ablation, and each paper's methods on the other's data."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from textonlib._kernels.standardisation import quantise_grey_levels, standardise_image
from textonlib._utils.arrays import Array
from textonlib._utils.timing import measure_seconds_per_image, sample_images
from textonlib.applications.classification.classifier import TextureClassifier
from textonlib.applications.classification.feature_blocks import COLUMNS
from textonlib.applications.classification.kernel_ridge import KernelRidge
from textonlib.applications.classification.scales import SCALE_COUNT, iterate_scales
from textonlib.applications.common.feature_groups import OPTIONAL_GROUPS
from textonlib.classify import ChiSquareNN
from textonlib.datasets import DATABASES, Database
from textonlib.descriptors import DESCRIPTORS, GUO_ROWS, SOUTHAM_ROWS, STATISTICAL_FEATURES
from textonlib.experiments.context import ExperimentContext, Method
from textonlib.experiments.guo import GUO_DATABASES
from textonlib.experiments.measurements import Measurement, RowSpec, TableSpec
from textonlib.experiments.rows import build_fitted_descriptor
from textonlib.extensions.multiscale import RADII, RING_BIN_COUNT
from textonlib.model_selection.fitting import predict_splits
from textonlib.model_selection.predictions import is_histogram_matrix
from textonlib.model_selection.protocols import build_protocol, make_paper_textons
from textonlib.transformers import descriptor

_OUTEX_DATABASES = {"upright": "outex", "rotated": "outex_rotated"}
_ABLATION_DATABASES = ("kth_tips", "uiuc")
#: Both papers have a row "LBP", so that of Southam and Harvey is renamed.
_SOUTHAM_METHODS = {
    "LBP, 256 bins" if row == "LBP" else row: method for row, method in SOUTHAM_ROWS.items()
}
_ALL_METHODS = GUO_ROWS | _SOUTHAM_METHODS
_SPLIT_COUNT = 100
_DEMO_SPLIT_COUNT = 3
#: The variance of the sieve features, as a fraction of the variance of the texton features.
_SIEVE_VARIANCE_RATIO = 0.1
_LOG_OFFSET = 1e-3
_RIDGE_PENALTY = 0.006


def _get_split_count(database: Database, requested: int = _SPLIT_COUNT) -> int:
    return _DEMO_SPLIT_COUNT if database.status == "demo" else requested


def _measure_on_guo_databases(
    context: ExperimentContext, row: str, method: Method, largest_split_count: int = _SPLIT_COUNT
) -> Iterator[Measurement]:
    """Measure `method` at the largest L, on `largest_split_count` splits, and at the smallest L."""
    for name in GUO_DATABASES:
        database = context.get_database(name)
        sizes = DATABASES[name].train_sizes
        for size, requested in ((max(sizes), largest_split_count), (min(sizes), _SPLIT_COUNT)):
            split_count = _get_split_count(database, requested)
            (entry,) = context.measure_row(row, method, database, count=split_count, train=[size])
            yield entry._replace(column=f"{DATABASES[name].title}, {entry.column}")


def measure_classifier(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the classifier on the first splits of both papers."""
    for entry in _measure_on_guo_databases(
        context, "", TextureClassifier(), largest_split_count=10
    ):
        yield entry._replace(row=entry.column, column="accuracy")
    for orientation, name in _OUTEX_DATABASES.items():
        outex = context.get_database(name)
        row = f"Outex, {orientation}"
        (entry,) = context.measure_row(
            row, TextureClassifier(), outex, count=_get_split_count(outex)
        )
        yield entry._replace(column="accuracy")


def measure_sieves_on_guo_databases(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the methods of Southam and Harvey on the first splits of Guo et al."""
    for row, method in _SOUTHAM_METHODS.items():
        yield from _measure_on_guo_databases(context, row, method)


def measure_textons_on_outex(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the methods of Guo et al. on Outex. A dictionary is refitted on each of 5 splits."""
    for row, method in GUO_ROWS.items():
        is_statistical = method in STATISTICAL_FEATURES
        for column, name in _OUTEX_DATABASES.items():
            outex = context.get_database(name)
            transformer = (
                make_paper_textons(method, outex) if is_statistical else descriptor(method)
            )
            pipeline = make_pipeline(transformer, ChiSquareNN())
            split_count = _get_split_count(outex, 5 if is_statistical else _SPLIT_COUNT)
            (entry,) = context.measure_row(row, pipeline, outex, count=split_count)
            yield entry._replace(column=column)


def _compute_sieve_features(image: Array) -> Array:
    """Return the log mean and log sd of each oc-sieve channel, at each of the image's scales."""
    scales = iterate_scales(standardise_image(image, np.float32))
    function = DESCRIPTORS["sieve_oc"].function
    moments = [function(quantise_grey_levels(scaled_image)) for scaled_image, _ in scales]
    return np.log(np.reshape(moments, (-1, 3))[:, :2] + _LOG_OFFSET)


class _SieveFeatureScaler(TransformerMixin, BaseEstimator):
    """Scales the last `feature_count` features to `_SIEVE_VARIANCE_RATIO` of the others."""

    def __init__(self, feature_count: int) -> None:
        self.feature_count = feature_count

    def fit(self, X: Array, y: Array | None = None) -> Self:
        variances = X.reshape(-1, X.shape[2]).var(axis=0)
        texton_variances, sieve_variances = np.split(variances, [-self.feature_count])
        factor = np.sqrt(_SIEVE_VARIANCE_RATIO * texton_variances.sum() / sieve_variances.sum())
        self.factors_ = np.repeat([1, factor], [len(texton_variances), self.feature_count])
        return self

    def transform(self, X: Array) -> Array:
        return np.asarray(X * self.factors_)


class _SingleRidgeClassifier(ClassifierMixin, BaseEstimator):
    """One kernel ridge model of the classifier, without per-feature scaling."""

    def __init__(self, scale_count: int = 1) -> None:
        self.scale_count = scale_count

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_ = np.unique(y)
        vectors = X.reshape(len(X) * self.scale_count, -1)
        self.ridge_ = KernelRidge.from_landmarks(vectors, std_floor=1e6, gamma_scale=2)
        targets = np.equal.outer(y.repeat(self.scale_count), self.classes_).astype(float)
        self.ridge_.fit(self.ridge_.compute_squared_distances(), targets, _RIDGE_PENALTY)
        return self

    def predict(self, X: Array) -> Array:
        distances = self.ridge_.compute_squared_distances(X)
        scores = self.ridge_.compute_scores(distances, self.scale_count)
        return np.asarray(self.classes_[scores.argmax(axis=1)])


def _generate_ridge_variants(
    context: ExperimentContext, database: Database
) -> Iterator[tuple[str, Array, list[BaseEstimator]]]:
    """Yield the row name, features and estimators of each variant of the classifier."""
    images = database.images
    ring_count = RING_BIN_COUNT * len(RADII)
    ridge = _SingleRidgeClassifier(SCALE_COUNT)
    transformer, stacked_ridge = TextureClassifier().get_stages(images)
    features = context.extractor.extract(transformer, images, "feature blocks")
    textons = features[:, COLUMNS["textons"]].reshape(len(images), SCALE_COUNT, -1)
    yield "four views", textons, [ridge]
    yield "four views, rings alone", textons[..., :ring_count], [ridge]
    yield "four views, shapes alone", textons[..., ring_count:], [ridge]
    sieves = context.extractor.extract(descriptor(_compute_sieve_features), images, "sieves")
    sieves = sieves.reshape(len(images), SCALE_COUNT, -1)
    scaler = _SieveFeatureScaler(sieves.shape[2])
    yield "four views, with sieves", np.dstack([textons, sieves]), [scaler, ridge]
    _, pattern_ridge = TextureClassifier(ignore=OPTIONAL_GROUPS).get_stages(images)
    yield "the classifier, pattern alone", features, [pattern_ridge]
    yield "the classifier", features, [stacked_ridge]


def measure_ablation(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure each descriptor at L=5, with its nearest-neighbour classifier and with a ridge."""
    extractor = context.extractor
    for name in _ABLATION_DATABASES:
        database = context.get_database(name)
        title = DATABASES[name].title
        split_count = _get_split_count(database)
        variants = []
        for row, method in (_ALL_METHODS | {"multiscale, one view": "multiscale"}).items():
            transformer = build_fitted_descriptor(RowSpec(method), database, extractor)
            X = extractor.extract(transformer, database.images, row)
            baseline = X if method in STATISTICAL_FEATURES else method
            (entry,) = context.measure_row(row, baseline, database, count=split_count, train=[5])
            yield entry._replace(column=f"{title}, NN")
            scaler = FunctionTransformer(np.sqrt) if is_histogram_matrix(X) else StandardScaler()
            variants.append((row, X, [scaler, _SingleRidgeClassifier()]))
        variants += _generate_ridge_variants(context, database)
        splits = build_protocol(database, split_count, [5])
        for row, X, steps in variants:
            predictions = predict_splits(steps, X, database.labels, splits, extractor.jobs, row)
            scores = 100 * predictions.scores("L=5")
            yield Measurement(row, f"{title}, ridge", database, scores.mean(), scores.std(ddof=1))


def measure_speed(context: ExperimentContext) -> Iterator[Measurement]:
    """Measure the time per KTH-TIPS image to extract features; for the classifier, to predict."""
    database = context.get_database("kth_tips")
    images = sample_images(database.images)
    for row, method in _ALL_METHODS.items():
        transformer = build_fitted_descriptor(RowSpec(method), database, context.extractor)
        seconds = measure_seconds_per_image(transformer.get_function(), images)
        yield Measurement(row, "time", database, seconds, unit="seconds")
    is_training = database.get_within_class_indices() < max(DATABASES["kth_tips"].train_sizes)
    model = TextureClassifier().fit(database.images[is_training], database.labels[is_training])
    seconds = measure_seconds_per_image(lambda image: model.predict([image]), images)
    yield Measurement("texture_classifier", "time", database, seconds, unit="seconds")


TABLES = {
    "extra/classifier": TableSpec(
        "13", "TextureClassifier", [*GUO_DATABASES, *_OUTEX_DATABASES.values()], measure_classifier
    ),
    "extra/ablation": TableSpec("13", "Ablation at L=5", _ABLATION_DATABASES, measure_ablation),
    "extra/sieves": TableSpec(
        "13", "Southam's methods", GUO_DATABASES, measure_sieves_on_guo_databases
    ),
    "extra/textons": TableSpec(
        "13", "Guo's methods", list(_OUTEX_DATABASES.values()), measure_textons_on_outex
    ),
    "extra/speed": TableSpec("13", "Time per image", ["kth_tips"], measure_speed),
}
