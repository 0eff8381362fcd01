"""Summarise the agreement with each paper, for the README, the overview and the report."""

import matplotlib.pyplot as plt
import pandas as pd

from textonlib.experiments.agreement import CLOSE_POINTS, COMPARABLE_VERDICTS, PERCENTAGE_POINT
from textonlib.experiments.measurements import get_table_keys
from textonlib.rendering import plots
from textonlib.rendering.tables import CaptionedTable

LEGEND = (
    "An accuracy matches (✓) within 0.5 points, is close (≈) within both 1.5 points and one "
    "published sd, and otherwise differs (✗). A McNemar count matches within one standard error, "
    "and is close within two."
)
_DPI = 90


def _group_comparable_results(results: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split the comparable results into categories that are counted separately."""
    results = results[results["verdict"].isin(COMPARABLE_VERDICTS)]
    tables = get_table_keys(results)
    is_guo = results["paper"] == "guo"
    is_mean = results["column"] == "mean"
    is_quoted = results["quoted"].astype(bool)
    return {
        "Guo, computed by the authors": results[is_guo & ~is_quoted],
        "Guo, quoted from others": results[is_guo & is_quoted],
        "the same, under Guo's reading": results[tables == "extra/unquoted"],
        "Southam, means": results[(tables == "southam/1-left") & is_mean],
        "Southam, best and worst of 100": results[(tables == "southam/1-left") & ~is_mean],
        "Southam, McNemar counts": results[tables == "southam/1-right"],
    }


def summarise_agreement(results: pd.DataFrame) -> CaptionedTable:
    """Count the comparable results by category, basis and verdict."""
    rows = []
    for category, entries in _group_comparable_results(results).items():
        for basis, verdicts in entries.groupby("basis")["verdict"]:
            counts = [int((verdicts == verdict).sum()) for verdict in COMPARABLE_VERDICTS]
            rows.append([category, basis, *counts])
    table = pd.DataFrame(rows, columns=["cells", "basis", *COMPARABLE_VERDICTS])
    return CaptionedTable(table, "Comparable cells")


def render_agreement_plot(results: pd.DataFrame) -> bytes:
    """Return a PNG of the difference between each result and its published accuracy."""
    with plt.rc_context(plots.STYLE):
        figure = plots.plot_agreement(results)
        plt.close(figure)
        return plots.encode_figure(figure, "png", _DPI)


def build_findings(results: pd.DataFrame) -> list[tuple[str, str]]:
    """Return each finding as a headline and its detail. `results` holds all the papers' tables."""
    categories = _group_comparable_results(results)
    computed = categories["Guo, computed by the authors"]
    guo = pd.concat([computed, categories["Guo, quoted from others"]])
    means = categories["Southam, means"]
    is_fractal = computed["row"].str.contains("Fractal")
    close_count = (guo["gap"].abs() <= CLOSE_POINTS).sum()
    close_mean_count = (means["gap"].abs() <= PERCENTAGE_POINT["fraction"]).sum()
    verdicts = results[results["paper"] != "extra"]["verdict"]
    incomparable_count = (~verdicts.isin(COMPARABLE_VERDICTS)).sum()
    return [
        (
            "Guo's LBP, MR8 and Joint rows reproduce.",
            f"{(computed[~is_fractal]['verdict'] == 'matches').sum()} of the {(~is_fractal).sum()} "
            "comparable cells that the authors computed for them are within half a point. "
            f"Over all {len(guo)} comparable cells, {close_count} are within 1.5 points.",
        ),
        (
            "Guo's fractal rows are not reproduced.",
            f"They are up to {computed[is_fractal]['gap'].abs().max():.1f} points out. The paper "
            "takes the logarithm of a sum of signed responses without saying how, and no reading "
            "that we tried fits both D and L on all three databases.",
        ),
        (
            "Southam's Outex means reproduce.",
            f"{close_mean_count} of {len(means)} are within 0.01, once features "
            "are standardised and skewness is taken otherwise than the text says.",
        ),
        (
            "Few cells are strictly held out.",
            "We chose most readings with the published numbers in view, so agreement shows that a "
            f"reading exists, not that it was the authors'. Another {incomparable_count} cells "
            "cannot be compared: they are timings or feature counts, or need data that we could "
            "not get.",
        ),
    ]
