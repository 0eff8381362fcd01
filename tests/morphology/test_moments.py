import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib import reference

IMAGE = make_smooth_image((21, 30))
REGIONS = np.indices(IMAGE.shape)[1] // 10 - 1


@pytest.fixture(scope="module")
def stack():
    return tl.sieve(IMAGE, [2, 13])


def test_channels_of_uint8_do_not_overflow():
    image = np.array([[0, 255]], "u1")
    sieved = np.array([[[255, 0]], [[5, 5]]], "u1")
    assert tl.channels(image, sieved).tolist() == [[[-255, 255]], [[250, -5]]]


def test_channel_moments_matches_reference(stack):
    assert_allclose(tl.channel_moments(IMAGE, stack), reference.channel_moments(IMAGE, stack))


def test_channel_moments_of_regions_matches_reference(stack):
    masks = [REGIONS == 0, REGIONS == 1]
    expected = [reference.channel_moments(IMAGE[mask], stack[:, mask]) for mask in masks]
    assert_allclose(tl.channel_moments(IMAGE, stack, REGIONS), expected)
    assert_allclose(tl.channel_moments(IMAGE, stack, masks[1]), expected[1])


def test_channel_moments_of_zero_channel_are_zero():
    assert_array_equal(tl.channel_moments(IMAGE, IMAGE[None]), [[0, 0, 0]])


@pytest.mark.parametrize("valid_mask", [IMAGE > 128, IMAGE >= 0])
def test_channel_moments_accepts_every_mask_form(stack, valid_mask):
    expected = reference.channel_moments(IMAGE[valid_mask], stack[:, valid_mask])
    assert_allclose(tl.channel_moments(IMAGE, stack, 255 * valid_mask.astype("u1")), expected)
    assert_allclose(tl.channel_moments(IMAGE, stack, mask=valid_mask.astype(int)), expected)
    assert_allclose(tl.channel_moments(np.where(valid_mask, IMAGE, np.nan), stack), expected)
    assert_allclose(tl.channel_moments(IMAGE, np.ma.array(stack, mask=[~valid_mask] * 2)), expected)


def test_channel_moments_intersects_regions_with_mask(stack):
    actual = tl.channel_moments(IMAGE, stack, REGIONS, mask=IMAGE > 128)
    assert_array_equal(actual, tl.channel_moments(IMAGE, stack, np.where(IMAGE > 128, REGIONS, -1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": 2 * REGIONS}, "region 1 has no pixels"),
        ({"regions": 2**40 * REGIONS}, "region 1 has no pixels"),
        ({"regions": REGIONS - 9}, "region 0 has no pixels"),
        ({"regions": REGIONS, "mask": REGIONS < 1}, "region 1 has no pixels"),
        ({"regions": REGIONS > 5}, "region has no pixels"),
        ({"regions": REGIONS / 2}, "booleans or integers"),
    ],
)
def test_channel_moments_rejects_invalid_regions(stack, options, message):
    with pytest.raises(ValueError, match=message):
        tl.channel_moments(IMAGE, stack, **options)


def test_channel_moments_reads_rgb_pillow_image_as_grey():
    pixels = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    grey = tl.to_grey(pixels)
    sieved = tl.sieve(grey, [1, 3])
    expected = tl.channel_moments(grey, sieved)
    assert np.array_equal(tl.channel_moments(Image.fromarray(pixels), sieved), expected)
