"""A graph's relations, by edge type and direction, and the paths along them that get tokens."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

from satg_scale.data.base import Metadata
from satg_scale.data.records import EdgeSchema, EdgeType

Path = tuple[int, ...]  # relations, from the node outwards
_TWO_STEP_PATHS, _LONGER_PATHS = 6, 2
_ONLY = [EdgeType(name="", source=None, target=None)]


@dataclass(frozen=True)
class Relations:
    """Relation r is the edge type r; or if directed, the type r // 2, inwards where r is odd."""

    edge_schema: EdgeSchema | None = None
    directed: bool = False
    start: str | None = None  # the type of the nodes that get tokens

    @classmethod
    def of(cls, metadata: Metadata, directed: bool) -> "Relations":
        return cls(metadata.edge_schema, directed, metadata.labelled_type)

    @property
    def plain(self) -> bool:
        """Whether the undirected graph, without repeats, is all that there is."""
        return self.edge_schema is None and not self.directed

    @property
    def types(self) -> list[EdgeType]:
        return self.edge_schema["types"] if self.edge_schema else _ONLY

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
        """Of the edge columns. Those of other tables are 0 on these edges, and stay so."""
        centres = [0.0] * len(self.columns)
        for table in self.edge_schema["tables"].values() if self.edge_schema and centres else ():
            if self.edge_schema and relation >> self.directed in table["types"].values():
                own = slice(table["first"], table["first"] + len(table["scales"]))
                centres[own] = self.edge_schema["centres"][own]
        return centres

    def paths(self, hops: int) -> list[Path]:
        """Every relation; then a few paths of each length, first those that can return."""
        steps = range(len(self.names))
        pairs = sorted(filter(self._leads, product(steps, steps)), key=self._rank)[:_TWO_STEP_PATHS]
        paths: list[Path] = [(step,) for step in steps if hops]
        paths += pairs * (hops > 1)
        for length in range(3, hops + 1):
            longer = ((pair * length)[:length] for pair in pairs)
            paths += list(filter(self._leads, longer))[:_LONGER_PATHS]
        return paths

    def name(self, path: Path, stem: str) -> str:
        """Such as "out walk 2", or "out then in walk 2"."""
        steps = [self.names[step] for step in (path if len({*path}) > 1 else path[:1])]
        return f"{' then '.join(steps)} {stem} {len(path)}".strip()

    def _rank(self, pair: Path) -> tuple[bool, int]:
        return pair[1] != pair[0] ^ self.directed, sum(pair)

    def _leads(self, path: Path) -> bool:
        """Whether the node types allow it. None stands for any."""
        reached = {self.start}
        for step in path:
            kind = self.types[step >> self.directed]
            ways = [(kind["source"], kind["target"]), (kind["target"], kind["source"])]
            ways = [ways[step % 2]] if self.directed else ways
            reached = {end for at, end in ways if at is None or reached & {at, None}}
        return bool(reached)
