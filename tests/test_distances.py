import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from textonlib import reference


@pytest.mark.parametrize("shape", [(1, 1), (5, 17), (70, 300), (131, 65), (260, 3)])
@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1, 1e30, 1e300])
def test_chi2_distances_match_reference(shape, scale):
    rng = np.random.default_rng(0)
    X, Y = rng.random((2, *shape)) * (rng.random((2, *shape)) < 0.6)
    distances = tl.chi2_distances(X * scale)
    assert_allclose(distances / scale, reference.chi2_distances(X), rtol=1e-5, atol=1e-8)
    assert_array_equal(distances, distances.T)
    for first, second in (X, Y[:3]), (Y[:3], X):
        actual = tl.chi2_distances(first * scale, second * scale) / scale
        assert_allclose(actual, reference.chi2_distances(first, second), rtol=1e-5, atol=1e-8)


def test_chi2_distances_are_independent_of_other_rows_layout_and_dtype():
    X = np.random.default_rng(0).integers(0, 9, (140, 70))
    assert_array_equal(tl.chi2_distances(X[135:], np.asfortranarray(X)), tl.chi2_distances(X)[135:])
    assert_array_equal(tl.chi2_distances(X.astype(np.float32)), tl.chi2_distances(X))


@pytest.mark.parametrize("X", [[[-1, 2]], [[np.nan, 1]], [[np.inf, 1]], [1, 2], [[1, 2, 3]], [[]]])
def test_chi2_distances_reject_invalid_histograms(X):
    with pytest.raises(ValueError, match="X"):
        tl.chi2_distances(X, [[1, 2]])
