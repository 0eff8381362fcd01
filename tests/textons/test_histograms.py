from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import textonlib as tl
from tests.samples import make_smooth_image
from tests.textons.cases import make_irregular_mask
from textonlib import reference
from textonlib.descriptors import STATISTICAL_FEATURES
from textonlib.extensions.multiscale import BIN_COUNTS
from textonlib.textons import statistical
from textonlib.textons.nearest import TextonIndex


def concatenate_fractal(image, **options):
    parts = tl.binary_fractal(image, **options)
    return (np.ma if options.get("codes") else np).concatenate(parts)


def fit_statistical_descriptor(pixel_features):
    textons = statistical.sample_vectors(
        make_smooth_image((70, 70)), pixel_features, 20, np.random.default_rng(0)
    )
    return partial(
        statistical.compute_texton_histogram,
        pixel_features=pixel_features,
        dictionary=TextonIndex(textons),
    )


STATELESS_DESCRIPTORS = {
    "lbp": tl.lbp,
    "ror": partial(tl.lbp, method="ror"),
    "var": partial(tl.lbp, method="var"),
    "clbp": tl.clbp,
    "joint": tl.binary_joint,
    "joint_9": partial(tl.binary_joint, patch_size=9),
    "mr8": tl.binary_mr8,
    "fractal": concatenate_fractal,
    "multiscale": tl.multiscale,
}


@pytest.fixture(params=[*STATELESS_DESCRIPTORS, *STATISTICAL_FEATURES])
def describe(request):
    return STATELESS_DESCRIPTORS.get(request.param) or fit_statistical_descriptor(
        STATISTICAL_FEATURES[request.param]
    )


def test_descriptor_ignores_invalid_pixels_in_every_mask_form(describe):
    image = make_smooth_image((75, 300)).astype(float)
    valid_mask = make_irregular_mask(image.shape)
    expected = describe(image, mask=valid_mask)
    with_infinity = np.where(valid_mask, image, np.inf)
    masked_array = np.ma.array(np.where(valid_mask, image, -9e9), mask=~valid_mask)
    assert_array_equal(describe(with_infinity, mask=255 * valid_mask), expected)
    assert_array_equal(describe(np.where(valid_mask, image, np.nan)), expected)
    assert_array_equal(describe(masked_array), expected)
    assert not np.array_equal(describe(image), expected)


def test_descriptor_with_full_mask_equals_unmasked(describe):
    image = make_smooth_image((75, 300)).astype(float)
    assert_array_equal(describe(image, mask=np.ones(image.shape)), describe(image))


def test_descriptor_with_rectangular_mask_equals_crop(describe):
    image = make_smooth_image((100, 600))
    valid_mask = np.zeros((100, 600), bool)
    valid_mask[7:91, 150:290] = True
    actual = describe(image, mask=valid_mask)
    expected = describe(image[7:91, 150:290])
    # A different tiling rounds the responses differently, which can change a few codes.
    assert np.abs(actual - expected).sum() < (0.01 if describe is concatenate_fractal else 0.002)


@pytest.mark.parametrize(
    ("describe", "window", "bin_counts"),
    [
        (tl.binary_joint, 7, [405] * 6),
        (tl.binary_mr8, 49, [1024] * 2),
        (concatenate_fractal, 59, [1024] * 4),
        (tl.multiscale, 1, BIN_COUNTS),
    ],
)
def test_codes_are_masked_at_invalid_windows(describe, window, bin_counts):
    image = make_smooth_image((75, 420))
    valid_mask = make_irregular_mask((75, 420))
    valid_windows = sliding_window_view(valid_mask, (window, window)).all(axis=(2, 3))
    codes = describe(image, mask=valid_mask, codes=True)
    assert (codes.mask == ~valid_windows).all() and not codes.data[:, ~valid_windows].any()
    assert_allclose(
        describe(image, mask=valid_mask),
        reference.histograms(codes.data[:, valid_windows], bin_counts),
    )


@pytest.mark.parametrize(
    "describe", [tl.lbp, tl.clbp, tl.binary_joint, tl.binary_mr8, concatenate_fractal]
)
def test_descriptor_rejects_mask_without_complete_window(describe):
    with pytest.raises(ValueError, match="no whole square"):
        describe(make_smooth_image((90, 90)), mask=np.indices((90, 90))[1] % 6)
