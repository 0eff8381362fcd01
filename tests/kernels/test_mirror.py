import numpy as np
from numpy.testing import assert_array_equal

from tests.samples import make_smooth_image
from textonlib._kernels.mirror import reflect_across_mask


def test_reflect_across_rectangle_equals_symmetric_padding():
    crop = make_smooth_image((20, 25))
    valid_mask = np.pad(np.ones(crop.shape, bool), 9)
    assert_array_equal(
        reflect_across_mask(np.pad(crop, 9), valid_mask), np.pad(crop, 9, "symmetric")
    )


def test_reflect_across_thin_mask_uses_only_valid_pixels():
    valid_mask = np.eye(30, dtype=bool)
    assert reflect_across_mask(np.where(valid_mask, 1.0, 0.0), valid_mask).all()
