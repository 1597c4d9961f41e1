"""The sizes of a run, from which each stage projects its own cost.

Rates are nanoseconds of one core, from runs on papers-like (docs/performance.md).
"""

from dataclasses import dataclass, field, replace
from typing import Any

from satg_scale.data.base import Metadata
from satg_scale.data.text_model import TextColumn
from satg_scale.engine import Engine
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import profile_width
from satg_scale.graph.survey import Hop, exact_hops
from satg_scale.settings import Settings
from satg_scale.store import chunk_rows_for


@dataclass(frozen=True, kw_only=True)
class ProblemSize:
    settings: Settings
    engine: Engine
    nodes: int
    features: int
    entries: list[int]  # neighbour-list entries in each chunk
    edge_rows: int
    examples: int
    relations: Relations = field(default_factory=Relations)
    snapshots: tuple[tuple[float, int], ...] = ()  # each one's share of the edges, and its examples
    task: str = "classify"
    classes: int = 0  # columns of a label token
    train: int = 0
    valid: int = 0
    hops: list[Hop] = field(default_factory=list)
    binary: bool = False  # the source needs no parsing
    later: bool = False  # a saved model scores the graph, and fixes the settings
    texts: tuple[tuple[TextColumn, int], ...] = ()  # each text column, and its nodes

    @classmethod
    def of(cls, metadata: Metadata, entries: list[int] | None = None, **rest: Any) -> "ProblemSize":
        """Without `entries`, the least that the facts allow: every edge is listed both ways."""
        features, rows = len(metadata.features), metadata.edge_rows
        chunks = -(-metadata.nodes // chunk_rows_for(metadata.nodes, features))
        entries = entries or [rows // chunks] * chunks
        spans = ((each, metadata.rows_of(each["node_type"])) for each in metadata.texts or ())
        return cls(
            texts=tuple((each, span.stop - span.start) for each, span in spans),
            nodes=metadata.nodes,
            features=features,
            entries=entries,
            edge_rows=rows,
            binary=metadata.binary,
            relations=Relations.of(metadata, rest["settings"].tokens.directed),
            **rest,
        )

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
    def example_rows(self) -> int:
        """In a chunk of examples."""
        return chunk_rows_for(self.examples, self.features)

    @property
    def example_chunks(self) -> int:
        return -(-self.examples // self.example_rows)

    @property
    def padded(self) -> int:
        """The rows that a table of examples stores."""
        return self.example_chunks * self.example_rows

    @property
    def share(self) -> float:
        return self.examples / self.nodes

    @property
    def width(self) -> int:
        return self.features + self.settings.tokens.pe_dim + profile_width(self.relations)

    @property
    def exact(self) -> int:
        return exact_hops(self.hops) if self.hops else min(self.settings.tokens.hops, 1)

    @property
    def timed(self) -> bool:
        """Whether labels have times. Then a node may see any that is known, its own included."""
        return (
            self.relations.edge_schema is not None
            and self.relations.edge_schema["delay"] is not None
        )

    def each_snapshot(self) -> list["ProblemSize"]:
        """The projected work of each. Without snapshots, just this."""
        return [
            replace(
                self,
                entries=[int(n * share) for n in self.entries],
                examples=examples,
                snapshots=(),
            )
            for share, examples in self.snapshots
        ] or [self]

    def seconds(self, nanoseconds: float, threads: int = 0) -> float:
        """Of work that the workers share, or else every machine's threads."""
        sharing = threads * self.engine.machines or self.engine.workers
        return nanoseconds / 1e9 / min(sharing, self.chunks)
