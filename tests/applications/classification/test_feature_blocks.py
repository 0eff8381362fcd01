from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples import make_edge_case_images, make_smooth_image
from textonlib.applications.classification import feature_blocks
from textonlib.applications.classification.feature_blocks import (
    COLUMNS,
    FEATURE_BLOCKS,
    FIXED_POINT_ONE,
    get_areas,
)
from textonlib.applications.common import colour, gradients
from textonlib.applications.common.intensity import IntensityScale
from textonlib.io import LUMA, load_image

compute_features = partial(
    feature_blocks.compute_features, intensity_scale=IntensityScale(white=1.0)
)
COLOUR_IMAGE = np.dstack([make_smooth_image((60, 70), seed) for seed in range(3)])
NOISE = np.random.default_rng(0).standard_normal((30, 300)).astype(np.float32)
Y, X = np.indices((60, 70))
INVALID_MASKS = {
    "disc": np.hypot(Y - 30, X - 30) > 22,
    "strip": abs(Y - 50) > 4,
    "speckle": np.random.default_rng(0).random((60, 70)) > 0.15,
}


def apply_mask(image, invalid_mask):
    return np.ma.array(image, mask=np.dstack([invalid_mask] * 3))


@pytest.mark.parametrize("invalid_mask", INVALID_MASKS.values(), ids=INVALID_MASKS)
def test_masked_values_do_not_affect_features(invalid_mask):
    fills = (
        np.where(invalid_mask[..., None], fill, COLOUR_IMAGE / 255) for fill in (-9999, np.nan)
    )
    first = compute_features(apply_mask(next(fills), invalid_mask))
    assert_array_equal(first, compute_features(load_image(next(fills), "all")))
    assert_array_equal(first, compute_features(apply_mask(COLOUR_IMAGE / 255, invalid_mask)))
    assert get_areas(first[None]) == pytest.approx((~invalid_mask).sum(), rel=0.001)


def test_rectangular_mask_equals_crop():
    assert_array_equal(
        compute_features(apply_mask(COLOUR_IMAGE, (Y < 9) | (X > 40))),
        compute_features(COLOUR_IMAGE[9:, :41]),
    )


def test_compute_features_rejects_too_few_pixels():
    with pytest.raises(ValueError, match="leaves 420 pixels"):
        compute_features(apply_mask(COLOUR_IMAGE, Y > 5))
    with pytest.raises(ValueError, match="at least 24×24"):
        compute_features(COLOUR_IMAGE[:23])


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda image: image * 0.5, {"tone"}),
        (lambda image: np.rot90(image), {"direction"}),
        (lambda image: 0.5 * (image + (image @ LUMA)[..., None]), {"colour"}),
    ],
)
def test_transform_changes_only_its_feature_group(transform, expected):
    image = np.dstack([make_smooth_image((64, 64), seed, (1, 2)) for seed in range(3)]) / 255
    differences = (
        np.abs(compute_features(image) - compute_features(transform(image))) / FIXED_POINT_ONE
    )
    assert {
        block.group
        for name, block in FEATURE_BLOCKS.items()
        if differences[COLUMNS[name]].max() > 0.05
    } == expected


@pytest.mark.parametrize("gain", [1e-30, 1, 1e200])
def test_degenerate_images_have_valid_features_at_any_gain(gain):
    for name, image in make_edge_case_images((24, 300)).items():
        bands = np.dstack([image, 0 * image, image[::-1]]).astype(float)
        with np.errstate(invalid="raise", over="raise", divide="raise"):
            features = compute_features(bands * gain) / FIXED_POINT_ONE
        expected = compute_features(bands) / FIXED_POINT_ONE
        for block in "hues", "tones":  # The square roots of a normalised histogram.
            assert np.linalg.norm(features[COLUMNS[block]]) == pytest.approx(1, abs=0.01), name
        assert np.abs(features[COLUMNS["moments"]]).max() < 20, name
        for block in "hues", "moments":
            assert_allclose(
                features[COLUMNS[block]], expected[COLUMNS[block]], 0, 0.02, err_msg=name
            )


def compute_reference_derivatives(image):
    """Return the complex gradient, the Laplacian and the Hessian's complex anisotropic part."""
    padded = np.pad(image, 1, "edge").astype(float)
    gradient = padded[1:-1, 2:] - padded[1:-1, :-2] + 1j * (padded[2:, 1:-1] - padded[:-2, 1:-1])
    dxx = np.diff(padded, 2, axis=1)[1:-1]
    dyy = np.diff(padded, 2, axis=0)[:, 1:-1]
    cross = padded[2:, 2:] + padded[:-2, :-2] - padded[2:, :-2] - padded[:-2, 2:]
    return gradient, dxx + dyy, dxx - dyy + 0.5j * cross


def test_gradient_moments_equal_reference():
    valid_mask = NOISE > -1
    gradient, laplacian, anisotropy = (x[valid_mask] for x in compute_reference_derivatives(NOISE))
    magnitudes = np.abs([gradient, laplacian, anisotropy])
    means, moments = gradients.compute_gradient_moments(NOISE, valid_mask)
    assert_allclose(means, magnitudes.mean(axis=1) + 1e-3, rtol=1e-5)
    assert_allclose(moments[3:6], np.log((magnitudes**2).mean(axis=1) / means**2 + 0.05), rtol=1e-4)
    assert moments[7] == pytest.approx(np.arcsinh((laplacian**3).mean() / means[1] ** 3))
    edge = gradient**2 / abs(gradient)
    line = anisotropy * np.sign(laplacian)
    coherence = np.abs(np.mean([edge, edge**2 / abs(edge), line, line**2 / abs(line)], axis=1))
    assert_allclose(moments[8:], coherence / means[[0, 0, 2, 2]], rtol=1e-3)


def test_direction_codes_equal_reference():
    gradient, laplacian, anisotropy = compute_reference_derivatives(NOISE)
    edge = gradient**2 / abs(gradient)
    line = anisotropy * np.sign(laplacian)
    angles = np.rint(np.angle([edge, line]) * 4 / np.pi) % 8
    magnitudes = np.digitize([abs(edge) / 2, abs(line) / 3], [0.6, 1.5])
    edge_codes, line_codes = gradients.compute_direction_codes(NOISE, 2, 3)
    assert_array_equal(edge_codes, 3 * angles[0] + magnitudes[0])
    assert_array_equal(line_codes, 6 * angles[1] + 2 * magnitudes[1] + (laplacian > 0))


def test_histograms_interpolate_between_bins():
    assert_allclose(colour.compute_luminance_histogram(np.array([2.25 / 31]))[2:4], [0.75, 0.25])
    assert_allclose(np.sort(colour.compute_chromaticity_histogram(np.zeros((2, 5))))[-4:], 0.25)
