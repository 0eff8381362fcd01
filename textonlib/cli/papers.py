"""The commands that reproduce, verify and record the papers' tables."""

from pathlib import Path

from textonlib.cli.options import Commands, add_command, add_option, add_options


def add_commands(commands: Commands) -> None:
    """Declare the ``reproduce``, ``verify`` and ``record`` commands."""
    reproduce_parser = add_command(commands, run_reproduce, "reproduce")
    verify_parser = add_command(commands, run_verify, "verify")
    record_parser = add_command(commands, run_record, "record")
    for parser in (reproduce_parser, verify_parser, record_parser):
        help_text = "a number or name, such as 07 or kth_tips; default: all"
        parser.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help=help_text)
        add_options(parser, "--data", "--jobs")
    add_option(reproduce_parser, "--out", Path("results"))
    help_text = "first download the databases that are missing"
    reproduce_parser.add_argument("--download", action="store_true", help=help_text)
    reproduce_parser.add_argument(
        "--parameter",
        "-p",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook's parameter",
    )


def run_reproduce(
    notebooks: list[str],
    data: Path | None,
    out: Path,
    download: bool,
    parameter: list[list[str]],
    jobs: int,
) -> None:
    """Run the notebooks, and write their tables, their figures and a report."""
    from textonlib._utils.paths import get_data_directory
    from textonlib.applications.studies.registry import ALL_TABLES
    from textonlib.datasets.download import fetch_databases
    from textonlib.experiments.context import find_databases
    from textonlib.experiments.reporting.runner import run_notebooks
    from textonlib.experiments.table_registry import find_notebooks, get_required_databases

    paths = find_notebooks(notebooks)
    directory = (data or get_data_directory()).expanduser().resolve()
    if download:
        errors = fetch_databases(get_required_databases(paths, ALL_TABLES), directory)
        if errors:
            raise OSError("; ".join(map(str, errors)))
    data_directory = directory if data is not None or find_databases(directory) else None
    for message in run_notebooks(paths, data_directory, out, dict(parameter), jobs, ALL_TABLES):
        print(message, flush=True)


def run_verify(notebooks: list[str], data: Path | None, jobs: int) -> int:
    """Recompute from the images, and compare with the recorded results and the stored data.

    Return 1 if a result has changed.
    """
    from textonlib._utils.paths import get_data_directory
    from textonlib.applications.studies.registry import ALL_TABLES
    from textonlib.experiments.table_registry import find_notebooks, get_table_names
    from textonlib.experiments.verification import verify_tables

    names = get_table_names(find_notebooks(notebooks), ALL_TABLES)
    entry_count = 0
    regression_count = 0
    for name, result in verify_tables(names, data or get_data_directory(), jobs, ALL_TABLES):
        print(f"{name}: {result.message}", flush=True)
        entry_count += result.entry_count
        regression_count += result.regression_count
    if not entry_count:
        raise ValueError("nothing could be checked: that needs real data and a recorded table")
    print(f"{entry_count} cells checked, {regression_count} drifted")
    return int(regression_count > 0)


def run_record(notebooks: list[str], data: Path | None, jobs: int) -> None:
    """Rewrite the recorded results and the stored data."""
    from textonlib._utils.paths import get_data_directory
    from textonlib.applications.studies.registry import ALL_TABLES
    from textonlib.experiments.reporting.contact_sheets import record_contact_sheets
    from textonlib.experiments.study import Study
    from textonlib.experiments.table_registry import find_notebooks, get_table_names
    from textonlib.experiments.verification import record_tables

    paths = find_notebooks(notebooks)
    study = Study(data or get_data_directory(), jobs)
    for message in record_tables(get_table_names(paths, ALL_TABLES), study, ALL_TABLES):
        print(message, flush=True)
    if any(path.stem.endswith("databases") for path in paths):
        record_contact_sheets(study)
