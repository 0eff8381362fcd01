"""Record results and intermediates, and verify that the images still produce them."""

import json
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from textonlib import __version__
from textonlib._utils.arrays import Array
from textonlib._utils.output import write_atomically
from textonlib.experiments import recorded, stored
from textonlib.experiments.agreement import COMPARABLE_VERDICTS
from textonlib.experiments.measurements import TableRegistry, TableSpec, merge_results, read_results
from textonlib.experiments.parameters import format_parameters
from textonlib.experiments.published import KEY_COLUMNS
from textonlib.experiments.rows import compute_regression_checksum, get_intermediate
from textonlib.experiments.study import ROWS, Study
from textonlib.experiments.table_registry import compute_table

#: The permitted change of an entry, by unit. One prediction in one Outex split is 0.0042.
_TOLERANCES = {"percent": 0.05, "fraction": 0.005, "count": 0, "problems": 1}
_TOLERANCES |= {"chi-square": 0.5, "% of pairs": 0.01}
#: The fraction of a stored array that may differ, because rounding can reverse a near tie.
_STORED_TOLERANCE = 0.002
_CHECKSUM_TOLERANCE = 1e-5
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "pillow")


class VerificationResult(NamedTuple):
    """The result of verifying one table."""

    entry_count: int
    regression_count: int
    message: str


def compute_checksums(
    name: str, tables: TableRegistry, jobs: int | None = None
) -> dict[str, float]:
    """Return the regression checksums of a table, which are computed on the demo dataset."""
    table = tables[name]
    if table.rows:
        database = table.databases[0]
        return {
            row: round(compute_regression_checksum(ROWS[database][row], database), 8)
            for row in table.rows
        }
    results = compute_table(name, Study(jobs=jobs, demo=True), tables).dropna(subset="measured")
    results = results[results["unit"] != "seconds"]
    return dict(zip(results["row"] + " | " + results["column"], results["measured"], strict=True))


def find_changed_rows(name: str, tables: TableRegistry) -> list[str]:
    """Return the rows or entries of a table whose checksums differ from the recorded ones."""
    actual = pd.Series(compute_checksums(name, tables), dtype=float)
    expected = pd.Series(recorded.load_provenance()[name]["demo"], dtype=float)
    is_unchanged = (actual - expected).abs() < _CHECKSUM_TOLERANCE
    return list(is_unchanged.index[~is_unchanged])


def _get_load_error(table: TableSpec, study: Study) -> str | None:
    """Return the error message of the first database of `table` that is unavailable."""
    for name in table.databases:
        if not study.has_images(name):
            return study.load_errors[name]
    return None


def _get_intermediates(table: TableSpec, study: Study) -> dict[str, Array]:
    name = table.databases[0]
    return {row: get_intermediate(study, row, name, ROWS[name][row]) for row in table.rows}


