"""Load the recorded results, which were computed from the real databases."""

import json
from typing import Any

import pandas as pd

from textonlib._utils.paths import ROOT
from textonlib.experiments.measurements import get_table_keys, read_results

DATA_DIRECTORY = ROOT / "data"


def load_recorded_results(table: str | None = None) -> pd.DataFrame:
    """Return the recorded results of one `table`, such as "guo/7", or of all tables."""
    results = read_results(DATA_DIRECTORY / "results.csv").assign(source="recorded")
    return results if table is None else results[get_table_keys(results) == table]


def load_provenance() -> dict[str, Any]:
    """Return the versions, seed, databases and regression checksums of each recorded table."""
    return dict(json.loads((DATA_DIRECTORY / "provenance.json").read_text("utf-8")))
