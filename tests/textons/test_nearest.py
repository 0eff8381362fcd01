import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from textonlib import reference
from textonlib.textons.nearest import TextonIndex

DISTRIBUTIONS = {
    "anisotropic": lambda rng, shape: rng.standard_normal(shape) * 0.8 ** np.arange(shape[1]),
    "many_ties": lambda rng, shape: rng.integers(0, 3, shape),
    "random_walk": lambda rng, shape: rng.standard_normal(shape).cumsum(axis=0),
    "large_offset": lambda rng, shape: 1e6 + rng.standard_normal(shape) * 1e-3,
}
SIZES = [1, 3, 8, 9, 20, 49, 130]
TEXTON_COUNTS = [1, 33, 500, 2100]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("texton_count", TEXTON_COUNTS)
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_nearest_texton_matches_reference(size, texton_count, distribution):
    rng = np.random.default_rng([size, texton_count])
    vectors = DISTRIBUTIONS[distribution](rng, (150, size))
    textons = DISTRIBUTIONS[distribution](rng, (texton_count, size))
    expected = reference.nearest_texton(vectors, textons)
    assert_array_equal(tl.nearest_texton(vectors, textons), expected)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("texton_count", TEXTON_COUNTS)
def test_nearest_texton_minimises_distance_over_wide_float32_range(size, texton_count):
    rng = np.random.default_rng([size, texton_count])
    scales = 10 ** rng.uniform(-8, 8, (150 + texton_count, 1))
    points = (rng.standard_normal((len(scales), size)) * scales).astype(np.float32)
    vectors, textons = np.split(points, [150])
    # At this range the summation order can decide a tie, so compare distances instead of labels.
    actual = vectors - textons[tl.nearest_texton(vectors, textons)].astype(float)
    expected = vectors - textons[reference.nearest_texton(vectors, textons)].astype(float)
    assert_allclose(np.linalg.norm(actual, axis=1), np.linalg.norm(expected, axis=1), rtol=1e-14)


@pytest.mark.parametrize(
    ("vectors", "textons", "message"),
    [([[1, 2]], [[1]], "dimensions"), ([[np.nan]], [[1]], "NaN"), ([1], [[1]], "2-D")],
)
def test_nearest_texton_rejects_invalid_input(vectors, textons, message):
    with pytest.raises(ValueError, match=message):
        tl.nearest_texton(vectors, textons)


@pytest.mark.parametrize("size", [2, 8, 49])
@pytest.mark.parametrize("perturbation", [1e-5, 1e-7, 1e-10])
def test_nearest_texton_resolves_near_ties(size, perturbation):
    rng = np.random.default_rng(size)
    textons = rng.standard_normal((300, size))
    neighbours = np.linalg.norm(textons[:, None] - textons, axis=2).argsort(axis=1)[:, 1]
    vectors = (textons + textons[neighbours]) / 2 + perturbation * rng.standard_normal(
        textons.shape
    )
    assert_array_equal(
        tl.nearest_texton(vectors, textons), reference.nearest_texton(vectors, textons)
    )


def test_texton_index_survives_pickling():
    vectors, textons = np.random.default_rng(0).standard_normal((2, 100, 12))
    index = pickle.loads(pickle.dumps(TextonIndex(textons)))
    assert_array_equal(index.search(vectors), reference.nearest_texton(vectors, textons))


@pytest.mark.parametrize("size", [8, 49])
def test_texton_index_result_is_independent_of_initial_labels(size):
    rng = np.random.default_rng(size)
    vectors = rng.standard_normal((2177, size))
    textons = rng.standard_normal((100, size))
    for initial_labels in None, rng.integers(100, size=len(vectors)):
        actual = TextonIndex(textons).search(vectors, initial_labels)
        assert_array_equal(actual, reference.nearest_texton(vectors, textons))


@pytest.mark.parametrize("size", [8, 49])
@pytest.mark.parametrize("scales", [(1e100, 1e100), (1e-100, 1e-100), (1e6, 1), (0, 1), (1, 0)])
def test_nearest_texton_at_extreme_scales(size, scales):
    points = np.random.default_rng(size).standard_normal((2, 70, size))
    vectors, textons = points * np.reshape(scales, (2, 1, 1))
    actual = tl.nearest_texton(vectors, textons)
    assert_array_equal(actual, reference.nearest_texton(vectors, textons))
