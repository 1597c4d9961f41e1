"""Tasks and bytes per host, with both jobs submitted to two hosts that share only an S3 server.

    python -m bench.hosts

The hosts are namespaces of one machine, so this shows how work spreads and says nothing of speed.
Needs what `make test-cluster` needs.
"""

import sys
import tempfile
from pathlib import Path

from bench.results import record
from satg_scale.sources import products_like

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cluster.hosts import submit_both_jobs, two_hosts

NODES = 50_000
OPTIONS = "--shells sketch --walk-hops 0 --label-walk-hops 0 --epochs 1"

with tempfile.TemporaryDirectory() as folder, two_hosts() as hosts:
    products_like.generate(f"{folder}/graph", nodes=NODES)
    hosts.s3.files.put(f"{folder}/graph/", hosts.s3.url("graph"), recursive=True)
    work = submit_both_jobs(hosts, hosts.s3.url("graph"), Path(folder), *OPTIONS.split())
    names = dict(zip(hosts.addresses, ("head", "second"), strict=True))
    figures = {job: {names[ip]: each[ip] for ip in names} for job, each in work.items()}
    record("hosts", {"graph": "products-like", "nodes": NODES, "options": OPTIONS, **figures})
