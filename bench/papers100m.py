"""A projection for ogbn-papers100M, by the cost model of `satg plan`. Nothing is run.

python -m bench.papers100m
"""

from bench.results import record
from satg_scale.data.base import TRAIN, VALID
from satg_scale.datasets.papers_like import PapersLike
from satg_scale.engine import Engine, LocalEngine
from satg_scale.graph import ProblemSize
from satg_scale.graph.sample import Sample
from satg_scale.pipeline.projection import CostEstimate
from satg_scale.settings import Settings

SETTINGS = Settings.of(score="labelled", memory="18GiB")  # of a machine that has 24
CPUS, GIGABITS = 2, (10, 25)  # of each machine; the speeds of its link to the storage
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
    projection = CostEstimate(
        ProblemSize.of(
            graph.metadata,
            sample.entries,
            settings=SETTINGS,
            engine=engine,
            hops=sample.hops,
            **sizes,
        )
    )
    projection.check()
    tokens = [cost for cost in projection.costs if cost.stage in TOKEN_STAGES]
    # The busiest machine's traffic. All share the encodings, but the others have five slices.
    moved = 4 * sum(sample.entries) + sum(
        (c.read - c.edges + c.kept + c.scratch) / (machines if c.stage == "encodings" else 5)
        for c in tokens
    )
    network = {speed: 8 * moved / (speed * 1e9) * (machines > 1) for speed in GIGABITS}
    totals = {name: projection.record()[name] for name in ("seconds", "memory", "disk", "read")}
    computing = sum(cost.seconds for cost in tokens)
    return totals | {"token_computing": computing, "token_network_by_gigabits": network}


if __name__ == "__main__":
    sample = Sample.of(graph := PapersLike(), SETTINGS)
    record(
        "papers100m-projection", {machines: project(graph, sample, machines) for machines in (1, 8)}
    )
