import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import local_binary_pattern

import textonlib as tl
from tests.samples import make_edge_case_images, make_smooth_image
from tests.textons.cases import IMAGE_KINDS, assert_matches_reference
from textonlib import reference
from textonlib.textons.lbp import METHODS, get_lbp_feature_names


@pytest.mark.parametrize("kind", IMAGE_KINDS)
@pytest.mark.parametrize("shape", [(11, 11), (23, 41), (13, 300)])
def test_lbp_matches_reference(shape, kind):
    assert_matches_reference(
        tl.lbp, reference.lbp_codes, [10, 18, 26], make_edge_case_images(shape)[kind]
    )


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("points", "radius"), [(2, 1), (5, 0.6), (8, 1), (12, 2.5), (31, 4)])
def test_lbp_codes_match_scikit_image(method, points, radius):
    image = np.random.default_rng(0).random((16, 280))
    border = int(np.ceil(radius))
    expected = local_binary_pattern(image, points, radius, method)[border:-border, border:-border]
    actual = tl.lbp(image, points=points, radius=radius, method=method, codes=True)
    assert np.mean(np.abs(actual - expected) > 1e-4) < 1e-3  # scikit-image rounds the coordinates.


@pytest.mark.parametrize("kind", IMAGE_KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_lbp_method_matches_reference_in_named_bins(method, kind):
    image = make_edge_case_images((20, 33))[kind]
    options = {"points": 10, "radius": 1.5, "method": method}
    codes = reference.circle_codes(image.astype(float), **options)
    assert_allclose(tl.lbp(image, codes=True, **options), codes, atol=1e-7)
    if method == "var":
        codes = np.digitize(codes / (image.var() or 1) * (1 + 1e-9), 2.0 ** np.arange(-12, 4))
    bins = [int(name.removeprefix("p10_r1.5_")) for name in get_lbp_feature_names(**options)]
    actual = tl.lbp(image, **options)
    assert_allclose(actual, [np.mean(codes == code) for code in bins])
    assert actual.sum() == pytest.approx(1)


def test_lbp_treats_extreme_plateau_as_ties():
    image = np.zeros((2000, 2000), np.uint8)
    image[:5, :5] = 255
    for points in 7, 10, 24:
        assert tl.lbp(image, points=points, radius=1.7, codes=True)[0, 0] == points


def test_lbp_defaults_to_the_circles_of_guo():
    image = make_smooth_image((30, 30))
    assert_array_equal(tl.lbp(image, points=[8, 16, 24], radius=[1, 3, 5]), tl.lbp(image))


def test_lbp_radius_defaults_to_one():
    image = make_smooth_image((30, 30))
    assert_array_equal(tl.lbp(image, points=8), tl.lbp(image)[:10])


def test_lbp_ror_has_one_bin_per_rotation_class():
    assert len(tl.lbp(make_smooth_image((30, 30)), method="ror")) == 36


def test_lbp_border_is_radius_rounded_up():
    assert tl.lbp(make_smooth_image((7, 7)), radius=2.1, codes=True).shape == (1, 1)


def test_lbp_supports_circle_larger_than_tile():
    image = make_smooth_image((265, 700))
    actual = tl.lbp(image, points=8, radius=130, codes=True)
    assert_array_equal(actual, reference.circle_codes(image, 8, 130))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 0}, "points"),
        ({"points": 8.5}, "points"),
        ({"points": 25, "method": "default"}, "to 24"),
        ({"points": 32, "method": "ror", "codes": True}, "to 31"),
        ({"radius": 0}, "radius"),
        ({"radius": np.nan}, "radius"),
        ({"radius": "1"}, "radius"),
        ({"radius": 10}, "21×21"),
        ({"points": [8, 16], "radius": [1, 2, 3]}, "same length"),
        ({"method": "unifrom"}, "did you mean 'uniform'"),
    ],
)
def test_lbp_rejects_invalid_parameter(options, message):
    with pytest.raises(ValueError, match=message):
        tl.lbp(np.eye(20), **options)
