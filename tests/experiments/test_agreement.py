import numpy as np
import pytest

from textonlib.experiments.agreement import classify_agreement


@pytest.mark.parametrize(
    ("measured", "published_sd", "expected"),
    [(91, 1.1, "close"), (91, 0.9, "differs"), (94.2, 4.7, "differs"), (91, np.nan, "differs")],
)
def test_close_requires_both_point_and_sd_limits(measured, published_sd, expected):
    assert classify_agreement(measured, 90, published_sd, "percent", True) == expected
