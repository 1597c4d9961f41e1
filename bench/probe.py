"""A linear probe on ogbn-arxiv's encodings, before and after training them, on a random split.

python -m bench.probe DATA
"""

import sys
import tempfile

import numpy as np
from in_process import InProcess
from sklearn.linear_model import LogisticRegression

from bench.results import record
from satg_scale.datasets.locate import locate
from satg_scale.graph import Dataset
from satg_scale.kernels.contrastive import contrastive_loss
from satg_scale.settings import Settings
from satg_scale.store import Table, stored


def fresh_loss(lists, values):
    """Eq. 3 on walks and negatives that training never drew."""
    random = np.random.default_rng(1)
    nodes = random.choice(np.flatnonzero(lists.sizes), 20_000)

    def step(at):
        return lists.members[lists.offsets[at] + random.integers(lists.sizes[at])]

    ends = step(np.repeat(nodes[:, None], 8, axis=1))
    ends[:, 4:] = step(ends[:, 4:])
    negatives = values[random.integers(len(values), size=256)]
    losses, _ = contrastive_loss(
        values[nodes], values[ends], ends != nodes[:, None], negatives, 0.2
    )
    return float(losses.mean())


def probe(source, out, **settings):
    settings = Settings.of(hops=0, walk_hops=0, **settings)
    InProcess().precompute(source, out, settings)
    dataset = Dataset.open(out)
    values = Table.open(stored(out, "encodings")[0], "values").load().astype(np.float32)
    labels, order = dataset.labels.load(), np.random.default_rng(0).permutation(len(values))
    train, valid, test = np.split(order, [len(order) * 3 // 5, len(order) * 4 // 5])
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    model = LogisticRegression(max_iter=200, tol=1e-3).fit(scaled[train], labels[train])
    return {
        "loss": fresh_loss(dataset.graph.load(), values),
        "valid_accuracy": model.score(scaled[valid], labels[valid]),
        "test_accuracy": model.score(scaled[test], labels[test]),
    }


if __name__ == "__main__":
    arxiv = locate(f"{sys.argv[1]}/ogbn_arxiv")
    with tempfile.TemporaryDirectory() as out:
        record("probe", {"start": probe(arxiv, out, pe_rounds=0), "trained": probe(arxiv, out)})
