"""A projection for ogbn-papers100M, by the cost model of `satg plan`. Nothing is run.

python -m bench.papers100m
"""

from types import SimpleNamespace

from bench.results import DOCS, rewrite_table
from satg_scale.engine import Budget
from satg_scale.graph import Hop, Workload
from satg_scale.report.terminal import duration, size
from satg_scale.settings import Settings
from satg_scale.store import chunk_rows_for
from satg_scale.workflows.projection import Projection

NODES, EDGES, FEATURES, CLASSES = 111_059_956, 1_615_685_872, 128, 172
TRAIN, VALID = 1_207_179, 125_265
TASKS, MEMORY, LINK = 8, 384 * 2**30, 25e9 / 8  # of each machine; its link in bytes a second


def project(machines):
    """The edges are spread evenly, and every sketch is full."""
    chunks = -(-NODES // chunk_rows_for(NODES, FEATURES))
    shells = [("exact", 2 * EDGES / NODES), ("sketch", 1e3), ("sketch", 1e5)]
    hops = [
        Hop(hop=hop, method=method, shell=shell, operations=0, count_error=0, no_sample=0)
        for hop, (method, shell) in enumerate(shells, 1)
    ]
    sizes = {"nodes": NODES, "features": FEATURES, "classes": CLASSES, "edge_rows": EDGES}
    entries = [2 * EDGES // chunks] * chunks
    engine = SimpleNamespace(name="ray", workers=TASKS * machines, together=TASKS)
    engine.budget = Budget(MEMORY // TASKS)
    sizes |= {"entries": entries, "train": TRAIN, "valid": VALID, "hops": hops}
    return Projection(Workload(settings=Settings.of(), engine=engine, **sizes))


if __name__ == "__main__":
    one, eight = project(1), project(8)
    rows = [
        [a.stage, *map(duration, (a.seconds, b.seconds)), size(b.read), duration(b.read / 8 / LINK)]
        for a, b in zip(one.costs, eight.costs, strict=True)
    ]
    header = ["Projected stage", "One machine", "Eight", "Read by eight", "Which alone takes"]
    rewrite_table(DOCS / "performance.md", header, *rows)
    print(*rows, f"Disk: {size(one.disk)}", sep="\n")
