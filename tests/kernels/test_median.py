import numpy as np
import pytest
from numpy.testing import assert_array_equal

from textonlib._kernels.median import mark_upper_half


@pytest.mark.parametrize("size", [1, 2, 31, 64, 5001, 70_001, 83_000])
@pytest.mark.parametrize("distribution", ["normal", "cauchy", "ties", "constant", "biased_sample"])
def test_mark_upper_half_matches_numpy_median(size, distribution):
    rng = np.random.default_rng(size)
    normal = rng.normal(size=size)
    is_sampled = np.arange(size) % (int(2 * size ** (1 / 3)) | 1) == 0
    values = {
        "normal": normal,
        "cauchy": rng.standard_cauchy(size),
        "ties": np.rint(normal),
        "constant": 0 * normal,
        "biased_sample": normal + 9 * is_sampled,
    }[distribution].astype(np.float32)
    patterns = np.ones(size, np.uint8)
    mark_upper_half(values, patterns, 4)
    assert_array_equal(patterns, 1 + 4 * (values >= np.median(values.astype(float))))
