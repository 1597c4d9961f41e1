"""Two PyG pipelines, from an OGB folder to every node's scores. They import nothing of ours.

`python -m bench job --peer-python PYTHON` runs this file with the arguments sign|sage FOLDER OUT.

Each trains until validation stops improving, and keeps its best epoch. `sage` needs pyg-lib.
"""

import json
import sys
import time
from copy import deepcopy
from pathlib import Path

sys.modules["outdated"] = None  # or importing ogb asks the network for updates

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import torch  # noqa: E402
from ogb.io.read_graph_raw import read_csv_graph_raw  # noqa: E402
from torch import nn  # noqa: E402
from torch_geometric.data import Data  # noqa: E402
from torch_geometric.loader import NeighborLoader  # noqa: E402
from torch_geometric.nn import MLP, GraphSAGE  # noqa: E402
from torch_geometric.transforms import SIGN  # noqa: E402

BATCH, WIDTH = 1024, 256
GAIN = 0.0005  # of validation accuracy, below which an epoch is the last


def read(folder):
    def column(path):
        return torch.tensor(pd.read_csv(path, header=None).to_numpy()[:, 0])

    (graph,) = read_csv_graph_raw(f"{folder}/raw", add_inverse_edge=True)
    x, edges = (torch.from_numpy(graph.pop(n)).contiguous() for n in ("node_feat", "edge_index"))
    split = {path.name.split(".")[0]: column(path) for path in Path(folder).glob("split/*/*.gz")}
    return Data(x=x, edge_index=edges, y=column(f"{folder}/raw/node-label.csv.gz")), split


class Sign:
    """Three hops of the features, side by side, into a multi-layer perceptron."""

    epochs, patience, rate = 20, 2, 0.002

    def __init__(self, data, split):
        data = SIGN(3)(data)
        self.hops = [data.x, data.x1, data.x2, data.x3]
        self.y = data.y
        self.split = split
        sizes = [4 * data.num_features, WIDTH, WIDTH, int(data.y.max()) + 1]
        self.model = MLP(sizes, dropout=0.5)

    def batches(self):
        nodes = self.split["train"]
        for batch in nodes[torch.randperm(len(nodes))].split(BATCH):
            yield self._logits(batch), self.y[batch]

    def validation(self):
        return self._logits(self.split["valid"])

    def everything(self):
        return torch.cat([self._logits(each) for each in torch.arange(len(self.y)).split(4096)])

    def _logits(self, nodes):
        return self.model(torch.cat([hop[nodes] for hop in self.hops], dim=1))


class Sage:
    """Two layers on sampled neighbours. The last scores use every neighbour, a layer at a time."""

    epochs, patience, rate = 6, 1, 0.003

    def __init__(self, data, split):
        self.data = data
        classes = int(data.y.max()) + 1
        self.train = NeighborLoader(data, [15, 10], split["train"], batch_size=BATCH, shuffle=True)
        shared = {"neighbor_sampler": self.train.node_sampler, "batch_size": BATCH}
        self.valid = NeighborLoader(data, [15, 10], split["valid"], **shared)
        self.model = GraphSAGE(data.num_features, WIDTH, 2, classes, dropout=0.3)

    def batches(self):
        return ((self._logits(batch), batch.y[: batch.batch_size]) for batch in self.train)

    def validation(self):
        return torch.cat([self._logits(batch) for batch in self.valid])

    def everything(self):
        sampler = self.train.node_sampler
        size = (self.data.num_nodes, self.data.num_nodes)
        values = torch.ones(len(sampler.row))
        return self.model(
            self.data.x, torch.sparse_csr_tensor(sampler.colptr, sampler.row, values, size)
        )

    def _logits(self, batch):
        trim = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        return self.model(batch.x, batch.edge_index, **trim)[: batch.batch_size]


def accuracy(logits, labels):
    return (logits.argmax(dim=1) == labels).double().mean().item()


def main(name, folder, out):
    torch.manual_seed(0)
    marks = {"start": time.perf_counter()}
    data, split = read(folder)
    marks["read"] = time.perf_counter()
    pipeline = {"sign": Sign, "sage": Sage}[name](data, split)
    y = data.y
    del data
    marks["prepare"] = time.perf_counter()
    model = pipeline.model
    history = []
    best = 0
    optimiser = torch.optim.Adam(model.parameters(), pipeline.rate)
    while len(history) < min(pipeline.epochs, best + pipeline.patience):
        model.train()
        for logits, labels in pipeline.batches():
            optimiser.zero_grad()
            nn.functional.cross_entropy(logits, labels).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            history.append(accuracy(pipeline.validation(), y[split["valid"]]))
        if not best or history[-1] > history[best - 1] + GAIN:
            best = len(history)
            weights = deepcopy(model.state_dict())
            marks["train"] = time.perf_counter()
    marks["after_best_epoch"] = time.perf_counter()
    model.load_state_dict(weights)
    with torch.no_grad():
        scores = pipeline.everything().softmax(dim=1)
    np.save(f"{out}/scores.npy", scores.numpy())
    marks["score"] = time.perf_counter()
    figures = {part: {"accuracy": accuracy(scores[rows], y[rows])} for part, rows in split.items()}
    steps = zip(list(marks)[1:], np.diff(list(marks.values())).tolist(), strict=True)
    figures |= {"stages": {step: {"seconds": each} for step, each in steps}, "history": history}
    Path(out, "metrics.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
