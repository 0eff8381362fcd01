import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.samples import make_smooth_image
from textonlib import reference
from textonlib.textons.power_law import fit_power_law


@pytest.mark.parametrize("shape", [(11, 11), (30, 75), (200, 20)])
def test_fit_power_law_matches_reference(shape):
    measure = np.maximum(make_smooth_image(shape, sigma=3) - np.float32(128), 0)
    assert_allclose(fit_power_law(measure, 5), reference.power_law(measure), atol=1e-4)
