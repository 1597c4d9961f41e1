"""A graph of several node and edge types, whose nodes are numbered within each type."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from satg_scale.data import checks, edge_sets
from satg_scale.data.archive import Pairs
from satg_scale.data.asked import Asked
from satg_scale.data.base import MAX_FEATURES, EdgeStream, Labels, Metadata, Reader, RecordStream
from satg_scale.data.edge_sets import EdgeSet
from satg_scale.data.label_arrays import LabelArray, read_labels, remarks_on
from satg_scale.data.records import Edges, EdgeSchema, Packing
from satg_scale.data.typed import feature_names_of, placed, side_by_side
from satg_scale.errors import InputError


@dataclass(frozen=True)
class NodeSet:
    count: int
    columns: list[str] = field(default_factory=list)
    features: Callable[[list[float] | None], Iterator[np.ndarray]] | None = None  # less an origin
    origin: list[float] | None = None


@dataclass(frozen=True)
class Labelled:
    node_type: str
    labels: LabelArray
    splits: Callable[[], np.ndarray | None]


class TypedReader(Reader):
    """The scheme's `tables` hold each edge type's place, and each node type's width and origin."""

    def __init__(
        self,
        name: str,
        nodes: Mapping[str, NodeSet],
        edges: Sequence[EdgeSet],
        labelled: Labelled | None,
        asked: Asked,
    ) -> None:
        self._nodes, self._labelled, self._asked = dict(sorted(nodes.items())), labelled, asked
        counts = {kind: each.count for kind, each in self._nodes.items()}
        total = checks.node_count(sum(counts.values()), name)
        for each in edges:
            if unknown := {each.source, each.target} - counts.keys():
                raise InputError(
                    f"{each.where} names the node type {min(unknown)!r}, and the graph has only "
                    f"{', '.join(counts)}. Export the graph again."
                )
        columns = [(kind, name) for kind, each in self._nodes.items() for name in each.columns]
        if len(features := feature_names_of(columns, list(counts))) > MAX_FEATURES:
            raise InputError(
                f"The node types of {name} have {len(features):,} feature columns together, and "
                f"the limit is {MAX_FEATURES:,}. Drop or project some."
            )
        saved = self._saved_scheme(name)
        self._edges, mirrors = edge_sets.without_mirrors(edges, saved)
        self._scheme = edge_schema = saved or self._fit_scheme()
        notes, warnings = list[str](), list[str]()
        if labelled:
            notes, warnings = remarks_on(labelled.labels, counts[labelled.node_type], asked)
        self.metadata = Metadata(
            name=name,
            nodes=total,
            edge_rows=sum(each.rows for each in self._edges),
            features=features,
            notes=edge_sets.scheme_notes(self._edges, mirrors, edge_schema) + notes,
            warnings=edge_sets.scheme_warnings(self._edges, edge_schema) + warnings,
            node_types=counts,
            labelled_type=(
                asked.saved.labelled_type
                if asked.saved
                else labelled.node_type
                if labelled
                else None
            ),
            edge_schema=edge_schema,
        )

    def edges(self) -> Pairs:
        for each in self._edges:
            for stream in each.streams:
                yield from self._among_all(each, stream)

    def edge_streams(self) -> list[EdgeStream]:
        streams = [(each, stream) for each in self._edges for stream in each.streams]
        return [partial(self._among_all, *each) for each in streams] or [self.edges]

    def record_streams(self) -> list[RecordStream]:
        streams = [(each, stream) for each in self._edges for stream in each.streams]
        return [partial(self._records, *each) for each in streams] or super().record_streams()

    def features(self) -> Iterator[np.ndarray]:
        types = []
        for kind, each in self._nodes.items():
            origin = self._scheme["tables"][_key(kind)]["origin"]
            batches = each.features(origin) if each.features else ()
            types.append((each.count, len(each.columns), batches))
        return side_by_side(types)

    def labels(self) -> Labels:
        if not (labelled := self._labelled):
            return read_labels(None, self.metadata.nodes, self._asked)
        rows = self.metadata.rows_of(labelled.node_type)
        labels = labelled.labels.read(rows.stop - rows.start, self._asked)
        return placed(replace(labels, splits=labelled.splits()), rows.start, self.metadata.nodes)

    def _among_all(self, edges: EdgeSet, stream: EdgeStream) -> Pairs:
        def rows(ends: np.ndarray, kind: str) -> np.ndarray:
            within = checks.rows_within(ends, self._nodes[kind].count, edges.where, kind)
            return within + self.metadata.rows_of(kind).start

        for sources, targets in stream():
            yield rows(sources, edges.source), rows(targets, edges.target)

    def _records(self, edges: EdgeSet, stream: EdgeStream) -> Iterator[np.ndarray]:
        place = edge_sets.place_of(edges, self._scheme)
        return (Packing().pack(Edges.of(*ends, place)) for ends in self._among_all(edges, stream))

    def _fit_scheme(self) -> EdgeSchema:
        edge_schema = edge_sets.fit_scheme(self._edges)
        for kind, each in self._nodes.items():
            edge_schema["tables"][_key(kind)] = {"width": len(each.columns), "origin": each.origin}
        return edge_schema

    def _saved_scheme(self, name: str) -> EdgeSchema | None:
        """The model's, once it is sure that the node types are its own."""
        if not (saved := self._asked.saved):
            return None
        fits = saved.edge_schema["tables"] if saved.edge_schema else {}
        if not (trained := {key: fit["width"] for key, fit in fits.items() if "width" in fit}):
            raise InputError(
                f"{name} has numbered nodes of several types, and the model was trained on another "
                "kind of graph. Give it the graph in the form that it was trained on."
            )
        if (given := {_key(kind): len(e.columns) for kind, e in self._nodes.items()}) != trained:
            raise InputError(
                f"{name} has the node types {_widths(given)}, and the model was trained on "
                f"{_widths(trained)}. Give it the same types and features."
            )
        return saved.edge_schema


def _key(node_type: str) -> str:
    """No table can have this name, nor an edge type."""
    return repr(node_type)


def _widths(types: Mapping[str, int]) -> str:
    return ", ".join(f"{key} ({width:,} features)" for key, width in sorted(types.items()))
