"""Table definitions, table entries, and the format of ``results.csv``."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from textonlib._utils.arrays import Array
from textonlib.datasets import Database
from textonlib.experiments.agreement import classify_agreement, get_basis
from textonlib.experiments.published import KEY_COLUMNS, load_published_values
from textonlib.model_selection.predictions import SplitPredictions

_VALUE_COLUMNS = ["measured", "measured_sd", "published", "published_sd"]
_REQUIRED_COLUMNS = [*KEY_COLUMNS, "database", *_VALUE_COLUMNS, "unit", "verdict"]
RESULT_COLUMNS = [*_REQUIRED_COLUMNS, "gap", "basis", "quoted", "source", "parameters"]
_DECIMALS = 6
#: Computed from the images, recomputed from stored intermediates, or read from ``results.csv``.
Source = Literal["images", "stored", "recorded"]


class Measurement(NamedTuple):
    """One measured table entry."""

    row: str
    column: str
    database: Database
    value: float
    sd: float = np.nan
    unit: str = "percent"
    #: In an extra table: the key of the published entry to compare with, or a published value.
    reference: tuple[str, ...] | float | None = None
    #: The samples whose mean is `value`. They are paired across the entries of one column.
    scores: Array | None = None
    #: The non-default parameters that `value` depends on, from `format_parameters`.
    parameters: str = ""


class RowSpec(NamedTuple):
    """The definition of a row."""

    method: str  #: A key of `textonlib.descriptors.DESCRIPTORS`.
    preprocess: Callable[[Database], Database] | None = None
    #: The number of classes that the dictionary is learned from. The default is all.
    dictionary_class_count: int | None = None
    parameters: Mapping[str, Any] = MappingProxyType({})  #: Passed to the descriptor.


class TableSpec(NamedTuple):
    """The definition of a table."""

    notebook: str  #: The number of the notebook that shows the table.
    title: str
    databases: Sequence[str]
    #: Called as ``measure(context, databases[0], rows)``, or ``measure(context)`` without `rows`.
    measure: Callable[..., Iterable[Measurement]]
    #: The rows whose stored intermediates are sufficient to recompute the table.
    rows: Sequence[str] = ()
    #: Whether to store each entry's scores, because a claim needs them and there are no `rows`.
    stores_scores: bool = False
    #: The descriptors that the parameters of `Study` apply to. An entry depends on those named by
    #: its row or column, or else on all. The default is `rows`; without either, the table is fixed.
    descriptors: Mapping[str, RowSpec] | None = None
    uses_splits: bool = True  #: Whether the entries depend on the train/test splits.


#: Table definitions by name, such as "guo/7".
TableRegistry = Mapping[str, TableSpec]


def measure_accuracies(
    row: str, predictions: SplitPredictions, database: Database
) -> Iterator[Measurement]:
    """Yield the mean and sd of the accuracy, in percent, over the splits of each column."""
    for column in predictions.protocol:
        scores = 100 * predictions.scores(column)
        sd = scores.std(ddof=1) if len(scores) > 1 else np.nan
        yield Measurement(row, column, database, scores.mean(), sd, scores=scores)


def _compare_with_published(table: str, entry: Measurement) -> dict[str, object]:
    """Return one row of ``results.csv`` without its source, and with the entry's scores."""
    key = (*table.split("/"), entry.row, entry.column)
    reference = entry.reference or key
    expected = reference if isinstance(reference, float) else np.nan
    expected_sd = np.nan
    note = ""
    if isinstance(reference, tuple) and reference in load_published_values().index:
        expected, expected_sd, note = load_published_values().loc[
            reference, ["value", "sd", "note"]
        ]
    measured = round(float(entry.value), _DECIMALS)
    comparable = entry.database.comparable and not entry.parameters
    return dict(zip(KEY_COLUMNS, key, strict=True)) | {
        "database": entry.database.description,
        "measured": measured,
        "measured_sd": round(float(entry.sd), _DECIMALS),
        "published": expected,
        "published_sd": expected_sd,
        "unit": entry.unit,
        "verdict": classify_agreement(measured, expected, expected_sd, entry.unit, comparable),
        "gap": round(measured - expected, _DECIMALS),
        "basis": None if np.isnan(expected) else get_basis(table, entry.row, entry.column),
        "quoted": str(note).startswith("quoted"),
        "parameters": entry.parameters,
        "scores": entry.scores,
    }


def build_results_frame(table: str, entries: Iterable[Measurement], source: Source) -> pd.DataFrame:
    """Return the `entries` of `table` with the `RESULT_COLUMNS` and a "scores" column."""
    records = [_compare_with_published(table, entry) for entry in entries]
    return pd.DataFrame(records, columns=[*RESULT_COLUMNS, "scores"]).assign(source=source)


def read_results(path: Path) -> pd.DataFrame:
    """Read ``results.csv``, or the CSV file of one table. Older files lack the last columns."""
    results = pd.read_csv(path, dtype=dict.fromkeys(KEY_COLUMNS, str), encoding="utf-8-sig")
    if list(results.columns[: len(_REQUIRED_COLUMNS)]) != _REQUIRED_COLUMNS:
        raise ValueError(
            f"{path} is not a results file: its columns must be {', '.join(RESULT_COLUMNS)}; "
            f"got {', '.join(results.columns)}"
        )
    defaults = {"source": "images", "quoted": False, "parameters": ""}
    return results.reindex(columns=RESULT_COLUMNS).astype({"parameters": object}).fillna(defaults)


def get_table_keys(results: pd.DataFrame) -> pd.Series:
    """Return the table name of each result, such as "guo/7"."""
    return results["paper"] + "/" + results["table"]


def get_changed_mask(results: pd.DataFrame) -> pd.Series:
    """Return whether each result was computed with non-default parameters."""
    return results["parameters"] != ""


def describe_parameters(results: pd.DataFrame) -> str:
    """Return the distinct non-default parameters of `results`, or "" if there are none."""
    changes = results["parameters"][get_changed_mask(results)]
    return "; ".join(dict.fromkeys(item for text in changes for item in text.split("; ")))


def pivot_table(results: pd.DataFrame, table: str) -> pd.DataFrame:
    """Return the measured values of `table`, with its own rows and columns in their order."""
    entries = results[get_table_keys(results) == table]
    pivoted = entries.pivot(index="row", columns="column", values="measured")
    ordered = pivoted.loc[entries["row"].unique(), entries["column"].unique()]
    return ordered.rename_axis(index=None, columns=None)


def merge_results(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Return the tables of `new`, and the tables of `old` that are not in `new`."""
    retained = old[~get_table_keys(old).isin(get_table_keys(new))]
    merged = pd.concat([retained, new[RESULT_COLUMNS]]) if len(retained) else new[RESULT_COLUMNS]
    return merged.sort_values(["paper", "table"], kind="stable").reset_index(drop=True)
