"""Detect that images which were split as if independent come from shared groups."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import ndimage

from textonlib._utils.arrays import Array
from textonlib._utils.graph import label_components
from textonlib.applications.evaluation.duplicates.grouping import label_duplicates
from textonlib.applications.evaluation.duplicates.signatures import compute_signature
from textonlib.applications.evaluation.groups import resolve_groups
from textonlib.applications.readers.label_specs import Spec, resolve_spec
from textonlib.datasets import Database

_MAX_IMAGES_PER_CLASS = 1000
_MAX_IMAGES = 5000
_MAX_FEATURES = 512
#: Neighbours must share a name field more often than by chance: by this many standard deviations,
#: and by this fraction of all images. Sequence numbers need more, because a slow change of
#: lighting or material also makes consecutive images similar.
_MIN_Z_SCORE = 3.5
_MIN_FIELD_EXCESS = 0.2
_MIN_SEQUENCE_EXCESS = 0.5
#: The simplest pattern whose excess is within this distance of the largest is suggested.
_EXCESS_TOLERANCE = 0.05
#: Two images show one scene if their distance, divided by the distance to the neighbour of this
#: rank, is below a ratio. Grouping uses the larger ratio, because a merge cannot raise a score.
_REFERENCE_RANK = 16
_DETECTION_RATIO = 0.4
_GROUPING_RATIO = 0.6
_QUERY_COUNT = 200
_MIN_MATCH_FRACTION = 0.3
_DISTANCES_PER_CHUNK = 2**23


def detect_leakage_by_name(
    names: Sequence[str],
    labels: Array,
    features: Array,
    duplicate_groups: Array,
    test_mask: Array | None = None,
) -> str | None:
    """Describe the file name field that nearest neighbours share more often than by chance.

    Return None if there is none, or if the fixed split `test_mask` already separates its values.
    """
    indices, neighbours = _sample_nearest_neighbours(features, labels, duplicate_groups)
    if len(indices) == 0:
        return None
    labels = labels[indices]
    sample_names = [names[index] for index in indices]
    candidates = []
    for pattern, min_excess in _generate_patterns(names[0]).items():
        with suppress(ValueError):  # The pattern does not match every name.
            groups = pd.factorize(np.array(resolve_spec(pattern, sample_names, "group"), object))[0]
            strata = np.unique(groups * (labels.max() + 1) + labels, return_inverse=True)[1]
            probabilities = (np.bincount(strata)[strata] - 1) / (np.bincount(labels)[labels] - 1)
            observed = np.mean(groups[neighbours] == groups)
            excess = observed - probabilities.mean()
            # Neighbours are often mutual, which may double the variance.
            std = np.sqrt(2 * np.sum(probabilities * (1 - probabilities)) + 1) / len(indices)
            if probabilities.max() < 1 and excess > max(min_excess, _MIN_Z_SCORE * std):
                candidates.append((excess, observed, pattern))
    for excess, observed, pattern in candidates:
        if excess <= max(candidates)[0] - _EXCESS_TOLERANCE:
            continue
        with suppress(ValueError):
            keys = np.array(resolve_spec(pattern, names, "group"))
            if test_mask is not None and set(keys[test_mask]).isdisjoint(keys[~test_mask]):
                return None
            return (
                f"The names suggest otherwise: {observed:.0%} of images share a part of their name "
                f"with the nearest neighbour in their class, against {observed - excess:.0%} by "
                f"chance. Test it with --groups '{pattern}' ({len(set(keys))} groups)."
            )
    return None


def _generate_patterns(name: str) -> dict[str, float]:
    """Return the minimum excess of each pattern that may capture a group, simplest first."""
    stem = name.rpartition("/")[2].rsplit(".", 1)[0]
    prefixes = []
    for word, separator in re.findall(r"([^\W\d_]*)([-_ ]?)\d+", stem)[:8]:
        prefixes += [word + separator, separator]
    fields = [rf"{prefix}(\d+)" for prefix in prefixes]
    for separator in "_- ":
        field = f"[^{separator}]*"
        for count in range(min(stem.count(separator), 6)):
            fields.append(f"^{field}" + f"{separator}{field}" * count)
            fields.append("^" + f"{field}{separator}" * (count + 1) + f"([^{separator}.]*)")
    # Consecutive images share all but the last digits of a sequence number.
    sequences = [rf"{prefix}\d*?(?=\d{{1,{i}}}\D)" for prefix in prefixes for i in (1, 2, 3)]
    patterns = dict.fromkeys([*fields, r"^\D+", "^.*/"], _MIN_FIELD_EXCESS)
    return patterns | dict.fromkeys(sequences, _MIN_SEQUENCE_EXCESS)


def _sample_nearest_neighbours(
    features: Array, labels: Array, duplicate_groups: Array
) -> tuple[Array, Array]:
    """Sample distinct images, and return each one's in-class neighbour as a sample index."""
    rng = np.random.default_rng(0)
    distinct = np.unique(duplicate_groups, return_index=True)[1]
    class_samples = [
        rng.permutation(distinct[labels[distinct] == label])[:_MAX_IMAGES_PER_CLASS]
        for label in np.unique(labels)
    ]
    indices: list[int] = []
    neighbours: list[int] = []
    for members in class_samples:
        if len(members) <= 2 or len(indices) >= _MAX_IMAGES:
            continue
        X = features[members].reshape(len(members), -1)
        X = X[:, rng.permutation(X.shape[1])[:_MAX_FEATURES]].astype(float)
        X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-12)
        distances = (X**2).sum(axis=1) - 2 * X @ X.T
        np.fill_diagonal(distances, np.inf)
        neighbours += (len(indices) + distances.argmin(axis=1)).tolist()
        indices += members.tolist()
    return np.array(indices, int), np.array(neighbours, int)


