"""A graph in one .npz file: the gnn-benchmark, heterophilous-graphs, PyG or SciPy layout."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from satg_scale.data.base import BATCH_BYTES, Pairs, Part
from satg_scale.data.database import Database
from satg_scale.data.fingerprints import fingerprint_files
from satg_scale.data.inputs import reading
from satg_scale.data.readers import checks
from satg_scale.data.readers.archive import Archive
from satg_scale.data.readers.arrays import (
    EdgeArray,
    NodeArray,
    label_table,
    mask_tables,
    node_table,
)
from satg_scale.data.readers.bipartite import bipartite_database, is_bipartite
from satg_scale.data.readers.unused import ask_of_unused_split, with_unread_times
from satg_scale.data.source import DatabaseSource
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError

_STEP = BATCH_BYTES // 16
_EDGES = ("edges", "edge_index", "edge_list")
_CSR = ("data", "indices", "indptr", "shape")
_SCIPY = (*_CSR, "format", "row", "col", "_is_array")
# A published layout's own names, then those that people give the same thing.
_FEATURES = ("node_features", "attr_matrix"), ("features", "x", "X", "node_feat", "feat", "feats")
_LABELS = ("node_labels", "labels"), ("y", "Y", "target", "targets", "label", "node_label")
_MASKS = (
    (("train_masks",), ("train_mask",)),
    (("val_masks",), ("val_mask", "valid_mask", "valid_masks")),
    (("test_masks",), ("test_mask",)),
)


def holds_graph(url: str) -> bool:
    return not {*_EDGES, "adj_indptr", "format"}.isdisjoint(Archive(url).names)


@dataclass
class Npz(DatabaseSource):
    url: str
    name: str | None = None

    def contents(self, part: Part) -> Any:
        return fingerprint_files([self.url])

    def read(self, scratch: Path, memory: int) -> Database:
        archive = Archive(self.url)
        if not holds_graph(self.url):
            raise InputError(
                f"{self.url} holds no graph; its arrays are {', '.join(archive.names)}. Save one "
                "with np.savez(file, edges=..., node_features=..., node_labels=...), or with "
                "scipy.sparse.save_npz."
            )
        picker = _Picker(archive, scratch)
        usual_features = () if "attr_data" in archive else _FEATURES[1]
        features = picker.array(picker.name(_FEATURES[0], usual_features, matrix=True), "attr")
        labels = picker.array(picker.name(*_LABELS), "labels")
        is_matrix = "adj_indptr" in archive or "format" in archive
        if key := picker.name(_EDGES[:1], () if is_matrix else _EDGES):
            count, edges = _edge_list(archive, key, features or labels)
            sides: tuple[int, ...] = count, count
        else:
            adjacency = _Adjacency(archive)
            picker.used.update(adjacency.names)
            sides, edges = adjacency.sides, adjacency.edges()
        masks = [_mask(archive, picker.name(*names), sides[0]) for names in _MASKS]

        summary = Summary()
        if unused := [name for name in archive.names if name not in picker.used]:
            summary.warn(
                f"{self.url} has arrays that are not used: {', '.join(unused)}. Those that are "
                "read are named edge_index, x (a matrix), y, train_mask, val_mask and test_mask."
            )
        name = self.name or self.url.rpartition("/")[2].partition(".npz")[0]
        labels = None if self.saved else labels
        if is_bipartite(sides, self.settings, self.saved):
            database = bipartite_database(name, edges, sides, features, labels, masks, summary)
        else:
            count = checks.square(sides, self.url)
            database = Database(
                name=name,
                tables=[node_table(count, features), edges.table()],
                labels=label_table(labels, count) if labels else None,
                splits=mask_tables(masks, count, self.url),
                summary=summary,
            )
        ask_of_unused_split(database, unused, all(mask is not None for mask in masks))
        of_edges = [name for name in unused if _is_flat(archive, name, edges.rows)]
        return with_unread_times(database, of_edges)


def _is_flat(archive: Archive, name: str, length: int) -> bool:
    return not archive.holds_objects(name) and archive.header(name).shape == (length,)


class _Picker:
    """Finds arrays by name, and notes which are used."""

    def __init__(self, archive: Archive, scratch: Path) -> None:
        self._archive = archive
        self._scratch = scratch
        self.used: set[str] = set()

    def name(
        self, published: tuple[str, ...], usual: tuple[str, ...], matrix: bool = False
    ) -> str | None:
        """A usual name counts only if its array could be the thing that is looked for."""
        archive = self._archive

        def suits(name: str) -> bool:
            if archive.holds_objects(name):
                return False
            return not matrix or len(archive.header(name).shape) == 2

        for name in (*published, *usual):
            if name in archive and (name in published or suits(name)):
                self.used.add(name)
                return name
        return None

    def array(self, name: str | None, prefix: str) -> NodeArray | None:
        """Return the dense array of this name, or else gnn-benchmark's sparse one, loaded whole."""
        archive = self._archive
        if name:
            return NodeArray.archived(archive, name, self._scratch)
        if f"{prefix}_data" not in archive:
            return None
        self.used.update(f"{prefix}_{key}" for key in _CSR)
        *parts, shape = (archive.load(f"{prefix}_{key}") for key in _CSR)
        with reading(archive.url):
            matrix = csr_array(tuple(parts), tuple(shape.tolist()))
            matrix.check_format()
        return NodeArray.held(matrix, archive.where(f"{prefix}_data"))


