"""The sizes of a run, from which each stage estimates its own cost.

Rates are nanoseconds of one core, from runs on papers-like (docs/performance.md).
"""

from dataclasses import dataclass, field, replace
from typing import Any

from satg_scale.data.base import Metadata
from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.encoders.text_model import TextColumn
from satg_scale.data.events.layout import EventSchema
from satg_scale.engine import Engine
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import profile_width
from satg_scale.graph.survey import Hop, count_exact_hops
from satg_scale.settings import Settings
from satg_scale.store import chunk_rows_for


@dataclass(frozen=True, kw_only=True)
class ProblemSize:
    settings: Settings
    engine: Engine
    nodes: int
    features: int
    entries: list[int]  # The total length of each chunk's neighbour lists.
    edge_rows: int
    examples: int
    relations: Relations = field(default_factory=Relations)
    edge_schema: EdgeSchema | None = None
    event_schema: EventSchema | None = None
    event_rows: list[int] = field(default_factory=list)
    labelled_type: str | None = None
    snapshots: tuple[tuple[float, int], ...] = ()  # Each one's share of the edges, and examples.
    task: str = "classify"
    classes: int = 0  # The width of a label token.
    train: int = 0
    valid: int = 0
    hops: list[Hop] = field(default_factory=list)
    binary: bool = False  # Whether the source needs no parsing.
    link_split_pairs: int = 0  # The links and negatives of a split that came with the source.
    inference: bool = False  # Whether a saved model scores the graph, and so fixes the settings.
    texts: tuple[tuple[TextColumn, int], ...] = ()  # Each text column, and its number of nodes.

    @classmethod
    def of(cls, metadata: Metadata, entries: list[int] | None = None, **rest: Any) -> "ProblemSize":
        """Without `entries`, assume the fewest possible: every edge is listed both ways."""
        features = len(metadata.features)
        chunks = -(-metadata.nodes // chunk_rows_for(metadata.nodes, features))
        spans = ((each, metadata.rows_of(each["node_type"])) for each in metadata.texts or ())
        return cls(
            texts=tuple((each, span.stop - span.start) for each, span in spans),
            nodes=metadata.nodes,
            features=features,
            entries=entries or [metadata.edge_rows // chunks] * chunks,
            edge_rows=metadata.edge_rows,
            binary=metadata.binary,
            link_split_pairs=metadata.link_split_pairs,
            relations=Relations.of(metadata, rest["settings"].tokens),
            edge_schema=metadata.edge_schema,
            event_schema=metadata.event_schema,
            event_rows=metadata.event_rows,
            labelled_type=metadata.labelled_type,
            **rest,
        )

    @property
    def chunks(self) -> int:
        return len(self.entries)

    @property
    def chunk_rows(self) -> int:
        """A stored graph may have larger chunks than it would get now."""
        return max(chunk_rows_for(self.nodes, self.features), self.nodes // self.chunks)

    @property
    def rows(self) -> int:
        """The rows that a table of nodes stores, with the padding of its last chunk."""
        return self.chunks * self.chunk_rows

    @property
    def example_rows(self) -> int:
        """The rows in one chunk of examples."""
        listed = self.examples != self.nodes
        return chunk_rows_for(self.examples, self.features) if listed else self.chunk_rows

    @property
    def example_chunks(self) -> int:
        return -(-self.examples // self.example_rows)

    @property
    def padded_examples(self) -> int:
        """The rows that a table of examples stores, with the padding of its last chunk."""
        return self.example_chunks * self.example_rows

    @property
    def example_share(self) -> float:
        """The number of examples for each node."""
        return self.examples / self.nodes

    @property
    def width(self) -> int:
        """The width of a root token: features, positional encodings and edge profile."""
        return self.features + self.settings.tokens.pe_dim + profile_width(self.relations)

    @property
    def exact_hops(self) -> int:
        """The number of hops whose shells are exact."""
        return min(count_exact_hops(self.hops) if self.hops else 1, self.settings.tokens.hops)

    @property
    def timed(self) -> bool:
        """Whether labels have times. Then a node may see any that is known, its own included."""
        return self.edge_schema is not None and self.edge_schema["delay"] is not None

    @property
    def has_views(self) -> bool:
        """Whether any token pools over the graph. Where labels have times, that takes snapshots."""
        return not self.timed or self.settings.tokens.snapshots > 0

    def each_snapshot(self) -> list["ProblemSize"]:
        """Return the size of each snapshot, or just this size if there are no snapshots."""
        if not self.snapshots:
            return [replace(self, examples=min(self.examples, self.nodes))]
        return [
            replace(
                self,
                entries=[int(entries * share) for entries in self.entries],
                examples=examples,
                snapshots=(),
            )
            for share, examples in self.snapshots
        ]

    def seconds(self, nanoseconds: float, threads: int = 0) -> float:
        """Return how long work takes when the workers share it, or each machine's `threads`."""
        sharing = threads * self.engine.machines if threads else self.engine.workers
        return nanoseconds / 1e9 / min(sharing, self.chunks)
