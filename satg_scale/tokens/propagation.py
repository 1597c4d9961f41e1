"""Propagating a signal along paths of relations, which walks and sketches have in common.

A task holds a slice of the signal's columns for every node, and steps it along the edges. A path
is read from the node outwards, so it is computed from its last relation back to its first, and
paths that end alike share those steps. Only the examples' rows are written out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.engine import Budget, ChunkWriter, Stage, in_threads
from satg_scale.graph import Examples, Path, Relation
from satg_scale.kernels.backend import Backend, backend_named
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.records import weighted_means
from satg_scale.store import Table
from satg_scale.tokens.columns import load_block, neighbour_lists


class Neighbours(NamedTuple):
    """Some nodes' edges in one relation."""

    nodes: slice | np.ndarray
    lists: CSR
    weights: np.ndarray  # It is empty where the edges have none.


class Stepper(ABC):
    """Holds one slice of a signal for every node, and applies one normalisation of a step."""

    @abstractmethod
    def start(self) -> Any:
        """Return the table of the signal itself."""

    @abstractmethod
    def step(self, table: Any, neighbours: Neighbours) -> Any:
        """Return some nodes' rows after one more step."""

    @abstractmethod
    def collect(self, steps: int, rows_of: Callable[[int], Any]) -> Any:
        """Return the table after so many steps, given a function of each chunk's rows."""

    @abstractmethod
    def write(self, token: int, chunk: int, rows: Any) -> None:
        """Store a chunk of the examples' rows as a token."""

    def lists(self, relation: Relation, chunk: int) -> CSR:
        return relation.read(chunk)


@dataclass(frozen=True)
class Propagation:
    relations: tuple[Relation, ...]
    paths: Sequence[Path]
    examples: Examples
    example_lists: Relation | None = None  # A copy spares the last step the other nodes' edges.

    @classmethod
    def of(
        cls,
        stage: Stage,
        relations: tuple[Relation, ...],
        paths: Sequence[Path],
        examples: Examples,
    ) -> "Propagation":
        if len(relations) == 1 and not relations[0].weighted:
            return cls(relations, paths, examples, examples.adjacency(stage, relations[0]))
        return cls(relations, paths, examples)

    def run(self, stepper: Stepper, threads: int) -> None:
        """Go depth first, and let go of each table once no further step starts from it."""
        table = stepper.start()
        if () in self.paths:
            self._write_examples(stepper, table, (), threads)
        pending = self._continuations(table, ())
        while pending:
            table, path = pending.pop()
            pending += self._continuations(self._advance(stepper, table, path, threads), path)

    def run_dense(
        self,
        stepper_class: type["DenseStepper"],
        dtype: Any,
        read: Callable[[slice, int], np.ndarray],
        columns: slice,
        put: ChunkWriter,
        budget: Budget,
    ) -> None:
        """Propagate one slice of a dense signal. `read` gives some columns of a chunk of it."""
        graph, width = self.relations[0], columns.stop - columns.start
        like = replace(graph.keys, dtype=np.dtype(dtype), row_shape=(width,))
        self.run(stepper_class(graph, like, partial(read, columns), put, budget), budget.threads)

    def _continuations(self, table: Any, tail: Path) -> list[tuple[Any, Path]]:
        """Pair the table at the end of `tail` with each path that is one step longer."""
        needed = sorted({*self.paths, *tails(self.paths)}, reverse=True)
        return [(table, path) for path in needed if path and path[1:] == tail]

    def _advance(self, stepper: Stepper, table: Any, path: Path, threads: int) -> Any:
        """Take a path's first step. Return the new table if a longer path needs it."""
        relation, is_token = self.relations[path[0]], path in self.paths
        if path not in tails(self.paths):
            return self._write_examples(stepper, table, path, threads)
        if is_token and self.examples.listed:
            self._write_examples(stepper, table, path, threads)

        def rows_of(chunk: int) -> Any:
            nodes = relation.keys.span(chunk)
            lists = stepper.lists(relation, chunk)
            rows = stepper.step(table, Neighbours(nodes, lists, relation.weights(chunk)))
            if is_token and not self.examples.listed:
                stepper.write(self.paths.index(path), chunk, rows)
            return rows

        return stepper.collect(len(path), rows_of)

    def _write_examples(self, stepper: Stepper, table: Any, path: Path, threads: int) -> None:
        def write(chunk: int) -> None:
            rows = stepper.step(table, self._example_neighbours(stepper, path, chunk))
            stepper.write(self.paths.index(path), chunk, rows)

        in_threads(write, self.examples.like.chunks, threads)

    def _example_neighbours(self, stepper: Stepper, path: Path, chunk: int) -> Neighbours:
        """Return the edges of a path's first step. The empty path leads to the node itself."""
        nodes, unweighted = self.examples.rows(chunk), np.empty(0, np.float32)
        if not path:
            return Neighbours(
                nodes, CSR.of(np.ones_like(nodes), nodes.astype(np.int32)), unweighted
            )
        if self.example_lists:
            return Neighbours(nodes, stepper.lists(self.example_lists, chunk), unweighted)
        return Neighbours(nodes, *self.relations[path[0]].take(nodes))


