"""Format results like the papers' tables, with each published row below our row."""

from itertools import islice

import numpy as np
import pandas as pd

from textonlib._utils.arrays import Array
from textonlib.datasets import Database
from textonlib.experiments.measurements import describe_parameters, get_changed_mask
from textonlib.experiments.stored import get_short_name
from textonlib.model_selection.predictions import SplitPredictions, find_top_confusions
from textonlib.rendering.tables import CaptionedTable

SOURCE_DESCRIPTIONS = {
    "images": "Computed from the images of",
    "stored": "Recomputed from stored intermediates of",
    "recorded": "Only recorded, from a run on",
}
_VERDICT_SYMBOLS = {"matches": " ✓", "close": " ≈", "differs": " ✗"}
_DECIMALS = {"fraction": 3, "count": 0, "problems": 0}


def _format_value(value: float, sd: float, unit: str, sign: str = "") -> str:
    if np.isnan(value):
        return "–"
    if unit == "seconds":
        decimals = 2 if value < 0.1 else 0
        return f"{1000 * value:,.{decimals}f} ms"
    decimals = _DECIMALS.get(unit, 2)
    return f"{value:{sign}z.{decimals}f}" + ("" if np.isnan(sd) else f" ± {sd:.{decimals}f}")


def format_comparison_table(results: pd.DataFrame, title: str) -> CaptionedTable:
    """Format the `results` of one table. Differences from the paper are in parentheses."""
    has_published = results["published"].notna().any()
    rows = []
    for name, entries in results.groupby("row", sort=False):
        measured_row = {"": name, " ": "ours"} if has_published else {"": name}
        published_row = {"": "", " ": "quoted" if entries["quoted"].any() else "paper"}
        for entry in entries.itertuples():
            text = _format_value(entry.measured, entry.measured_sd, entry.unit)
            if not np.isnan(entry.gap) and entry.unit not in ("seconds", "count"):
                difference = _format_value(entry.gap, np.nan, entry.unit, "+")
                text += f" ({difference}{_VERDICT_SYMBOLS.get(entry.verdict, '')})"
            measured_row[entry.column] = f"{text} *" if entry.parameters else text
            published_row[entry.column] = _format_value(
                entry.published, entry.published_sd, entry.unit
            )
        rows.append(measured_row)
        if entries["published"].notna().any():
            rows.append(published_row)
    source = SOURCE_DESCRIPTIONS[results["source"].iloc[0]]
    caption = f"{title}. {source} {', '.join(results['database'].unique())}."
    if has_published and not results["verdict"].isin(list(_VERDICT_SYMBOLS)).any():
        caption += " Not comparable with the paper cell by cell."
    if get_changed_mask(results).any():
        caption += f" * Non-default parameters, so no verdict: {describe_parameters(results)}."
    return CaptionedTable(pd.DataFrame(rows), caption)


def find_hardest_images(
    predictions: SplitPredictions, column: str, database: Database, count: int = 5
) -> pd.DataFrame:
    """Return the `count` most often misclassified images, with their most frequent prediction."""
    rows = [
        (get_short_name(database.names[index]), database.classes[label], 100 * errors / tests)
        for index, label, errors, tests in islice(predictions.iterate_misclassified(column), count)
    ]
    return pd.DataFrame(rows, columns=["image", "most often taken for", "wrong, % of splits"])


def tabulate_confusions(confusion: Array, classes: tuple[str, ...], count: int = 5) -> pd.DataFrame:
    """Return the `count` most frequent confusions, as percentages of the true class."""
    rows = find_top_confusions(confusion, classes, count)
    return pd.DataFrame(rows, columns=["class", "taken for", "%"])
