"""A graph's relations, by edge type and direction, and the paths along them that get tokens."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice, product
from typing import Protocol

from satg_scale.data.edges.records import EdgeSchema, EdgeType
from satg_scale.settings import TokenSettings

Path = tuple[int, ...]  # The relations that a walk follows, from the node outwards.
_MOST_TWO_STEP_PATHS = 6
_MOST_LONGER_PATHS = 2  # There are at most this many of each greater length.
_UNTYPED = [EdgeType(name="", source=None, target=None)]


class _Described(Protocol):
    @property
    def edge_schema(self) -> EdgeSchema | None: ...

    @property
    def labelled_type(self) -> str | None: ...


@dataclass(frozen=True)
class Relations:
    """Relation r is the edge type r. If directed, it is the type r // 2, inwards where r is odd."""

    edge_schema: EdgeSchema | None = None
    directed: bool = False
    start: str | None = None  # The type of the nodes that get tokens.

    @classmethod
    def of(cls, graph: _Described, settings: TokenSettings) -> "Relations":
        """Labels that have times, and no snapshots, see the graph through their histories alone."""
        edge_schema = graph.edge_schema
        if edge_schema and edge_schema["delay"] is not None and not settings.snapshots:
            return cls()
        return cls(edge_schema, settings.directed, graph.labelled_type)

    @property
    def plain(self) -> bool:
        """Whether the undirected graph, without repeats, is all that there is."""
        return self.edge_schema is None and not self.directed

    @property
    def types(self) -> list[EdgeType]:
        return self.edge_schema["types"] if self.edge_schema else _UNTYPED

    @property
    def columns(self) -> list[str]:
        return self.edge_schema["columns"] if self.edge_schema else []

    @property
    def windows(self) -> list[float]:
        return self.edge_schema["windows"] if self.edge_schema else []

    @cached_property
    def names(self) -> list[str]:
        sides = ["out", "in"] if self.directed else [""]
        return [f"{each['name']} {side}".strip() for each in self.types for side in sides]

    def centres(self, relation: int) -> list[float]:
        """Return the edge columns' means. Other tables' columns are 0 here, and stay so."""
        centres = [0.0] * len(self.columns)
        if self.edge_schema is None or not centres:
            return centres
        for table in self.edge_schema["tables"].values():
            if self._edge_type(relation) in table["types"].values():
                columns = slice(table["first"], table["first"] + len(table["scales"]))
                centres[columns] = self.edge_schema["centres"][columns]
        return centres

    def paths(self, hops: int) -> list[Path]:
        """Return every relation, and a few paths of each greater length up to `hops`."""
        steps = range(len(self.names))
        possible = filter(self._is_possible, product(steps, steps))
        pairs = sorted(possible, key=self._priority)[:_MOST_TWO_STEP_PATHS]
        paths: list[Path] = []
        if hops >= 1:
            paths += [(step,) for step in steps]
        if hops >= 2:
            paths += pairs
        for length in range(3, hops + 1):
            repeated = (tuple(islice(cycle(pair), length)) for pair in pairs)
            paths += list(filter(self._is_possible, repeated))[:_MOST_LONGER_PATHS]
        return paths

    def name(self, path: Path, stem: str) -> str:
        """Return a name such as "out walk 2", or "out then in walk 2"."""
        steps = [self.names[step] for step in (path if len(set(path)) > 1 else path[:1])]
        return f"{' then '.join(steps)} {stem} {len(path)}".strip()

    def _edge_type(self, relation: int) -> int:
        return relation // 2 if self.directed else relation

    def _priority(self, pair: Path) -> tuple[bool, int]:
        """Rank first the pairs whose second step can lead back, and then the commoner types."""
        reverse = pair[0] ^ 1 if self.directed else pair[0]
        return pair[1] != reverse, sum(pair)

    def _is_possible(self, path: Path) -> bool:
        """Return whether the node types allow a path. The type None stands for any."""
        reached = {self.start}
        for step in path:
            edge_type = self.types[self._edge_type(step)]
            forward = edge_type["source"], edge_type["target"]
            directions = [forward, (forward[1], forward[0])]
            if self.directed:
                directions = [directions[step % 2]]
            reached = {end for start, end in directions if start is None or reached & {start, None}}
        return bool(reached)
