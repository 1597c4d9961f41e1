"""The failures that object stores' clients hide, or raise under names of their own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fsspec
import pytest

from satg_scale import StoreError
from satg_scale.store import files


class Undeletable(BaseHTTPRequestHandler):
    """Answers as S3 does for a bucket whose one object may not be deleted."""

    def do_GET(self):
        listed = "<Contents><Key>run/state.pt</Key><Size>1</Size></Contents>"
        listed *= "state.pt" not in self.path
        self.answer(200, f"<ListBucketResult>{listed}</ListBucketResult>")

    def do_HEAD(self):
        self.answer(200 if self.path.endswith("state.pt") else 404, "")

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        error = "<Error><Key>run/state.pt</Key><Code>AccessDenied</Code></Error>"
        self.answer(200, f"<DeleteResult>{error}</DeleteResult>")

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def test_a_deletion_that_s3_declines_is_noticed(monkeypatch):
    pytest.importorskip("s3fs")
    with HTTPServer(("127.0.0.1", 0), Undeletable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {"key": "test", "secret": "test", "client_kwargs": {"region_name": "us-east-1"}}
        options["endpoint_url"] = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        try:
            with pytest.raises(StoreError, match=r"state\.pt was not deleted"):
                files.remove("s3://bucket/run")
        finally:
            server.shutdown()


def test_an_error_of_gcsfs_is_a_store_error():
    """Where gcsfs is not installed, a class of the same name and module stands in."""
    with pytest.raises(StoreError, match="Backend Error"), files.accessing("memory://run"):
        try:
            from gcsfs.retry import validate_response
        except ImportError:
            raise type("HttpError", (Exception,), {"__module__": "gcsfs.retry"})(
                "Backend Error"
            ) from None
        validate_response(503, json.dumps({"error": {"message": "Backend Error"}}), "run")
