import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import morphology

import textonlib as tl
from tests.morphology.cases import generate_images
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib._kernels import flat_zones

VOLUME = make_smooth_image((9, 10, 11), sigma=0.8)
COLOUR_IMAGE = make_smooth_image((12, 14, 3), sigma=0.8)
SCALES = [1, 5, 40]


@pytest.mark.parametrize("connectivity", [1, 2, 3])
@pytest.mark.parametrize("kind", ["m", "n", "open", "close"])
def test_sieve_and_spectrum_of_volume_match_reference(kind, connectivity, monkeypatch):
    for volume in generate_images([(1, 1, 1), (5, 1, 1), (1, 3, 4), (3, 4, 3)]):
        scales = range(volume.size + 2)
        expected = reference.sieve(volume, scales, kind, connectivity)
        spectrum = np.abs(reference.channels(volume, expected)).sum(axis=(1, 2, 3))
        for max_scan_area in 100, 0, 3:  # Border scans only, heaps only, and both.
            monkeypatch.setattr(flat_zones, "_MAX_SCAN_AREA", max_scan_area)
            arguments = (volume, scales, kind, connectivity)
            assert_array_equal(tl.sieve(*arguments, channel_axis=None), expected, strict=True)
            assert_allclose(tl.pattern_spectrum(*arguments, channel_axis=None), spectrum)


@pytest.mark.parametrize("connectivity", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "area_filter"), [("open", morphology.area_opening), ("close", morphology.area_closing)]
)
def test_sieve_of_volume_matches_skimage(kind, area_filter, connectivity):
    scales = [1, 30, 31, 100, 700]
    expected = [area_filter(VOLUME, scale + 1, connectivity) for scale in scales]
    assert_array_equal(tl.sieve(VOLUME, scales, kind, np.int64(connectivity)), expected)


def test_sieve_of_volume_commutes_with_transposition():
    expected = tl.sieve(VOLUME, SCALES).transpose(0, 3, 2, 1)
    assert_array_equal(tl.sieve(VOLUME.T, SCALES), expected)


def test_sieve_of_signal_accepts_connectivity_2():
    signal = VOLUME.ravel()
    assert_array_equal(tl.sieve(signal, SCALES, connectivity=2), tl.sieve(signal, SCALES))


def test_channels_and_moments_of_volume_match_reference():
    sieved = tl.sieve(VOLUME, SCALES)
    assert_array_equal(tl.channels(VOLUME, sieved), reference.channels(VOLUME, sieved))
    assert_allclose(tl.channel_moments(VOLUME, sieved), reference.channel_moments(VOLUME, sieved))
    regions = np.indices(VOLUME.shape)[0] // 5
    masks = [regions == 0, regions == 1]
    expected = [reference.channel_moments(VOLUME[mask], sieved[:, mask]) for mask in masks]
    assert_allclose(tl.channel_moments(VOLUME, sieved, regions), expected)


@pytest.mark.parametrize("channel_axis", [0, 1, -1, np.int64(-2)])
@pytest.mark.parametrize("shape", [(30,), (8, 9), (4, 5, 3)])
def test_channel_axis_processes_channels_independently(shape, channel_axis):
    greys = [make_smooth_image(shape, seed, 0.8) // 8 for seed in range(2)]
    stacks = [reference.sieve(grey, [1, 4]) for grey in greys]
    image = np.stack(greys, channel_axis)
    sieved = tl.sieve(image, [1, 4], channel_axis=channel_axis)
    assert_array_equal(sieved, np.stack(stacks, channel_axis % image.ndim + 1), strict=True)
    assert_array_equal(tl.channels(image, sieved), reference.channels(image, sieved))
    spectra = [reference.pattern_spectrum(grey, [1, 4]) for grey in greys]
    assert_array_equal(tl.pattern_spectrum(image, [1, 4], channel_axis=channel_axis).T, spectra)
    moments = np.stack(list(map(reference.channel_moments, greys, stacks)), 1)
    assert_allclose(tl.channel_moments(image, sieved, channel_axis=channel_axis), moments)


def test_mask_applies_to_every_channel():
    valid_mask = COLOUR_IMAGE[..., 0] > 100
    actual = tl.sieve(COLOUR_IMAGE, SCALES, mask=valid_mask, channel_axis=-1)
    for index in range(3):
        expected = tl.sieve(COLOUR_IMAGE[..., index], SCALES, mask=valid_mask)
        assert actual[..., index].tolist() == expected.tolist()


def test_masked_value_applies_to_its_own_channel():
    image = np.ma.array(COLOUR_IMAGE)
    image[2, 3, 1] = np.ma.masked
    assert np.argwhere(tl.sieve(image, [5], channel_axis=-1).mask).tolist() == [[0, 2, 3, 1]]


def test_sieve_reads_rgb_pillow_image_as_grey():
    expected = tl.sieve(tl.to_grey(COLOUR_IMAGE), SCALES)
    assert_array_equal(tl.sieve(Image.fromarray(COLOUR_IMAGE), SCALES), expected)


@pytest.mark.parametrize("function", [tl.sieve, tl.pattern_spectrum, tl.channel_moments])
@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((6, 6, 1)), {}, "channel_axis must be given"),
        (np.ones((6, 6, 4)), {}, "channel_axis must be given"),
        (COLOUR_IMAGE, {"channel_axis": 3}, "channel_axis must be None or an axis"),
        (COLOUR_IMAGE, {"channel_axis": True}, "channel_axis must be None or an axis"),
        (Image.fromarray(COLOUR_IMAGE), {"channel_axis": -1}, "Pillow image"),
        (np.ones(6), {"channel_axis": 0}, "1 to 3 axes"),
        (np.ones((6, 6, 6, 6)), {}, "1 to 3 axes"),
        (np.ones((6, 6, 0)), {"channel_axis": -1}, "non-empty"),
        (VOLUME, {"mask": VOLUME.T}, "mask must have the image's shape"),
        (np.broadcast_to(np.uint8(0), (2000,) * 3), {}, "250,000,000 voxels"),
    ],
)
def test_invalid_layout_raises(function, image, options, message):
    with pytest.raises(ValueError, match=message):
        function(image, [1], **options)


@pytest.mark.parametrize(("image", "connectivity"), [(VOLUME, 4), (VOLUME, 0), (VOLUME[0], 3)])
def test_sieve_rejects_connectivity_outside_dimensions(image, connectivity):
    with pytest.raises(ValueError, match=f"connectivity must be an integer from 1 to {image.ndim}"):
        tl.sieve(image, [1], connectivity=connectivity)


def test_sieve_1d_rejects_volume():
    with pytest.raises(ValueError, match="2-D array"):
        tl.sieve_1d(VOLUME, [1])
