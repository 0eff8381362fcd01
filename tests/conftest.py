import pytest

from tests.samples import write_class_directories
from textonlib.cli import main


@pytest.fixture
def image_directory(tmp_path):
    return write_class_directories(tmp_path / "images")


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command and returns (exit status, stdout, stderr)."""

    def run_command(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit_request:
            status = exit_request.code
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def run_failing_cli(run_cli):
    """Return a function that runs a command that must fail, and returns its one-line error."""

    def run_command(*arguments):
        status, _, stderr = run_cli(*arguments)
        assert status != 0
        assert len(stderr.splitlines()) == 1, stderr
        return stderr

    return run_command
