import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples import make_smooth_image
from textonlib.applications.evaluation.perturbations import Perturbation

IMAGE = make_smooth_image((60, 90))


def test_right_angle_rotation_is_exact():
    assert_array_equal(Perturbation(90, 0, 0)(IMAGE, 0), np.rot90(IMAGE))


def test_rotation_leaves_no_empty_corner():
    ramp = Perturbation(30, 0, 0)(np.tile(np.arange(90.0), (60, 1)), 0)
    gradient_y, gradient_x = np.gradient(ramp)
    assert_allclose(gradient_y, -0.5, atol=0.1)
    assert_allclose(gradient_x, 0.75**0.5, atol=0.1)


def test_noise_is_relative_to_image_std():
    noise = Perturbation(0, 0, 0.5)(IMAGE, 0) - IMAGE.astype(float)
    assert noise.std() == pytest.approx(0.5 * IMAGE.std(), rel=0.05)


def test_masked_pixels_do_not_affect_result():
    invalid_mask = np.indices(IMAGE.shape)[1] < 30
    perturbation = Perturbation(20, 2, 1)
    dark = perturbation(np.ma.MaskedArray(np.where(invalid_mask, 0, IMAGE), invalid_mask), 0)
    bright = perturbation(np.ma.MaskedArray(np.where(invalid_mask, 255, IMAGE), invalid_mask), 0)
    assert dark.mask.any()
    assert_array_equal(dark.data, bright.data)


@pytest.mark.parametrize(
    ("values", "message"),
    [((np.inf, 0, 0), "rotation must be finite"), ((-1, -2, 0), "blur must not be negative")],
)
def test_invalid_parameter_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        Perturbation(*values)
