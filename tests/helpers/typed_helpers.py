"""One graph of three node types, as PyG, OGB and tables hold it."""

import sys
from contextlib import chdir
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from source_helpers import write_csv
from torch_geometric.data import HeteroData

WRITES, CITES = ("author", "writes", "paper"), ("paper", "cites", "paper")
ABOUT = ("paper", "about", "topic")
SPLITS = {1: "train", 2: "valid", 3: "test"}


def library(authors=25, sizes=None):
    rng = np.random.default_rng(0)
    counts = {"paper": 40, "topic": 6, "author": authors}
    return SimpleNamespace(
        counts=counts,
        features={
            "paper": rng.normal(size=(40, 3)).astype(np.float32),
            "topic": rng.normal(size=(6, 2)).astype(np.float32),
        },
        labels=np.arange(40) % 3,
        split=rng.integers(1, 4, size=40),
        edges={
            key: np.stack([rng.integers(counts[kind], size=size) for kind in key[::2]])
            for key, size in (sizes or {WRITES: 90, CITES: 70, ABOUT: 50}).items()
        },
    )


def hetero_data(graph):
    data = HeteroData()
    for kind, count in graph.counts.items():
        if kind in graph.features:
            data[kind].x = torch.tensor(graph.features[kind])
        else:
            data[kind].num_nodes = count
    data["paper"].y = torch.tensor(graph.labels)
    for code, name in enumerate(("train_mask", "val_mask", "test_mask"), 1):
        data["paper"][name] = torch.tensor(graph.split == code)
    for key, edges in graph.edges.items():
        data[key].edge_index = torch.tensor(edges)
    return data


def write_mag(folder, graph):
    """The CSV layout, with every file that ogb's loader asks of ogbn-mag."""
    raw, kinds = folder / "raw", sorted(graph.counts)
    flags = [kinds, [kind == "paper" for kind in kinds]]
    write_csv(raw / "num-node-dict.csv.gz", [kinds, [graph.counts[kind] for kind in kinds]])
    write_csv(raw / "triplet-type-list.csv.gz", list(graph.edges))
    for place, (key, edges) in enumerate(graph.edges.items()):
        own = raw / "relations" / "___".join(key)
        write_csv(own / "edge.csv.gz", edges.T)
        write_csv(own / "num-edge-list.csv.gz", [edges.shape[1]])
        write_csv(own / "edge_reltype.csv.gz", [place] * edges.shape[1])
    for kind, features in graph.features.items():
        write_csv(raw / f"node-feat/{kind}/node-feat.csv.gz", features)
    write_csv(raw / "node-feat/paper/node_year.csv.gz", graph.split)
    write_csv(raw / "nodetype-has-label.csv.gz", flags)
    write_csv(raw / "node-label/paper/node-label.csv.gz", graph.labels)
    write_csv(folder / "split/time/nodetype-has-split.csv.gz", flags)
    for code, name in SPLITS.items():
        write_csv(folder / f"split/time/paper/{name}.csv.gz", np.flatnonzero(graph.split == code))
    (folder / "RELEASE_v2.txt").touch()
    (folder / "processed").mkdir()
    return folder


def save_with_ogb(folder, graph, **more):
    sys.modules["outdated"] = None  # or ogb asks the network for updates
    from ogb.io import DatasetSaver

    given = {"edge_index_dict": graph.edges, "num_nodes_dict": graph.counts}
    with chdir(folder):
        saver = DatasetSaver("ogbn-toy", is_hetero=True, version=1)
        saver.save_graph_list([{**given, "node_feat_dict": graph.features, **more}])
        saver.save_target_labels({"paper": graph.labels[:, None]})
        lists = {name: {"paper": np.flatnonzero(graph.split == c)} for c, name in SPLITS.items()}
        saver.save_split(lists, "random")
    return folder / saver.dataset_dir


def tables(graph):
    frames = {kind: pd.DataFrame({"id": range(count)}) for kind, count in graph.counts.items()}
    for kind, features in graph.features.items():
        frames[kind]["x"] = list(features)
    frames["paper"]["label"] = graph.labels
    return {
        "nodes": {kind: {"file": frame[::-1]} for kind, frame in frames.items()},
        "edges": {
            name: {
                "file": pd.DataFrame(edges.T, columns=["source", "target"]),
                "source": source,
                "target": target,
            }
            for (source, name, target), edges in graph.edges.items()
        },
    }
