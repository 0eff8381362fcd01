import os
import shutil
import subprocess
import sys

import pytest

from textonlib._utils.paths import PACKAGE

KERNEL_SOURCE = """
from textonlib._kernels.jit import compile_kernel
from textonlib.constants import STEP

@compile_kernel
def add_step(values):
    return values[0] + STEP
"""
#: Prints the kernel's result, and whether it was compiled or loaded from the cache.
SCRIPT = """
import numpy as np
from textonlib.example import add_step
print(add_step(np.ones(1)), "compiled" if add_step.stats.cache_misses else "loaded")
"""


@pytest.fixture
def run_kernel(tmp_path):
    """Return a function that runs a small kernel in a new process, in a copy of the package."""
    package = shutil.copytree(PACKAGE, tmp_path / "textonlib")
    (package / "example.py").write_text(KERNEL_SOURCE)
    (package / "constants.py").write_text("STEP = 1")

    def run_subprocess(**variables):
        environment = os.environ | {"TEXTONLIB_CACHE": "cache"} | variables
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        process = subprocess.run([sys.executable, "-c", SCRIPT], **options)
        return process.stdout.strip() or process.stderr

    return run_subprocess


def test_compile_kernel_recompiles_corrupt_cache_entry(run_kernel, tmp_path):
    assert run_kernel() == "2.0 compiled"
    (file,) = tmp_path.glob("cache/kernels/*")
    file.write_bytes(file.read_bytes()[:40])
    assert [run_kernel(), run_kernel()] == ["2.0 compiled", "2.0 loaded"]


def test_compile_kernel_works_with_unwritable_cache(run_kernel):
    assert run_kernel(TEXTONLIB_CACHE="textonlib/example.py") == "2.0 compiled"


def test_import_rejects_numba_disable_jit(run_kernel):
    assert "unset NUMBA_DISABLE_JIT" in run_kernel(NUMBA_DISABLE_JIT="1")


def test_compile_kernel_recompiles_after_imported_constant_changes(run_kernel, tmp_path):
    assert run_kernel() == "2.0 compiled"
    (tmp_path / "textonlib" / "constants.py").write_text("STEP = 10")
    assert run_kernel() == "11.0 compiled"
