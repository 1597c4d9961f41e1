"""A projection for ogbn-papers100M, by the cost model of `satg plan`. Nothing is run.

python -m bench.papers100m
"""

from bench.results import record
from satg_scale.engine import Engine, LocalEngine
from satg_scale.graph import Workload
from satg_scale.graph.sample import Sample
from satg_scale.settings import Settings
from satg_scale.sources.base import TRAIN, VALID
from satg_scale.sources.papers_like import PapersLike
from satg_scale.workflows.projection import Projection

SETTINGS = Settings.of(score="labelled", memory="18GiB")  # of a machine that has 24
CPUS, LINK = 2, 10e9 / 8  # of each machine; its link to the storage, in bytes a second
TOKEN_STAGES = ("encodings", "shell tokens", "walk tokens")


def project(graph, sample, machines):
    """One machine has its own disk. Several move all but their cached edges over their links."""
    engine = LocalEngine(SETTINGS.resources)
    Engine.__init__(engine, SETTINGS.resources, [CPUS] * machines, 0)
    engine.name, rows = "ray", sample.counts.sum(axis=1).tolist()
    sizes = {
        "classes": len(sample.classes),
        "train": rows[TRAIN],
        "valid": rows[VALID],
        "examples": sum(rows),
    }
    projection = Projection(
        Workload.of(
            graph.facts, sample.entries, settings=SETTINGS, engine=engine, hops=sample.hops, **sizes
        )
    )
    projection.check()
    tokens = [cost for cost in projection.costs if cost.stage in TOKEN_STAGES]
    # Of each stage's traffic, as much as its busiest machine may take: a fifth, with five slices.
    moved = sum((c.read - c.edges + c.kept + c.scratch) / min(machines, 5) for c in tokens)
    network = (moved + 4 * sum(sample.entries)) / LINK * (machines > 1)
    totals = {name: projection.record()[name] for name in ("seconds", "memory", "disk", "read")}
    computing = sum(cost.seconds for cost in tokens)
    return totals | {"token_seconds": computing + network, "of_which_network": network}


if __name__ == "__main__":
    sample = Sample.of(graph := PapersLike(), SETTINGS)
    record(
        "papers100m-projection", {machines: project(graph, sample, machines) for machines in (1, 8)}
    )
