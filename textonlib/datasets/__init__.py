"""Load, download and install the papers' datasets."""

from pathlib import Path

from textonlib._utils.arrays import check_choice
from textonlib._utils.paths import get_data_directory
from textonlib.datasets.class_directories import load_class_directories
from textonlib.datasets.database import Database
from textonlib.datasets.demo import load_demo_database
from textonlib.datasets.outex import load_outex_suite, load_upright_outex
from textonlib.datasets.registry import DATABASES
from textonlib.datasets.scenes import load_scenes

__all__ = ["DATABASES", "Database", "load_database", "load_demo_database"]


def load_database(name: str, data: str | Path | None = None, *, demo: bool = False) -> Database:
    """Load one of the papers' datasets. Its images are read when they are accessed.

    Parameters
    ----------
    name : str
        "kth_tips", "curet", "uiuc", "outex", "outex_rotated", "scenes", or the directory name of
        any Outex suite, such as "Outex_TC_00012".
    data : str or Path, optional
        The data directory; by default ``$TEXTONLIB_DATA``, or else the user's data directory.
    demo : bool, default=False
        If True, return the built-in demo set, with the structure of that dataset.

    Returns
    -------
    Database
        The images and labels, with a description of this copy.

    Raises
    ------
    FileNotFoundError
        If the dataset is not installed. The message gives the command that downloads it.

    Examples
    --------
    >>> len(load_database("kth_tips", demo=True).images)
    486
    """
    root = get_data_directory() if data is None else Path(data).expanduser()
    if name.startswith("Outex_") and not demo:
        return load_outex_suite(root / name, name)
    check_choice("database", name, DATABASES)
    if demo:
        return load_demo_database(name)
    spec = DATABASES[name]
    candidates = [root / directory for directory in spec.directories]
    directory = next(filter(Path.is_dir, candidates), candidates[0])
    try:
        if not directory.is_dir():
            raise FileNotFoundError(f"there is no {directory}")
        if name == "scenes":
            return load_scenes(directory)
        if name == "outex":
            return load_upright_outex(directory)
        if name == "outex_rotated":
            return load_outex_suite(directory, name)
        return load_class_directories(name, directory)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"{spec.title} is missing: {error}; "
            f'get it with: textonlib data fetch {name} --data "{root}"'
        ) from error