def record_tables(names: Sequence[str], study: Study, tables: TableRegistry) -> Iterator[str]:
    """Compute tables from images, write them with their provenance, and yield progress messages."""
    parameters = format_parameters(study.get_non_default_parameters())
    if parameters:
        raise ValueError(f"only the default parameters can be recorded; got {parameters}")
    for name in names:
        load_error = _get_load_error(tables[name], study)
        if load_error:
            raise FileNotFoundError(load_error)
    versions = {"textonlib": __version__, "python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    for name in names:
        table = tables[name]
        start_time = time.perf_counter()
        results = compute_table(name, study, tables)
        seconds = time.perf_counter() - start_time
        comparison = _compare_results(results, recorded.load_recorded_results(name))
        databases = {key: study.get_database(key) for key in table.databases}
        provenance = recorded.load_provenance()
        provenance[name] = {
            "versions": versions,
            "machine": f"{platform.system()} {platform.machine()}",
            "seed": study.seed,
            "data": {key: [data.description, data.fingerprint] for key, data in databases.items()},
            "demo": compute_checksums(name, tables, study.extractor.jobs),
        }
        for row, intermediate in _get_intermediates(table, study).items():
            stored.write_array(table.databases[0], row, intermediate)
        if table.rows:
            stored.write_metadata(databases[table.databases[0]])
        if table.stores_scores:
            stored.write_scores(name, list(results["scores"]))
        path = recorded.DATA_DIRECTORY / "results.csv"
        merged = merge_results(read_results(path), results).drop(columns="parameters")
        text = merged.to_csv(index=False, lineterminator="\n")
        write_atomically(path, text.encode("ascii"))
        text = json.dumps(dict(sorted(provenance.items())), indent=1)
        write_atomically(path.with_name("provenance.json"), f"{text}\n".encode())
        yield f"{name}, in {seconds:.0f} s: {comparison.message}"


def _compare_results(new: pd.DataFrame, old: pd.DataFrame) -> VerificationResult:
    """Compare two versions of a table. Timings are excluded."""
    merged = new.merge(old, "outer", KEY_COLUMNS, suffixes=("", "_old"), indicator=True)
    merged = merged[merged["unit"] != "seconds"]
    if merged.empty:
        return VerificationResult(0, 0, "timings, not checked")
    is_unchanged = merged["_merge"] == "both"
    for column in ("measured", "measured_sd"):
        actual = merged[column]
        expected = merged[f"{column}_old"]
        is_within_tolerance = (actual - expected).abs() <= merged["unit"].map(_TOLERANCES)
        is_unchanged &= is_within_tolerance | (actual.isna() & expected.isna())
    lines = [
        f"\n  DRIFT {entry.row}, {entry.column}: {entry.measured} (sd {entry.measured_sd}), "
        f"recorded {entry.measured_old} (sd {entry.measured_sd_old})"
        for entry in merged[~is_unchanged].itertuples()
    ]
    largest_change = (merged["measured"] - merged["measured_old"]).abs().max()
    summary = f"{len(merged)} cells, largest change {largest_change:g}"
    return VerificationResult(len(merged), len(lines), summary + "".join(lines))


def _compute_changed_fraction(actual: Array, expected: Array) -> float:
    """Return the fraction of elements that differ by more than rounding error."""
    if actual.shape != expected.shape:
        return 1.0
    return float(np.mean(~np.isclose(actual, expected, rtol=1e-5, atol=1e-7)))


def _verify_table(name: str, study: Study, tables: TableRegistry) -> VerificationResult:
    table = tables[name]
    load_error = _get_load_error(table, study)
    if load_error:
        return VerificationResult(0, 0, f"not checked: {load_error}")
    results = compute_table(name, study, tables)
    mismatches = []
    for key, (_, expected) in recorded.load_provenance()[name]["data"].items():
        database = study.get_database(key)
        if database.fingerprint != expected:
            mismatches.append(
                f"{database.description} has fingerprint {database.fingerprint}, not {expected}"
            )
    if mismatches:
        verdicts = results["verdict"]
        counts = ", ".join(
            f"{count} {verdict}" for verdict, count in verdicts.value_counts().items()
        )
        message = f"other data ({'; '.join(mismatches)}); against the paper: {counts}"
        return VerificationResult(int(verdicts.isin(COMPARABLE_VERDICTS).sum()), 0, message)

    entry_count, regression_count, message = _compare_results(
        results, recorded.load_recorded_results(name)
    )
    changed_fractions = {
        row: _compute_changed_fraction(intermediate, stored.read_array(table.databases[0], row))
        for row, intermediate in _get_intermediates(table, study).items()
    }
    if table.stores_scores and (results["unit"] != "seconds").all():
        fractions = map(_compute_changed_fraction, results["scores"], stored.read_scores(name))
        changed_fractions["scores"] = max(fractions)
    if changed_fractions:
        message += f"; stored data, {max(changed_fractions.values()):.2%} changed"
    for row, fraction in changed_fractions.items():
        if fraction > _STORED_TOLERANCE:
            regression_count += 1
            message += f"\n  DRIFT stored {row}: {fraction:.2%} of its entries differ"
    return VerificationResult(entry_count, regression_count, message)


def verify_tables(
    names: Sequence[str], data_directory: Path, jobs: int | None, tables: TableRegistry
) -> Iterator[tuple[str, VerificationResult]]:
    """Recompute tables with an empty cache, and compare each with its recorded version."""
    with tempfile.TemporaryDirectory(prefix="textonlib-") as cache_directory:
        study = Study(data_directory, jobs, Path(cache_directory))
        for name in names:
            yield name, _verify_table(name, study, tables)
