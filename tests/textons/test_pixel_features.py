"""The parameters of the statistical textons, and a user's own filter bank."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

from tests.samples import make_smooth_image
from tests.textons.cases import make_irregular_mask
from textonlib import reference
from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import find_valid_windows
from textonlib.textons.nearest import TextonIndex
from textonlib.textons.statistical import (
    PixelFeatures,
    compute_texton_histogram,
    make_fractal_features,
    make_mr8_features,
    make_patch_features,
    sample_vectors,
)

IMAGE = make_smooth_image((70, 75))
WIDE_IMAGE = make_smooth_image((40, 300))
KERNELS = np.random.default_rng(0).standard_normal((3, 5, 5))


def convolve_valid(image):
    return np.dstack([signal.convolve2d(image, kernel, "valid") for kernel in KERNELS])


def convolve_same(image):
    return np.dstack([ndimage.convolve(image, kernel) for kernel in KERNELS])


def compute_differences(image):
    """Return one response, whose window is even."""
    return (image[1:, 1:] - image[:-1, :-1])[..., None]


def convolve_and_overwrite(image):
    responses = convolve_valid(image)
    image[:] = 0
    return responses


#: Each value of `pixel_features`, the equivalent function for `reference`, and the window.
BANKS = {
    "valid": (convolve_valid, convolve_valid, 5),
    "same": (convolve_same, convolve_same, 1),
    "even": (compute_differences, compute_differences, 2),
    "overwriting": (convolve_and_overwrite, convolve_valid, 5),
    "tiled_valid": (PixelFeatures(5, convolve_valid), convolve_valid, 5),
    "tiled_same": (PixelFeatures(5, convolve_same), convolve_valid, 5),
}


def make_dictionary(features):
    return TextonIndex(sample_vectors(IMAGE, features, 10, np.random.default_rng(0)))


def assert_labels_match(features, expected_vectors):
    dictionary = make_dictionary(features)
    (labels,) = compute_texton_histogram(WIDE_IMAGE, features, dictionary, codes=True)
    assert labels.shape == expected_vectors.shape[:2]
    expected = reference.nearest_texton(np.concatenate(expected_vectors), dictionary.textons)
    assert np.mean(labels.ravel() != expected) < 0.001
    histogram = compute_texton_histogram(WIDE_IMAGE, features, dictionary)
    assert_allclose(histogram, reference.histograms([labels], [len(dictionary.textons)]))


@pytest.mark.parametrize("patch_size", [3, np.uint8(17)])
def test_patch_features_match_reference(patch_size):
    expected = reference.joint_vectors(WIDE_IMAGE, patch_size=int(patch_size))
    assert_labels_match(make_patch_features(patch_size), expected)


@pytest.mark.parametrize("measure", ["positive_part", "magnitude", "offset", np.square])
def test_fractal_features_match_reference(measure):
    expected = reference.fractal_vectors(IMAGE, max_radius=7, measure=measure)
    actual = [
        make_fractal_features(part, 7, measure).compute(standardise_image(IMAGE)) for part in "DL"
    ]
    assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("name", BANKS)
def test_mr8_features_of_user_bank_match_reference(name):
    bank, function, _ = BANKS[name]
    expected = reference.mr8_vectors(WIDE_IMAGE, pixel_features=function)
    assert_labels_match(make_mr8_features(bank), expected)


@pytest.mark.parametrize("name", BANKS)
def test_fractal_features_of_user_bank_match_reference(name):
    bank, function, _ = BANKS[name]
    _, expected = reference.fractal_vectors(WIDE_IMAGE, max_radius=2, pixel_features=function)
    assert_labels_match(make_fractal_features("L", 2, pixel_features=bank), expected)


@pytest.mark.parametrize("name", BANKS)
def test_user_bank_ignores_masked_pixels(name):
    bank, _, window = BANKS[name]
    features = make_mr8_features(bank)
    dictionary = make_dictionary(features)
    valid_mask = make_irregular_mask(WIDE_IMAGE.shape)
    valid_windows = find_valid_windows(valid_mask, window)
    images = [
        np.ma.array(np.where(valid_mask, WIDE_IMAGE, fill), mask=~valid_mask) for fill in (0, 99)
    ]
    first, second = (
        compute_texton_histogram(image, features, dictionary, codes=True) for image in images
    )
    assert_array_equal(first.data, second.data)
    assert_array_equal(first.mask[0], ~valid_windows)
    vectors = sample_vectors(images[0], features, 10**6, np.random.default_rng(0))
    assert len(vectors) == valid_windows.sum()


@pytest.mark.parametrize(
    ("bank", "message"),
    [
        ("gabor", "must be a function"),
        (PixelFeatures(0, convolve_valid), "window must be an integer"),
        (PixelFeatures(7, convolve_valid), r"window = 7; got \(66, 71, 3\)"),
        (lambda image: image, r"must return shape .* got \(70, 75\)"),
        (lambda image: np.array([image, image]), r"must return shape .* got \(2, 70, 75\)"),
        (lambda image: np.pad(image, 1)[..., None], "must return shape"),
        (lambda image: np.empty((*image.shape, 0)), "must return shape"),
        (lambda image: convolve_same(image) * np.nan, "must return finite values .* got nan"),
        (lambda image: convolve_same(image) * 1e300, "must return finite values"),
        (lambda image: np.ma.masked_less(convolve_same(image), 0), "got masked values"),
        (lambda image: convolve_same(image) * 1j, "must return real numbers"),
    ],
)
def test_invalid_user_bank_is_rejected(bank, message):
    with pytest.raises(ValueError, match=f"pixel_features.*{message}"):
        make_dictionary(make_mr8_features(bank))


def test_subsampling_user_bank_is_rejected():
    features = make_mr8_features(lambda image: image[::2, ::2, None])
    with pytest.raises(ValueError, match="without subsampling"):
        sample_vectors(np.eye(40), features, 10, np.random.default_rng(0))


def test_user_bank_smaller_than_largest_disc_is_rejected():
    features = make_fractal_features("D", pixel_features=convolve_valid)
    with pytest.raises(ValueError, match="at least 11 rows and columns for max_radius=5"):
        sample_vectors(np.eye(14), features, 10, np.random.default_rng(0))


def test_user_bank_with_other_dimension_than_textons_is_rejected():
    dictionary = make_dictionary(make_mr8_features(convolve_valid))
    with pytest.raises(ValueError, match="must return 3 values per pixel"):
        compute_texton_histogram(IMAGE, make_mr8_features(compute_differences), dictionary)


def test_fractal_features_are_picklable():
    features = make_fractal_features("D", 2, np.square, convolve_valid)
    image = standardise_image(IMAGE)
    assert_array_equal(pickle.loads(pickle.dumps(features)).compute(image), features.compute(image))
