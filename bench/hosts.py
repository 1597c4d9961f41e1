"""The token stages on two hosts against one, with a core each and a table larger than --memory.

    python -m bench.hosts

The hosts are network namespaces of one machine, and share a folder on its disk. So this shows how
work and reads divide, and says nothing of a real network. Needs what `make test-cluster` needs.
"""

import sys
import tempfile
from pathlib import Path

from bench.results import record
from satg_scale.store import stored

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))

from hosts import two_hosts
from ray_nodes import start_head

SOURCE, OPTIONS = "papers-like:1500000", "--score labelled --memory 384MiB"
STAGES = ("survey", "encodings", "shells", "walks")


def measure(head):
    with tempfile.TemporaryDirectory() as out:
        result = head.call("satg", "precompute", SOURCE, "--out", out, *OPTIONS.split())
        print(result.stdout, file=sys.stderr)
        result.check_returncode()
        costs = {name: stored(out, name)[1].cost for name in STAGES}
        copy = 4 * sum(stored(out, "graph")[1].facts["entries"])
    hosts = [host for cost in costs.values() for host in cost["hosts"].values()]
    read, edges = (sum(host[name] for host in hosts) for name in ("read", "edges"))
    seconds = {name: cost["seconds"] for name, cost in costs.items()}
    return {
        "seconds": sum(seconds.values()),
        "stages": seconds,
        "read_besides_edges": read - edges,
        "copies_of_edges": edges / copy,
    }


if __name__ == "__main__":
    with start_head("--num-cpus", 1, jobs=False, prefix=("taskset", "-c", "0")) as alone:
        one = measure(alone)
    with two_hosts(jobs=False, cores=(0, 1)) as both:
        two = measure(both.head)
    record("hosts", {"source": SOURCE, "options": OPTIONS, "one": one, "two": two})
