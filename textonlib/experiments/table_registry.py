"""The registry of the papers' tables, and the notebooks that show them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from textonlib._utils.arrays import check_choice
from textonlib._utils.paths import ROOT
from textonlib.datasets import DATABASES, Database
from textonlib.experiments import guo, interpretations, southam, stored
from textonlib.experiments.context import ExperimentContext
from textonlib.experiments.measurements import (
    Measurement,
    RowSpec,
    TableRegistry,
    TableSpec,
    build_results_frame,
)
from textonlib.experiments.parameters import format_parameters
from textonlib.experiments.recorded import load_recorded_results
from textonlib.experiments.study import ROWS

TABLES = guo.TABLES | southam.TABLES | interpretations.TABLES
#: The databases whose images a notebook shows without computing a table.
_DISPLAYED_DATABASES = {"01": (*guo.GUO_DATABASES, "outex", "scenes"), "15": ("scenes",)}


def _get_descriptors(table: TableSpec) -> Mapping[str, RowSpec]:
    if table.descriptors is not None:
        return table.descriptors
    return {row: ROWS[table.databases[0]][row] for row in table.rows}


def _get_changes(
    context: ExperimentContext, table: TableSpec, database: Database, labels: Iterable[str] = ()
) -> dict[str, Any]:
    """Return the non-default parameters of the entry with these row and column `labels`, or all."""
    descriptors = _get_descriptors(table)
    specs = [descriptors[label] for label in labels if label in descriptors]
    changes = context.get_split_changes(database) if table.uses_splits else {}
    for spec in specs or descriptors.values():
        changes |= context.get_row_changes(spec, database)
    return changes


def check_tables(names: Iterable[str], context: ExperimentContext, tables: TableRegistry) -> None:
    """Raise ValueError if a table cannot be computed with the parameters of `context`."""
    parameters = context.get_non_default_parameters()
    for name in names if parameters else ():
        table = tables[name]
        if not table.rows and table.descriptors is None:
            raise ValueError(
                f"table {name} takes no parameters; got {format_parameters(parameters)}"
            )
        changes: dict[str, Any] = {}
        # No parameter changes the official splits of "outex_rotated", which has no stored metadata.
        for database_name in filter(ROWS.__contains__, table.databases):
            changes |= _get_changes(context, table, context.get_database(database_name))
        # Stored intermediates serve any seed. A recorded table keeps its own, and says so.
        changes.pop("seed", None)
        if table.rows:
            changes.pop("train", None)
        context.require_images(table.databases, changes, f"table {name}")


def compute_table(name: str, context: ExperimentContext, tables: TableRegistry) -> pd.DataFrame:
    """Return a table's results from images, else stored intermediates, else ``results.csv``."""
    check_choice("table", name, tables)
    check_tables([name], context, tables)
    table = tables[name]
    has_images = all(context.has_images(database) for database in table.databases)
    if not (has_images or table.rows):
        scores = stored.read_scores(name) if table.stores_scores else None
        return load_recorded_results(name).assign(scores=scores)

    def add_parameters(entry: Measurement) -> Measurement:
        changes = _get_changes(context, table, entry.database, (entry.row, entry.column))
        return entry._replace(parameters=format_parameters(changes))

    arguments = (table.databases[0], table.rows) if table.rows else ()
    entries = map(add_parameters, table.measure(context, *arguments))
    return build_results_frame(name, entries, "images" if has_images else "stored")


def find_notebooks(names: list[str]) -> list[Path]:
    """Return the sorted notebooks with these numbers or names, or all if `names` is empty."""
    paths = {path.stem: path for path in sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))}
    aliases = {alias: stem for stem in paths for alias in (stem[:2], str(int(stem[:2])), stem[3:])}
    stems = [aliases.get(name, Path(name).stem) for name in names]
    for stem in stems:
        check_choice("notebook", stem, paths)
    return [path for stem, path in paths.items() if stem in stems or not names]


def get_table_names(notebooks: list[Path], tables: TableRegistry) -> list[str]:
    """Return the names of the tables that `notebooks` show."""
    numbers = [path.stem[:2] for path in notebooks]
    return [name for name, table in tables.items() if table.notebook in numbers]


def get_required_databases(notebooks: list[Path], tables: TableRegistry) -> list[str]:
    """Return the names of the databases that `notebooks` read when they are available."""
    names = [name for key in get_table_names(notebooks, tables) for name in tables[key].databases]
    names += [name for path in notebooks for name in _DISPLAYED_DATABASES.get(path.stem[:2], ())]
    return [name for name in DATABASES if name in names]
