"""What SATG is compared with: an MLP, PyG's GCN and GraphSAGE, and NAGphormer's recipe.

They read the same stored graph, scaled features and split, and stop on validation as SATG does.
"""

import warnings

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from torch import nn
from torch.nn import functional

from satg_scale.kernels.scaling import fit_scaler
from satg_scale.models.transformer.network import Architecture, Dropouts, Satg, autocast, dropout
from satg_scale.settings import TrainSettings
from satg_scale.tokens.layout import Layout, TokenGroup

BASELINES = ("mlp", "gcn", "sage", "nagphormer")
_REVIEWS, _PATIENCE = 40, 12  # validations in a run, and how many in a row may bring no gain
_SPARSE = 0.05  # features with fewer non-zeros are quicker as a sparse matrix
_EIGENVECTORS = 15  # NAGphormer's own
_BATCH = 256  # as SATG has on these graphs, so that both take as many steps an epoch


class Stack(nn.Module):
    """A projection, then layers over the whole graph. `residual` adds a skip and a norm to each."""

    def __init__(self, kind, x, adjacency, classes, *, width, layers, dropout, residual):
        from torch_geometric.nn import GCNConv, SAGEConv

        super().__init__()
        self.x, self.rate = x, dropout
        if x.count_nonzero() < _SPARSE * x.numel():
            self.x = _sparse(x.cpu().numpy()).to(x.device)
        scaled = _normalised(adjacency) if kind == "gcn" else _row_means(adjacency)
        self.adjacency = () if kind == "mlp" else (_sparse(scaled).to(x.device),)
        layer = {
            "mlp": nn.Linear,
            "gcn": lambda *sizes: GCNConv(*sizes, normalize=False),
            "sage": lambda *sizes: SAGEConv(*sizes, aggr="sum"),
        }[kind]
        self.projection, self.head = nn.Linear(x.shape[1], width), nn.Linear(width, classes)
        self.layers = nn.ModuleList(layer(width, width) for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers * residual))

    def forward(self, nodes):
        x, rate = self.x, self.rate * self.training
        if x.is_sparse_csr:
            kept = dropout(x.values(), rate)
            x = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), kept, x.shape)
        else:
            x = dropout(x, rate)
        x = torch.addmm(self.projection.bias, x, self.projection.weight.T)
        for depth, layer in enumerate(self.layers):
            mixed = layer(x, *self.adjacency)
            x = dropout((self.norms[depth](x + mixed) if self.norms else mixed).relu(), rate)
        return self.head(x[nodes])


class Nagphormer(nn.Module):
    """Walk tokens of the features and Laplacian eigenvectors, into the transformer they share."""

    def __init__(self, x, adjacency, classes, *, width, hops, dropout, input_dropout):
        super().__init__()
        walk = _normalised(adjacency)
        vectors = eigsh(walk, _EIGENVECTORS + 1, which="LA", tol=1e-2, v0=np.ones(len(x)))[1]
        tokens = [torch.cat([x, torch.from_numpy(vectors[:, :-1]).to(x)], dim=1)]
        step = _sparse(walk).to(x.device)
        for _ in range(hops):
            tokens.append(step @ tokens[-1])
        layout = Layout((TokenGroup("walks", ("walk",) * len(tokens), tokens[0].shape[1], False),))
        self.rows = torch.zeros(len(x), layout.row_bytes, dtype=torch.uint8, device=x.device)
        self.rows[:, layout.means[0]] = torch.cat(tokens, dim=1).half().view(torch.uint8)
        shape = TrainSettings(width=width, layers=1, heads=8, classifier_layers=2, plain_sums=True)
        architecture = Architecture.of(layout, classes, shape)
        self.model = Satg(architecture, Dropouts(inputs=input_dropout, hidden=dropout))

    def forward(self, nodes):
        with autocast(nodes.device, "auto"):
            return self.model(self.rows[nodes]).logits


def train_baseline(trial, dataset, nodes, device):
    """The accuracy on each part of the split, at the best validation."""
    torch.manual_seed(trial.seed)
    sizes = trial.changed
    epochs, rate, decay = (sizes.pop(name) for name in ("epochs", "learning_rate", "weight_decay"))
    x, adjacency, labels = _arrays(dataset, device)
    given = x, adjacency, len(dataset.classes)
    batched = trial.method == "nagphormer"
    model = (Nagphormer(*given, **sizes) if batched else Stack(trial.method, *given, **sizes)).to(x)
    optimiser = torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=True)
    train, valid, test = (torch.from_numpy(each).to(device) for each in nodes.values())

    @torch.no_grad()
    def accuracy(part):
        return (model.eval()(part).argmax(dim=1) == labels[part]).float().mean().item()

    best, best_review, weights = -1, 0, {}
    for review in range(_REVIEWS):
        model.train()
        for _ in range(epochs // _REVIEWS):
            shuffled = train[torch.randperm(len(train), device=device)] if batched else train
            for batch in shuffled.split(_BATCH if batched else len(train)):
                optimiser.zero_grad()
                functional.cross_entropy(model(batch), labels[batch]).backward()
                optimiser.step()
        if (score := accuracy(valid)) > best:
            best, best_review = score, review
            weights = {name: each.clone() for name, each in model.state_dict().items()}
        if review - best_review >= _PATIENCE:
            break
    model.load_state_dict(weights)
    return {"valid": best, "test": accuracy(test) if len(test) else None}


def _arrays(dataset, device):
    scaler = fit_scaler(dataset.statistics, standardise=True)
    x = (dataset.features.load() - np.float32(scaler["centre"])) / np.float32(scaler["scale"])
    offsets, members = dataset.graph.load()
    adjacency = sp.csr_array((np.ones(len(members)), members, offsets), (len(x), len(x)))
    labels = torch.from_numpy(dataset.labels.load()).long()
    return torch.from_numpy(x).to(device), adjacency, labels.to(device)


def _normalised(adjacency):
    """D^-1/2 (A + I) D^-1/2."""
    weights = sp.diags_array((adjacency.sum(axis=1) + 1) ** -0.5)
    return weights @ (adjacency + sp.eye_array(adjacency.shape[0])) @ weights


def _row_means(adjacency):
    return sp.diags_array(1 / np.maximum(adjacency.sum(axis=1), 1)) @ adjacency


def _sparse(matrix):
    matrix = sp.csr_array(matrix, dtype=np.float32).sorted_indices()
    parts = np.int64(matrix.indptr), np.int64(matrix.indices), matrix.data
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        return torch.sparse_csr_tensor(*map(torch.from_numpy, parts), matrix.shape)
