"""Compute one row of an accuracy table: its features, and the intermediate that is stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.datasets import DATABASES, Database, load_demo_database
from textonlib.distances import chi2_distances
from textonlib.experiments import stored
from textonlib.experiments.context import ExperimentContext, build_descriptor
from textonlib.experiments.measurements import RowSpec
from textonlib.extraction import Extractor
from textonlib.model_selection.cross_validation import extract_fixed_features
from textonlib.model_selection.protocols import fit_paper_dictionary
from textonlib.model_selection.splits import sort_neighbours
from textonlib.transformers import StatisticalTextons


def build_fitted_descriptor(spec: RowSpec, database: Database, extractor: Extractor) -> Any:
    """Return the transformer of a row, with the paper's dictionary if it needs one."""
    transformer = build_descriptor(spec, database)
    if isinstance(transformer, StatisticalTextons):
        return fit_paper_dictionary(transformer, database, extractor, spec.dictionary_class_count)
    return transformer


def compute_row_features(
    spec: RowSpec, database: Database, extractor: Extractor, title: str = ""
) -> Array:
    """Return one feature vector per image, or per region of the natural scenes."""
    if spec.preprocess:
        database = spec.preprocess(database)
    transformer = build_fitted_descriptor(spec, database, extractor)
    if isinstance(transformer, StatisticalTextons):  # Its dictionary must not be fitted again.
        return np.asarray(extractor.extract(transformer, database.images, title))
    return extract_fixed_features(transformer, database, extractor, title)


def extract_row_features(context: ExperimentContext, row: str, name: str, spec: RowSpec) -> Array:
    """Return the features of `row` on the database `name`, with the context's parameters."""
    database = context.get_database(name)
    spec = context.apply_changes(spec, database)
    title = f"{row} on {database.description}"
    return compute_row_features(spec, database, context.extractor, title)


def get_intermediate(context: ExperimentContext, row: str, name: str, spec: RowSpec) -> Array:
    """Return the array that determines the predictions of `row` on the database `name`.

    For Guo et al. it is the compressed order of each image's neighbours by chi-square distance.
    For Southam and Harvey it is the feature matrix. Without images, it is read from `stored`.
    """
    if not context.has_images(name):
        context.require_images(
            [name], context.get_row_changes(spec, context.get_database(name)), row
        )
        return stored.read_array(name, row)
    if (row, name) not in context.intermediates:
        X = extract_row_features(context, row, name, spec)
        if DATABASES[name].train_sizes:
            order = sort_neighbours(chi2_distances(X))
            intermediate = stored.compress_neighbours(order, DATABASES[name].images_per_class)
        else:
            intermediate = X.astype(np.float32)
        context.intermediates[row, name] = intermediate
    return context.intermediates[row, name]


def compute_regression_checksum(spec: RowSpec, name: str) -> float:
    """Return a checksum of a row's features on a few demo images of the database `name`.

    The intermediates for Guo et al. also depend on the distances, so these are included.
    """
    demo = load_demo_database(name)
    if demo.regions is None:
        is_first = demo.get_within_class_indices() == 0
        demo = replace(demo, images=demo.images[is_first], labels=demo.labels[is_first], names=[])
    X = compute_row_features(spec, demo, Extractor(None, 1))
    checksum = _compute_checksum(X.ravel())
    if DATABASES[name].train_sizes:
        checksum += _compute_checksum(chi2_distances(X).ravel())
    return checksum


def _compute_checksum(values: Array) -> float:
    """Project the normalised `values` onto a fixed pseudo-random vector."""
    weights = np.sin(np.arange(1, len(values) + 1) ** 2)
    return float(np.sum(values * weights) / np.sqrt(np.sum(values**2)))