def detect_leakage_by_pixels(
    signatures: Array, duplicate_groups: Array, test_mask: Array | None = None
) -> str | None:
    """Describe how many images show the same scene as another, across any fixed split, if many."""
    distinct = np.unique(duplicate_groups, return_index=True)[1]
    is_test = np.ones(len(distinct), bool) if test_mask is None else test_mask[distinct]
    is_training = is_test if test_mask is None else ~is_test
    queries = np.random.default_rng(0).permutation(np.flatnonzero(is_test))[:_QUERY_COUNT]
    if len(distinct) < _REFERENCE_RANK or len(queries) == 0:
        return None
    matches = _find_scene_matches(signatures[distinct], queries, _DETECTION_RATIO)
    fraction = np.mean([is_training[indices].any() for indices in matches])
    if fraction < _MIN_MATCH_FRACTION:
        return None
    return (
        f"The pixels suggest otherwise: {fraction:.0%} of images seem to show the same scene as "
        "another. Test it with --groups similar."
    )


def group_similar_images(signatures: Array, duplicate_groups: Array) -> Array:
    """Return each image's group index, such that images of one scene share a group."""
    _, distinct, inverse = np.unique(duplicate_groups, return_index=True, return_inverse=True)
    queries = np.arange(len(distinct))
    matches = list(_find_scene_matches(signatures[distinct], queries, _GROUPING_RATIO))
    repeated_queries = queries.repeat([len(indices) for indices in matches])
    return label_components(len(distinct), repeated_queries, np.concatenate(matches))[inverse]


def resolve_groups_or_similar(dataset: Database, spec: Spec | None) -> Array:
    """Return each image's group index as `resolve_groups` does, or by scene for "similar"."""
    if not (isinstance(spec, str) and spec == "similar"):
        return resolve_groups(dataset, spec)
    signatures = np.array(list(dataset.images.apply(compute_signature)))
    return group_similar_images(signatures, label_duplicates(signatures, dataset.images))


def _find_scene_matches(signatures: Array, queries: Array, max_ratio: float) -> Iterator[Array]:
    """Yield, for each query, the images that are much nearer to it than its other neighbours."""
    details = ndimage.laplace(signatures["thumbnail"], axes=(1, 2)).reshape(len(signatures), -1)
    details /= np.linalg.norm(details, axis=1, keepdims=True) + 1e-12
    rank = min(_REFERENCE_RANK, len(details) // 2)
    for chunk in np.array_split(queries, -(-len(queries) * len(details) // _DISTANCES_PER_CHUNK)):
        distances = 1 - details[chunk] @ details.T
        distances[np.arange(len(chunk)), chunk] = np.inf
        reference_distances = np.partition(distances, rank, axis=1)[:, rank, None]
        yield from map(np.flatnonzero, distances < max_ratio * reference_distances - 1e-6)