def tails(paths: Sequence[Path]) -> set[Path]:
    """Return what is left of the paths after one step or more. Every node needs those."""
    return {path[start:] for path in paths for start in range(1, len(path))}


def repeated_steps(first: int, last: int) -> tuple[Path, ...]:
    """Return the paths of `first` to `last` steps along a graph's only relation."""
    return tuple((0,) * length for length in range(first, last + 1))


def inverse_root_degree(degree: np.ndarray) -> np.ndarray:
    """Return the diagonal of D^-1/2, where D counts a self-loop."""
    return 1 / np.sqrt(degree.astype(np.float32) + 1)


@dataclass(frozen=True)
class DenseStepper(Stepper):
    graph: Relation
    like: Table  # It gives the slice's rows, chunks, width and type.
    read: Callable[[int], np.ndarray]
    put: ChunkWriter
    budget: Budget

    @property
    def backend(self) -> Backend:
        return backend_named(self.budget.backend)

    def signal(self, chunk: int) -> Any:
        return self.backend.upload(self.read(chunk))

    def start(self) -> Any:
        return self.collect(0, self.signal)

    def lists(self, relation: Relation, chunk: int) -> CSR:
        return neighbour_lists(relation, chunk, self.budget)

    def sums(self, table: Any, neighbours: Neighbours) -> Any:
        """Add up each node's own row and its neighbours', in float32."""
        sums = self.backend.to_float32(table.take(neighbours.nodes))
        table.pool(neighbours.lists, sums)
        return sums

    def collect(self, steps: int, rows_of: Callable[[int], Any]) -> Any:
        return load_block(self.like, self.like.width, rows_of, self.budget)

    def write(self, token: int, chunk: int, rows: Any) -> None:
        self.put(token, chunk, self.backend.download(rows))


class MinimumStepper(DenseStepper):
    """Takes the element-wise minimum over a node and its neighbours."""

    def step(self, table: Any, neighbours: Neighbours) -> Any:
        minima = table.take(neighbours.nodes)
        table.pool(neighbours.lists, minima)
        return minima


class SymmetricStepper(DenseStepper):
    """Multiplies by D^-1/2 (A + I) D^-1/2. A table holds its rows with the right factor applied."""

    def step(self, table: Any, neighbours: Neighbours) -> Any:
        sums = self.sums(table, neighbours)
        sums *= self.backend.upload(inverse_root_degree(neighbours.lists.sizes))[:, None]
        return self.backend.to_float16(sums)

    def collect(self, steps: int, rows_of: Callable[[int], Any]) -> Any:
        def scaled(chunk: int) -> Any:
            factors = inverse_root_degree(self.graph.degree.read(chunk))
            return self.backend.scaled_rows(rows_of(chunk), factors)

        return super().collect(steps, scaled)


class MeanStepper(DenseStepper):
    """Takes the weighted mean over a node's edges, as a random walk does. It runs on the CPU."""

    def step(self, table: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        means = weighted_means(*neighbours.lists, neighbours.weights, table.view(np.uint16))
        return to_float16(means)

    def collect(self, steps: int, rows_of: Callable[[int], Any]) -> np.ndarray:
        def fill(chunk: int) -> None:
            table[self.like.span(chunk)] = rows_of(chunk)

        table = np.empty((self.like.rows, self.like.width), np.float16)
        in_threads(fill, self.like.chunks, self.budget.threads)
        return table
