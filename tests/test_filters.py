import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import textonlib as tl
from tests.samples import make_edge_case_images, make_smooth_image
from textonlib import reference

FUNCTIONS = [tl.apply_filter_bank, tl.compute_mr8_responses]
PADDED_MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]


def test_filter_bank_has_zero_mean_and_unit_norm():
    bank = tl.filter_bank()
    assert_allclose(bank.sum(axis=(1, 2)), 0, atol=1e-14)
    assert_allclose(np.abs(bank).sum(axis=(1, 2)), 1)


def test_filter_bank_symmetries():
    bank = tl.filter_bank()
    assert_allclose(bank[:18, ::-1, ::-1], -bank[:18], atol=1e-15)
    assert_allclose(bank[18:, ::-1, ::-1], bank[18:], atol=1e-15)
    assert_allclose(np.rot90(bank[18]), bank[21], atol=1e-15)


def compute_row_maxima(responses):
    return np.array([row.max(axis=0) for row in reference.rows_of_the_bank(responses)])


@pytest.mark.parametrize(
    "shape", [(49, 49), (60, 131), (300, 70), (52, 470), (210, 257), (57, 215)]
)
def test_valid_responses_match_reference(shape):
    image = make_smooth_image(shape)
    expected = reference.filter_responses(image)
    actual = tl.apply_filter_bank(image)
    assert actual.dtype == np.float32
    assert_allclose(actual, expected, atol=3e-6)
    assert_allclose(tl.compute_mr8_responses(image), compute_row_maxima(expected), atol=3e-6)


@pytest.mark.parametrize("name", list(make_edge_case_images((1, 1))))
def test_response_signs_match_reference_on_ties(name):
    image = make_edge_case_images((100, 270))[name]
    expected = reference.filter_responses(image)
    actual = tl.apply_filter_bank(image)
    assert_allclose(actual, expected, atol=3e-6)
    assert_array_equal(np.sign(actual), np.sign(expected))


@pytest.mark.parametrize("mode", PADDED_MODES)
@pytest.mark.parametrize("shape", [(1, 9), (26, 31)])
def test_padded_responses_match_scipy(mode, shape):
    image = make_smooth_image(shape)
    standardised = reference.normalised(image)
    expected = [ndimage.convolve(standardised, kernel, mode=mode) for kernel in tl.filter_bank()]
    assert_allclose(tl.apply_filter_bank(image, mode), expected, atol=3e-6)
    assert_allclose(tl.compute_mr8_responses(image, mode), compute_row_maxima(expected), atol=3e-6)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_rectangular_mask_matches_crop(function):
    image = make_smooth_image((80, 300))
    mask = np.zeros(image.shape, bool)
    mask[10:, :280] = True
    responses = function(image, mask=mask)
    expected = function(image[10:, :280])
    assert responses.count() == expected.size
    assert_allclose(responses[:, 10:, :232].filled(), expected, atol=3e-6)


@pytest.mark.parametrize("mode", PADDED_MODES)
def test_padded_responses_mask_windows_with_nan(mode):
    image = make_smooth_image((60, 70)).astype(float)
    image[3, 5] = np.nan
    responses = tl.compute_mr8_responses(image, mode)
    expected = np.broadcast_to(ndimage.maximum_filter(np.isnan(image), 49, mode=mode), (8, 60, 70))
    assert_array_equal(responses.mask, expected)
    assert_array_equal(np.isnan(responses.data), expected)


@pytest.mark.parametrize("mode", ["valid", "reflect"])
def test_masked_pixels_do_not_affect_responses(mode):
    image = make_smooth_image((70, 70))
    mask = np.indices(image.shape).sum(axis=0) > 12
    expected = tl.apply_filter_bank(image, mode, mask=mask)
    actual = tl.apply_filter_bank(np.ma.MaskedArray(np.where(mask, image, 255), ~mask), mode)
    assert_array_equal(actual.filled(), expected.filled())


@pytest.mark.parametrize("mode", ["valid", "reflect"])
@pytest.mark.parametrize(
    "convert", [Image.fromarray, np.asfortranarray, np.float16, lambda image: image.astype(">i4")]
)
def test_responses_do_not_depend_on_input_type(convert, mode):
    image = make_smooth_image((55, 60))
    expected = tl.apply_filter_bank(image, mode)
    assert_allclose(tl.apply_filter_bank(convert(image), mode), expected, atol=1e-6)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((60, 60), {"mode": "same"}, "unknown mode 'same'"),
        ((48, 60), {}, "at least 49×49"),
        ((0, 60), {"mode": "reflect"}, "at least 1×1"),
        ((60, 60, 3), {}, "2-D array"),
        ((60, 60), {"mask": np.ones((12, 12))}, "mask must be"),
        ((60, 60), {"mask": np.eye(60), "mode": "reflect"}, "no whole square"),
    ],
)
def test_filter_functions_reject_invalid_input(function, shape, options, message):
    with pytest.raises(ValueError, match=message):
        function(np.zeros(shape), **options)
