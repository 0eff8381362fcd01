import os
import subprocess
import sys
from pathlib import Path

import pytest

from textonlib._utils.output import OutputDirectory

OLD = {"a.csv": "old", "nested/b.csv": "old"}
NEW = {"a.csv": "new", "nested/b.csv": "new"}


@pytest.fixture
def output(tmp_path):
    result = OutputDirectory(tmp_path / "out")
    result.write_all(OLD)
    return result


def read_files(output):
    files = (
        path
        for path in output.directory.rglob("*")
        if path.is_file() and ".textonlib" not in path.name
    )
    return {file.relative_to(output.directory).as_posix(): file.read_text() for file in files}


def fail_once_at_second_file(monkeypatch, method, error):
    original = getattr(Path, method)
    errors = [error]

    def call_or_raise(path, argument):
        is_second_file = path.name == "1" or str(argument).endswith("b.csv")
        if is_second_file and errors:
            raise errors.pop()
        return original(path, argument)

    monkeypatch.setattr(Path, method, call_or_raise)


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("write_bytes", OSError),
        ("write_bytes", KeyboardInterrupt),
        ("replace", KeyboardInterrupt),
        ("replace", PermissionError),
    ],
)
def test_write_all_keeps_old_files_if_write_fails(output, monkeypatch, method, error):
    fail_once_at_second_file(monkeypatch, method, error)
    with pytest.raises(error):
        output.write_all(NEW)
    assert read_files(output) == OLD
    output.check_writeable(*NEW)


@pytest.mark.parametrize("content", ["new", None])
def test_write_all_writes_nothing_if_one_file_was_edited(output, content):
    (output.directory / "nested/b.csv").write_text("edited")
    with pytest.raises(FileExistsError, match="edited since"):
        output.write_all(NEW | {"nested/b.csv": content})
    assert read_files(output) == OLD | {"nested/b.csv": "edited"}


def test_write_all_removes_file_whose_content_is_none(output):
    output.write_all({"a.csv": "new", "nested/b.csv": None, "never.csv": None})
    assert read_files(output) == {"a.csv": "new"}


def test_lock_directory_admits_only_child_processes(output):
    code = """
import sys
from textonlib._utils.output import OutputDirectory
OutputDirectory(sys.argv[1]).write("a.csv", "new")
"""

    def run_writer(environment):
        command = sys.executable, "-c", code, output.directory
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    original_environment = dict(os.environ)
    with output.lock_directory():
        assert "another run is writing" in run_writer(original_environment).stderr
        with pytest.raises(OSError, match="another run is writing"):
            OutputDirectory(output.directory).write_all(NEW)
        assert read_files(output) == OLD
        assert run_writer(None).returncode == 0
        output.write("nested/b.csv", "new")
    assert read_files(output) == NEW
    assert dict(os.environ) == original_environment
    assert run_writer(original_environment).returncode == 0


def test_lock_directory_removes_new_directory_if_unused(tmp_path):
    with OutputDirectory(tmp_path / "out").lock_directory():
        pass
    assert not list(tmp_path.iterdir())


def test_write_all_keeps_old_files_if_generator_raises(output):
    def generate_files():
        yield "a.csv", "new"
        raise ValueError("corrupt image")

    with pytest.raises(ValueError, match="corrupt image"):
        output.write_all(generate_files())
    assert read_files(output) == OLD


@pytest.mark.parametrize("rename_index", range(4))
def test_write_all_killed_between_renames_mixes_no_files(output, rename_index):
    script = f"""
import itertools, os, sys
from textonlib._utils.output import OutputDirectory
counter = itertools.count()
def exit_at_rename(event, arguments):
    if event == "os.rename" and next(counter) == {rename_index}:
        os._exit(9)
sys.addaudithook(exit_at_rename)
OutputDirectory(sys.argv[1]).write_all({NEW})
"""
    assert subprocess.run([sys.executable, "-B", "-c", script, output.directory]).returncode == 9
    paths = [output.directory / name for name in NEW]
    assert len({path.read_text() for path in paths if path.exists()}) <= 1
    output.write_all(NEW)
    assert read_files(output) == NEW
