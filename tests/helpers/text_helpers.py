import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from satg_scale.data.base import Schema
from satg_scale.datasets.choose import GraphArguments
from satg_scale.settings import Settings

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LEAN = {"hops": 1, "walk_hops": 0, "pe_dim": 0, "workers": 1}
TOPICS = {
    "food": ["bread", "soup", "cheese", "onion", "butter", "rice", "pepper", "lemon"],
    "space": ["planet", "orbit", "comet", "rocket", "moon", "galaxy", "star", "probe"],
}


def papers(count=60, seed=0):
    """Nodes whose words tell their class."""
    random = np.random.default_rng(seed)
    labels = random.choice(list(TOPICS), count)
    notes = ["the " + " ".join(random.choice(TOPICS[label], 4)) for label in labels]
    return pd.DataFrame({"id": range(count), "note": notes, "label": labels})


def ring(count=60, step=1):
    return pd.DataFrame({"source": range(count), "target": (np.arange(count) + step) % count})


def table(cells):
    return pd.DataFrame({"id": range(len(cells)), "note": cells})


def read(nodes, encoders=None, edges=None, memory=2**29, **options):
    given = GraphArguments(edges=ring(0) if edges is None else edges, nodes=nodes)
    source = given.choose(Settings.of(**options), encoders and Schema(encoders))
    with tempfile.TemporaryDirectory() as scratch:
        reader = source.open(Path(scratch), memory)
        matrix = np.concatenate([np.empty((0, len(reader.metadata.features))), *reader.features()])
    return SimpleNamespace(**vars(reader.metadata), matrix=matrix)
