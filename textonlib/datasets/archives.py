"""Collect files from directories, archives and git repositories, through one interface.

No name from an archive or a repository becomes a path on disk. Each member is saved under the hash
of its content, and links are skipped, so nothing is written outside the temporary directory.
"""

import hashlib
import io
import lzma
import os
import shutil
import subprocess
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from textonlib.io.listing import scan_directory

#: The path of each file's content on disk, by its name in its source.
FileMap = dict[PurePosixPath, Path]
#: The name, size and content of each member of an archive or a repository.
_Members = Iterator[tuple[str, int, IO[bytes]]]

ARCHIVE_EXTENSIONS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
#: Limits per member, far above the size of any dataset's files and archives.
MAX_FILE_BYTES = 2**24
MAX_ARCHIVE_BYTES = 2**31
#: Limits per call, above the total of the five pinned repositories and all official archives.
MAX_TOTAL_BYTES = 2**33
MAX_TOTAL_FILES = 200_000
_BLOBS_PER_BATCH = 200
#: zipfile raises RuntimeError for a password or an unsupported compression method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile)
_DECOMPRESSION_ERRORS = (zlib.error, lzma.LZMAError)


@dataclass
class UnpackQuota:
    """The total that one call has unpacked, over all of its archives and repositories."""

    byte_count: int = 0
    file_count: int = 0

    def add_member(self, size: int, source: PurePosixPath) -> None:
        """Count a member of `size` bytes; raise ValueError if that exceeds a limit."""
        self.byte_count += size
        self.file_count += 1
        if self.byte_count > MAX_TOTAL_BYTES or self.file_count > MAX_TOTAL_FILES:
            raise ValueError(
                f"cannot unpack {source}: one call unpacks at most {MAX_TOTAL_BYTES:,} bytes in "
                f"{MAX_TOTAL_FILES:,} files; add fewer paths, or unpack this one yourself"
            )


@dataclass
class FileCollector:
    """Collects the files that pass `is_selected`. It writes only in `temporary_directory`."""

    is_selected: Callable[[PurePosixPath], bool]
    temporary_directory: Path
    commits: Collection[str]  #: A repository that has one of these commits is read at it.
    quota: UnpackQuota
    errors: list[str] = field(default_factory=list)  #: Why nested sources could not be read.

    def collect_files(self, path: Path) -> FileMap:
        """Return the selected files of a directory, archive or repository, and of nested ones."""
        if not path.exists():
            raise FileNotFoundError(f"there is no {path}")
        name = PurePosixPath(path.resolve().as_posix())
        if path.is_dir():
            return self._read_directory(path, name, set())
        return self._read_archive(path, name)

    @contextmanager
    def _record_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.errors.append(str(error))

    def _read_directory(self, directory: Path, name: PurePosixPath, visited: set[Path]) -> FileMap:
        if directory.resolve() in visited:  # Symbolic links may form a cycle.
            return {}
        visited.add(directory.resolve())
        if (directory / "HEAD").is_file() and (directory / "objects").is_dir():
            return self._read_repository(directory, name, use_head=True)
        files: FileMap = {}
        for child in map(Path, scan_directory(directory)):
            with self._record_errors():
                if child.is_dir():
                    files |= self._read_directory(child, name / child.name, visited)
                elif _is_archive(child.name) and child.is_file():
                    files |= self._read_archive(child, name / child.name)
                elif self.is_selected(name / child.name) and child.is_file():
                    files[name / child.name] = child
        if (directory / ".git").exists():
            with self._record_errors():
                files |= self._read_repository(directory / ".git", name, use_head=not files)
        return files

    def _read_archive(self, path: Path, name: PurePosixPath, is_nested: bool = False) -> FileMap:
        try:
            if tarfile.is_tarfile(path):  # First, because is_zipfile accepts a tar ending in a zip.
                return self._save_members(_iterate_tar_members(path), name, is_nested)
            if zipfile.is_zipfile(path):
                return self._save_members(_iterate_zip_members(path), name, is_nested)
        except _READ_ERRORS + _DECOMPRESSION_ERRORS as error:
            raise OSError(f"cannot unpack {name}: {error}") from error
        raise OSError(f"cannot unpack {name}: it is not a complete zip or tar archive")

    def _read_repository(self, git_directory: Path, name: PurePosixPath, use_head: bool) -> FileMap:
        """Read the first of `commits` that exists; failing that, HEAD if `use_head`."""
        if shutil.which("git") is None:
            if use_head:
                raise OSError(f"{git_directory} is a git repository, and git is not installed")
            return {}
        for commit in self.commits:
            if _run_git(git_directory, "cat-file", "-e", commit).returncode == 0:
                break
        else:
            if not use_head:
                return {}
            commit = "HEAD"
        blobs = _list_blobs(git_directory, commit)
        selected = [blob for blob in blobs if self._get_size_limit(name, blob[0]) > 0]
        return self._save_members(_iterate_git_members(git_directory, selected), name)

    def _get_size_limit(self, source: PurePosixPath, member: str, is_nested: bool = False) -> int:
        """Return the maximum size of a member in bytes, or 0 if it is to be skipped."""
        name = _join_member_name(source, member)
        if any(part.startswith((".", "__MACOSX")) for part in name.relative_to(source).parts):
            return 0
        if _is_archive(name.name):
            return 0 if is_nested else MAX_ARCHIVE_BYTES
        return MAX_FILE_BYTES if self.is_selected(name) else 0

    def _save_members(
        self, members: _Members, source: PurePosixPath, is_nested: bool = False
    ) -> FileMap:
        files: FileMap = {}
        for member, size, content in members:
            if not 0 < size <= self._get_size_limit(source, member, is_nested):
                continue
            self.quota.add_member(size, source)
            temporary_path = self.temporary_directory / "member"
            with temporary_path.open("w+b") as file:
                shutil.copyfileobj(content, file)
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            path = temporary_path.replace(self.temporary_directory / digest)
            name = _join_member_name(source, member)
            if _is_archive(name.name):
                with self._record_errors():
                    files |= self._read_archive(path, name, is_nested=True)
            else:
                files[name] = path
        return files


