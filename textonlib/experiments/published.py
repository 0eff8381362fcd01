"""The values published in the two papers."""

from functools import cache

import pandas as pd

from textonlib._utils.paths import ROOT
from textonlib.datasets import DATABASES, Database

KEY_COLUMNS = ["paper", "table", "row", "column"]
#: The paper, table and citation of each database's published accuracies.
_ACCURACY_TABLES = {
    "curet": ("guo", "2", "Guo et al., Table 2"),
    "uiuc": ("guo", "5", "Guo et al., Table 5"),
    "kth_tips": ("guo", "7", "Guo et al., Table 7"),
    "outex": ("southam", "1-left", "Southam and Harvey, Table 1"),
}


@cache
def load_published_values() -> pd.DataFrame:
    """Return every published table entry, indexed by `KEY_COLUMNS`."""
    path = ROOT / "data" / "published.csv"
    return pd.read_csv(path, dtype=dict.fromkeys(KEY_COLUMNS, str)).set_index(KEY_COLUMNS)


def get_published_rows(database: Database, columns: list[str]) -> tuple[str, pd.DataFrame]:
    """Return a citation, and the accuracies in percent published for `database` in `columns`."""
    entries = load_published_values().reset_index()
    if database.status in ("demo", "own") or database.name not in _ACCURACY_TABLES:
        return "", entries[:0]
    paper, table, citation = _ACCURACY_TABLES[database.name]
    entries = entries[(entries["paper"] == paper) & (entries["table"] == table)]
    entries.loc[entries["unit"] == "fraction", ["value", "sd"]] *= 100
    citation += f", on the whole and unaltered {DATABASES[database.name].title}"
    return citation, entries[entries["column"].isin(columns)]
