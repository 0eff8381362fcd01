"""Find the directory that a relative path in a notebook's parameters refers to.

JupyterLab starts a kernel in the notebook's directory, not in the directory of the user's shell.
"""

import os
from functools import cache
from pathlib import Path


@cache
def _get_candidate_directories() -> list[Path]:
    """Return the kernel's initial directory, the shell's directory, and the repository root."""
    kernel_directory = Path.cwd()
    root = kernel_directory.parent if kernel_directory.name == "notebooks" else kernel_directory
    return [kernel_directory, Path(os.environ.get("PWD", kernel_directory)), root]


def find_base_directory(path: str | Path | None) -> Path:
    """Return the first candidate directory that contains the relative `path`, else the current."""
    if path is not None and not Path(path).expanduser().is_absolute():
        for directory in _get_candidate_directories():
            if (directory / path).exists():
                return directory
    return Path.cwd()


def change_to_base_directory(path: str | Path | None) -> None:
    """Change to ``find_base_directory(path)``. Only a notebook, as an entry point, calls this."""
    os.chdir(find_base_directory(path))
