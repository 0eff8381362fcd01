"""The commands that list, add and download the papers' datasets."""

from argparse import SUPPRESS
from pathlib import Path

from textonlib.cli.options import Commands, add_command, add_option, add_options

#: A report names at most this many files of each kind.
_MAX_NAME_COUNT = 8


def add_commands(commands: Commands) -> None:
    """Add the command ``data`` and its actions."""
    summary = "List, add or download the papers' datasets."
    parser = commands.add_parser("data", help=summary, description=summary, allow_abbrev=False)
    add_options(parser, "--data")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    list_parser = add_command(actions, run_list, "list")
    add_parser = add_command(actions, run_add, "add")
    fetch_parser = add_command(actions, run_fetch, "fetch")
    for action_parser in list_parser, fetch_parser:
        action_parser.add_argument("names", nargs="*", metavar="DATABASE", help="default: all")
    help_text = "an archive, a git clone or a directory, in any layout"
    add_parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help=help_text)
    help_text = "download the copies that produced the recorded results, not the official archives"
    fetch_parser.add_argument("--recorded", action="store_true", help=help_text)
    for action_parser in list_parser, add_parser, fetch_parser:  # --data may follow the action too.
        add_option(action_parser, "--data", SUPPRESS, "$TEXTONLIB_DATA or the user's directory")


def run_list(names: list[str], data: Path | None) -> None:
    """Describe each installed dataset, and report whether it produced the recorded results."""
    _print_status(_resolve_names(names), _resolve_directory(data), [])


def run_add(paths: list[Path], data: Path | None) -> None:
    """Find the datasets in archives, git clones or directories, and install them."""
    from textonlib.datasets import DATABASES, install

    directory = _resolve_directory(data)
    reports, errors = install.install_databases([path.expanduser() for path in paths], directory)
    for report in reports:
        counts = f"{report.added_count} files added, {report.existing_count} already present"
        print(f"{report.directory}: {counts}")
        _print_names("different, and not replaced", report.differing)
        _print_names("unreadable, and omitted", report.corrupt)
        _print_names("incomplete, and omitted", report.incomplete)
        if not (directory / report.directory).exists() and (report.corrupt or report.incomplete):
            errors.append(OSError(f"too few usable files of {report.directory} were found"))
    found = {report.directory for report in reports}
    names = [name for name, spec in DATABASES.items() if found.intersection(spec.directories)]
    _print_status(names, directory, errors)


def run_fetch(names: list[str], data: Path | None, recorded: bool) -> None:
    """Download datasets from their official URLs, or else from the pinned copies."""
    from textonlib.datasets.download import fetch_databases

    names = _resolve_names(names)
    directory = _resolve_directory(data)
    _print_status(names, directory, fetch_databases(names, directory, official=not recorded))


def _resolve_directory(data: Path | None) -> Path:
    from textonlib._utils.paths import get_data_directory

    directory = (data or get_data_directory()).expanduser()
    if directory.is_file():
        raise NotADirectoryError(f"--data must be a directory; {directory} is a file")
    return directory


def _resolve_names(names: list[str]) -> list[str]:
    from textonlib._utils.arrays import check_choice
    from textonlib.datasets import DATABASES

    for name in names:
        check_choice("database", name, DATABASES)
    return names or list(DATABASES)


def _print_names(title: str, names: list[str]) -> None:
    if names:
        suffix = f" and {len(names) - _MAX_NAME_COUNT} more" if len(names) > _MAX_NAME_COUNT else ""
        print(f"  {title}: {', '.join(names[:_MAX_NAME_COUNT])}{suffix}")


def _print_status(names: list[str], directory: Path, errors: list[OSError]) -> None:
    """Describe the installed copy of each dataset; then raise `errors`, if any, as one OSError."""
    from textonlib.datasets import install, load_database

    if names:
        print(f"In {directory}:")
    for name in names:
        try:
            dataset = load_database(name, directory)
            is_recorded = dataset.fingerprint in install.load_recorded_fingerprints(name)
        except (OSError, ValueError) as error:
            print(f"  {name}: {error}")
            continue
        summary = f"{dataset.description}, {len(dataset.images)} images. {dataset.note}"
        print(f"  {name}: {summary.rstrip()}")
        relation = "the same pixels as" if is_recorded else "NOT the pixels of"
        print(
            f"    {relation} the recorded results (fingerprint {dataset.fingerprint})", flush=True
        )
    if errors:
        raise OSError("; ".join(map(str, errors)))
