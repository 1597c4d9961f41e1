"""The four layouts of an OGB folder's raw/: text or binary, and of one type of node or several."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from satg_scale.data.base import Pairs
from satg_scale.data.inputs import names_in
from satg_scale.data.readers import gzip_csv
from satg_scale.data.readers.archive import Archive
from satg_scale.data.readers.arrays import EdgeArray, NodeArray, csv_rows
from satg_scale.data.readers.edge_types import Triple
from satg_scale.errors import InputError

EDGES, FEATURES, LABELS = "edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz"
NODE_COUNT, EDGE_COUNT = "num-node-list.csv.gz", "num-edge-list.csv.gz"
BINARY, BINARY_LABELS = "data.npz", "node-label.npz"
_COUNTS, _TRIPLES = "num-node-dict.csv.gz", "triplet-type-list.csv.gz"
_HAS_LABEL = "nodetype-has-label.csv.gz"
_NODE_COUNTS, _EDGE_COUNTS = "num_nodes_dict.npz", "num_edges_dict.npz"
_EDGE_ARRAYS, _FEATURE_ARRAYS = "edge_index_dict.npz", "node_feat_dict.npz"

TYPED = {_COUNTS, _TRIPLES, _EDGE_ARRAYS}
_OF_NODES = (NODE_COUNT, _COUNTS, _NODE_COUNTS, BINARY)
FILES_OF = {
    "edges": (*_OF_NODES, EDGES, EDGE_COUNT, _TRIPLES, _EDGE_ARRAYS, _EDGE_COUNTS),
    "features": (*_OF_NODES, FEATURES, _FEATURE_ARRAYS),
    "labels": (*_OF_NODES, LABELS, BINARY_LABELS, _HAS_LABEL),
}
_USED = {"edge_reltype.csv.gz", "edge_reltype.npz"}.union(*FILES_OF.values())


@dataclass
class OgbArrays:
    """The arrays of a folder, by node type. That is None where there is only one."""

    counts: dict[str | None, int]
    binary: bool
    unused: list[str]  # the names of further files or arrays
    features: dict[str | None, NodeArray] = field(default_factory=dict)
    labels: dict[str | None, NodeArray] = field(default_factory=dict)
    edges: EdgeArray | None = None
    typed_edges: dict[Triple, EdgeArray] = field(default_factory=dict)


def read_layout(raw: str, scratch: Path, precise: bool) -> OgbArrays:
    """Features that are text are parsed as float64 if `precise`."""
    files = names_in(raw)
    if _EDGE_ARRAYS in files:
        return _typed_binary(raw, files, scratch)
    if not TYPED.isdisjoint(files):
        return _typed_text(raw, files, np.float64 if precise else np.float32)
    return _binary(raw, files, scratch) if BINARY in files else _text(raw, files)


def declared_counts(raw: str) -> tuple[int, int]:
    """Return the numbers of nodes and of edge rows, in the text layout of one type."""
    return _text_count(f"{raw}/{NODE_COUNT}"), _text_count(f"{raw}/{EDGE_COUNT}")


def _text(raw: str, files: list[str]) -> OgbArrays:
    nodes = _text_count(f"{raw}/{NODE_COUNT}")
    layout = OgbArrays({None: nodes}, False, [name for name in files if name not in _USED])
    layout.edges = _text_edges(raw)
    if FEATURES in files:
        layout.features[None] = NodeArray.in_csv(f"{raw}/{FEATURES}", nodes, np.float32)
    if LABELS in files:
        layout.labels[None] = NodeArray.in_csv(f"{raw}/{LABELS}", nodes, np.float64)
    return layout


def _binary(raw: str, files: list[str], scratch: Path) -> OgbArrays:
    data = Archive(f"{raw}/{BINARY}")
    unused = [name for name in data.names if name not in ("edge_index", "node_feat")]
    layout = OgbArrays({None: _binary_count(data, "num_nodes_list")}, True, unused)
    layout.edges = _binary_edges(data, "edge_index", _binary_count(data, "num_edges_list"))
    if "node_feat" in data:
        layout.features[None] = NodeArray.archived(data, "node_feat", scratch)
    if BINARY_LABELS in files:
        labels = Archive(f"{raw}/{BINARY_LABELS}")
        layout.labels[None] = NodeArray.archived(labels, "node_label", scratch)
    return layout


def _typed_text(raw: str, files: list[str], dtype: type[np.number]) -> OgbArrays:
    """Read the layout of ogbn-mag."""
    counts = _by_type(f"{raw}/{_COUNTS}")
    if not all(count.isdecimal() for count in counts.values()):
        raise InputError(
            f"{raw}/{_COUNTS} has a count that is not a whole number. Export it again."
        )
    layout = OgbArrays({name: int(count) for name, count in counts.items()}, False, [])
    found = set()
    for name, count in layout.counts.items():
        folder = f"{raw}/node-feat/{name}"
        found.update(names_in(folder))
        if FEATURES in names_in(folder):
            layout.features[name] = NodeArray.in_csv(f"{folder}/{FEATURES}", count, dtype)
    for row in gzip_csv.read_words(f"{raw}/{_TRIPLES}"):
        triple = _triple(row, f"{raw}/{_TRIPLES}")
        folder = f"{raw}/relations/{'___'.join(triple)}"
        found.update(names_in(folder))
        layout.typed_edges[triple] = _text_edges(folder)
    layout.unused = sorted(found - _USED)
    flags = _by_type(f"{raw}/{_HAS_LABEL}") if _HAS_LABEL in files else {}
    for name, flag in flags.items():
        if flag.lower() in ("true", "1"):
            url = f"{raw}/node-label/{name}/{LABELS}"
            layout.labels[name] = NodeArray.in_csv(url, layout.counts.get(name, 0), np.float64)
    return layout


def _typed_binary(raw: str, files: list[str], scratch: Path) -> OgbArrays:
    """Read the layout that ogb's DatasetSaver writes."""

    def arrays(file: str) -> dict[str | None, NodeArray]:
        if file not in files:
            return {}
        archive = Archive(f"{raw}/{file}")
        return {name: NodeArray.archived(archive, name, scratch) for name in archive.names}

    node_counts = Archive(f"{raw}/{_NODE_COUNTS}")
    layout = OgbArrays(
        counts={name: _binary_count(node_counts, name) for name in node_counts.names},
        binary=True,
        unused=[name for name in files if name.endswith(".npz") and name not in _USED],
        features=arrays(_FEATURE_ARRAYS),
        labels=arrays(BINARY_LABELS),
    )
    edges = Archive(f"{raw}/{_EDGE_ARRAYS}")
    edge_counts = Archive(f"{raw}/{_EDGE_COUNTS}")
    for key in edge_counts.names:
        triple = _triple(key.split("___"), edge_counts.url)
        layout.typed_edges[triple] = _binary_edges(edges, key, _binary_count(edge_counts, key))
    return layout


