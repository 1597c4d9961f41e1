"""OGB node-property folders, streamed from their raw files. `processed/` is never touched."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from satg_scale.data.base import EdgeStream, Pairs, Part
from satg_scale.data.database import Database, DataTable
from satg_scale.data.fingerprints import fingerprint_files
from satg_scale.data.inputs import names_in
from satg_scale.data.readers import checks, ogb_layouts
from satg_scale.data.readers.arrays import label_table, node_table, split_table
from satg_scale.data.readers.edge_types import typed_edge_tables
from satg_scale.data.readers.ogb_layouts import BINARY_LABELS, EDGES, NODE_COUNT, OgbArrays
from satg_scale.data.readers.split_files import read_ogb_split
from satg_scale.data.readers.unused import with_unread_times
from satg_scale.data.source import DatabaseSource
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError

SYNTHETIC_MARK = "SYNTHETIC.txt"  # in raw/, so that it travels with the data
SIGNS = {EDGES, NODE_COUNT, BINARY_LABELS, SYNTHETIC_MARK, *ogb_layouts.TYPED}  # found only in OGB

_PUBLISHED = {  # by nodes, edge rows and split
    (169_343, 1_166_243, "time"): "ogbn-arxiv",
    (2_449_029, 61_859_140, "sales_ranking"): "ogbn-products",
    (111_059_956, 1_615_685_872, "time"): "ogbn-papers100M",
    (132_534, 39_561_252, "species"): "ogbn-proteins",
    (1_939_743, 21_111_007, "time"): "ogbn-mag",
}
_UNDIRECTED = ("ogbn-products", "ogbn-proteins")  # each edge is listed once, and ogb mirrors it


@dataclass
class OgbFolder(DatabaseSource):
    folder: str

    def __post_init__(self) -> None:
        self._raw = f"{self.folder}/raw"
        self._files = names_in(self._raw)
        splits = (f"{self.folder}/split/{name}" for name in names_in(f"{self.folder}/split"))
        self.split_folders = [split for split in splits if names_in(split)]
        if SYNTHETIC_MARK in self._files and NODE_COUNT not in self._files:
            raise InputError(f"{self.folder} is unfinished. Run the same `satg generate` again.")

    def contents(self, part: Part) -> Any:
        """The files' paths count too, as they name the types."""
        wanted = (SYNTHETIC_MARK, *ogb_layouts.FILES_OF[part])
        urls = [url for url in _files_below(self._raw) if url.rpartition("/")[2] in wanted]
        if part == "labels":
            urls += [url for split in self.split_folders for url in _files_below(split)]
        paths = [url.removeprefix(self.folder) for url in urls]
        return [paths, fingerprint_files(urls), part == "edges" and self._counts_both_ways()]

    def read(self, scratch: Path, memory: int) -> Database:
        # Text is parsed as float32, unless a model has an origin to subtract first.
        precise = any(each.get("origin") for each in (self.saved and self.saved.encoders) or ())
        layout = ogb_layouts.read_layout(self._raw, scratch, precise)
        summary = Summary()
        nodes = checks.node_count(sum(layout.counts.values()), self.folder)
        node_tables = [
            node_table(count, layout.features.get(name), name)
            for name, count in sorted(layout.counts.items())
        ]
        if edges := layout.edges:
            published = self._published(nodes, edges.rows)
            if self._counts_both_ways():
                streams = [partial(_both_ways, stream) for stream in edges.streams]
                edges = replace(edges, rows=2 * edges.rows, streams=streams)
            edge_tables = [edges.table()]
        else:
            edge_tables = typed_edge_tables(layout.typed_edges, layout.counts, self.saved, summary)
            published = self._published(nodes, sum(table.rows for table in edge_tables))
        self._remark(layout, published, summary)
        labels, splits = (None, []) if self.saved else self._labels_and_splits(layout)
        database = Database(
            name=published or self.folder.rpartition("/")[2],
            tables=[*node_tables, *edge_tables],
            labels=labels,
            splits=splits,
            summary=summary,
            files=self._streamed_files(layout),
            synthetic=SYNTHETIC_MARK in self._files,
            binary=layout.binary,
            ogb_name=published,
        )
        of_edges = [name for name in layout.unused if name.startswith("edge")]
        return with_unread_times(database, of_edges)

    def _streamed_files(self, layout: OgbArrays) -> list[str] | None:
        """List what tasks read, unless they may need this machine's scratch folder too."""
        if not layout.edges or (
            layout.binary and not all(f.rows for f in layout.features.values())
        ):
            return None
        names = [ogb_layouts.BINARY] if layout.binary else [EDGES, ogb_layouts.FEATURES]
        return [f"{self._raw}/{name}" for name in names if name in self._files]

    def _labels_and_splits(self, layout: OgbArrays) -> tuple[DataTable | None, list[DataTable]]:
        if len(layout.labels) > 1:
            raise InputError(
                f"Labels lie on one node type, and in {self._raw} "
                f"{', '.join(map(repr, layout.labels))} each have some. Export the graph with "
                "those of the type to predict."
            )
        if not (layout.labels or layout.edges):
            return None, []  # the splits of a typed graph are those of its labelled type
        name = next(iter(layout.labels), None)
        if name not in layout.counts:
            raise InputError(
                f"{self._raw} has labels for {name!r}, and its node types are "
                f"{', '.join(map(str, layout.counts))}. Download or export the graph again."
            )
        count, splits = layout.counts[name], []
        for folder in self.split_folders:
            lists = read_ogb_split(folder, name)
            parts = [checks.rows_within(rows, count, url, name) for url, rows in lists]
            splits.append(split_table(parts, folder, name))
        labels = label_table(layout.labels[name], count, name) if layout.labels else None
        return labels, splits

    def _counts_both_ways(self) -> bool:
        """Return whether the graph is known to be undirected, and is read with direction."""
        plain_text = EDGES in self._files and ogb_layouts.BINARY not in self._files
        if not (self.settings.tokens.directed and plain_text):
            return False
        return self._published(*ogb_layouts.declared_counts(self._raw)) in _UNDIRECTED

    def _published(self, nodes: int, edge_rows: int) -> str | None:
        names = ", ".join(split.rpartition("/")[2] for split in self.split_folders)
        return None if SYNTHETIC_MARK in self._files else _PUBLISHED.get((nodes, edge_rows, names))

    def _remark(self, layout: OgbArrays, published: str | None, summary: Summary) -> None:
        if published and not layout.features:
            summary.warn(f"This copy of {published} has no features: results are structure-only.")
        if published in _UNDIRECTED:
            summary.note(f"{published} is undirected: under --directed each edge counts both ways")
        if of_nodes := [name for name in layout.unused if name.startswith("node")]:
            summary.note(f"Node values that are not used: {', '.join(of_nodes)}")
        if of_edges := [name for name in layout.unused if name.startswith("edge")]:
            summary.warn(
                f"{self.folder} has edge values that are not used: {', '.join(of_edges)}. Edge "
                "values and times are read from tables: see --edge-column and --time-column."
            )


def _files_below(folder: str) -> list[str]:
    found = []
    for name in names_in(folder):
        url = f"{folder}/{name}"
        found += [url] if name.endswith((".gz", ".npz", ".pt", ".txt")) else _files_below(url)
    return found


def _both_ways(stream: EdgeStream) -> Pairs:
    for sources, targets in stream():
        yield sources, targets
        yield targets, sources
