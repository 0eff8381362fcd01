"""The `Run` object that every notebook creates to show and save its tables and figures."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown

from textonlib._utils.output import OutputDirectory
from textonlib.experiments.measurements import RESULT_COLUMNS, TableRegistry
from textonlib.experiments.parameters import format_parameters
from textonlib.experiments.reporting.comparison_tables import (
    SOURCE_DESCRIPTIONS,
    format_comparison_table,
)
from textonlib.experiments.reporting.contact_sheets import get_contact_sheet
from textonlib.experiments.reporting.working_directory import find_base_directory
from textonlib.experiments.study import Study
from textonlib.experiments.table_registry import TABLES, check_tables, compute_table
from textonlib.experiments.verification import find_changed_rows
from textonlib.model_selection.protocols import SEED
from textonlib.rendering import plots
from textonlib.rendering.tables import CaptionedTable, to_csv, to_latex

_FIGURE_DPI = 150


def get_table_paths(name: str) -> list[str]:
    """Return the paths of a table's CSV and LaTeX files, relative to the output directory."""
    return [f"tables/{name.replace('/', '_')}.{extension}" for extension in ("csv", "tex")]


def show_source(*functions: Callable[..., object]) -> Markdown:
    """Return the source code of `functions`, without the Parameters and Returns sections."""
    code = "\n\n".join(map(inspect.getsource, functions))
    code = re.sub(r'(?s)\n\n +(?:Parameters|Returns)\n +-+\n.*?"""', '"""', code)
    return Markdown(f"```python\n{code}```")


class Run(Study):
    """A `Study` that shows its tables and figures, and saves them if `out` is a directory path.

    Relative `data` and `out` paths are resolved against ``find_base_directory(data)``.
    `tables` is the registry in which table names are looked up. `parameters` are those of `Study`.
    """

    def __init__(
        self,
        data: str | Path | None = None,
        out: str | Path | None = None,
        jobs: int | None = None,
        *,
        tables: TableRegistry = TABLES,
        **parameters: Any,
    ) -> None:
        base_directory = find_base_directory(data)
        data_directory = None if data is None else base_directory / Path(data).expanduser()
        super().__init__(data_directory, jobs, **parameters)
        self.output = (
            None if out is None else OutputDirectory(base_directory / Path(out).expanduser())
        )
        self.tables = tables
        self._results: dict[str, pd.DataFrame] = {}
        plt.rcParams.update(plots.STYLE)

    def check_parameters(self, notebook: str) -> None:
        """Raise ValueError if the tables of `notebook`, such as "07", need unavailable images."""
        names = [name for name, table in self.tables.items() if table.notebook == notebook]
        check_tables(names, self, self.tables)
        if self.get_non_default_parameters():
            print(f"{self._describe_parameters()} The text describes the run with the defaults.")

    def _describe_parameters(self) -> str:
        parameters = format_parameters(self.get_non_default_parameters())
        return parameters and f"Run with {parameters}."

    def get_results(self, *names: str) -> pd.DataFrame:
        """Return tables, such as "guo/7", as rows of ``results.csv``. Each is computed once."""
        for name in names:
            if name not in self._results:
                self._results[name] = compute_table(name, self, self.tables)
        return pd.concat([self._results[name] for name in names], ignore_index=True)

    def show_table(self, name: str) -> CaptionedTable:
        """Return the table `name` with the published values, and a caption with its source."""
        results = self.get_results(name)
        comparison = format_comparison_table(results, self.tables[name].title)
        if self.seed != SEED and results["source"].iloc[0] == "recorded":
            comparison.caption += f" Its splits are from seed {SEED}, not seed {self.seed}."
        if self.output is not None:
            csv_path, latex_path = get_table_paths(name)
            latex = to_latex(comparison.table, comparison.caption, key_count=2)
            self.output.write_all({csv_path: to_csv(results[RESULT_COLUMNS]), latex_path: latex})
        return comparison

    def describe_source(self, name: str) -> str:
        """Return a sentence that states whether results on the database `name` use its images."""
        source = "images" if self.has_images(name) else "stored"
        sentence = f"{SOURCE_DESCRIPTIONS[source]} {self.get_database(name).description}."
        return f"{sentence} {self._describe_parameters()}".rstrip()

    def check_regression(self, *names: str) -> None:
        """Raise ValueError if a regression checksum of these tables differs from the record."""
        for name in names:
            changed_rows = find_changed_rows(name, self.tables)
            if changed_rows:
                raise ValueError(
                    f"{name}: {', '.join(changed_rows)} changed since the data was stored"
                )
        row_count = len({row for name in names for row in self.tables[name].rows})
        print(f"All {row_count} rows' code gives what it gave when the data was stored.")

    def show_figure(self, name: str) -> None:
        """Show the current figure, and save it as ``figures/<name>.png``."""
        if self.get_non_default_parameters():
            plt.gcf().text(0.005, 0.005, self._describe_parameters(), fontsize=7, va="bottom")
        if self.output is not None:
            self.output.write(
                f"figures/{name}.png", plots.encode_figure(plt.gcf(), "png", _FIGURE_DPI)
            )
        plt.show()

    def show_contact_sheet(self, database: str, name: str) -> Image:
        """Return the contact sheet of `database`, and save it as ``figures/<name>.jpg``."""
        jpeg = get_contact_sheet(database, self)
        if self.output is not None:
            self.output.write(f"figures/{name}.jpg", jpeg)
        return Image(jpeg)
