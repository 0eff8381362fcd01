import io
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import textonlib as tl
from tests.datasets import miniatures
from tests.datasets.miniatures import (
    make_image_file,
    make_kth_tips,
    make_uiuc,
    pack_tar,
    pack_zip,
    read_files,
    run_git,
    write_files,
)
from textonlib.datasets import DATABASES, archives, install

FIRST_IMAGE = "KTH_TIPS/sandpaper/06-scale_1_im_1_grey.png"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def add_paths(run_cli, data):
    def run_add(*paths):
        status, output, errors = run_cli("data", "add", *paths, "--data", data)
        assert (status, errors) == (0, "")
        return output

    return run_add


def strip_directories(files):
    return {name.rpartition("/")[2]: content for name, content in files.items()}


@pytest.mark.parametrize(
    "kind", ["directory", "zip", "tar", "downloads", "nested", "clone", "--bare", "--no-checkout"]
)
def test_add_installs_same_files_from_any_source(tmp_path, data, add_paths, kind):
    files = (
        make_kth_tips("some/où ever/") | {"README.md": b"x"} | make_kth_tips("__MACOSX/", 3, seed=5)
    )
    source = tmp_path / "source"
    if kind == "directory":
        write_files(source, files)
    elif kind in ("zip", "tar", "nested"):
        body = {"zip": pack_zip(files), "tar": pack_tar(files)}
        source.write_bytes(body.get(kind) or pack_tar({"inner.zip": body["zip"]}))
    elif kind == "downloads":
        write_files(source, {"kth.tar.gz": pack_tar(files), "other.zip": b"<html>"})
    else:
        miniatures.commit_files(tmp_path / "origin", files)
        run_git(tmp_path, "clone", *([kind] if kind != "clone" else []), "origin", "source")
    before = read_files(tmp_path)
    assert "KTH-TIPS (partial: 2 of 10), 162 images" in add_paths(source)
    assert FIRST_IMAGE in read_files(data) and strip_directories(
        read_files(data)
    ) == strip_directories(make_kth_tips())
    assert before.items() <= read_files(tmp_path).items()
    assert "0 files added, 162 already present" in add_paths(source)


def test_add_reads_clone_at_pinned_commit(tmp_path, data, add_paths, monkeypatch):
    spec = DATABASES["kth_tips"]
    pinned = spec.pinned._replace(
        commit=miniatures.commit_files(tmp_path / "clone", make_kth_tips())
    )
    monkeypatch.setitem(DATABASES, "kth_tips", spec._replace(pinned=pinned))
    miniatures.commit_files(tmp_path / "clone", make_kth_tips(seed=7))
    add_paths(tmp_path / "clone")
    assert strip_directories(read_files(data)) == make_kth_tips()


def test_add_merges_sources_and_ignores_thumbnails(tmp_path, data, add_paths):
    expected = make_uiuc([1, 2])
    thumbnails = {
        f"thumbs/{name}": make_image_file(0, "JPEG", (2, 2))
        for name in make_uiuc([1, 2], range(1, 31))
    }
    write_files(tmp_path / "a", make_uiuc([1, 2], range(1, 31), "train/") | thumbnails)
    (tmp_path / "b.zip").write_bytes(pack_zip(make_uiuc([1, 2, 3], range(31, 41), "test/")))
    assert "T03_bark3 (10 of 40 files)" in add_paths(tmp_path / "a", tmp_path / "b.zip")
    assert tl.load_database("uiuc", data).classes == ("T01_bark1", "T02_bark2")
    assert strip_directories(read_files(data)) == strip_directories(expected)


def test_add_converts_colour_curet_like_rgb2gray(tmp_path, data, add_paths):
    files = {
        f"{label:02}-{i:03}.png": make_image_file(i, shape=(8, 8, 3))
        for label in (2, 3)
        for i in range(92)
    }
    add_paths(write_files(tmp_path / "images", files))
    colour = np.asarray(Image.open(io.BytesIO(files["02-005.png"])))
    grey = np.floor(colour @ (0.298936021293775, 0.587043074451121, 0.114020904255103) + 0.5)
    assert_array_equal(np.asarray(Image.open(data / "curetgrey/sample02/02-005.png")), grey)
    assert "not replaced" not in add_paths(tmp_path / "images")


def test_add_installs_several_datasets_from_one_source(tmp_path, data, add_paths):
    files = miniatures.make_outex("code/dataset_Outex-TC-00010/") | miniatures.make_msrc()
    output = add_paths(write_files(tmp_path / "all", files))
    assert "1_2_s (1 of 2 files)" in output
    sizes = [
        len(tl.load_database(name, data).images) for name in ("outex", "outex_rotated", "scenes")
    ]
    assert sizes == [4, 6, 1]


def test_add_recognises_renamed_files_by_directory(tmp_path, data, add_paths):
    files = {f"KTH_TIPS/{name}/{i}.png": make_image_file(i) for name in "ab" for i in range(81)}
    add_paths(write_files(tmp_path / "user_files", files))
    assert read_files(data) == files


