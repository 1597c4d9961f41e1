"""Sources that are loaded whole: arrays already in memory, and formats that cannot be streamed."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from satg_scale.data import checks
from satg_scale.data.base import BATCH_BYTES, Labels, Metadata, Part, Reader, Source
from satg_scale.data.centring import find_origin, head_rows, to_float32


@dataclass(frozen=True, kw_only=True)
class Arrays:
    name: str
    nodes: int
    edges: np.ndarray  # (2, edges), already checked against `nodes`
    features: Any  # (nodes, columns), as a NumPy array or a SciPy CSR matrix
    labels: Labels
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class WholeSource(Source):
    @abstractmethod
    def load(self) -> Arrays: ...

    def fingerprint(self, part: Part) -> str:
        return _fingerprint(self.load(), part)

    def open(self, scratch: Path, memory: int) -> Reader:
        return _WholeReader(self)


@dataclass(frozen=True)
class Held(WholeSource):
    arrays: Arrays
    known_as: Arrays | None = None  # the same graph in the form that is fingerprinted

    def load(self) -> Arrays:
        return self.arrays

    def fingerprint(self, part: Part) -> str:
        return _fingerprint(self.known_as or self.arrays, part)


class _WholeReader(Reader):
    """Loads its source at each call, so it is no heavier to pickle than the source."""

    def __init__(self, source: WholeSource) -> None:
        self._source = source
        graph = source.load()
        self.origin = origin_of(graph.features)
        self.metadata = Metadata(
            name=graph.name,
            nodes=graph.nodes,
            edge_rows=graph.edges.shape[1],
            features=checks.feature_names(
                graph.features.shape,
                graph.features.dtype,
                graph.nodes,
                f"The feature matrix of {graph.name}",
            ),
            synthetic=graph.synthetic,
            notes=graph.notes,
            warnings=graph.warnings,
        )

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return edge_batches(self._source.load().edges)

    def features(self) -> Iterator[np.ndarray]:
        return dense_batches(self._source.load().features, self.origin)

    def labels(self) -> Labels:
        return self._source.load().labels


def _fingerprint(graph: Arrays, part: Part) -> str:
    nodes = str(graph.nodes).encode()
    if part == "edges":
        return edges_digest(graph.edges, nodes)
    if part == "features":
        return features_digest(graph.features, nodes)
    return labels_digest(graph.labels, nodes)


def edges_digest(edges: np.ndarray, start: bytes = b"") -> str:
    digest = xxhash.xxh3_128(start)
    for sources, targets in edge_batches(edges):
        digest.update(sources.tobytes() + targets.tobytes())
    return digest.hexdigest()


def features_digest(matrix: Any, start: bytes = b"") -> str:
    digest = xxhash.xxh3_128(start)
    if origin := origin_of(matrix):
        digest.update(np.array(origin).data)
    for batch in dense_batches(matrix, origin):
        digest.update(batch.data)
    return digest.hexdigest()


def labels_digest(labels: Labels, start: bytes = b"") -> str:
    digest = xxhash.xxh3_128(start + repr(labels.classes).encode())
    for values in (labels.codes, labels.splits, labels.values):
        digest.update(b"" if values is None else values.tobytes())
    return digest.hexdigest()


def origin_of(matrix: Any) -> list[float] | None:
    head = matrix[: head_rows(matrix.shape[1], matrix.dtype)]
    return find_origin(head) if isinstance(head, np.ndarray) else None


def dense_batches(matrix: Any, origin: list[float] | None = None) -> Iterator[np.ndarray]:
    """The rows of a NumPy array or SciPy CSR matrix, as float32."""
    rows, columns = matrix.shape
    if not columns:
        return
    step = max(1, BATCH_BYTES // (4 * columns))
    for start in range(0, rows, step):
        batch = matrix[start : start + step]
        if isinstance(batch, np.ndarray):
            yield to_float32(batch, origin)
        else:
            yield np.ascontiguousarray(batch.astype(np.float32).toarray())


def edge_batches(edges: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    step = BATCH_BYTES // 16
    for start in range(0, edges.shape[1], step):
        sources, targets = edges[:, start : start + step].astype(np.int64, order="C")
        yield sources, targets
