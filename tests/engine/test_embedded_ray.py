"""The environment and home that the product itself builds for Ray.

The wrapper that tests run under sets the same safeguards, so they are stripped here. That is safe
only where loopback is the sole network, and the test refuses to run anywhere else.
"""

import json
import os
import socket
import subprocess
import sys

import pytest

PROGRAM = """
import json, os, pathlib, psutil
from satg_scale.engine import Shard
from satg_scale.engine.choose import start_engine
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Resources

with start_engine(Resources(engine="ray"), True, Terminal(quiet=True)) as cluster:
    import ray
    seen = {"address": ray.util.get_node_ip_address(), "heads": []}
    cluster.run([Shard(lambda: {"home": os.environ["HOME"]}, lambda r: seen.update(r.written))])
    for child in psutil.Process().children():
        if any("dashboard.py" in word or "gcs_server" in word for word in child.cmdline()):
            env = child.environ()
            bootstrap = pathlib.Path(env["HOME"], "ray_bootstrap_config.yaml")
            seen["heads"].append([bootstrap.exists(), env["RAY_USAGE_STATS_ENABLED"]])
    seen["listening"] = sorted({
        each.laddr.ip
        for child in psutil.Process().children(recursive=True)
        for each in child.net_connections()
        if each.status == "LISTEN"
    })
    children = psutil.Process().children(recursive=True)
seen["left"] = [each.name() for each in psutil.wait_procs(children, timeout=10)[1]]
print(json.dumps(seen | {"after": os.environ["HOME"]}))
"""


def test_embedded_ray_stays_on_loopback_and_leaves_the_home_alone(tmp_path):
    if [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))]:
        pytest.skip("needs a network namespace with loopback alone")
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "GLOO_", "SATG_"))
    }
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=environment | {"HOME": str(tmp_path), "RAY_ADDRESS": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    seen = json.loads(result.stdout)
    assert seen["heads"] == [[True, "0"]] * 2  # the file that stops the metadata look-up
    assert seen["address"] == "127.0.0.1"
    assert {ip.removeprefix("::ffff:") for ip in seen["listening"]} <= {"127.0.0.1", "::1"}
    assert seen["home"] == seen["after"] == str(tmp_path)
    assert not seen["left"] and not list(tmp_path.iterdir())
    assert result.stderr == ""
