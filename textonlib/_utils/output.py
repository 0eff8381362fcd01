"""Write files atomically, and never overwrite a file that textonlib did not write."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

#: The manifest, which lists the hash of every file that has been written in a directory.
MANIFEST_NAME = ".textonlib-files"
_LOCK_FILE = ".textonlib-lock"
_STAGING_PREFIX = ".textonlib-staging-"
#: Tells child processes which directory their parent has locked.
_LOCK_VARIABLE = "TEXTONLIB_LOCKED_DIRECTORY"
#: Long enough for another process to finish a single write.
_LOCK_TIMEOUT_SECONDS = 1

Content = str | bytes | None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that an interruption leaves the old file unchanged."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _format_manifest_entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()} {name}"


def _move_if_present(source: Path, destination: Path) -> None:
    if source.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.replace(destination)


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Apply each (source, destination) move in order; undo them all if one fails."""
    with ExitStack() as rollback:
        for source, destination in moves:
            rollback.callback(_move_if_present, destination, source)
            _move_if_present(source, destination)
        rollback.pop_all()


class OutputDirectory:
    """A directory of results. A file is replaced only if it is exactly as textonlib wrote it."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        self._is_locked = False
        if self.directory.exists() and not self.directory.is_dir():
            raise NotADirectoryError(
                f"the output path must be a directory; {self.directory} is a file"
            )

    def check_writeable(self, *names: str) -> None:
        """Raise FileExistsError now, before any long computation, if `write` would later."""
        manifest = self.directory / MANIFEST_NAME
        entries = set(manifest.read_text("utf-8").splitlines()) if manifest.exists() else set()
        for name in names:
            path = self.directory / name
            if not path.exists():
                continue
            if path.is_dir() or _format_manifest_entry(name, path.read_bytes()) not in entries:
                raise FileExistsError(
                    f"{path} was not written by textonlib, or has been edited since; "
                    "move it, or choose another output directory"
                )

    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Lock the directory against other runs, but not against this run's child processes."""
        from filelock import FileLock, Timeout  # Slow to import, and most runs write nothing.

        owner_pid, _, locked_path = os.environ.get(_LOCK_VARIABLE, "").partition(" ")
        resolved_path = str(self.directory.resolve())
        is_inherited = locked_path == resolved_path and owner_pid != str(os.getpid())
        if self._is_locked or is_inherited:
            yield
            return
        is_new = not self.directory.exists()
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.directory / _LOCK_FILE).acquire(_LOCK_TIMEOUT_SECONDS)
        except Timeout:
            raise BlockingIOError(
                f"another run is writing to {self.directory}; wait, or choose another directory"
            ) from None
        lock_token = f"{os.getpid()} {resolved_path}"
        os.environ.setdefault(_LOCK_VARIABLE, lock_token)
        self._is_locked = True
        try:
            with lock:
                # Remove the staging directories of killed runs.
                for stale_directory in self.directory.glob(f"{_STAGING_PREFIX}*"):
                    shutil.rmtree(stale_directory, ignore_errors=True)
                yield
        finally:
            self._is_locked = False
            if os.environ.get(_LOCK_VARIABLE) == lock_token:
                del os.environ[_LOCK_VARIABLE]
            # Remove a new directory to which nothing was written.
            if is_new and not (self.directory / MANIFEST_NAME).exists():
                with suppress(OSError):
                    (self.directory / _LOCK_FILE).unlink(missing_ok=True)
                    self.directory.rmdir()

    def write(self, name: str, content: str | bytes) -> None:
        """Write the file `name`, a path relative to the directory."""
        self.write_all({name: content})

    def write_all(self, files: Mapping[str, Content] | Iterable[tuple[str, Content]]) -> None:
        """Write all of `files` or none of them. A content of None removes that file.

        An iterable of (name, content) pairs is staged on disk one file at a time. All old files
        are moved out before a new one is moved in, so even a killed run never mixes the two.
        """
        with (
            self.lock_directory(),
            TemporaryDirectory(prefix=_STAGING_PREFIX, dir=self.directory) as staging,
        ):
            staged_paths = {}
            entries = []
            pairs = files.items() if isinstance(files, Mapping) else files
            for index, (name, content) in enumerate(pairs):
                staged_paths[name] = Path(staging, str(index))
                if isinstance(content, str):
                    content = content.encode("utf-8", "replace")
                if content is not None:
                    staged_paths[name].write_bytes(content)
                    entries.append(_format_manifest_entry(name, content) + "\n")
            self.check_writeable(*staged_paths)
            with (self.directory / MANIFEST_NAME).open("a", encoding="utf-8") as manifest:
                manifest.writelines(entries)
            new_moves = [(path, self.directory / name) for name, path in staged_paths.items()]
            old_moves = [(target, path.with_suffix(".old")) for path, target in new_moves]
            _move_all(old_moves + new_moves)