def _mask(archive: Archive, key: str | None, count: int) -> np.ndarray | None:
    """Give the mask a row for each node, as PyG does. heterophilous-graphs' has one a split."""
    if key is None:
        return None
    mask = archive.load(key)
    return mask if key.endswith("_mask") and mask.shape[:1] == (count,) else mask.T


def _edge_list(archive: Archive, key: str, of_nodes: NodeArray | None) -> tuple[int, EdgeArray]:
    """Return the number of nodes, and the edges."""
    shape, _, dtype = archive.header(key)
    axis = checks.edge_axis(shape, dtype, archive.where(key))
    if shape == (2, 2) and key != "edge_index":
        axis = 0  # this layout's own way round
    if of_nodes and of_nodes.shape:
        count = of_nodes.shape[0]
    else:
        count = max((int(ends.max()) + 1 for ends in archive.flat(key, _STEP)), default=0)
    streams = archive.streams([key], shape[axis], partial(archive.pairs, key, axis))
    edges = EdgeArray.in_parts(archive.url, shape[axis], streams)
    return checks.node_count(count, archive.url), edges


class _Adjacency:
    """A sparse matrix, of which every stored value other than zero is an edge."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._prefix = "adj_" if "adj_indptr" in archive else ""
        self._format = "csr" if self._prefix else str(archive.load("format").astype(str))
        if self._format not in ("csr", "csc", "coo"):
            raise InputError(
                f"{archive.url} holds a matrix in {self._format} format. Save matrix.tocsr()."
            )
        self.names = [f"adj_{key}" for key in _CSR] if self._prefix else _SCIPY
        self.sides = tuple(map(int, archive.load(f"{self._prefix}shape").ravel()))
        if len(self.sides) != 2:
            checks.square(self.sides, archive.url)

    def edges(self) -> EdgeArray:
        archive = self._archive
        rows = sum(int(np.count_nonzero(weights)) for weights in self._flat("data"))
        keys = ("data", "row", "col") if self._format == "coo" else ("data", "indices")
        names = [self._prefix + key for key in keys]
        shape, *others = {archive.header(name).shape for name in names}
        if others or len(shape) != 1:  # reading them whole finds the fault
            return EdgeArray(archive.url, rows, [self._pairs])
        return EdgeArray.in_parts(archive.url, rows, archive.streams(names, shape[0], self._pairs))

    def _pairs(self, start: int = 0, stop: int | None = None) -> Pairs:
        flat = partial(self._flat, start=start, stop=stop)
        if self._format == "coo":
            rows, columns = flat("row"), flat("col")
        else:
            rows, columns = self._expanded_rows(start, stop), flat("indices")
        if self._format == "csc":
            rows, columns = columns, rows
        with reading(self._archive.url):  # arrays of unequal length are damage
            for batch in zip(rows, columns, flat("data"), strict=True):
                sources, targets, weights = np.broadcast_arrays(*batch)
                yield sources[weights != 0], targets[weights != 0]

    def _expanded_rows(self, start: int, stop: int | None) -> Iterator[np.ndarray]:
        """Yield each entry's row. Only the rows that start within these entries are held."""
        archive, name = self._archive, f"{self._prefix}indptr"
        count = math.prod(archive.header(f"{self._prefix}indices").shape)
        lists = self.sides[1] if self._format == "csc" else self.sides[0]
        sound = archive.header(name).shape == (lists + 1,)
        stop = stop or count
        before = last = 0
        kept: list[np.ndarray] = []
        for batch in archive.flat(name, _STEP):
            sound &= batch[0] >= last if kept else batch[0] == 0
            sound &= (batch[1:] >= batch[:-1]).all()
            before += int(np.count_nonzero(batch <= start))
            last = batch[-1]
            kept.append(batch[(batch > start) & (batch < stop)])
        if not sound or last != count:
            raise ValueError("its indptr does not fit its shape")
        starts = np.concatenate(kept)
        for first in range(start, stop, _STEP):
            entries = np.arange(first, min(first + _STEP, stop), dtype=starts.dtype)
            yield np.searchsorted(starts, entries, side="right") + (before - 1)

    def _flat(self, key: str, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        return self._archive.flat(self._prefix + key, _STEP, start, stop)
