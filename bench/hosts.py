"""Time the token stages on two hosts against one, with a core each and a table past --memory.

The hosts are network namespaces of one machine, and share a folder on its disk. So this shows how
work and reads divide, and says nothing of a real network. It needs what `make test-cluster` needs.
"""

from argparse import ArgumentParser, Namespace
from tempfile import TemporaryDirectory

import pandas as pd
from hosts import two_hosts
from ray_nodes import Head, start_head

from satg_scale.store import open_stage

STAGES = ("survey", "encodings", "shells", "walks")
EDGE_BYTES = 4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--source", default="papers-like:1500000", help="default: %(default)s")
    parser.add_argument("--memory", default="384MiB", help="default: %(default)s")


def run(options: Namespace) -> None:
    with start_head("--num-cpus", 1, jobs=False, prefix=("taskset", "-c", "0")) as head:
        one = measure(head, options)
    with two_hosts(jobs=False, cores=(0, 1)) as hosts:
        two = measure(hosts.head, options)
    print(pd.DataFrame({"one host": one, "two hosts": two}).round(1).to_string())


def measure(head: Head, options: Namespace) -> dict[str, float]:
    with TemporaryDirectory() as out:
        flags = ["--out", out, "--score", "labelled", "--memory", options.memory]
        result = head.call("satg", "precompute", options.source, *flags)
        if result.returncode:
            raise SystemExit(result.stdout)
        costs = {name: open_stage(out, name)[1].cost for name in STAGES}
        graph_bytes = EDGE_BYTES * sum(open_stage(out, "graph")[1].facts["entries"])
    hosts = [host for cost in costs.values() for host in cost["hosts"].values()]
    read = sum(host["read"] for host in hosts)
    edges = sum(host["edges"] for host in hosts)
    seconds = {f"seconds in stage {name}": cost["seconds"] for name, cost in costs.items()}
    return {
        "seconds": sum(seconds.values()),
        **seconds,
        "edges read, GiB": edges / 2**30,
        "edges read, passes": edges / graph_bytes,
        "all else read, GiB": (read - edges) / 2**30,
    }
