"""Small graphs with links to find, and short runs on them."""

import numpy as np
import pandas as pd

import satg_scale
from satg_scale.datasets.choose import GraphArguments
from satg_scale.graph.links import pairs_of
from satg_scale.pipeline.command import command
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Settings

HERE = {"engine": "local", "workers": 1}
BRIEF = {"task": "link", "epochs": 2, "width": 16, "batch_size": 128, **HERE}


def circles(nodes=300, each=4, seed=0):
    """Edges that stay within circles of ten nodes, each on a day from 0 to 99."""
    random = np.random.default_rng(seed)
    source = random.integers(nodes, size=each * nodes)
    target = source // 10 * 10 + (source + random.integers(1, 10, len(source))) % 10
    day = random.integers(100, size=len(source))
    return pd.DataFrame({"source": source, "target": target, "day": day})


def ends(edges):
    return edges[["source", "target"]]


def node_table(nodes=300, width=3):
    values = np.random.default_rng(1).normal(size=(nodes, width))
    return pd.DataFrame(values).add_prefix("x").assign(id=range(nodes))


def run(edges, out=None, **settings):
    return satg_scale.run(edges=edges, out=out, **BRIEF | settings)


def both_ways(pairs):
    return {(a, b) for one, other in np.asarray(pairs) for a, b in ((one, other), (other, one))}


def listed(relation):
    return {(a, b) for chunk in relation.keys.chunks for a, b in pairs_of(relation, chunk).tolist()}


def held_out(out, given, **chosen):
    """The tokens of pairs in each view: the folds, validation and test."""
    settings = Settings.of(**BRIEF | chosen)
    with command(str(out), settings, Terminal(quiet=True)) as job:
        dataset = job.read(GraphArguments(**given).choose(settings))
        return job.kind.experiment(job.workspace, job.prepare(dataset, trains=True)).view_sequences
