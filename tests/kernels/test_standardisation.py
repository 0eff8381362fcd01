import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples import make_smooth_image
from tests.textons.cases import make_irregular_mask
from textonlib import reference
from textonlib._kernels.standardisation import (
    quantise_grey_levels,
    restore_integer_levels,
    standardise_image,
)

IMAGE = make_smooth_image((40, 50))
VALID_MASK = make_irregular_mask(IMAGE.shape)


@pytest.mark.parametrize("shape", [(1, 3), (9, 11), (70, 130)])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u8", "f4", "f8"])
def test_standardise_image_returns_z_scores(shape, dtype):
    levels = np.random.default_rng(0).integers(0, 120, shape)
    expected = (levels - levels.mean()) / levels.std()
    assert_allclose(standardise_image(levels.astype(dtype)), expected, atol=1e-13)
    for scale in 1e-300, 1e300:
        assert_allclose(standardise_image(levels.T * scale), expected.T, atol=1e-13)
    assert not standardise_image(np.full(shape, 7, dtype)).any()


def test_standardise_image_ignores_invalid_pixels():
    actual = standardise_image(np.where(VALID_MASK, IMAGE, 1e9), valid_mask=VALID_MASK)
    assert_allclose(actual[VALID_MASK], reference.normalised(IMAGE[VALID_MASK]), atol=1e-13)
    assert not actual[~VALID_MASK].any()


def test_quantise_grey_levels_ignores_invalid_pixels():
    levels = quantise_grey_levels(IMAGE, VALID_MASK)
    assert_allclose([levels[VALID_MASK].mean(), levels[VALID_MASK].std()], [128, 20], atol=0.1)
    assert (levels[~VALID_MASK] == 128).all()


def test_restore_integer_levels_ignores_invalid_pixels():
    rounded = np.where(VALID_MASK, IMAGE / 255, np.pi).astype(np.float32)
    expected = IMAGE[VALID_MASK] - IMAGE[VALID_MASK].min()
    assert_array_equal(restore_integer_levels(rounded, VALID_MASK)[VALID_MASK], expected)
