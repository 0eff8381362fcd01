import numpy as np
import pandas as pd
import pytest

from textonlib.experiments.claims import Claim, evaluate_claim

CLAIM = Claim("a beats b", [(("guo/7", "a", None), ("guo/7", "b", None))])


def make_results(differences, published_difference):
    """Return rows "a" and "b". Their scores have sd 5, and their paired differences have sd 1."""
    scores = np.random.default_rng(0).normal(80, 5, 400)
    noise = np.resize([1, -1], 400)
    rows = []
    for column, difference in enumerate(differences):
        higher_scores = scores + noise + difference
        rows.append(("guo", "7", "a", str(column), "percent", published_difference, higher_scores))
        rows.append(("guo", "7", "b", str(column), "percent", 0, scores))
    columns = ["paper", "table", "row", "column", "unit", "published", "scores"]
    return pd.DataFrame(rows, columns=columns).assign(parameters="")


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([0.2, 3], "holds"),
        ([0.05, 3], "inconclusive"),
        ([-0.05, 3], "inconclusive"),
        ([-0.2, 3], "does not hold"),
    ],
)
def test_evaluate_claim_uses_paired_intervals(differences, expected):
    assert evaluate_claim(CLAIM, make_results(differences, 1))[:2] == (expected, "holds")


def test_claim_is_not_evaluated_with_changed_parameters():
    results = make_results([3], 1).assign(parameters=["patch_size=5", ""])
    assert evaluate_claim(CLAIM, results)[:2] == ("not evaluated", "not evaluated")


def test_substitute_dataset_cannot_refute_claim():
    claim = CLAIM._replace(substitute="other photographs")
    assert evaluate_claim(claim, make_results([-3], -1))[:2] == ("inconclusive", "does not hold")


def test_substitute_dataset_can_confirm_claim_without_published_values():
    claim = CLAIM._replace(substitute="other photographs")
    assert evaluate_claim(claim, make_results([3], np.nan))[:2] == ("holds", "not tabled")
