"""OGB node-property folders, streamed from their raw files. `processed/` is never touched."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from satg_scale.errors import InputError
from satg_scale.sources import checks, gzip_csv, splits
from satg_scale.sources.archive import Archive, Pairs
from satg_scale.sources.base import EdgeStream, Facts, Labels, Part, Reader, Source
from satg_scale.sources.inputs import fingerprint_files, names_in

SYNTHETIC_MARK = "SYNTHETIC.txt"  # in raw/, so that it travels with the data
EDGES, FEATURES, LABELS = "edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz"
NODE_COUNT, EDGE_COUNT = "num-node-list.csv.gz", "num-edge-list.csv.gz"
BINARY, BINARY_LABELS = "data.npz", "node-label.npz"
HETEROGENEOUS = {"triplet-type-list.csv.gz", "edge_index_dict.npz", "num-node-dict.csv.gz"}
SIGNS = {EDGES, NODE_COUNT, BINARY_LABELS, SYNTHETIC_MARK, *HETEROGENEOUS}  # found only in OGB

_PUBLISHED = {  # by nodes, edge rows and split
    (169_343, 1_166_243, "time"): "ogbn-arxiv",
    (2_449_029, 61_859_140, "sales_ranking"): "ogbn-products",
    (111_059_956, 1_615_685_872, "time"): "ogbn-papers100M",
}
_PARTS = {
    "edges": (EDGES, EDGE_COUNT),
    "features": (FEATURES,),
    "labels": (LABELS, BINARY_LABELS),
}


class OgbFolder(Source):
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files = names_in(f"{folder}/raw")
        self.split_folders = [
            f"{folder}/split/{name}"
            for name in names_in(f"{folder}/split")
            if names_in(f"{folder}/split/{name}")
        ]
        if not HETEROGENEOUS.isdisjoint(self.files):
            raise InputError(
                f"{folder} is a heterogeneous graph, and several node types are not supported. "
                "Export one node type and the edges within it."
            )
        if SYNTHETIC_MARK in self.files and NODE_COUNT not in self.files:
            raise InputError(f"{folder} is unfinished. Run the same `satg generate` again.")

    def raw(self, name: str) -> str:
        return f"{self.folder}/raw/{name}"

    def fingerprint(self, part: Part) -> str:
        wanted = (SYNTHETIC_MARK, NODE_COUNT, BINARY, *_PARTS[part])
        urls = [self.raw(name) for name in wanted if name in self.files]
        if part == "labels":
            urls += [url for split in self.split_folders for url in splits.ogb_split_files(split)]
        return fingerprint_files(urls)

    def open(self, scratch: Path, memory: int) -> Reader:
        return _BinaryReader(self, scratch) if BINARY in self.files else _CsvReader(self)

    def describe(self, nodes: int, edge_rows: int, features: list[str]) -> Facts:
        synthetic = SYNTHETIC_MARK in self.files
        split_names = ", ".join(split.rpartition("/")[2] for split in self.split_folders)
        published = None if synthetic else _PUBLISHED.get((nodes, edge_rows, split_names))
        warnings = []
        if published and not features:
            warnings = [f"This copy of {published} has no features: results are structure-only."]
        return Facts(
            name=published or self.folder.rpartition("/")[2],
            nodes=nodes,
            edge_rows=edge_rows,
            features=features,
            synthetic=synthetic,
            binary=BINARY in self.files,
            ogb_name=published,
            warnings=warnings,
        )

    def with_splits(self, labels: np.ndarray | None, nodes: int, where: str) -> Labels:
        columns = [splits.from_ogb_folder(split, nodes) for split in self.split_folders]
        codes, classes = checks.class_codes(labels, nodes, where)
        return Labels(codes, classes, np.stack(columns, axis=1) if columns else None)


class _CsvReader(Reader):
    def __init__(self, source: OgbFolder) -> None:
        self._source = source
        nodes, edge_rows = (
            _only_count(gzip_csv.read_column(url, np.int64), url)
            for url in map(source.raw, (NODE_COUNT, EDGE_COUNT))
        )
        checks.node_count(nodes, source.raw(NODE_COUNT))
        features = []
        if FEATURES in source.files:
            url = source.raw(FEATURES)
            shape = (nodes, gzip_csv.count_columns(url))
            features = checks.feature_names(shape, np.dtype(np.float32), nodes, url)
        if LABELS in source.files:
            url = source.raw(LABELS)
            checks.one_label_a_node((nodes, gzip_csv.count_columns(url)), nodes, url)
        self.facts = source.describe(nodes, edge_rows, features)

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        url = self._source.raw(EDGES)
        batches = gzip_csv.read_batches(url, np.int64, 2)
        for batch in checks.counted(batches, self.facts.edge_rows, url):
            sources, targets = checks.rows_within(batch, self.facts.nodes, url).T
            yield sources, targets

    def features(self) -> Iterator[np.ndarray]:
        if self.facts.features:
            url = self._source.raw(FEATURES)
            batches = gzip_csv.read_batches(url, np.float32, len(self.facts.features))
            yield from checks.counted(batches, self.facts.nodes, url)

    def labels(self) -> Labels:
        url = self._source.raw(LABELS)
        values = gzip_csv.read_column(url, np.float64) if LABELS in self._source.files else None
        return self._source.with_splits(values, self.facts.nodes, url)


class _BinaryReader(Reader):
    def __init__(self, source: OgbFolder, scratch: Path) -> None:
        self._source, self._scratch = source, scratch
        self._data = data = Archive(source.raw(BINARY))
        nodes, edge_rows = (
            _only_count(data.load(key), data.where(key))
            for key in ("num_nodes_list", "num_edges_list")
        )
        checks.node_count(nodes, data.url)
        shape, _, dtype = data.header("edge_index")
        checks.edge_axis(shape, dtype, data.where("edge_index"))
        if shape != (2, edge_rows):
            raise InputError(
                f"{data.where('edge_index')} has shape {shape} where (2, {edge_rows}) is declared. "
                "Download or export the graph again."
            )
        features = []
        if "node_feat" in data:
            shape, _, dtype = data.header("node_feat")
            features = checks.feature_names(shape, dtype, nodes, data.where("node_feat"))
        self._labels = Archive(source.raw(BINARY_LABELS)) if BINARY_LABELS in source.files else None
        if self._labels is not None:
            shape = self._labels.header("node_label").shape
            checks.one_label_a_node(shape, nodes, self._labels.url)
        self.facts = source.describe(nodes, edge_rows, features)

    def edge_streams(self) -> list[EdgeStream]:
        return self._data.streams(["edge_index"], self.facts.edge_rows, self.edges)

    def edges(self, start: int = 0, stop: int | None = None) -> Pairs:
        nodes, url = self.facts.nodes, self._data.url
        for sources, targets in self._data.pairs("edge_index", 1, start, stop):
            yield checks.rows_within(sources, nodes, url), checks.rows_within(targets, nodes, url)

    def features(self) -> Iterator[np.ndarray]:
        if self.facts.features:
            yield from self._data.rows("node_feat", self._scratch)

    def labels(self) -> Labels:
        values = None if self._labels is None else self._labels.load("node_label")
        return self._source.with_splits(values, self.facts.nodes, self._source.raw(BINARY_LABELS))


def _only_count(counts: np.ndarray, where: str) -> int:
    if counts.size != 1:
        raise InputError(
            f"{where} describes {counts.size:,} graphs, but node classification takes one. "
            "Use an ogbn data set, or export a single graph."
        )
    return int(counts.item())
