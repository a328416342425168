import hashlib
import io
import socket
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from helpers import command
from shiftset import ShiftsetError
from shiftset.corpus.sources import download
from shiftset.corpus.sources import fetch as stage
from shiftset.params import Params
from shiftset.schema.workspace import Workspace
from test_hardware import pretend_card

PHOTO = np.random.default_rng(0).bytes(400_000)


def archive(name, data=b"", **fields):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        entry = tarfile.TarInfo(name)
        for key, value in (fields | {"size": len(data)}).items():
            setattr(entry, key, value)
        tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, data = self.server, self.server.files[self.path[1:]]
        start = int(self.headers["Range"][6:-1]) if server.ranges else 0
        server.starts.append(start)
        self.send_response(206 if server.ranges else 200)
        if server.ranges:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        drop = server.drops > 0 and len(data) > 200_000
        server.drops -= drop
        self.wfile.write(data[start : start + 150_000 if drop else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.ranges, server.drops, server.starts, server.files = True, 0, [], {}

        def offer(name, data):
            server.files[name] = data
            monkeypatch.setitem(download.ARCHIVES, name, (len(data), hashlib.sha256(data).hexdigest()))

        server.offer = offer
        offer("val.tar.gz", archive("val/taxon/a.jpg", PHOTO))
        offer("val.json.tar.gz", archive("val.json", b"{}"))
        monkeypatch.setattr(download, "BASE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetch(root, embed=None, **source):
    return stage.run(Workspace(root), None, Params(source=source, embed=embed or {}))


@pytest.mark.parametrize(("ranges", "drops"), [(True, 0), (True, 2), (False, 1)])
def test_the_tree_arrives_whole(server, tmp_path, capsys, ranges, drops):
    server.ranges, server.drops = ranges, drops
    fetch(tmp_path)
    assert (tmp_path / "data/inat2021/val/taxon/a.jpg").read_bytes() == PHOTO
    assert (tmp_path / "data/inat2021/val.json").read_text() == "{}"
    assert (max(server.starts) > 0) == (ranges and drops > 0)
    assert "may not be redistributed" in capsys.readouterr().err
    requests = len(server.starts)
    assert "is there" in fetch(tmp_path)
    assert len(server.starts) == requests


def test_an_earlier_download_is_resumed(server, tmp_path):
    (tmp_path / "data/inat2021").mkdir(parents=True)
    (tmp_path / "data/inat2021/val.tar.gz.part").write_bytes(server.files["val.tar.gz"][:1234])
    fetch(tmp_path)
    assert server.starts == [0, 1234]


def test_a_wrong_checksum_leaves_no_tree(server, tmp_path):
    server.files["val.tar.gz"] = server.files["val.tar.gz"][::-1]
    with pytest.raises(ShiftsetError, match="wrong checksum"):
        fetch(tmp_path)
    assert not (tmp_path / "data/inat2021/val").exists()


@pytest.mark.parametrize("entry", ["dots", "absolute", "link", "hard link", "backslashes", "drive"])
def test_entries_cannot_leave_their_folder(server, tmp_path, entry):
    entries = {
        "dots": archive("val/../../escaped", b"x"),
        "absolute": archive(str(tmp_path / "escaped"), b"x"),
        "link": archive("val/escaped", type=tarfile.SYMTYPE, linkname=str(tmp_path)),
        "hard link": archive("val/escaped", type=tarfile.LNKTYPE, linkname="../val.json"),
        "backslashes": archive("val/..\\..\\escaped", b"x"),
        "drive": archive("val/C:escaped", b"x"),
    }
    server.offer("val.tar.gz", entries[entry])
    with pytest.raises(ShiftsetError, match="outside"):
        fetch(tmp_path)
    assert not list(tmp_path.rglob("escaped"))


def test_without_a_network_the_cures_are_named(server, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(download, "BASE", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ShiftsetError, match=r"source\.path.*make demo"):
            fetch(tmp_path)


def test_a_mistyped_path_downloads_nothing(server, tmp_path):
    with pytest.raises(ShiftsetError, match="does not exist"):
        fetch(tmp_path, path="my/fotos")
    assert server.starts == []


def test_a_link_to_a_missing_disk_downloads_nothing(server, tmp_path):
    (tmp_path / "val").symlink_to(tmp_path / "unmounted")
    with pytest.raises(ShiftsetError, match="Mount it"):
        fetch(tmp_path, path="val")
    assert server.starts == []


def test_unpacking_needs_no_filter_and_keeps_no_permissions(server, tmp_path, monkeypatch):
    """Python 3.11.2, as in Debian 12, has none of tarfile's filters."""
    monkeypatch.delattr(tarfile, "FilterError", raising=False)
    monkeypatch.delattr(tarfile.TarFile, "extract")
    server.offer("val.tar.gz", archive("./val/a.jpg", PHOTO, mode=0o4777))
    fetch(tmp_path, path="val")
    assert (tmp_path / "val/a.jpg").read_bytes() == PHOTO
    assert (tmp_path / "val/a.jpg").stat().st_mode & 0o7111 == 0


def test_a_card_that_cannot_run_is_found_before_the_download(server, tmp_path, monkeypatch, capsys):
    pretend_card(monkeypatch, works=False)
    with pytest.raises(ShiftsetError, match="no kernel image"):
        fetch(tmp_path, {"device": "cuda"})
    assert server.starts == []
    fetch(tmp_path)
    said = capsys.readouterr().err
    assert said.index("uses the CPU") < said.index("Downloading")


def test_with_nothing_to_download_torch_is_not_loaded(tmp_path):
    script = (
        "import sys, pathlib; from shiftset.corpus.sources.fetch import Params, Workspace, run\n"
        "print(run(Workspace(pathlib.Path()), None, Params(source={'path': '.', 'download': None})))\n"
        "assert 'torch' not in sys.modules"
    )
    assert "is there" in command(sys.executable, "-c", script, cwd=tmp_path)


def test_renames_work_under_the_rules_of_windows(server, tmp_path, monkeypatch):
    """A rename replaces nothing, and fails while a scanner has the new files open."""
    real, refusals = Path.rename, {"val.tar.gz": 2, "val": len(download.PAUSES) + 1}

    def windows_rename(path, target):
        assert not target.exists()
        if refusals.get(target.name):
            refusals[target.name] -= 1
            raise PermissionError(13, "Access is denied")
        return real(path, target)

    monkeypatch.setattr(Path, "rename", windows_rename)
    monkeypatch.setattr(download, "PAUSES", [0] * len(download.PAUSES))
    with pytest.raises(ShiftsetError, match="Access is denied"):
        fetch(tmp_path, path="val")
    requests = len(server.starts)
    fetch(tmp_path, path="val")
    assert (tmp_path / "val/taxon/a.jpg").read_bytes() == PHOTO
    assert len(server.starts) == requests
