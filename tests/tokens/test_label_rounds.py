"""Label rounds. That a fold's labels change none of its tokens is tested with the other leaks."""

import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from graphs import TOKENS_ONLY, communities, random_graph, run_on, undirected
from scipy.special import softmax

import satg_scale
from satg_scale import InputError
from satg_scale.kernels import perceptron
from satg_scale.kernels.hashing import draws

pytestmark = pytest.mark.usefixtures("quick_runs")


def test_the_gradient_is_autograd_s():
    random = np.random.default_rng(0)
    weights, inputs = (
        random.normal(size=perceptron.parameter_count(5, 3)),
        random.normal(size=(20, 5)),
    )
    targets, pull = np.eye(3)[random.integers(3, size=20)], random.random(20)
    for logits in (False, True):
        leaf = torch.tensor(weights, requires_grad=True)
        first, second = leaf[:192].view(6, 32), leaf[192:].view(33, 3)
        out = (torch.tensor(inputs) @ first[:5] + first[5]).relu() @ second[:32] + second[32]
        truth = torch.tensor(targets)
        losses = -truth * out.log_softmax(dim=1) if logits else (out - truth) ** 2 / 2
        (losses.sum(dim=1) @ torch.tensor(pull)).backward()
        found = perceptron.loss_gradient(weights, inputs, targets, pull, logits)
        np.testing.assert_allclose(found, leaf.grad, atol=1e-9)


def test_tokens_equal_a_plain_computation_from_the_saved_networks(tmp_path):
    matrix, features, labels = communities(300)
    run_on(tmp_path, matrix, features, labels, label_rounds=2, scale_features=False, **TOKENS_ONLY)

    def stored(name):
        return zarr.open_array(tmp_path / name)[:]

    def network(name, chain, *inputs):
        weights = stored(f"model/known.zarr/round-{name}")[chain]
        return perceptron.forward(weights, np.hstack([features, np.log1p(degree), *inputs]))

    graph, truth = undirected(matrix), np.eye(3)[labels]
    degree, trains = graph.sum(axis=1)[:, None], stored("model/known.zarr/labels") >= 0
    folds = np.where(trains, (draws(stored("nodes.zarr/keys"), "fold", 0) % 4).astype(int), -1)
    chains = np.zeros((4, 300, 2, 9))
    for chain in range(4):
        known = trains & (folds != chain) & (folds != (chain + 1) % 4)
        estimate = np.tile(stored("model/known.zarr/round-prior")[chain], (300, 1))
        for number in (1, 2):
            belief = np.where(known[:, None], truth, estimate)
            around, doubt = (graph @ each / degree for each in (belief, belief * (1 - belief)))
            told = graph @ network(f"relay-{number}", chain, belief, around, doubt).clip(-1, 1)
            inputs = np.log(estimate + 1e-3), around, told / degree
            estimate = softmax(network(f"judge-{number}", chain, *inputs), axis=1)
            chains[chain, :, number - 1] = np.hstack([estimate, *inputs[1:]])
    expected = np.where(trains[:, None, None], chains[folds, range(300)], chains.mean(axis=0))
    np.testing.assert_allclose(stored("label-rounds.zarr/mean"), expected, atol=0.02)


def counting_puzzle(nodes=3000):
    """A node's one feature is the share of its neighbours that are marked."""
    graph = undirected(random_graph(nodes, 4 * nodes))
    marked = np.random.default_rng(1).random(nodes) < 0.3
    share = graph @ marked / np.maximum(graph.sum(axis=1), 1)
    return graph, share[:, None].astype("f4"), marked.astype(int)


def test_rounds_solve_what_pooled_features_cannot(tmp_path):
    options = {"head": "trees", "epochs": 15, "pe_dim": 0}
    without, with_them = (
        run_on(tmp_path, *counting_puzzle(), label_rounds=rounds, **options)[0]["test"]
        for rounds in (0, 3)
    )
    assert with_them["loss"] < 0.6 * without["loss"]


def test_random_labels_stay_at_chance_even_for_training_nodes(tmp_path):
    graph, features, _ = counting_puzzle()
    labels = np.random.default_rng(2).integers(2, size=len(features))
    _, table = run_on(tmp_path, graph, features, labels, label_rounds=3, **TOKENS_ONLY)
    tokens, trains = zarr.open_array(tmp_path / "label-rounds.zarr/mean")[:], table.split == "train"
    correlations = np.corrcoef(labels[trains], tokens[trains].reshape(trains.sum(), -1).T)[0, 1:]
    assert abs(correlations).max() < 0.08


def test_a_later_graph_is_read_by_the_saved_networks(tmp_path):
    graph, share, marked = counting_puzzle()
    edges = pd.DataFrame(dict(zip(("source", "target"), graph.nonzero(), strict=True)))
    nodes = pd.DataFrame({"id": range(len(marked)), "share": share[:, 0]})
    options = {"head": "trees", "pe_dim": 0, "label_rounds": 2, "score": "labelled"}
    labelled = nodes.assign(label=np.where(nodes.id < 2000, marked, None))
    result = satg_scale.run(out=tmp_path, edges=edges, nodes=labelled, **options)
    later = satg_scale.predict(result, edges=edges, nodes=nodes).predictions.set_index("id")
    stored = result.predictions.set_index("id")
    np.testing.assert_allclose(later.p_1[stored.index], stored.p_1, atol=1e-6)
    satg_scale.train(tmp_path, score="all")
    widened = pd.read_parquet(tmp_path / "predictions.parquet").set_index("id")
    np.testing.assert_allclose(later.p_1, widened.p_1, atol=1e-6)


def test_rounds_are_refused_where_they_do_not_apply(tmp_path):
    with pytest.raises(InputError, match="--label-rounds is for classes on an undirected graph"):
        run_on(tmp_path, *communities(100), label_rounds=1, directed=True)
