"""The ``textonlib`` command.

Each module declares its commands in ``add_commands``, and defers slow imports until they run.
"""

import argparse
import atexit
import gc
import io
import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from textonlib import __version__
from textonlib.cli import cache, classification, data, evaluate, papers, segmentation


class _Parser(argparse.ArgumentParser):
    """Reports an error in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Handle SIGTERM as Ctrl-C, so that workers stop and temporary files are removed."""

    def raise_interrupt(signal_number: int, frame: object) -> NoReturn:
        raise KeyboardInterrupt(signal_number)

    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():  # Only it may set a handler.
            previous_handler = signal.signal(signal.SIGTERM, raise_interrupt)
            cleanup.callback(signal.signal, signal.SIGTERM, previous_handler)
        yield


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows pipes use a legacy code page.
    parser: argparse.ArgumentParser = _Parser(
        prog="textonlib", description="Texture classification by textons and sieves."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in papers, data, evaluate, classification, segmentation, cache:
        module.add_commands(commands)
    options = vars(parser.parse_args(arguments))
    if options.get("jobs") == 0:
        parser.error("--jobs must be at least 1, or -1 for all cores; got 0")
    name = options.pop("command")
    atexit.register(gc.freeze)  # Garbage collection at exit would add half a second.
    # Decoder warnings would duplicate the error for a corrupt or oversized file.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").disabled = True
    try:
        with _interrupt_on_sigterm():
            return options.pop("run")(**options) or 0
    except (OSError, ValueError, ImportError, MemoryError) as error:
        lines = str(error).splitlines() or [type(error).__name__]
        print(f"textonlib {name}:", *lines, file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"textonlib {name}: interrupted; completed work is cached", file=sys.stderr)
        return 128 + (signal.SIGTERM if interrupt.args == (signal.SIGTERM,) else signal.SIGINT)
