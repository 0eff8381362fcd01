from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import textonlib as tl
from tests.morphology.cases import generate_masked_inputs, make_masks
from tests.samples import make_smooth_image
from textonlib.morphology.features import CASCADES, READINGS, cascade_moments, get_moment_names
from textonlib.morphology.scales import SCALES

IMAGE = make_smooth_image((40, 50), sigma=1)
parametrize_descriptors = pytest.mark.parametrize(
    "describe",
    [partial(cascade_moments, cascades=cascades) for cascades in CASCADES.values()],
    ids=CASCADES,
)


def compute_row_moments(rows):
    return np.column_stack([rows.mean(axis=1), rows.std(axis=1), stats.skew(rows, axis=1)])


@pytest.mark.parametrize("reading", READINGS)
def test_cascade_moments_follows_reading(reading):
    channels = tl.channels(IMAGE, tl.sieve(IMAGE, SCALES)).reshape(5, -1) / IMAGE.std()
    magnitude = compute_row_moments(np.abs(channels))
    signed = compute_row_moments(channels)
    expected = {
        "magnitude": magnitude,
        "signed": signed,
        "absolute": np.abs(signed),
        "absolute_skewness": np.c_[magnitude[:, :2], np.abs(signed[:, 2])],
    }
    actual = cascade_moments(IMAGE, cascades=CASCADES["sieve_2d"], reading=reading)
    assert_allclose(actual, expected[reading].ravel())


def test_gla_is_equal_at_90_and_minus_90_degrees():
    features = cascade_moments(IMAGE, cascades=CASCADES["gla"])
    assert_array_equal(features[60:75], features[75:])


def test_gds_is_zero_for_one_pixel_square():
    features = cascade_moments(IMAGE, cascades=CASCADES["gds"])
    zero_names = np.array(get_moment_names(CASCADES["gds"]))[features == 0]
    assert len(zero_names) == 6
    assert all("square_1" in name for name in zero_names)


@pytest.mark.parametrize("gain", [1e-300, 3, 1e300])
def test_cascade_moments_is_invariant_to_gain_and_offset(gain):
    describe = partial(cascade_moments, cascades=CASCADES["sieve_oc"])
    assert_allclose(describe((IMAGE - 7.0) * gain), describe(IMAGE))


@parametrize_descriptors
def test_cascade_moments_ignores_invalid_pixels(describe):
    for valid_mask in make_masks(IMAGE.shape).values():
        first, *rest = (
            describe(image, **options)
            for image, options in generate_masked_inputs(IMAGE, valid_mask)
        )
        assert_allclose(rest, [first] * 3)


@parametrize_descriptors
def test_cascade_moments_with_rectangular_mask_equals_crop(describe):
    valid_mask = np.zeros(IMAGE.shape, bool)
    regions = np.indices(IMAGE.shape)[1] // 25
    valid_mask[3:30, 7:45] = True
    assert_allclose(describe(IMAGE, mask=valid_mask), describe(IMAGE[3:30, 7:45]))
    expected = describe(IMAGE[3:30, 7:45], regions[3:30, 7:45])
    assert_allclose(describe(IMAGE, regions, mask=valid_mask), expected)


@parametrize_descriptors
def test_cascade_moments_has_small_bias_at_mask_edge(describe):
    image = make_smooth_image((150, 170), sigma=1)
    for valid_mask in make_masks(image.shape).values():
        unmasked = describe(image, valid_mask)
        assert np.abs(describe(image, mask=valid_mask) - unmasked).sum() < 0.05 * unmasked.sum()
