"""Locations of the package's files, the cache and the datasets."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]
#: Contains ``notebooks`` and ``data``: the package directory in a wheel, otherwise the repository.
ROOT = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent


def get_cache_directory() -> Path:
    """Return the directory of compiled kernels and cached features."""
    return Path(os.environ.get("TEXTONLIB_CACHE") or platformdirs.user_cache_dir("textonlib"))


def get_data_directory() -> Path:
    """Return the default directory of the datasets."""
    return Path(os.environ.get("TEXTONLIB_DATA") or platformdirs.user_data_dir("textonlib"))
