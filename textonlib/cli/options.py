"""Declare a command, and the options that several commands share."""

import sys
from argparse import ArgumentParser, _SubParsersAction
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

#: The keyword arguments of `ArgumentParser.add_argument`, by option.
_SHARED_OPTIONS: dict[str, dict[str, Any]] = {
    "--channel": {
        "metavar": "NAME",
        "help": "grey, red, green, blue, all, or a band index from 0",
    },
    "--data": {"type": Path, "metavar": "DIR", "help": "the directory of the papers' datasets"},
    "--exclude": {
        "action": "append",
        "default": [],
        "metavar": "GLOB",
        "help": "omit the files or directories that match, such as '*.png'; may be repeated",
    },
    "--groups": {
        "metavar": "SPEC",
        "help": "which images come from one source, such as a specimen: a pattern, a table, "
        "similar or none; default: subdirectories",
    },
    "--ignore": {
        "nargs": "+",
        "action": "extend",
        "default": [],
        "metavar": "CUE",
        "help": "feature groups that the model must not use: colour, tone or direction",
    },
    "--jobs": {"type": int, "default": -1, "metavar": "N", "help": "workers; default: all cores"},
    "--labels": {
        "metavar": "SPEC",
        "help": "a pattern that finds the class in a file name, or a table; default: its directory",
    },
    "--masks": {
        "metavar": "SPEC",
        "help": "each image's mask: a name such as '*_mask.png', where * is the image's stem, "
        "or a directory",
    },
    "--method": {
        "nargs": "+",
        "action": "extend",
        "metavar": "NAME",
        "help": "one or more methods, such as lbp or sieve_oc",
    },
    "--out": {"type": Path, "metavar": "DIR", "help": "the output directory"},
    "--white-level": {
        "type": float,
        "metavar": "VALUE",
        "help": "the value of white in float images; needed to mix them with 8-bit or 16-bit "
        "images",
    },
}


def add_command(
    commands: Commands, run: Callable[..., int | None], name: str = ""
) -> ArgumentParser:
    """Add a command that calls `run` with its arguments. The docstring's first line is its help."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(
        name or run.__name__, help=summary, description=summary, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    return parser


def add_options(parser: ArgumentParser, *options: str) -> None:
    """Add shared options, such as ``"--jobs"``, with their standard defaults."""
    for option in options:
        parser.add_argument(option, **_SHARED_OPTIONS[option])


def add_option(
    parser: ArgumentParser, option: str, default: object, default_help: str = "%(default)s"
) -> None:
    """Add a shared option with the command's own `default`, which `default_help` describes."""
    keywords: dict[str, Any] = _SHARED_OPTIONS[option] | {"default": default}
    keywords["help"] += f"; default: {default_help}"
    parser.add_argument(option, **keywords)


def report_ignored_files(names: Iterable[str]) -> None:
    """Print to stderr each file that was skipped because it is not a supported image."""
    for name in names:
        print(f"Skipped, not an image in a supported format: {name}", file=sys.stderr)
