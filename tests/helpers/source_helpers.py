"""Writing small graphs in outside formats, and reading any source whole."""

import gzip
import pickle
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from satg_scale.datasets.choose import GraphArguments
from satg_scale.settings import Settings

STAGE_TITLES = ("edges", "features", "labels")


def chosen(source, features=None, labels=None, saved=None, **settings):
    return GraphArguments(source, features=features, labels=labels).choose(
        Settings.of(**settings), saved
    )


def read(source, **given):
    """Everything a source yields, from a reader that has been through pickle as in a task."""
    with TemporaryDirectory() as scratch:
        reader = pickle.loads(pickle.dumps(chosen(source, **given).open(Path(scratch), 2**30)))
        edges = [np.stack(pair) for pair in reader.edges()]
        features = list(reader.features())
        labels = reader.labels()
        records = [words for stream in reader.record_streams for words in stream()]
    assert all(batch.dtype == np.float32 for batch in features)
    assert labels.codes.dtype == np.int32
    edges = np.hstack([np.empty((2, 0), np.int64), *edges])
    assert edges.shape[1] == reader.metadata.edge_rows
    return SimpleNamespace(
        metadata=reader.metadata,
        edges=edges,
        features=np.concatenate(features) if features else None,
        labels=[None if code < 0 else labels.classes[code] for code in labels.codes],
        classes=labels.classes,
        splits=labels.splits,
        task=labels.task,
        values=labels.values,
        records=sorted(tuple(row) for words in records for row in words.tolist()),
    )


def pairs(edges):
    return {(min(a, b), max(a, b)) for a, b in np.asarray(edges).T.tolist() if a != b}


def fingerprints(source, **given):
    located = chosen(source, **given)
    return {part: located.fingerprint(part) for part in STAGE_TITLES}


def changed(before, after):
    return {part for part in STAGE_TITLES if before[part] != after[part]}


def random_graph(nodes=60, edges=300):
    rng = np.random.default_rng(0)
    return SimpleNamespace(
        nodes=nodes,
        edges=rng.integers(nodes, size=(2, edges)),
        features=rng.normal(size=(nodes, 5)).astype(np.float32),
        labels=rng.integers(3, size=nodes),
        split=rng.integers(1, 4, size=nodes),
    )


G = random_graph()
ADJACENCY = sparse.csr_array((np.ones(G.edges.shape[1]), tuple(G.edges)), (G.nodes, G.nodes))
PATH = np.array([[0, 1, 2], [1, 2, 3]])


def assert_is_the_graph(got):
    assert got.metadata.nodes == G.nodes
    assert pairs(got.edges) == pairs(G.edges)
    assert {row[:2] for row in got.records} == set(zip(*G.edges.tolist(), strict=True))
    np.testing.assert_array_equal(got.features, G.features)
    assert got.labels == G.labels.tolist()


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (",".join(map(str, np.atleast_1d(row))) + "\n" for row in rows)
    path.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))


def write_ogb(folder, graph, binary=False, order="C"):
    raw = folder / "raw"
    raw.mkdir(parents=True)
    for code, name in enumerate(("train", "valid", "test"), 1):
        write_csv(folder / f"split/time/{name}.csv.gz", np.flatnonzero(graph.split == code))
    if binary:
        np.savez_compressed(
            raw / "data.npz",
            edge_index=np.asarray(graph.edges, order=order),
            node_feat=np.asarray(graph.features, order=order),
            num_nodes_list=[graph.nodes],
            num_edges_list=[graph.edges.shape[1]],
        )
        np.savez(raw / "node-label.npz", node_label=graph.labels.reshape(graph.nodes, -1))
    else:
        write_csv(raw / "edge.csv.gz", graph.edges.T)
        write_csv(raw / "node-feat.csv.gz", graph.features)
        write_csv(raw / "node-label.csv.gz", graph.labels)
        write_csv(raw / "num-node-list.csv.gz", [graph.nodes])
        write_csv(raw / "num-edge-list.csv.gz", [graph.edges.shape[1]])
    return folder


def ogb_loader(name, root, version=1):
    """ogb's own loader, with its check for updates kept from starting."""
    import sys

    sys.modules["outdated"] = None
    from ogb.nodeproppred import NodePropPredDataset

    folder = root / name.replace("-", "_")
    assert (folder / f"RELEASE_v{version}.txt").exists() and any((folder / "raw").iterdir())
    return NodePropPredDataset(name, root=str(root))


def assert_equals_ogb(got, data_set):
    graph, labels = data_set[0]
    assert got.metadata.nodes == graph["num_nodes"]
    assert pairs(got.edges) == pairs(graph["edge_index"])
    np.testing.assert_array_equal(got.features, graph["node_feat"])
    assert got.labels == [None if np.isnan(label) else label for label in labels[:, 0]]
    for code, rows in enumerate(data_set.get_idx_split().values(), 1):
        np.testing.assert_array_equal(np.flatnonzero(got.splits[:, 0] == code), rows)
