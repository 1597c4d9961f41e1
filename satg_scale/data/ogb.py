"""OGB node-property folders, streamed from their raw files. `processed/` is never touched."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from satg_scale.data import checks, gzip_csv, ogb_typed, splits
from satg_scale.data.archive import Archive, Pairs
from satg_scale.data.asked import NumberedSource
from satg_scale.data.base import EdgeStream, Labels, Metadata, Part, Reader
from satg_scale.data.inputs import fingerprint_files, names_in
from satg_scale.data.label_arrays import LabelArray, read_labels, remarks_on
from satg_scale.errors import InputError
from satg_scale.store import files

SYNTHETIC_MARK = "SYNTHETIC.txt"  # in raw/, so that it travels with the data
EDGES, FEATURES, LABELS = "edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz"
NODE_COUNT, EDGE_COUNT = "num-node-list.csv.gz", "num-edge-list.csv.gz"
BINARY, BINARY_LABELS = "data.npz", "node-label.npz"
HETEROGENEOUS = ogb_typed.SIGNS
SIGNS = {EDGES, NODE_COUNT, BINARY_LABELS, SYNTHETIC_MARK, *HETEROGENEOUS}  # found only in OGB

_PUBLISHED = {  # by nodes, edge rows and split
    (169_343, 1_166_243, "time"): "ogbn-arxiv",
    (2_449_029, 61_859_140, "sales_ranking"): "ogbn-products",
    (111_059_956, 1_615_685_872, "time"): "ogbn-papers100M",
    (132_534, 39_561_252, "species"): "ogbn-proteins",
    (1_939_743, 21_111_007, "time"): "ogbn-mag",
}
_UNDIRECTED = ("ogbn-products", "ogbn-proteins")  # each edge is listed once, and ogb mirrors it
_PARTS = {
    "edges": (EDGES, EDGE_COUNT),
    "features": (FEATURES,),
    "labels": (LABELS, BINARY_LABELS),
}


class OgbFolder(NumberedSource):
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files = names_in(f"{folder}/raw")
        self.split_folders = [
            f"{folder}/split/{name}"
            for name in names_in(f"{folder}/split")
            if names_in(f"{folder}/split/{name}")
        ]
        if SYNTHETIC_MARK in self.files and NODE_COUNT not in self.files:
            raise InputError(f"{folder} is unfinished. Run the same `satg generate` again.")

    def raw(self, name: str) -> str:
        return f"{self.folder}/raw/{name}"

    def fingerprint(self, part: Part) -> str:
        if typed := self._typed():
            return self.asked.mark(part, typed.fingerprint(part))
        wanted = (SYNTHETIC_MARK, NODE_COUNT, BINARY, *_PARTS[part])
        urls = [self.raw(name) for name in wanted if name in self.files]
        if part == "labels":
            urls += [url for split in self.split_folders for url in splits.ogb_split_files(split)]
        content = self.asked.mark(part, fingerprint_files(urls))
        return (
            files.fingerprint([content, "both ways"])
            if part == "edges" and self.mirrored()
            else content
        )

    def open(self, scratch: Path, memory: int) -> Reader:
        if not (typed := self._typed()):
            return _BinaryReader(self, scratch) if BINARY in self.files else _CsvReader(self)
        reader = typed.open(self.folder.rpartition("/")[2], scratch)
        reader.metadata = self._completed(
            replace(reader.metadata, binary=typed.binary), typed.unused()
        )
        return reader

    def counts(self) -> tuple[int, int]:
        """Of nodes and of edge rows, in the CSV layout."""
        nodes, edge_rows = (
            checks.only_count(gzip_csv.read_column(url, np.int64), url)
            for url in map(self.raw, (NODE_COUNT, EDGE_COUNT))
        )
        return checks.node_count(nodes, self.raw(NODE_COUNT)), edge_rows

    def mirrored(self) -> bool:
        """Whether each edge counts both ways: an undirected graph must not be given a direction."""
        if not self.asked.directed or BINARY in self.files:
            return False
        return self._published(*self.counts()) in _UNDIRECTED

    def describe(
        self,
        nodes: int,
        edge_rows: int,
        features: list[str],
        labels: LabelArray | None = None,
        unused: Sequence[str] = (),
    ) -> Metadata:
        notes, warnings = remarks_on(labels, nodes, self.asked)
        synthetic, published = SYNTHETIC_MARK in self.files, self._published(nodes, edge_rows)
        if synthetic or published:  # their labels are not in doubt
            warnings = []
        if published and not features:
            warnings = [f"This copy of {published} has no features: results are structure-only."]
        metadata = Metadata(
            name=self.folder.rpartition("/")[2],
            nodes=nodes,
            edge_rows=edge_rows,
            features=features,
            synthetic=synthetic,
            binary=BINARY in self.files,
            notes=notes,
            warnings=warnings,
        )
        return self._completed(metadata, unused)

    def with_splits(self, labels: LabelArray | None, nodes: int) -> Labels:
        split = splits.from_ogb_folders(self.split_folders, nodes)
        return replace(read_labels(labels, nodes, self.asked), splits=split)

    def _typed(self) -> ogb_typed.TypedFolder | None:
        if HETEROGENEOUS.isdisjoint(self.files):
            return None
        return ogb_typed.TypedFolder.of(self.folder, self.split_folders, self.asked)

    def _published(self, nodes: int, edge_rows: int) -> str | None:
        names = ", ".join(split.rpartition("/")[2] for split in self.split_folders)
        return None if SYNTHETIC_MARK in self.files else _PUBLISHED.get((nodes, edge_rows, names))

    def _completed(self, metadata: Metadata, unused: Sequence[str]) -> Metadata:
        """With a published data set's name, and what is said of the `unused` files or arrays."""
        published = self._published(metadata.nodes, metadata.edge_rows)
        notes, warnings = [*metadata.notes], [*metadata.warnings]
        if published in _UNDIRECTED:
            notes.append(f"{published} is undirected: under --directed each edge counts both ways")
        if of_nodes := [name for name in unused if name.startswith("node")]:
            notes.append(f"Node values that are not used: {', '.join(of_nodes)}")
        if of_edges := [name for name in unused if name.startswith("edge")]:
            warnings.append(
                f"{self.folder} has edge values that are not used: {', '.join(of_edges)}. Edge "
                "values and times are read from tables: see --edge-column and --time-column."
            )
        name = published or metadata.name
        return replace(metadata, name=name, ogb_name=published, notes=notes, warnings=warnings)


