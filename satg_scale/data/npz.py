"""A graph in one .npz file: the gnn-benchmark, heterophilous-graphs, PyG or SciPy layout."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from satg_scale.data import checks, splits
from satg_scale.data.archive import Archive, Pairs
from satg_scale.data.asked import Asked, NumberedSource
from satg_scale.data.base import BATCH_BYTES, EdgeStream, Labels, Metadata, Part, Reader
from satg_scale.data.inputs import fingerprint_files, reading
from satg_scale.data.label_arrays import LabelArray, read_labels, remarks_on
from satg_scale.data.npz_names import EDGES, Names
from satg_scale.data.whole import dense_batches
from satg_scale.errors import InputError
from satg_scale.store import files

_STEP = BATCH_BYTES // 16


def holds_graph(url: str) -> bool:
    return not {*EDGES, "adj_indptr", "format"}.isdisjoint(Archive(url).names)


class Npz(NumberedSource):
    def __init__(self, url: str, name: str | None = None) -> None:
        self._url = url
        self._name = name or url.rpartition("/")[2].partition(".npz")[0]

    def fingerprint(self, part: Part) -> str:
        content, archive = fingerprint_files([self._url]), Archive(self._url)
        names = Names.of(archive)
        origin = part == "features" and names.features and archive.origin(names.features)
        how = [names.informal, origin]  # the same file, read otherwise, is another input
        return self.asked.mark(part, files.fingerprint([content, *how]) if any(how) else content)

    def open(self, scratch: Path, memory: int) -> Reader:
        if not holds_graph(self._url):
            raise InputError(
                f"{self._url} holds no graph; its arrays are {', '.join(Archive(self._url).names)}."
                " Save one with np.savez(file, edges=..., node_features=..., node_labels=...), "
                "or with scipy.sparse.save_npz."
            )
        archive = Archive(self._url)
        names = Names.of(archive)
        layout = _EdgeList if names.edges else _Adjacency
        return layout(archive, names, self._name, scratch, self.asked)


def _sparse(archive: Archive, prefix: str, shape: tuple[int, ...]) -> csr_array:
    parts = tuple(archive.load(f"{prefix}_{key}") for key in ("data", "indices", "indptr"))
    with reading(archive.url):
        matrix = csr_array(parts, shape)
        matrix.check_format()
    return matrix


def _dense_labels(archive: Archive, shape: tuple[int, ...]) -> np.ndarray:
    return _sparse(archive, "labels", shape).toarray()


class _NpzReader(Reader):
    def __init__(
        self, archive: Archive, names: Names, name: str, scratch: Path, asked: Asked
    ) -> None:
        self._archive, self._names, self._scratch = archive, names, scratch
        self._dense, self._asked = names.features, asked
        nodes, edge_rows = self._size()
        features = []
        if key := self._dense:
            shape, _, dtype = archive.header(key)
            features = checks.feature_names(shape, dtype, nodes, archive.where(key))
            self.origin = archive.origin(key)
        elif "attr_data" in archive:
            shape, dtype = (
                tuple(archive.load("attr_shape").tolist()),
                archive.header("attr_data")[2],
            )
            features = checks.feature_names(shape, dtype, nodes, archive.where("attr_data"))
        self._labels = LabelArray.archived(archive, names.labels) if names.labels else None
        if not names.labels and "labels_data" in archive:  # gnn-benchmark's sparse label matrix
            shape = tuple(archive.load("labels_shape").tolist())
            load = partial(_dense_labels, archive, shape)
            self._labels = LabelArray(archive.where("labels_data"), shape, load)
        notes, warnings = remarks_on(self._labels, nodes, asked)
        self.metadata = Metadata(
            name=name,
            nodes=nodes,
            edge_rows=edge_rows,
            features=features,
            notes=notes,
            warnings=names.warnings(archive.url) + warnings,
        )

    @abstractmethod
    def _size(self) -> tuple[int, int]:
        """The numbers of nodes and of edge rows."""

    @abstractmethod
    def _pairs(self, start: int, stop: int | None) -> Pairs: ...

    def edges(self, start: int = 0, stop: int | None = None) -> Pairs:
        nodes, url = self.metadata.nodes, self._archive.url
        for sources, targets in self._pairs(start, stop):
            yield checks.rows_within(sources, nodes, url), checks.rows_within(targets, nodes, url)

    def features(self) -> Iterator[np.ndarray]:
        if self._dense:
            yield from self._archive.rows(self._dense, self._scratch, self.origin)
        elif self.metadata.features:
            shape = self.metadata.nodes, len(self.metadata.features)
            yield from dense_batches(_sparse(self._archive, "attr", shape))

    def labels(self) -> Labels:
        archive, nodes = self._archive, self.metadata.nodes
        masks = [self._mask(key) if key else None for key in self._names.masks]
        labels = read_labels(self._labels, nodes, self._asked)
        return replace(labels, splits=splits.from_masks(masks, nodes, archive.url))

    def _mask(self, key: str) -> np.ndarray:
        """A row for each node. PyG's masks have that; heterophilous-graphs' have one a split."""
        mask = self._archive.load(key)
        return (
            mask if key.endswith("_mask") and mask.shape[:1] == (self.metadata.nodes,) else mask.T
        )


class _EdgeList(_NpzReader):
    def _size(self) -> tuple[int, int]:
        archive, self._edges = self._archive, self._names.edges or "edges"
        shape, _, dtype = archive.header(self._edges)
        self._axis = checks.edge_axis(shape, dtype, archive.where(self._edges))
        if shape == (2, 2) and self._edges != "edge_index":
            self._axis = 0  # this layout's own way round
        key = self._dense or self._names.labels
        if key and archive.header(key).shape:
            nodes = archive.header(key).shape[0]
        else:
            nodes = max(
                (int(ends.max()) + 1 for ends in archive.flat(self._edges, _STEP)), default=0
            )
        return checks.node_count(nodes, archive.url), shape[self._axis]

    def edge_streams(self) -> list[EdgeStream]:
        return self._archive.streams([self._edges], self.metadata.edge_rows, self.edges)

    def _pairs(self, start: int, stop: int | None) -> Pairs:
        return self._archive.pairs(self._edges, self._axis, start, stop)


class _Adjacency(_NpzReader):
    """A sparse matrix, of which every stored value other than zero is an edge."""

    def _size(self) -> tuple[int, int]:
        archive = self._archive
        self._prefix = "adj_" if "adj_indptr" in archive else ""
        self._format = "csr" if self._prefix else str(archive.load("format").astype(str))
        if self._format not in ("csr", "csc", "coo"):
            raise InputError(
                f"{archive.url} holds a matrix in {self._format} format. Save matrix.tocsr()."
            )
        nodes = checks.square(archive.load(f"{self._prefix}shape").ravel(), archive.url)
        return nodes, sum(int(np.count_nonzero(weights)) for weights in self._flat("data"))

    def edge_streams(self) -> list[EdgeStream]:
        keys = ("data", "row", "col") if self._format == "coo" else ("data", "indices")
        names = [self._prefix + key for key in keys]
        shapes = {self._archive.header(name).shape for name in names}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1:  # reading them whole finds the fault
            return [self.edges]
        return self._archive.streams(names, shape[0], self.edges)

    def _pairs(self, start: int, stop: int | None) -> Pairs:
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
        """Of indptr, it holds only the rows that start within these entries."""
        archive, name = self._archive, f"{self._prefix}indptr"
        count = math.prod(archive.header(f"{self._prefix}indices").shape)
        sound = archive.header(name).shape == (self.metadata.nodes + 1,)
        stop, before, last, kept = stop or count, 0, 0, list[np.ndarray]()
        for batch in archive.flat(name, _STEP):
            sound &= batch[0] >= last if kept else batch[0] == 0
            sound &= (batch[1:] >= batch[:-1]).all()
            before, last = before + int(np.count_nonzero(batch <= start)), batch[-1]
            kept.append(batch[(batch > start) & (batch < stop)])
        if not sound or last != count:
            raise ValueError("its indptr does not fit its shape")
        starts = np.concatenate(kept)
        for first in range(start, stop, _STEP):
            entries = np.arange(first, min(first + _STEP, stop), dtype=starts.dtype)
            yield np.searchsorted(starts, entries, side="right") + (before - 1)

    def _flat(self, key: str, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        return self._archive.flat(self._prefix + key, _STEP, start, stop)