def test_add_preserves_existing_files(tmp_path, data, add_paths):
    user_files = {FIRST_IMAGE: make_image_file(999), "KTH_TIPS/notes.txt": b"user_files"}
    write_files(data, user_files)
    output = add_paths(write_files(tmp_path / "source", make_kth_tips()))
    assert "161 files added" in output and "not replaced: sandpaper/06-scale_1_im_1" in output
    assert user_files.items() <= read_files(data).items()


def test_add_does_not_extend_renamed_copy(tmp_path, data, add_paths):
    user_files = {f"uiuc/{name}": content for name, content in make_uiuc(range(1, 26)).items()}
    user_files |= {
        f"KTH_TIPS/{name}/{i}.png": make_image_file(i)
        for name in ("sandpaper", "x")
        for i in range(81)
    }
    write_files(data, user_files)
    add_paths(write_files(tmp_path / "source", make_uiuc([1]) | make_kth_tips(classes=1)))
    assert read_files(data) == user_files


def test_add_omits_corrupt_file_and_accepts_replacement(tmp_path, data, add_paths):
    pointer = {"06-scale_1_im_1_grey.png": b"version https://git-lfs"}
    output = add_paths(write_files(tmp_path / "bad", make_kth_tips(classes=3) | pointer))
    assert "unreadable, and omitted: sandpaper/06" in output and FIRST_IMAGE not in read_files(data)
    assert "partial: 3 of 10" in add_paths(write_files(tmp_path / "good", make_kth_tips()))


def test_list_compares_fingerprint_with_recorded_results(
    tmp_path, data, add_paths, run_cli, monkeypatch
):
    assert "NOT the pixels of the recorded" in add_paths(
        write_files(tmp_path / "source", make_kth_tips())
    )
    provenance = {
        "guo/7": {"data": {"kth_tips": ["", tl.load_database("kth_tips", data).fingerprint]}}
    }
    write_files(data, {"provenance.json": json.dumps(provenance).encode()})
    monkeypatch.setattr(install, "ROOT", tmp_path)
    assert "the same pixels as the recorded" in run_cli("data", "--data", data, "list")[1]
    write_files(data, {FIRST_IMAGE: make_image_file(999)})
    assert "NOT the pixels" in run_cli("data", "list", "kth_tips", "--data", data)[1]


def test_add_reports_invalid_paths_and_continues(tmp_path, data, run_failing_cli):
    truncated = pack_tar(make_kth_tips())[:3000]
    write_files(tmp_path, {"page.zip": b"<html>", "truncated.tgz": truncated, "empty/a.txt": b"a"})
    invalid_paths = [tmp_path / name for name in ("page.zip", "truncated.tgz", "empty", "absent")]
    error = run_failing_cli(
        "data",
        "add",
        *invalid_paths,
        write_files(tmp_path / "good", make_uiuc([1, 2])),
        "--data",
        data,
    )
    assert all(path.name in error for path in invalid_paths)
    assert [path.name for path in data.iterdir()] == ["uiuc"]


def test_add_fails_if_no_class_is_complete(tmp_path, data, run_failing_cli):
    assert "too few usable files of KTH_TIPS" in run_failing_cli(
        "data",
        "add",
        write_files(tmp_path / "one", {FIRST_IMAGE: make_image_file(0)}),
        "--data",
        data,
    )


@pytest.mark.parametrize("pack", [pack_zip, pack_tar])
def test_add_writes_only_in_data_directory(tmp_path, data, add_paths, pack):
    external = write_files(tmp_path / "external", {"private.png": make_image_file(500)})
    files = (
        make_kth_tips(f"{external}/") | make_uiuc([1, 2], prefix="link/") | {"../../escaped": b"x"}
    )
    files |= {"KTH_TIPS/../../../escaped.png": make_image_file(0)}
    if pack is pack_tar:
        files = {"link": str(external)} | files | {"T03_01.jpg": str(external / "private.png")}
    (tmp_path / "archive").write_bytes(pack(files))
    assert "T03" not in add_paths(tmp_path / "archive")
    assert {name for name in read_files(tmp_path) if not name.startswith("data/")} == {
        "archive",
        "external/private.png",
    }
    assert len(read_files(data)) == 162 + 80


def test_add_skips_oversized_member(tmp_path, data, add_paths, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 1000)
    large = {"06-scale_1_im_1_grey.png": make_image_file(0, shape=(99, 99))}
    (tmp_path / "a.zip").write_bytes(pack_zip(make_kth_tips(classes=3) | large))
    assert "sandpaper (80 of 81 files)" in add_paths(tmp_path / "a.zip")


@pytest.mark.parametrize("limit_name", ["MAX_TOTAL_BYTES", "MAX_TOTAL_FILES"])
def test_add_bounds_total_over_all_archives(
    tmp_path, data, run_failing_cli, monkeypatch, limit_name
):
    members = make_kth_tips()
    archive_totals = {
        "MAX_TOTAL_BYTES": sum(map(len, members.values())),
        "MAX_TOTAL_FILES": len(members),
    }
    monkeypatch.setattr(archives, limit_name, archive_totals[limit_name])
    write_files(tmp_path, {"a.zip": pack_zip(members), "b.zip": pack_zip(members)})
    error = run_failing_cli("data", "add", tmp_path / "a.zip", tmp_path / "b.zip", "--data", data)
    assert "b.zip: one call unpacks at most" in error
    assert not read_files(data)
