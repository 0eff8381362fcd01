import ast
import os
import pickle
import shutil
import subprocess
import sys

import pytest

from textonlib._utils import cache
from textonlib._utils.cache import Cache


def fill_cache(store, kind, *keys):
    """Store one kilobyte per key, with increasing modification times."""
    for mtime, key in enumerate(keys):
        store.put(kind, key, pickle.dumps(os.urandom(1000)))
        os.utime(store._get_path(kind, key), (mtime, mtime))


@pytest.fixture
def edit_and_hash(tmp_path, monkeypatch):
    """Return a function that hashes a module of a copy of the package, after editing `file`."""
    package = shutil.copytree(cache.PACKAGE, tmp_path / "textonlib")
    monkeypatch.setattr(cache, "PACKAGE", package)
    monkeypatch.setattr(cache, "_read_source", cache._read_source.__wrapped__)

    def compute_hash(module, file=None):
        if file:
            (package / file).write_text((package / file).read_text("utf-8") + "#", "utf-8")
        return cache.compute_code_hash.__wrapped__(module)

    return compute_hash


def test_code_hash_of_descriptors_changes_with_every_method_module(edit_and_hash):
    files = ["filters.py", "descriptors.py", "extraction.py", "io/pixels.py"]
    for package in "textons", "morphology", "baselines", "extensions":
        files += [f"{package}/{path.name}" for path in (cache.PACKAGE / package).glob("[!_]*.py")]
    for file in files:
        before = edit_and_hash("textonlib.transformers")
        assert edit_and_hash("textonlib.transformers", file) != before, file


def test_code_hash_of_descriptors_changes_with_every_loaded_kernel(edit_and_hash):
    script = "import sys, textonlib.descriptors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    kernels = [name.split(".")[-1] for name in modules if name.startswith("textonlib._kernels.")]
    assert "flat_zones" in kernels
    for kernel in kernels:
        before = edit_and_hash("textonlib.transformers")
        assert edit_and_hash("textonlib.transformers", f"_kernels/{kernel}.py") != before, kernel


def test_import_pattern_finds_every_import_in_package():
    for path in cache.PACKAGE.rglob("*.py"):
        source = path.read_text("utf-8")
        matches = cache._IMPORT_PATTERN.findall(source)
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                if node.module.startswith("textonlib"):
                    members = "".join(text for module, text in matches if module == node.module)
                    assert all(alias.name in members for alias in node.names), path
            elif isinstance(node, ast.Import):
                modules = {alias.name for alias in node.names if "textonlib" in alias.name}
                assert modules <= {module for module, _ in matches}, path


def test_code_hash_of_kernel_ignores_readers(edit_and_hash):
    before = edit_and_hash("textonlib._kernels.flat_zones")
    assert edit_and_hash("textonlib._kernels.flat_zones", "io/pixels.py") == before


def test_code_hash_ignores_module_that_is_not_imported(edit_and_hash):
    assert edit_and_hash("textonlib.transformers") == edit_and_hash(
        "textonlib.transformers", "cli/cache.py"
    )


@pytest.mark.parametrize(
    "library", ["numpy", "scipy", "numba", "pillow", "tifffile", "imagecodecs"]
)
def test_code_hash_changes_with_library_version(edit_and_hash, monkeypatch, library):
    monkeypatch.setattr(cache, "_get_library_versions", cache._get_library_versions.__wrapped__)
    before = edit_and_hash("textonlib.filters")
    version = cache.version
    monkeypatch.setattr(cache, "version", lambda name: "0" if name == library else version(name))
    assert edit_and_hash("textonlib.filters") != before


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[:-3],
        lambda content: content[:900] + bytes([content[900] ^ 1]) + content[901:],
    ],
)
def test_cache_replaces_corrupt_entry(tmp_path, corrupt):
    store = Cache(tmp_path)
    fill_cache(store, "features", "key")
    (path,) = tmp_path.glob("features/*")
    path.write_bytes(corrupt(path.read_bytes()))
    assert store.get_or_compute("key", lambda: "new") == "new"
    assert store.get_or_compute("key", lambda: "newer") == "new"


def test_cache_warns_once_if_unwritable(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert [
        Cache(tmp_path / "file").get_or_compute("key", lambda value=value: value)
        for value in (1, 2)
    ] == [1, 2]
    assert len(caplog.records) == 1


def test_cache_leaves_no_partial_entry_if_disk_fills(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", write_half)
    assert Cache(tmp_path).get_or_compute("key", lambda: 1) == 1
    assert not list(tmp_path.glob("features/*"))


def test_cache_skips_write_if_disk_is_nearly_full(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: usage)
    assert Cache(tmp_path).get_or_compute("key", lambda: 1) == 1
    assert not list(tmp_path.iterdir())


def test_trim_keeps_kernels_and_recently_used_features(tmp_path):
    store = Cache(tmp_path)
    fill_cache(store, "kernels", "kernel")
    fill_cache(store, "features", "a", "b", "c", "d")
    store.get("features", "a")
    store.trim(3500)
    assert store.get("kernels", "kernel")
    assert [key for key in "abcd" if store.get("features", key)] == ["a", "d"]


def test_cache_command_lists_and_clears_only_cache_entries(tmp_path, monkeypatch, run_cli):
    monkeypatch.setenv("TEXTONLIB_CACHE", str(tmp_path))
    fill_cache(Cache(tmp_path), "features", "a", "b")
    fill_cache(Cache(tmp_path), "kernels", "c")
    (tmp_path / "features" / f".{'a' * 64}.pkz.01234567.part").touch()
    user_files = {
        tmp_path / name for name in ("notes.txt", "features/user.pkz", "kernels/blur.nbc")
    }
    for path in user_files:
        path.touch()
    assert "features: 3 files" in run_cli("cache")[1]
    assert "features: 0 files" in run_cli("cache", "clear")[1]
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == user_files


def test_cache_command_rejects_invalid_limit(tmp_path, monkeypatch, run_failing_cli):
    monkeypatch.setenv("TEXTONLIB_CACHE", str(tmp_path))
    monkeypatch.setenv("TEXTONLIB_CACHE_MB", "2GB")
    assert "whole number of megabytes" in run_failing_cli("cache")