def _text_edges(folder: str) -> EdgeArray:
    url, rows = f"{folder}/{EDGES}", _text_count(f"{folder}/{EDGE_COUNT}")
    return EdgeArray(url, rows, [partial(_text_pairs, url, rows)])


def _text_pairs(url: str, rows: int) -> Pairs:
    for batch in csv_rows(url, (rows, 2), np.int64):
        yield batch[:, 0], batch[:, 1]


def _binary_edges(archive: Archive, key: str, rows: int) -> EdgeArray:
    shape, _, dtype = archive.header(key)
    if shape != (2, rows) or (rows and dtype.kind not in "iu"):
        raise InputError(
            f"{archive.where(key)} holds {dtype} in shape {shape}, where integers in (2, {rows}) "
            "are declared. Download or export the graph again."
        )
    streams = archive.streams([key], rows, partial(archive.pairs, key, 1))
    return EdgeArray.in_parts(archive.where(key), rows, streams)


def _text_count(url: str) -> int:
    return _only_count(gzip_csv.read_column(url, np.int64), url)


def _binary_count(archive: Archive, key: str) -> int:
    return _only_count(archive.load(key), archive.where(key))


def _only_count(counts: np.ndarray, where: str) -> int:
    """OGB lists a count for each graph in the folder."""
    if counts.size != 1:
        raise InputError(
            f"{where} describes {counts.size:,} graphs, but a run takes one. "
            "Use an ogbn data set, or export a single graph."
        )
    return int(counts.item())


def _by_type(url: str) -> dict[str | None, str]:
    """Read a header of node types, and a row for each graph."""
    rows = gzip_csv.read_words(url)
    if len(rows) != 2 or len(rows[0]) != len(rows[1]):
        raise InputError(
            f"{url} is not a header of node types and one row of values. Use an ogbn data set, or "
            "export a single graph."
        )
    return dict(zip(*rows, strict=True))


def _triple(parts: list[str], where: str) -> Triple:
    if len(parts) != 3:
        raise InputError(
            f"{where} has the edge type {parts}, which is not a source's type, a name and a "
            "target's type. Export the graph again."
        )
    return parts[0], parts[1], parts[2]
