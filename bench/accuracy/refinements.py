"""Do Correct and Smooth or self-training improve the default model? On validation alone.

python -m bench.accuracy.refinements --data FOLDER
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from in_process import InProcess
from torch_geometric.nn import CorrectAndSmooth

from bench.accuracy.trials import GRAPHS, RANDOM
from bench.results import record
from satg_scale.data.base import TRAIN, VALID
from satg_scale.data.in_memory import InMemory
from satg_scale.datasets.locate import locate
from satg_scale.graph import Dataset
from satg_scale.graph.split import choose_split
from satg_scale.settings import Settings

NAMES = ("cora", "citeseer", "photo")
SEEDS = 4
ALPHAS = (0.2, 0.5, 0.8)
STEPS = 50
CONFIDENT = 0.9


def probabilities(graph, labels, train, valid, seed):
    """From a default run that is given the labels of these nodes and no others."""
    known = np.union1d(train, valid)
    given = np.full(len(labels), -1)
    given[known] = labels[known]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/split.npz", train=train, valid=valid, test=train[:0])
        settings = Settings.of(split=f"{folder}/split.npz", seed=seed, workers=1)
        InProcess().run(InMemory(*graph, given), f"{folder}/run", settings)
        table = pd.read_parquet(f"{folder}/run/predictions.parquet").sort_values("id")
    return table[[f"p_{label}" for label in range(labels.max() + 1)]].to_numpy()


def variants(graph, labels, train, valid, seed):
    """Each variant's name, and its score for every node and class."""
    first = probabilities(graph, labels, train, valid, seed)
    yield "default", first

    edges = np.stack(graph[0].nonzero())
    known = [torch.from_numpy(each).long() for each in (labels[train], train, edges)]
    for alpha in ALPHAS:
        refined = CorrectAndSmooth(STEPS, alpha, STEPS, alpha)(torch.tensor(first), *known)
        yield f"correct and smooth {alpha}", refined.numpy()

    guessed = np.setdiff1d(np.flatnonzero(first.max(axis=1) >= CONFIDENT), [*train, *valid])
    taught = labels.copy()
    taught[guessed] = first[guessed].argmax(axis=1)
    yield "self-training", probabilities(graph, taught, np.union1d(train, guessed), valid, seed)


def accuracies(path):
    """By variant, the validation accuracy on each split."""
    with tempfile.TemporaryDirectory() as store:
        InProcess().precompute(locate(path), store, Settings.of())
        dataset = Dataset.open(store)
        labels, (offsets, members) = dataset.labels.load(), dataset.graph.load()
        adjacency = sp.csr_array((np.ones(len(members)), members, offsets), (len(labels),) * 2)
        graph = adjacency, dataset.features.load()
        splits = [choose_split(dataset, Settings.of(split=RANDOM, seed=s)) for s in range(SEEDS)]
    figures = {}
    for seed, codes in enumerate(splits):
        train, valid = np.flatnonzero(codes == TRAIN), np.flatnonzero(codes == VALID)
        for name, scores in variants(graph, labels, train, valid, seed):
            right = scores[valid].argmax(axis=1) == labels[valid]
            figures.setdefault(name, []).append(100 * right.mean())
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the graphs' folder")
    data = parser.parse_args().data
    torch.set_num_threads(1)
    record("refinements", {name: accuracies(data / GRAPHS[name].path) for name in NAMES})
