import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import morphology

import textonlib as tl
from tests.morphology.cases import generate_images, generate_masked_inputs, make_masks
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib._kernels import flat_zones

KINDS = ["m", "n", "open", "close"]
#: The last scale exceeds the area of every test image.
SCALES = [1, 2, 5, 13, 160, 10**9]


@pytest.mark.parametrize("connectivity", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_sieve_and_spectrum_match_reference_at_every_scale(kind, connectivity, monkeypatch):
    for image in generate_images([(1, 1), (1, 9), (7, 1), (2, 2), (6, 7)]):
        scales = range(image.size + 2)
        expected = reference.sieve(image, scales, kind, connectivity)
        volumes = np.abs(reference.channels(image, expected)).sum(axis=(1, 2))
        for max_scan_area in 100, 0, 3:  # Border scans only, heaps only, and both.
            monkeypatch.setattr(flat_zones, "_MAX_SCAN_AREA", max_scan_area)
            actual = tl.sieve(image, scales, kind, connectivity)
            assert actual.dtype == image.dtype
            assert_array_equal(actual, expected)
            assert_allclose(tl.pattern_spectrum(image, scales, kind, connectivity), volumes)


@pytest.mark.parametrize(("kind", "connectivity"), [("m", 1), ("n", 2)])
@pytest.mark.parametrize("name", ["sieve", "pattern_spectrum"])
def test_large_zones_match_reference(name, kind, connectivity):
    image = make_smooth_image((24, 31), seed=3) // 8
    scales = [0, 3, 30, 31, 100, 300]
    expected = getattr(reference, name)(image, scales, kind, connectivity)
    assert_array_equal(getattr(tl, name)(image, scales, kind, connectivity), expected)


@pytest.mark.parametrize("connectivity", [1, 2])
def test_sieve_matches_skimage_area_filters(connectivity):
    image = current = make_smooth_image((30, 40))
    for area in range(2, 7):
        current = morphology.area_opening(current, area, connectivity)
        current = morphology.area_closing(current, area, connectivity)
    assert_array_equal(tl.sieve(image, [5], connectivity=connectivity)[0], current)
    opened = morphology.area_opening(image, 201, connectivity)
    assert_array_equal(tl.sieve(image, [200], "open", connectivity)[0], opened)


@pytest.mark.parametrize("kind", KINDS)
def test_sieve_is_idempotent(kind):
    for image in generate_images([(1, 30), (30, 41)]):
        for scale, sieved in zip(SCALES, tl.sieve(image, SCALES, kind), strict=True):
            assert_array_equal(tl.sieve(sieved, [scale], kind)[0], sieved)


@pytest.mark.parametrize("find_extrema", [morphology.local_maxima, morphology.local_minima])
@pytest.mark.parametrize("kind", KINDS)
def test_sieve_creates_no_extrema(kind, find_extrema):
    for image in generate_images([(1, 30), (30, 41)]):
        stages = [image, *tl.sieve(image, SCALES, kind)]
        extrema_masks = [find_extrema(stage, connectivity=1) for stage in stages]
        counts = [morphology.label(mask, connectivity=1).max() for mask in extrema_masks]
        assert counts == sorted(counts, reverse=True)


@pytest.mark.parametrize("kind", KINDS)
def test_sieve_commutes_with_rotation(kind):
    for image in generate_images([(1, 30), (30, 41)]):
        expected = np.rot90(tl.sieve(image, SCALES, kind), 1, (1, 2))
        assert_array_equal(tl.sieve(np.rot90(image), SCALES, kind), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_sieve_beyond_image_area_is_constant(kind):
    for image in generate_images([(1, 30), (30, 41)]):
        sieved = tl.sieve(image, SCALES, kind)[-1]
        assert np.ptp(sieved) == 0
        assert sieved[0, 0] in image


@pytest.mark.parametrize("kind", KINDS)
def test_sieve_granule_area_equals_scale(kind):
    image = make_smooth_image((30, 41), sigma=0.7)
    granules = tl.channels(image, tl.sieve(image, range(1, 13), kind))
    for scale, channel in enumerate(granules, 1):
        zones = morphology.label(np.sign(channel), connectivity=1)
        assert set(np.bincount(zones.ravel())[1:]) == {scale}
    expected_signs = {"open": {0, 1}, "close": {0, -1}}.get(kind, {-1, 0, 1})
    assert set(np.sign(granules).ravel()) == expected_signs


@pytest.mark.parametrize("connectivity", [1, 2])
@pytest.mark.parametrize("name", ["blobs", "speckle"])
@pytest.mark.parametrize("shape", [(24, 31), (4, 6, 31)])
def test_sieve_treats_mask_components_independently(shape, name, connectivity):
    image = make_smooth_image(shape, sigma=1)
    scales = [1, 5, 150, 1000]
    valid_mask = make_masks((24, 31))[name].reshape(shape)
    structure = ndimage.generate_binary_structure(image.ndim, connectivity)
    labels, count = ndimage.label(valid_mask, structure)
    expected = np.zeros((len(scales), *image.shape))
    for component in (labels == index + 1 for index in range(count)):
        isolated = np.where(component, image, image[component].min())
        expected[:, component] = [
            reference.area_opening(isolated, scale, connectivity)[component] for scale in scales
        ]
    for pixels, options in generate_masked_inputs(image, valid_mask):
        actual = tl.sieve(pixels, scales, "open", connectivity, **options)
        assert_array_equal(actual.data, expected)
        assert (actual.mask == ~valid_mask).all()
        volumes = tl.pattern_spectrum(pixels, scales, "open", connectivity, **options)
        assert_array_equal(volumes, [channel.sum() for channel in tl.channels(pixels, actual)])


@pytest.fixture
def fragmented_image():
    """Return a random masked image whose valid pixels form components of many sizes."""
    rng = np.random.default_rng(0)
    image = rng.integers(1, 60, (150, 150)).astype("u1")
    return np.ma.array(image, mask=rng.random(image.shape) >= 0.55)


@pytest.mark.parametrize("kind", KINDS)
def test_sieve_beyond_image_area_flattens_every_mask_component(fragmented_image, kind):
    sieved = tl.sieve(fragmented_image, [10**6], kind).data[0]
    labels, _ = ndimage.label(~fragmented_image.mask)
    for indices in ndimage.value_indices(labels, ignore_value=0).values():
        levels = fragmented_image.data[indices]
        allowed_levels = {"open": [levels.min()], "close": [levels.max()]}.get(kind, levels)
        assert np.ptp(sieved[indices]) == 0
        assert sieved[indices][0] in allowed_levels


def test_sieve_by_heaps_equals_sieve_by_border_scans(fragmented_image, monkeypatch):
    scales = [10, 100, 10**6]
    monkeypatch.setattr(flat_zones, "_MAX_SCAN_AREA", 10**6)
    expected = tl.sieve(fragmented_image, scales).data
    monkeypatch.setattr(flat_zones, "_MAX_SCAN_AREA", 2)
    assert_array_equal(tl.sieve(fragmented_image, scales).data, expected)


def test_sieve_of_signal_matches_reference():
    signal = make_smooth_image((1, 60), sigma=0.7)[0]
    assert_array_equal(tl.sieve(signal, [1, 4]), reference.sieve(signal, [1, 4]))
    assert_array_equal(
        tl.pattern_spectrum(signal, [1, 4]), reference.pattern_spectrum(signal, [1, 4])
    )


@pytest.mark.parametrize("function", [tl.sieve, tl.sieve_1d, tl.pattern_spectrum])
def test_output_follows_order_of_scales(function):
    image = make_smooth_image((20, 20))
    assert_array_equal(function(image, [5, 1, 5]), function(image, [1, 5])[[1, 0, 1]])


def test_pattern_spectrum_is_zero_beyond_image_area():
    assert tl.pattern_spectrum([[0, 3, 3]], [1, 9, 1e30]).tolist() == [0, 6, 0]


@pytest.mark.parametrize("scales", [[], [-1], [1.5], [np.nan], "5"])
def test_sieve_rejects_invalid_scales(scales):
    with pytest.raises(ValueError, match="scales must be"):
        tl.sieve(np.eye(3), scales)


def test_sieve_rejects_invalid_connectivity():
    with pytest.raises(ValueError, match="connectivity must be"):
        tl.sieve(np.eye(3), [1], connectivity=8)


def test_pattern_spectrum_suggests_closest_kind():
    with pytest.raises(ValueError, match="did you mean 'open'"):
        tl.pattern_spectrum(np.eye(3), [1], "opening")


def test_sieve_rejects_large_scale_for_large_image(monkeypatch):
    monkeypatch.setattr(flat_zones, "_MAX_PIXELS_WITH_HEAPS", 300)
    with pytest.raises(ValueError, match="at most 30 for an image of over 300 pixels; got 101"):
        tl.sieve(np.eye(20), [101])