class _CsvReader(Reader):
    def __init__(self, source: OgbFolder) -> None:
        self._source, self._mirrored = source, source.mirrored()
        nodes, self._rows = source.counts()
        features = []
        if FEATURES in source.files:
            url = source.raw(FEATURES)
            shape = (nodes, gzip_csv.count_columns(url))
            features = checks.feature_names(shape, np.dtype(np.float32), nodes, url)
        self._labels = (
            LabelArray.in_csv(source.raw(LABELS), nodes) if LABELS in source.files else None
        )
        unused = [name for name in source.files if name not in (EDGES, FEATURES, LABELS)]
        metadata = source.describe(nodes, self._rows, features, self._labels, unused)
        self.metadata = replace(metadata, edge_rows=self._rows * (1 + self._mirrored))

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        url = self._source.raw(EDGES)
        batches = gzip_csv.read_batches(url, np.int64, 2)
        for batch in checks.counted(batches, self._rows, url):
            sources, targets = checks.rows_within(batch, self.metadata.nodes, url).T
            yield sources, targets
            if self._mirrored:
                yield targets, sources

    def features(self) -> Iterator[np.ndarray]:
        if self.metadata.features:
            url = self._source.raw(FEATURES)
            batches = gzip_csv.read_batches(url, np.float32, len(self.metadata.features))
            yield from checks.counted(batches, self.metadata.nodes, url)

    def labels(self) -> Labels:
        return self._source.with_splits(self._labels, self.metadata.nodes)


class _BinaryReader(Reader):
    def __init__(self, source: OgbFolder, scratch: Path) -> None:
        self._source, self._scratch = source, scratch
        self._data = data = Archive(source.raw(BINARY))
        nodes, edge_rows = (
            checks.only_count(data.load(key), data.where(key))
            for key in ("num_nodes_list", "num_edges_list")
        )
        checks.node_count(nodes, data.url)
        shape, _, dtype = data.header("edge_index")
        checks.declared_edges(shape, dtype, edge_rows, data.where("edge_index"))
        features = []
        if "node_feat" in data:
            shape, _, dtype = data.header("node_feat")
            features = checks.feature_names(shape, dtype, nodes, data.where("node_feat"))
        self._labels = None
        if BINARY_LABELS in source.files:
            self._labels = LabelArray.archived(Archive(source.raw(BINARY_LABELS)), "node_label")
        unused = [name for name in data.names if name not in ("edge_index", "node_feat")]
        self.metadata = source.describe(nodes, edge_rows, features, self._labels, unused)

    def edge_streams(self) -> list[EdgeStream]:
        return self._data.streams(["edge_index"], self.metadata.edge_rows, self.edges)

    def edges(self, start: int = 0, stop: int | None = None) -> Pairs:
        nodes, url = self.metadata.nodes, self._data.url
        for sources, targets in self._data.pairs("edge_index", 1, start, stop):
            yield checks.rows_within(sources, nodes, url), checks.rows_within(targets, nodes, url)

    def features(self) -> Iterator[np.ndarray]:
        if self.metadata.features:
            yield from self._data.rows("node_feat", self._scratch)

    def labels(self) -> Labels:
        return self._source.with_splits(self._labels, self.metadata.nodes)
