"""A view is the graph with some edges filtered out: those after a time, or held-out links.

Every edge has a *position*: its time, or else a random number that decides its split. An
`EdgeFilter` says which positions are visible, and `fill_views` applies filters in one pass over
the edges. What is stored of a view depends on its use: see snapshot.py for the tokens of nodes,
and link_views.py for those of links.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.edges.records import Edges
from satg_scale.engine import Budget, Stage
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.link_history import LinkHistory
from satg_scale.graph.records import Records
from satg_scale.graph.relation import Relation
from satg_scale.graph.relations import Relations
from satg_scale.kernels.records import select_neighbours
from satg_scale.store import Table


@dataclass(frozen=True)
class View:
    """Tokens are computed from a view, so they cannot depend on an edge that it hides."""

    graph: Relation  # The undirected union of the relations, without repeats.
    relations: tuple[Relation, ...]  # These are what walks step along.
    profile: Table | None = None  # For each node, a summary of its edges in each relation.
    now: float = np.inf  # Every visible edge is from before this time.
    tag: str = ""  # This suffix tells the view's stages from those of other views.
    held_out: Relation | None = None  # The hidden links that are to be predicted from it.
    # For each other relation that can join a link's ends: the pairs that it joins and no link does.
    unlinked: dict[int, Relation] = field(default_factory=dict)
    # That these nodes exist would give a hidden edge away, so each counts once it shows an edge.
    unlisted: tuple[range, ...] = ()
    history: LinkHistory | None = None  # Links that have times have this.

    @property
    def targets(self) -> Relation:
        """The links to predict from this view. Where none is held out, they are all its edges."""
        return self.held_out or self.graph

    @property
    def digest(self) -> list[Any]:
        parts = [self.graph.digest, self.targets.digest, self.profile and self.profile.digest]
        parts += [relation.digest for relation in self.unlinked.values()]
        parts += self.history.digest if self.history else []
        return parts + [[rows.start, rows.stop] for rows in self.unlisted]

    def seen_nodes(self) -> np.ndarray:
        """Return a mask of the nodes that are known without any edge that the view hides."""
        seen = np.ones(self.graph.nodes, bool)
        if self.unlisted:
            degree = self.graph.degree.load()
            for rows in self.unlisted:
                seen[rows.start : rows.stop] = degree[rows.start : rows.stop] > 0
        return seen


class EdgeFilter(NamedTuple):
    """Which edges a view shows, and which it holds out, by their positions.

    Those below `before` are visible, and so are those in [stop, until). Those in [start, stop)
    are held out.
    """

    before: float
    start: float = np.inf
    stop: float = np.inf
    until: float = -np.inf

    def visible(self, positions: np.ndarray) -> np.ndarray:
        return (positions < self.before) | ((self.stop <= positions) & (positions < self.until))

    def held_out(self, positions: np.ndarray) -> np.ndarray:
        return (self.start <= positions) & (positions < self.stop)


@dataclass(frozen=True)
class EdgeChunk:
    """The edges of one chunk of nodes, sorted by node and neighbour. Rows count from `first`."""

    edges: Edges
    first: int
    nodes: int

    @classmethod
    def read(cls, graph: Relation, records: Records | None, chunk: int) -> "EdgeChunk":
        """Without records, read the graph as one relation whose edges have no columns."""
        first = graph.keys.span(chunk).start
        nodes = graph.keys.size(chunk)
        if records:
            edges = records.read(chunk)
            return cls(edges._replace(row=edges.row - first), first, nodes)
        adjacency = graph.read(chunk)
        rows = np.repeat(np.arange(nodes, dtype=np.int32), adjacency.sizes)
        return cls(Edges.of(rows, adjacency.indices), first, nodes)

    def times(self) -> np.ndarray:
        """Return each edge's time. An edge without one has always been there."""
        return self.edges.time if len(self.edges.time) else np.full(len(self.edges.row), -np.inf)

    def where(self, mask: np.ndarray) -> "EdgeChunk":
        if mask.all():
            return self
        columns = (column.compress(mask, 0) if len(column) else column for column in self.edges)
        return EdgeChunk(Edges(*columns), self.first, self.nodes)

    def adjacency(self, mask: np.ndarray, merge: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the degrees and neighbours by the edges in `mask`. `merge` drops repeats."""
        return select_neighbours(self.edges.row, self.edges.other, mask, 0, self.nodes, merge)

    @cached_property
    def opens_pair(self) -> np.ndarray:
        """A mask of the first edge from each node to each of its neighbours."""
        new_row = np.diff(self.edges.row, prepend=np.int32(-1)) != 0
        return new_row | (np.diff(self.edges.other, prepend=np.int32(-1)) != 0)

    def any_in_pair(self, mask: np.ndarray) -> np.ndarray:
        """Widen a mask to all the edges that join the same two nodes as an edge in it."""
        if self.opens_pair.all():
            return mask
        marked = np.zeros(len(mask), bool)
        marked[self._pair_numbers[mask]] = True
        return marked[self._pair_numbers]

    def reduce_pairs(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Give each edge the reduction of the values of all edges between the same two nodes."""
        return function.reduceat(values, np.flatnonzero(self.opens_pair))[self._pair_numbers]

    @cached_property
    def _pair_numbers(self) -> np.ndarray:
        return np.cumsum(self.opens_pair) - 1


Positions = Callable[[EdgeChunk], np.ndarray]
ViewArrays = Callable[[EdgeChunk, np.ndarray, EdgeFilter], Iterator[np.ndarray]]
"""From a chunk's edges and their positions, yields the values of each output of one view."""


def records_for(dataset: Dataset, relations: Relations) -> Records | None:
    """Return the records that views of these relations are cut from. A plain graph needs none."""
    if relations.plain:
        return None
    if dataset.records is None:
        raise InputError(
            "The stored edges have no direction. Give --directed to satg precompute or run."
        )
    return dataset.records


def fill_views(
    stage: Stage,
    outputs: Sequence[Any],
    graph: Relation,
    records: Records | None,
    filters: Sequence[EdgeFilter],
    positions: Positions,
    arrays: ViewArrays,
) -> None:
    """Store a view for each filter, reading each chunk of edges once."""
    task = partial(_cut, graph, records, filters, positions, arrays)
    stage.fill(outputs, task, work=records.entries if records else graph.work)


def _cut(
    graph: Relation,
    records: Records | None,
    filters: Sequence[EdgeFilter],
    positions_of: Positions,
    arrays: ViewArrays,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[Iterator[np.ndarray]]:
    for number in chunks:
        chunk = EdgeChunk.read(graph, records, number)
        positions = positions_of(chunk)
        yield (values for each in filters for values in arrays(chunk, positions, each))
