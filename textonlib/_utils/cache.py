"""Disk cache for compiled kernels and features. A cache failure never stops a run."""

import hashlib
import logging
import os
import pickle
import re
import shutil
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar, cast

from textonlib._utils.output import write_atomically
from textonlib._utils.paths import PACKAGE

T = TypeVar("T")

#: The file extension of the entries in each subdirectory, in order of priority when trimming.
ENTRY_EXTENSIONS = {"kernels": ".nbc", "features": ".pkz"}
_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "pillow", "tifffile", "imagecodecs")
#: Matches absolute imports only. It is much faster than parsing each module at start-up.
_IMPORT_PATTERN = re.compile(
    r"^ *(?:from|import) (textonlib[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE
)
_DEFAULT_LIMIT_MB = 2000
#: Disk space that the cache leaves free for the results of the run.
_RESERVED_BYTES = 50_000_000


@cache
def _read_source(module: str) -> str:
    """Return the source of a textonlib module, or "" if there is no such module."""
    path = PACKAGE.joinpath(*module.split(".")[1:])
    for source_path in path / "__init__.py", path.with_suffix(".py"):
        if source_path.is_file():
            return source_path.read_text("utf-8")
    return ""


@cache
def _get_library_versions() -> list[str]:
    return [sys.version, *map(version, _LIBRARIES)]


@cache
def compute_code_hash(module: str) -> str:
    """Hash a module, the textonlib modules that it imports transitively, and library versions."""
    sources = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name] = _read_source(name)
            for parent, members in _IMPORT_PATTERN.findall(sources[name]):
                pending.append(parent)
                pending += [f"{parent}.{member}" for member in re.findall(r"\w+", members)]
    texts = [sources[name] for name in sorted(sources)]
    return hashlib.sha256("\0".join(texts + _get_library_versions()).encode()).hexdigest()


def get_cache_limit() -> int:
    """Return the maximum size of the cache in bytes."""
    text = os.environ.get("TEXTONLIB_CACHE_MB") or str(_DEFAULT_LIMIT_MB)
    if not text.isdecimal():
        raise ValueError(f"TEXTONLIB_CACHE_MB must be a whole number of megabytes; got {text!r}")
    return int(text) * 10**6


@cache
def _warn_unwritable_once(directory: Path) -> None:
    logging.getLogger("textonlib").warning(
        "the cache %s is full or read-only, so later runs will repeat this computation; "
        "set TEXTONLIB_CACHE to use another directory",
        directory,
    )


class Cache:
    """A directory of pickled values, one file per key.

    Writes are atomic, so a killed run can resume and concurrent runs can share the directory.
    Entries are compressed with zlib, whose checksum turns a corrupt entry into a cache miss.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()

    def _get_path(self, kind: str, key: str) -> Path:
        filename = hashlib.sha256(key.encode()).hexdigest() + ENTRY_EXTENSIONS[kind]
        return self.directory / kind / filename

    def get(self, kind: str, key: str) -> object | None:
        """Return the value of `key`, or None if it is missing or corrupt."""
        path = self._get_path(kind, key)
        try:
            content = zlib.decompress(path.read_bytes())
        except (OSError, zlib.error):
            return None
        with suppress(OSError):
            os.utime(path)
        return pickle.loads(content)

    def put(self, kind: str, key: str, pickled: bytes) -> None:
        """Store a pickled value, or log a warning if the disk is full or read-only."""
        with suppress(OSError):
            self.directory.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self.directory).free > _RESERVED_BYTES + len(pickled):
                return write_atomically(self._get_path(kind, key), zlib.compress(pickled, 1))
        _warn_unwritable_once(self.directory)

    def get_or_compute(self, key: str, compute: Callable[[], T]) -> T:
        """Return the features of `key`; on a cache miss, compute and store them."""
        value = self.get("features", key)
        if value is None:
            value = compute()
            self.put("features", key, pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        return cast(T, value)

    def list_entries(self, kind: str) -> dict[str, os.stat_result]:
        """Return the status of each entry by path, including temporary files of killed runs."""
        filename = rf"[0-9a-f]{{64}}\{ENTRY_EXTENSIONS[kind]}"
        pattern = re.compile(rf"{filename}|\.{filename}\.[0-9a-f]{{8}}\.part")
        statuses = {}
        with suppress(OSError), os.scandir(self.directory / kind) as files:
            for file in files:
                with suppress(FileNotFoundError):  # Another run may be trimming the cache.
                    if pattern.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                        statuses[file.path] = file.stat()
        return statuses

    def trim(self, max_bytes: int) -> None:
        """Delete the least recently used entries, features first, down to `max_bytes`."""
        total_bytes = 0
        for kind in ENTRY_EXTENSIONS:
            statuses = self.list_entries(kind)
            for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime):
                total_bytes += max(1, statuses[path].st_size)
                if total_bytes > max_bytes:
                    with suppress(OSError):
                        Path(path).unlink()
