import numpy as np
import pytest
from numpy.testing import assert_allclose

import textonlib as tl
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib._kernels.standardisation import standardise_image
from textonlib.extensions.multiscale import BIN_COUNTS, HALO, iterate_code_maps


def stack_code_maps(image, get_threshold):
    maps = dict(iterate_code_maps(image, None, get_threshold))
    return np.array([maps[index] for index in range(len(BIN_COUNTS))])


@pytest.mark.parametrize("shape", [(8, 9), (40, 67)])
def test_multiscale_matches_reference(shape):
    image = make_smooth_image(shape, sigma=0.8) + np.random.default_rng(0).random(shape)
    codes = tl.multiscale(image, codes=True)
    assert np.mean(codes != reference.multiscale_codes(image)) < 0.005
    assert_allclose(tl.multiscale(image), reference.histograms(codes, [200] * 4 + [576] * 3))


@pytest.mark.parametrize("shape", [(8, 9), (40, 67)])
def test_multiscale_is_invariant_to_quarter_rotation(shape):
    image = make_smooth_image(shape, sigma=0.8) + np.random.default_rng(0).random(shape)
    assert np.abs(tl.multiscale(np.rot90(image)) - tl.multiscale(image)).sum() < 0.1


def test_code_maps_depend_only_on_pixels_within_halo():
    image = standardise_image(make_smooth_image((40, 120)), np.float32)
    modified = np.hstack([image[:, :60], 1e15 * image[:, 60:]])
    before = stack_code_maps(image, lambda octave, sums: 0.3)
    after = stack_code_maps(modified, lambda octave, sums: 0.3)
    assert np.any(before != after, axis=(0, 1)).argmax() == 60 - HALO


def test_multiscale_mask_boundary_has_less_bias_than_zero_fill():
    y, x = np.indices((120, 120))
    valid_mask = abs(y - 60) + abs(x - 60) < 45

    def describe_region(pixels):
        maps = stack_code_maps(pixels, lambda octave, sums: sums[valid_mask].mean() / 8)
        return reference.histograms(maps[:, valid_mask], BIN_COUNTS)

    errors = []
    for seed in range(12):
        image = make_smooth_image(valid_mask.shape, seed)
        pixels = ((image - image[valid_mask].mean()) / image[valid_mask].std()).astype(np.float32)
        expected = describe_region(pixels)
        zero_filled = describe_region(pixels * valid_mask)
        errors.append([tl.multiscale(image, mask=valid_mask) - expected, zero_filled - expected])
    bias, zero_fill_bias = np.abs(np.mean(errors, axis=0)).sum(axis=1) / (2 * len(BIN_COUNTS))
    assert bias < min(0.04, zero_fill_bias)
