"""Download a dataset from its official URL or, if that fails, from the pinned commit."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pooch

from textonlib.datasets import install
from textonlib.datasets.registry import DATABASES, Archive, DatabaseSpec

#: A download fails if the server sends nothing for this long, and is retried this many times.
TIMEOUT_SECONDS = 60
RETRY_COUNT = 2
_CHUNK_BYTES = 2**16


def fetch_databases(
    names: Iterable[str], data_directory: Path, *, official: bool = True
) -> list[OSError]:
    """Download what is missing of each dataset; return an error for each that is still unusable.

    Progress is printed. Archives are stored in ``data_directory/archives``, where a manual
    download is also accepted. If `official` is false, only the pinned commits are tried.
    """
    errors = []
    for name in names:
        spec = DATABASES[name]
        reasons = []
        for archive in spec.archives if official else ():
            if not install.is_complete(name, data_directory):
                reasons += _try_archive(archive, spec, data_directory)
        database = install.try_load_database(name, data_directory)
        recorded = install.load_recorded_fingerprints(name)
        if database and (database.status != "partial" or database.fingerprint in recorded):
            continue  # The pinned commit has no further files.
        reasons += _try_archive(spec.pinned.archive, spec, data_directory)
        if install.try_load_database(name, data_directory) is None:
            message = (
                f"cannot get {spec.title}: {', and '.join(reasons) or 'its files are not usable'}; "
                f'download it manually and run: textonlib data add PATH --data "{data_directory}"'
            )
            errors.append(OSError(message))
    return errors


def _try_archive(archive: Archive, spec: DatabaseSpec, data_directory: Path) -> list[str]:
    """Install an archive. If that fails, print the reason and return it in a list."""
    try:
        _install_archive(archive, spec, data_directory)
    except (OSError, ValueError) as error:
        print(f"  {error}", flush=True)
        return [str(error)]
    return []


def _install_archive(archive: Archive, spec: DatabaseSpec, data_directory: Path) -> None:
    """Install an archive's files. A download is stored only if it contains the dataset."""
    path = data_directory / "archives" / archive.url.rpartition("/")[2]
    if path.is_file() and pooch.hashes.hash_matches(path, archive.checksum):
        print(f"{spec.title}: unpacking {path}", flush=True)
        _, errors = install.install_databases([path], data_directory, spec.directories)
        if not errors:
            return
    print(f"{spec.title}: downloading about {archive.megabytes} MB from {archive.url}", flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".downloading-") as temporary:
        download_path = Path(temporary, path.name)
        _download_archive(archive, download_path)
        _, errors = install.install_databases([download_path], data_directory, spec.directories)
        if errors:
            raise OSError(f"{archive.url} sent no archive of {spec.title}") from errors[0]
        if not path.exists():
            download_path.rename(path)


def _download_archive(archive: Archive, path: Path) -> None:
    """Download `archive` to `path`, and verify its checksum if it has one."""
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(sys.stderr.isatty(), _CHUNK_BYTES, timeout=TIMEOUT_SECONDS)
    checksums = {path.name: archive.checksum}
    registry = pooch.Pooch(path.parent, "", checksums, {path.name: archive.url}, RETRY_COUNT)
    try:
        registry.fetch(path.name, downloader=downloader)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = f"HTTP {status}" if status else type(error).__name__
        raise OSError(f"the download of {archive.url} failed ({reason})") from error
    except ValueError as error:
        raise OSError(f"{archive.url} sent a file with the wrong checksum") from error
