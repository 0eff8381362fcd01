import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

import textonlib as tl
from tests.samples import make_smooth_image
from tests.textons.cases import make_irregular_mask
from textonlib import reference
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import find_valid_windows
from textonlib.textons import statistical


@pytest.fixture(scope="module")
def image():
    return make_smooth_image((66, 73))


@pytest.fixture(scope="module")
def response_rows(image):
    responses = reference.filter_responses(image)
    return [*responses[:36].reshape(6, 6, 18, 25), responses[36:37], responses[37:]]


def test_mr8_vectors_match_reference(image, response_rows):
    expected = reference.weber(np.dstack([row.max(axis=0) for row in response_rows]))
    assert_allclose(statistical.MR8.compute(standardise_image(image)), expected, atol=1e-4)


def test_joint_vectors_match_reference(image):
    standardised = standardise_image(image)
    patches = sliding_window_view(standardised, (7, 7)).reshape(60, 67, 49)
    assert_allclose(statistical.JOINT.compute(standardised), reference.weber(patches), atol=1e-5)


def test_fractal_vectors_match_reference(image, response_rows):
    standardised = standardise_image(image)
    fits = [reference.power_law(np.abs(row).max(axis=0)) for row in response_rows]
    dimensions, lengths = np.stack(fits, axis=3)
    assert_allclose(statistical.FRACTAL_D.compute(standardised), dimensions, atol=1e-3)
    assert_allclose(statistical.FRACTAL_L.compute(standardised), lengths, atol=1e-3)


def test_k_means_matches_scikit_learn():
    vectors = np.random.default_rng(0).standard_normal((2000, 8)).astype(np.float32)
    initial_centres = statistical.k_means(vectors, 20, np.random.default_rng(1), max_iter=0)
    expected = KMeans(20, init=initial_centres, n_init=1, max_iter=25, tol=0).fit(
        vectors.astype(float)
    )
    actual = statistical.k_means(vectors, 20, np.random.default_rng(1))
    assert_allclose(actual, expected.cluster_centers_, atol=1e-9)


def test_statistical_histogram_counts_nearest_textons_across_tiles():
    image = make_smooth_image((20, 300))
    transformer = tl.descriptor("statistical_joint", textons_per_class=12).fit([image])
    labels = reference.nearest_texton(
        statistical.extract_patches(standardise_image(image)).reshape(-1, 49), transformer.textons_
    )
    assert_array_equal(transformer.codes(image).ravel(), labels)
    assert_allclose(transformer.transform([image])[0], reference.histograms([labels], [12]))


@pytest.mark.parametrize("kind", [statistical.JOINT, statistical.MR8], ids=["joint", "mr8"])
def test_sample_vectors_uses_only_valid_windows(kind):
    image = make_smooth_image((70, 300))
    valid_mask = make_irregular_mask((70, 300))
    masked = np.ma.array(image, mask=~valid_mask)
    rng = np.random.default_rng(0)
    all_vectors = kind.compute((image - image[valid_mask].mean()) / image[valid_mask].std())
    expected = all_vectors[find_valid_windows(valid_mask, kind.window)]
    actual = statistical.sample_vectors(masked, kind, 10**6, rng)
    assert_allclose(np.sort(actual, axis=0), np.sort(expected, axis=0), atol=1e-3)
    assert 100 <= len(statistical.sample_vectors(masked, kind, 100, rng)) <= 102
