"""Execute notebooks with papermill, and collect their results in an output directory."""

import ast
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from textonlib._utils.arrays import check_choice
from textonlib._utils.output import OutputDirectory
from textonlib._utils.parallel import map_parallel
from textonlib.experiments.measurements import (
    TableRegistry,
    describe_parameters,
    get_changed_mask,
    merge_results,
    read_results,
)
from textonlib.experiments.parameters import PARAMETER_NAMES
from textonlib.experiments.reporting.pages import render_index_page, render_notebook_page
from textonlib.experiments.reporting.session import get_table_paths
from textonlib.experiments.reporting.summary import summarise_agreement
from textonlib.experiments.study import Study
from textonlib.experiments.table_registry import (
    check_tables,
    get_required_databases,
    get_table_names,
)
from textonlib.rendering.tables import to_csv

_JSON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}


class _CurrentEnvironmentKernelManager(AsyncKernelManager):
    """Starts this environment's Python, and ignores the kernels that the user has registered."""

    def __init__(self, **options: object) -> None:
        specs = KernelSpecManager(kernel_dirs=[])
        super().__init__(kernel_spec_manager=specs, transport_encryption="auto", **options)

    async def _async_interrupt_kernel(self) -> None:
        if not self.shutting_down:  # An idle kernel would report the interruption as an error.
            await super()._async_interrupt_kernel()


def run_notebooks(
    paths: list[Path],
    data_directory: Path | None,
    output_directory: Path,
    overrides: dict[str, str],
    jobs: int,
    tables: TableRegistry,
) -> Iterator[str]:
    """Execute notebooks with the parameter `overrides`, and yield progress messages."""
    output = OutputDirectory(output_directory)
    study = Study(data_directory)
    table_names = get_table_names(paths, tables)
    common_parameters = {
        "data": data_directory and str(data_directory),
        "out": str(output.directory.resolve()),
        "jobs": jobs,
    }
    parameters = _resolve_parameters(paths, common_parameters, overrides)
    for path, values in parameters.items():
        changes = {name: values[name] for name in PARAMETER_NAMES if name in values}
        names = get_table_names([path], tables)
        if changes and names:
            check_tables(names, Study(data_directory, **changes), tables)
    file_names = ["index.html", "results.csv"]
    file_names += [file_name for name in table_names for file_name in get_table_paths(name)]
    file_names += [f"notebooks/{path.stem}.{kind}" for path in paths for kind in ("ipynb", "html")]
    output.check_writeable(*file_names)
    for name in get_required_databases(paths, tables) if data_directory else ():
        if study.has_images(name):
            yield f"{name}: {study.get_database(name).description}"
        else:
            yield f"{study.load_errors[name]}. Its tables will be stored or recorded ones."

    def execute_notebook(path: Path) -> Path:
        _execute_notebook(path, parameters[path], output)
        return path

    with output.lock_directory():
        try:
            # A notebook that extracts features from images uses all workers itself.
            for path in map_parallel(execute_notebook, paths, 1 if data_directory else jobs):
                _update_results_file(get_table_names([path], tables), output)
                yield path.stem
        finally:
            output.write("index.html", render_index_page(output.directory, tables))
    if table_names:
        results = _read_tables(table_names, output)
        changed_count = get_changed_mask(results).sum()
        if changed_count:
            yield f"{changed_count} cells have no verdict: they use {describe_parameters(results)}"
        summary = summarise_agreement(results)
        if not summary.table.empty:
            yield str(summary)
    yield f"The report is {output.directory / 'index.html'}"


def _read_tables(names: list[str], output: OutputDirectory) -> pd.DataFrame:
    return pd.concat([read_results(output.directory / get_table_paths(name)[0]) for name in names])


def _update_results_file(table_names: list[str], output: OutputDirectory) -> None:
    """Add or replace these tables in ``results.csv``."""
    if table_names:
        new = _read_tables(table_names, output)
        path = output.directory / "results.csv"
        old = read_results(path) if path.exists() else new
        output.write(path.name, to_csv(merge_results(old, new)))


def _parse_value(name: str, text: str, default: object) -> object:
    """Parse a number, list or boolean as JSON. Other values remain text."""
    if not (name in PARAMETER_NAMES or isinstance(default, int | list)):
        return text
    try:
        return json.loads(_JSON_CONSTANTS.get(text, text))
    except ValueError:
        if default is None:  # `Study` validates it.
            return text
        raise ValueError(f"{name} must be like {json.dumps(default)}, not {text}") from None


def _resolve_parameters(
    paths: list[Path], common_parameters: Mapping[str, object], overrides: dict[str, str]
) -> dict[Path, dict[str, Any]]:
    """Return the parameters that each notebook declares, and reject an unknown override."""
    declared = {path: papermill.inspect_notebook(str(path)) for path in paths}
    defaults = {
        name: spec["default"] for specs in declared.values() for name, spec in specs.items()
    }
    values = dict(common_parameters)
    for name, text in overrides.items():
        check_choice("parameter", name, [key for key in defaults if key not in common_parameters])
        values[name] = _parse_value(name, text, ast.literal_eval(defaults[name]))
    return {
        path: {name: values[name] for name in values if name in declared[path]} for path in paths
    }


def _execute_notebook(path: Path, parameters: dict[str, object], output: OutputDirectory) -> None:
    """Execute one notebook. Write the executed copy and its HTML page even if a cell fails."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        executed_path = Path(temporary_directory, path.name)
        try:
            papermill.execute_notebook(
                path,
                executed_path,
                parameters,
                kernel_name="python3",
                kernel_manager_class=_CurrentEnvironmentKernelManager,
                progress_bar=sys.stderr.isatty() and parameters.get("data") is not None,
                request_save_on_cell_execute=False,
            )
        except papermill.PapermillExecutionError as error:
            raise ValueError(f"{path.stem} stopped: {error.evalue}") from None
        finally:
            if executed_path.exists():
                stem = f"notebooks/{path.stem}"
                files: dict[str, str | bytes] = {f"{stem}.ipynb": executed_path.read_bytes()}
                files[f"{stem}.html"] = render_notebook_page(executed_path)
                output.write_all(files)