def _is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_EXTENSIONS)


def _join_member_name(source: PurePosixPath, member: str) -> PurePosixPath:
    return source / member.replace("\\", "/").lstrip("/")


def _iterate_zip_members(path: Path) -> _Members:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as content:
                yield member.filename, member.file_size, content


def _iterate_tar_members(path: Path) -> _Members:
    with tarfile.open(path) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            if content is not None:
                yield member.name, member.size, content


def _run_git(
    git_directory: Path, *arguments: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    command = ["git", f"--git-dir={git_directory}", *arguments]
    environment = os.environ | {"GIT_NO_LAZY_FETCH": "1"}  # A partial clone would use the network.
    return subprocess.run(command, input=stdin, capture_output=True, env=environment)


def _list_blobs(git_directory: Path, commit: str) -> list[tuple[str, bytes]]:
    """Return the name and object ID of each regular file (mode 100xxx) in `commit`."""
    result = _run_git(git_directory, "ls-tree", "-rz", "--full-tree", commit)
    if result.returncode:
        message = result.stderr.decode(errors="replace").strip()
        raise OSError(f"git cannot read {git_directory}: {message}")
    entries = [line.split(b"\t", 1) for line in result.stdout.split(b"\0") if line[:3] == b"100"]
    return [(os.fsdecode(name), header.split()[2]) for header, name in entries]


def _iterate_git_members(git_directory: Path, blobs: list[tuple[str, bytes]]) -> _Members:
    for start in range(0, len(blobs), _BLOBS_PER_BATCH):
        batch = blobs[start : start + _BLOBS_PER_BATCH]
        request = b"".join(object_id + b"\n" for _, object_id in batch)
        reply = io.BytesIO(_run_git(git_directory, "cat-file", "--batch", stdin=request).stdout)
        for name, _ in batch:
            header = reply.readline().split()  # "ID blob SIZE", or "ID missing".
            if len(header) == 3:
                content = reply.read(int(header[2]) + 1)[:-1]
                yield name, len(content), io.BytesIO(content)
