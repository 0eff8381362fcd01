"""List the images under a directory, omitting system files and textonlib's own output."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from textonlib._utils.output import MANIFEST_NAME
from textonlib.io.files import IMAGE_EXTENSIONS, get_extension

#: The maximum number of labelled images in one source, not counting their masks.
MAX_IMAGES = 100_000
_SYSTEM_FILE = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|Icon\r|(Network Trash Folder|Temporary Items)"
    r"|@(eaDir|tmp|Recycle|Recently-Snapshot|__thumb)|[#~](recycle|snapshot)|lost\+found"
    r"|\$RECYCLE\.BIN|RECYCLER|System Volume Information|(eh)?Thumbs\.db|desktop\.ini"
    r"|.*Zone\.Identifier|PaxHeaders?(\.\w+)?|pax_global_header|_vti_cnf",
    re.I | re.S,
)


@dataclass
class DirectoryListing:
    """The files under a directory, sorted. A name is a relative path with forward slashes."""

    root: Path
    images: dict[str, str] = field(default_factory=dict)  #: Image paths, by name.
    masks: dict[str, str] = field(default_factory=dict)  #: Mask paths, by image name.
    ignored: list[str] = field(default_factory=list)  #: The names of the other files.
    empty_directories: list[str] = field(
        default_factory=list
    )  #: Empty directories, with a trailing slash.


def normalise_unicode(name: str) -> str:
    """Return `name` in Unicode NFC, because macOS and Windows store accents differently."""
    return unicodedata.normalize("NFC", name)


def scan_directory(directory: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    """Return the entries of `directory`, sorted by name, without system files."""
    with os.scandir(directory) as iterator:
        entries = [entry for entry in iterator if not _SYSTEM_FILE.fullmatch(entry.name)]
    return sorted(entries, key=attrgetter("name"))


def compile_exclude_pattern(exclude: str | Iterable[str], root: Path) -> re.Pattern[str]:
    """Return a case-insensitive pattern for the names whose end matches a glob in `exclude`."""
    patterns = []
    for glob in [exclude] if isinstance(exclude, str | os.PathLike) else exclude:
        relative = normalise_unicode(Path(glob).as_posix()).removeprefix(f"{root.as_posix()}/")
        patterns.append(fnmatch.translate(relative.removeprefix("**/").removesuffix("/**")))
    return re.compile(f"(?:.*/)?(?:{'|'.join(patterns) or '(?!)'})", re.I | re.S)


def list_directory(
    directory: str | os.PathLike[str], exclude: str | Iterable[str], limit_image_count: bool
) -> DirectoryListing:
    """List files recursively, skipping the files and directories that match `exclude`.

    With `limit_image_count`, raise ValueError beyond `MAX_IMAGES` images and masks.
    """
    root = Path(directory).expanduser()
    if not root.is_dir():
        hint = "; it is a file, and an archive must be unpacked first" if root.exists() else ""
        raise FileNotFoundError(f"there is no directory {root}{hint}")
    listing = DirectoryListing(root)
    exclude_pattern = compile_exclude_pattern(exclude, root)
    for name, path in _walk_directory(root, "", exclude_pattern, set(), {root.resolve()}):
        if name.endswith("/"):
            listing.empty_directories.append(name)
        elif get_extension(name) not in IMAGE_EXTENSIONS:
            listing.ignored.append(name)
        elif listing.images.setdefault(name, path) != path:
            raise ValueError(f"two files are named {path}, with differently encoded accents")
        elif limit_image_count and len(listing.images) > 2 * MAX_IMAGES:
            check_image_count(len(listing.images), root)
    return listing


def check_image_count(image_count: int, source: object) -> None:
    """Reject a `source` of more than `MAX_IMAGES` images."""
    if image_count > MAX_IMAGES:
        raise ValueError(f"{source} holds more than {MAX_IMAGES:,} images, which is the limit")


def _walk_directory(
    directory: Path, prefix: str, exclude: re.Pattern[str], outputs: set[str], ancestors: set[Path]
) -> Iterator[tuple[str, str]]:
    """Yield the name and path of each file and empty directory, except textonlib's `outputs`."""
    entries = scan_directory(directory)
    if (directory / MANIFEST_NAME).is_file():
        lines = (directory / MANIFEST_NAME).read_text("utf-8", "replace").splitlines()
        outputs = outputs | {prefix + normalise_unicode(line.partition(" ")[2]) for line in lines}
    elif prefix and not entries:
        yield prefix, str(directory)
    for entry in entries:
        name = prefix + normalise_unicode(entry.name)
        if name in outputs or exclude.match(name):
            continue
        if not entry.is_dir():
            yield name, entry.path
            continue
        child = Path(entry.path)
        target = child.resolve()
        if target not in ancestors:  # A symbolic link may point to an ancestor.
            yield from _walk_directory(child, f"{name}/", exclude, outputs, ancestors | {target})
