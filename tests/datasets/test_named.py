"""Named data sets, downloaded from a server on loopback."""

import io
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from zipfile import ZipFile

import numpy as np
import pytest
from source_helpers import G, fingerprints, pairs, read, write_ogb

from satg_scale.datasets.locate import locate
from satg_scale.datasets.named import DATA_SETS, cache_folder
from satg_scale.errors import InputError

PHOTO = "amazon_electronics_photo.npz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path[1:])
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.shortfall))
        self.send_header("Content-Type", self.server.content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stands in for every upstream site, in front of an empty cache."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.shortfall = {PHOTO: photo()}, [], 0
        server.content_type = "application/octet-stream"
        site = f"http://127.0.0.1:{server.server_port}"
        for name, data_set in DATA_SETS.items():
            monkeypatch.setitem(DATA_SETS, name, replace(data_set, site=site))
        monkeypatch.setenv("SATG_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def photo():
    file = io.BytesIO()
    np.savez(file, edges=G.edges, node_labels=G.labels)
    return file.getvalue()


def zipped_arxiv(tmp_path, *extra_names):
    folder, file = write_ogb(tmp_path / "upstream/arxiv", G), io.BytesIO()
    with ZipFile(file, "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder.parent))
        for name in extra_names:
            archive.writestr(name, "stray")
    return file.getvalue()


def test_downloads_once_and_only_when_needed(server, capsys):
    locate("photo")
    assert not server.requests
    assert pairs(read("photo").edges) == pairs(G.edges)
    assert read("Photo").metadata.name == "photo"
    assert server.requests == [f"/{PHOTO}"]
    out, err = capsys.readouterr()
    assert not out and err.startswith(f"Downloading {PHOTO}") and "\x1b" not in err


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    read("photo")
    assert "100%" in capsys.readouterr().err


def test_planetoid_keeps_the_files_that_arrived(server, data):
    files = {path.name: path.read_bytes() for path in (data / "cora").iterdir()}
    server.files = {name: body for name, body in files.items() if name != "ind.cora.graph"}
    with pytest.raises(InputError, match=r"404.*\n.*ind\.cora\.graph\n.*test\.index$"):
        read("cora")
    server.files = files
    assert fingerprints("cora") == fingerprints(data / "cora")
    assert server.requests.count("/ind.cora.allx") == 1


def test_a_zip_is_unpacked_inside_the_cache(server, tmp_path):
    server.files["arxiv.zip"] = zipped_arxiv(tmp_path, "../../../stray", f"{tmp_path}/stray")
    np.testing.assert_array_equal(read("ogbn-arxiv").features, G.features)
    assert fingerprints("ogbn_arxiv") == fingerprints(tmp_path / "upstream/arxiv")
    assert server.requests == ["/arxiv.zip"]
    assert not list(tmp_path.rglob("stray"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"shortfall": 10}, "Connection broken"),
        ({"content_type": "text/html"}, "web page"),
        ({"files": {PHOTO: b"Sign in first"}}, "other than a zip"),
    ],
)
def test_a_failed_download_leaves_nothing(server, fault, message):
    vars(server).update(fault)
    with pytest.raises(InputError, match=message):
        read("photo")
    assert not list((cache_folder() / "photo").iterdir())


def test_without_a_network_the_message_can_be_followed(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError) as refusal:
        read("ogbn-arxiv")
    folder = tmp_path / "cache/ogbn-arxiv"
    assert str(refusal.value).endswith(f"{folder}:\n  {DATA_SETS['ogbn-arxiv'].site}/arxiv.zip")
    (folder / "arxiv.zip").write_bytes(zipped_arxiv(tmp_path))
    assert read("ogbn-arxiv").metadata.nodes == G.nodes


def test_only_a_local_graph_hides_a_name(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ogb(tmp_path / "cora", G)
    (tmp_path / "photo").mkdir()
    assert read("cora").metadata.nodes == read("photo").metadata.nodes == G.nodes
    assert server.requests == [f"/{PHOTO}"]
