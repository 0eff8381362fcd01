from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from textonlib.experiments.reporting import working_directory
from textonlib.experiments.reporting.session import Run


@pytest.fixture(params=["shell", "checkout", "checkout/notebooks"])
def base_directory(request, tmp_path, monkeypatch):
    """The directory that contains "data", when the kernel starts in "checkout/notebooks"."""
    (tmp_path / "checkout/notebooks/local").mkdir(parents=True)
    (tmp_path / request.param / "data/uiuc").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "checkout/notebooks")
    monkeypatch.setenv("PWD", str(tmp_path / "shell"))
    working_directory._get_candidate_directories.cache_clear()
    yield tmp_path / request.param
    working_directory._get_candidate_directories.cache_clear()


def test_run_resolves_relative_paths_without_changing_directory(base_directory, tmp_path):
    with plt.rc_context():
        run = Run("data", "results")
    assert run.data == base_directory / "data"
    assert run.output.directory == base_directory / "results"
    assert Path.cwd() == tmp_path / "checkout/notebooks"


def test_change_to_base_directory_ignores_missing_and_absolute_paths(base_directory, tmp_path):
    for path in ("data", "absent", None, tmp_path):
        working_directory.change_to_base_directory(path)
        assert Path.cwd() == base_directory


def test_change_to_base_directory_remembers_initial_directory(base_directory):
    working_directory.change_to_base_directory("data")
    working_directory.change_to_base_directory("local")
    assert Path("local").is_dir()
