"""The sizes of a run, from which each stage projects its own cost.

Rates are nanoseconds of one core, from runs on products-like (docs/performance.md).
"""

from dataclasses import dataclass, field
from typing import Any

from satg_scale.engine import Engine
from satg_scale.graph.survey import Hop, exact_hops
from satg_scale.settings import Settings
from satg_scale.sources.base import Facts
from satg_scale.store import chunk_rows_for


@dataclass(frozen=True, kw_only=True)
class Workload:
    settings: Settings
    engine: Engine
    nodes: int
    features: int
    entries: list[int]  # neighbour-list entries in each chunk
    edge_rows: int
    classes: int = 0
    train: int = 0
    valid: int = 0
    hops: list[Hop] = field(default_factory=list)
    later: bool = False  # a saved model scores the graph, and fixes the settings

    @classmethod
    def of(cls, facts: Facts, entries: list[int] | None = None, **rest: Any) -> "Workload":
        """Without `entries`, the least that the facts allow: every edge is listed both ways."""
        features, rows = len(facts.features), facts.edge_rows
        chunks = -(-facts.nodes // chunk_rows_for(facts.nodes, features))
        entries = entries or [rows // chunks] * chunks
        return cls(nodes=facts.nodes, features=features, entries=entries, edge_rows=rows, **rest)

    @property
    def chunks(self) -> int:
        return len(self.entries)

    @property
    def chunk_rows(self) -> int:
        return chunk_rows_for(self.nodes, self.features)

    @property
    def rows(self) -> int:
        return self.chunks * self.chunk_rows

    @property
    def width(self) -> int:
        return self.features + self.settings.tokens.pe_dim

    @property
    def exact(self) -> int:
        return exact_hops(self.hops) if self.hops else min(self.settings.tokens.hops, 1)

    def seconds(self, nanoseconds: float) -> float:
        """Of work that the workers share."""
        return nanoseconds / 1e9 / min(self.engine.workers, self.chunks)
