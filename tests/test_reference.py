"""Each method matches its reference implementation. Edge cases are in each module's tests."""

import ast
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib.classify import PcaNeighbours
from textonlib.descriptors import NAMES
from textonlib.model_selection.significance import compute_mcnemar_statistic
from textonlib.textons.statistical import k_means

IMAGE = make_smooth_image((75, 82), sigma=1)
STATISTICAL_NAMES = [name for name in NAMES if name.startswith("statistical")]
#: These compute in float32, which may move a few pixels to another bin.
FLOAT32_PREFIXES = ("binary_fractal", "multiscale")


@pytest.mark.parametrize("name", [name for name in NAMES if name not in STATISTICAL_NAMES])
def test_stateless_descriptor_matches_reference(name):
    image = IMAGE if "mr8" in name or name.startswith(FLOAT32_PREFIXES) else IMAGE[:37, :42] // 4
    compute_reference = (
        reference.sieve_1d_features if name == "sieve_1d" else getattr(reference, name)
    )
    actual = tl.descriptor(name).transform([image])[0]
    expected = np.ravel(compute_reference(image))
    if name.startswith(FLOAT32_PREFIXES):
        assert np.abs(actual - expected).sum() < 0.01 * expected.sum()
    else:
        assert_allclose(actual, expected, rtol=1e-4 if name == "dtcwt" else 1e-6, atol=1e-9)


@pytest.mark.parametrize("name", STATISTICAL_NAMES)
def test_statistical_descriptor_matches_reference(name):
    descriptor = tl.descriptor(name, textons_per_class=9).fit([make_smooth_image((80, 80), seed=1)])
    expected = getattr(reference, name)(IMAGE, descriptor.textons_)
    assert np.count_nonzero(expected) > 2
    assert np.abs(descriptor.transform([IMAGE])[0] - expected).sum() < 0.01


def test_uniform_patterns_of_seven_bits_are_table_1():
    assert reference.list_uniform_patterns(7) == reference.TABLE_1


def test_filter_bank_matches_reference():
    assert_allclose(tl.filter_bank(), reference.filter_bank(), atol=1e-15)


def test_k_means_matches_reference():
    vectors = np.random.default_rng(0).standard_normal((300, 8)).astype(np.float32)
    expected = reference.k_means(vectors, 7, np.random.default_rng(1))
    assert_allclose(k_means(vectors, 7, np.random.default_rng(1)), expected, atol=1e-12)


@pytest.fixture
def random_split():
    """Return training features, their labels and test features. One feature is constant."""
    rng = np.random.default_rng(0)
    train, test = rng.random((2, 60, 9)) * np.arange(9)
    return train, rng.integers(4, size=60), test


def test_chi2_distances_match_reference(random_split):
    train, _, _ = random_split
    assert_allclose(tl.chi2_distances(train), reference.chi2_distances(train), rtol=1e-5)


def test_chi_square_nn_matches_reference(random_split):
    train, labels, test = random_split
    expected = reference.chi2_nearest_neighbour(train, labels, test)
    assert_array_equal(tl.ChiSquareNN().fit(train, labels).predict(test), expected)


@pytest.mark.parametrize(("k", "components"), [(1, None), (3, None), (3, 4)])
def test_pca_neighbours_matches_reference(random_split, k, components):
    train, labels, test = random_split
    expected = reference.pca_neighbours(train, labels, test, k, components)
    assert_array_equal(PcaNeighbours(k, components).fit(train, labels).predict(test), expected)


def test_mcnemar_statistic_matches_reference():
    first, second = np.random.default_rng(0).random((2, 60)) < [[0.9], [0.5]]
    expected = reference.mcnemar(first, second)
    assert compute_mcnemar_statistic(first, second) == pytest.approx(expected)


def test_reference_imports_nothing_from_textonlib():
    nodes = list(ast.walk(ast.parse(inspect.getsource(reference))))
    modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    ]
    packages = {name.split(".")[0] for name in modules}
    assert packages <= {"collections", "itertools", "typing", "numpy", "scipy"}
