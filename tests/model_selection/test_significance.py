import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from textonlib.model_selection.significance import (
    compute_mcnemar_statistic,
    compute_paired_interval,
)
from textonlib.model_selection.splits import Splits

FIRST_SCORES, SECOND_SCORES = np.random.default_rng(0).random((2, 12))


def test_mcnemar_statistic_has_continuity_correction():
    first = [1] * 12 + [0] * 2 + [1] * 5
    second = [0] * 12 + [1] * 7
    assert compute_mcnemar_statistic(first, second) == (10 - 1) ** 2 / 14


def test_mcnemar_statistic_is_zero_for_equal_predictions():
    assert compute_mcnemar_statistic([1, 0], [1, 0]) == 0


def test_paired_interval_equals_student_interval():
    limits = compute_paired_interval(FIRST_SCORES, SECOND_SCORES)[1:]
    assert_allclose(limits, stats.ttest_rel(FIRST_SCORES, SECOND_SCORES).confidence_interval())


def test_paired_interval_widens_for_overlapping_splits():
    train = np.tile(np.arange(60) < 24, (12, 1))
    mean, _, high = compute_paired_interval(FIRST_SCORES, SECOND_SCORES)
    corrected_high = compute_paired_interval(FIRST_SCORES, SECOND_SCORES, Splits(train, ~train))[2]
    assert (corrected_high - mean) / (high - mean) == pytest.approx((1 + 12 * 36 / 24) ** 0.5)


def test_paired_interval_of_one_score_is_nan():
    assert np.isnan(compute_paired_interval([1], [0])[1:]).all()
