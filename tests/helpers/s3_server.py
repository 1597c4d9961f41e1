"""A real S3 server, SeaweedFS, with credentials made for the occasion."""

import json
import os
import secrets
import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import s3fs
from botocore.exceptions import BotoCoreError
from ray_nodes import ROOT, free_port, running, wait_for

WEED = shutil.which("weed", path=f"{ROOT}/.venv/seaweedfs/bin{os.pathsep}{os.environ['PATH']}")
BUCKET = "graphs"


class S3Server:
    def __init__(self, folder, ip):
        self._folder, self._ip, self._running = folder, ip, ExitStack()
        self._ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        key, secret = "test", secrets.token_hex(16)
        user = {"credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [{"name": key, **user}]}))
        endpoint = f"http://{ip}:{self._ports['s3.port']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.files = s3fs.S3FileSystem(
            key=key,
            secret=secret,
            endpoint_url=endpoint,
            client_kwargs={"region_name": "us-east-1"},
            config_kwargs={"retries": {"max_attempts": 0}},
            use_listings_cache=False,
        )

    def start(self):
        command = [
            *(WEED, "server", "-s3", f"-dir={self._folder}", f"-ip={self._ip}"),
            *(f"-s3.config={self._folder}/s3.json", "-s3.port.iceberg=0"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256"),
            *("-volume.max=64", "-volume.minFreeSpace=0"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]
        log = self._folder / "weed.log"
        self._running.enter_context(running(command, os.environ, log, cwd=self._folder))
        wait_for(self._takes_writes, "the S3 server")

    def kill(self):
        self._running.close()

    def url(self, name):
        return f"s3://{BUCKET}/{name}"

    def download(self, url, folder):
        self.files.get(f"{url}/", str(folder), recursive=True)
        return folder

    def _takes_writes(self):
        """A new server takes one write, then stalls or fails the next ones while it warms up."""
        try:
            if not self.files.exists(BUCKET):
                self.files.call_s3("create_bucket", Bucket=BUCKET)
            for _ in range(3):
                self.files.pipe({f"{BUCKET}/ready-{n}": os.urandom(2**16) for n in range(4)})
                time.sleep(0.5)
        except (OSError, BotoCoreError):
            return False
        return True


@contextmanager
def s3_server(ip="127.0.0.1"):
    if WEED is None:
        raise RuntimeError("SeaweedFS is not installed: docs/clusters.md says how to get it")
    with tempfile.TemporaryDirectory(prefix="weed") as folder:
        server = S3Server(Path(folder), ip)
        try:
            server.start()
            yield server
        finally:
            server.kill()
