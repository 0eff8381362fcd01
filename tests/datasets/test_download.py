import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import textonlib as tl
from tests.datasets.miniatures import (
    make_kth_tips,
    make_outex,
    make_uiuc,
    pack_tar,
    pack_zip,
    read_files,
    write_files,
)
from textonlib.datasets import DATABASES, download, install
from textonlib.datasets.registry import Archive, PinnedCommit

HTML_PAGE = b"<!doctype html><title>This site has moved</title>"


@pytest.fixture(autouse=True)
def site(monkeypatch):
    """Make a loopback server the only source of every database: /NAME.zip, then /NAME/archive."""
    site = SimpleNamespace(files={}, requests=[], byte_limit=None, stall_count=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            if site.stall_count:
                site.stall_count -= 1
                self.rfile.read()  # Blocks until the client closes the connection.
                return
            body = site.files.get(self.path, HTML_PAGE)
            self.send_response(200 if self.path in site.files else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: site.byte_limit])

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_COUNT", 0)
    site.url = f"http://127.0.0.1:{server.server_port}"

    def set_sources(name, *archives):
        pinned = PinnedCommit(f"{site.url}/{name}", name * 2, 9)
        archives = tuple(Archive(f"{site.url}/{file}", 7, checksum) for file, checksum in archives)
        spec = DATABASES[name]._replace(archives=archives, pinned=pinned)
        monkeypatch.setitem(DATABASES, name, spec)

    site.set_sources = set_sources
    for name in DATABASES:
        set_sources(name, (f"{name}.zip", None))
    yield site
    server.shutdown()
    server.server_close()


def get_pinned_path(name):
    return f"/{name}/archive/{name * 2}.zip"


def test_fetch_reports_and_stores_download_once(tmp_path, site, run_cli):
    body = site.files["/kth_tips.zip"] = pack_zip(make_kth_tips("KTH_TIPS/", 10))
    site.set_sources("kth_tips", ("kth_tips.zip", f"md5:{hashlib.md5(body).hexdigest()}"))
    status, output, _ = run_cli("data", "fetch", "kth_tips", "--data", tmp_path / "new")
    assert status == 0 and "KTH-TIPS, 810 images" in output
    assert f"downloading about 7 MB from {site.url}/kth_tips.zip" in output
    assert read_files(tmp_path / "new" / "archives") == {"kth_tips.zip": body}
    assert run_cli("data", "fetch", "kth_tips", "--data", tmp_path / "new")[0] == 0
    assert site.requests == ["/kth_tips.zip"]
    assert "uiuc: UIUC is missing" in run_cli("data", "list", "--data", tmp_path / "new")[1]


@pytest.mark.parametrize("fault", ["404", "page", "truncated", "checksum", "another database"])
def test_failed_download_is_discarded_and_pinned_commit_is_tried(
    tmp_path, site, run_failing_cli, run_cli, fault
):
    body = pack_zip(make_kth_tips())
    if fault != "404":
        others = {"page": HTML_PAGE, "another database": pack_zip(make_uiuc([1, 2]))}
        site.files["/kth_tips.zip"] = others.get(fault, body)
    site.byte_limit = 1000 if fault == "truncated" else None
    site.set_sources(
        "kth_tips", ("kth_tips.zip", "md5:" + "0" * 32 if fault == "checksum" else None)
    )
    error = run_failing_cli("data", "fetch", "kth_tips", "--data", tmp_path)
    assert "/kth_tips.zip" in error and "textonlib data add" in error
    assert not read_files(tmp_path)

    site.files[get_pinned_path("kth_tips")] = body
    site.byte_limit = None
    if fault == "truncated":
        del site.files["/kth_tips.zip"]
    assert run_cli("data", "fetch", "kth_tips", "--data", tmp_path)[0] == 0
    assert list(read_files(tmp_path / "archives")) == ["kth_tipskth_tips.zip"]
    assert len(tl.load_database("kth_tips", tmp_path).images) == 162


def test_fetch_continues_after_failed_archive(tmp_path, site, run_failing_cli):
    site.set_sources("uiuc", *((f"{part}.zip", None) for part in "abc"))
    site.files |= {"/a.zip": pack_zip(make_uiuc([1])), "/c.zip": pack_zip(make_uiuc([3]))}
    error = run_failing_cli("data", "fetch", "kth_tips", "uiuc", "--data", tmp_path)
    assert "KTH-TIPS" in error and "UIUC" not in error
    assert tl.load_database("uiuc", tmp_path).classes == ("T01_bark1", "T03_bark3")


def test_fetch_uses_valid_manual_archive_and_preserves_invalid_one(tmp_path, site, run_cli):
    saved = {"kth_tips.zip": pack_zip(make_kth_tips(classes=10)), "outex.zip": HTML_PAGE}
    write_files(tmp_path / "archives", saved)
    site.files["/outex.zip"] = pack_tar(make_outex("Outex_TC_00000/"))
    assert run_cli("data", "fetch", "kth_tips", "outex", "--data", tmp_path)[0] == 0
    assert site.requests == ["/outex.zip"] and read_files(tmp_path / "archives") == saved


def test_fetch_downloads_outex_despite_substitute(tmp_path, site, run_cli):
    write_files(tmp_path, make_outex("Outex_TC_00010/"))
    status, output, _ = run_cli("data", "fetch", "outex", "--data", tmp_path)
    assert status == 0 and "HTTP 404" in output and "stand-in" in output
    assert site.requests == ["/outex.zip"]
    site.files["/outex.zip"] = pack_tar(make_outex("Outex_TC_00000/"))
    assert "Outex TC_00000, 6 images" in run_cli("data", "fetch", "outex", "--data", tmp_path)[1]


def test_fetch_recorded_requests_only_pinned_commit(tmp_path, site, run_cli):
    site.files[get_pinned_path("outex")] = pack_zip(
        make_outex("Outex_TC_00010/") | make_uiuc([1, 2])
    )
    assert run_cli("data", "fetch", "outex", "--recorded", "--data", tmp_path)[0] == 0
    assert site.requests == [get_pinned_path("outex")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Outex_TC_00010", "archives"]


def test_fetch_skips_pinned_commit_for_recorded_partial_copy(tmp_path, site, run_cli, monkeypatch):
    site.files[get_pinned_path("uiuc")] = pack_zip(make_uiuc([1, 2]))
    run_cli("data", "fetch", "uiuc", "--data", tmp_path)
    (tmp_path / "archives" / "uiucuiuc.zip").unlink()
    fingerprints = {tl.load_database("uiuc", tmp_path).fingerprint}
    monkeypatch.setattr(install, "load_recorded_fingerprints", lambda _: fingerprints)
    assert run_cli("data", "fetch", "uiuc", "--data", tmp_path)[0] == 0
    assert site.requests == ["/uiuc.zip", get_pinned_path("uiuc"), "/uiuc.zip"]


def test_reproduce_stops_if_its_download_fails(tmp_path, site, run_failing_cli):
    arguments = (
        "reproduce",
        "07",
        "--download",
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path / "out",
    )
    assert "textonlib data add" in run_failing_cli(*arguments)
    assert "/kth_tips.zip" in site.requests and not (tmp_path / "out").exists()


def test_stalled_download_times_out_and_is_retried(tmp_path, site, run_cli, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(download, "RETRY_COUNT", 1)
    site.files["/kth_tips.zip"] = pack_zip(make_kth_tips("KTH_TIPS/", 10))
    site.stall_count = 1
    assert run_cli("data", "fetch", "kth_tips", "--data", tmp_path)[0] == 0
    assert site.requests == ["/kth_tips.zip", "/kth_tips.zip"]
