"""The edge types of a numbered graph: which of them count, and each one's place in the scheme."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from satg_scale.data.base import EdgeStream
from satg_scale.data.records import (
    MAX_EDGE_TYPES,
    OTHER,
    EdgeSchema,
    EdgeType,
    bounded_types,
    scheme_of,
)


@dataclass(frozen=True)
class EdgeSet:
    """One type's edges. Each end is a row of its own node type."""

    source: str
    name: str
    target: str
    rows: int
    streams: list[EdgeStream]
    where: str

    @property
    def title(self) -> str:
        return f"({self.source}, {self.name}, {self.target})"

    def mirrors(self, other: "EdgeSet") -> bool:
        """Whether these are the other's edges, each reversed, in any order."""
        alike = (self.target, self.source, self.rows) == (other.source, other.target, other.rows)
        if not (alike and self.rows):
            return alike and self.name == f"rev_{other.name}"
        return self._digests[1] == other._digests[0]

    @cached_property
    def _digests(self) -> list[int]:
        """Sums of the edges' hashes: as they are, and reversed."""
        from satg_scale.kernels.hashing import draws

        sums = np.zeros(2, np.uint64)
        for ends in (ends for stream in self.streams for ends in stream()):
            one, other = (end.astype(np.uint64) for end in ends)
            pairs = one << 32 | other, other << 32 | one
            sums += np.array([draws(each, "mirror").sum() for each in pairs], np.uint64)
        return sums.tolist()


def without_mirrors(
    sets: Sequence[EdgeSet], saved: EdgeSchema | None
) -> tuple[list[EdgeSet], list[EdgeSet]]:
    """The types that count, and those that merely mirror one. A model's own always count."""
    known = saved["tables"] if saved else {}
    kept, mirrors = list[EdgeSet](), list[EdgeSet]()
    for each in sorted(sets, key=lambda e: (e.title not in known, e.name[:4] == "rev_", e.title)):
        repeats = each.title not in known and any(map(each.mirrors, kept))
        (mirrors if repeats else kept).append(each)
    return kept, mirrors


def fit_scheme(sets: Sequence[EdgeSet]) -> EdgeSchema:
    """A type is named by its relation, and by its ends too where several share that."""
    uses = Counter(each.name for each in sets)
    types = [
        EdgeType(
            name=each.name if uses[each.name] == 1 else f"{each.source} {each.name} {each.target}",
            source=each.source,
            target=each.target,
        )
        for each in sets
    ]
    kept, places = bounded_types(types, [each.rows for each in sets])
    edge_schema = scheme_of(kept or [EdgeType(name="", source=None, target=None)])
    edge_schema["tables"] = {
        e.title: {"place": place} for e, place in zip(sets, places, strict=True)
    }
    return edge_schema


def place_of(edges: EdgeSet, edge_schema: EdgeSchema) -> int:
    """A type that the scheme lacks joins the rarest ones, or else lies past every relation."""
    if fit := edge_schema["tables"].get(edges.title):
        return int(fit["place"])
    return len(edge_schema["types"]) - _shares_last(edge_schema)


def scheme_notes(
    sets: Sequence[EdgeSet], mirrors: Sequence[EdgeSet], edge_schema: EdgeSchema
) -> list[str]:
    names = ", ".join(repr(each["name"]) for each in edge_schema["types"])
    sharing = sum(place_of(each, edge_schema) == MAX_EDGE_TYPES - 1 for each in sets)
    rest = f", which the {sharing:,} rarest share" * _shares_last(edge_schema)
    notes = [f"Edge types: {names}{rest}"] if sets[1:] else []
    if mirrors:
        notes.append(f"Edge types that only mirror another, and are left out: {_titles(mirrors)}")
    return notes


def scheme_warnings(sets: Sequence[EdgeSet], edge_schema: EdgeSchema) -> list[str]:
    """How a later graph's edge types differ from a model's."""
    warnings, titles = [], {each.title for each in sets}
    if unseen := [each for each in sets if each.rows and each.title not in edge_schema["tables"]]:
        where = f"count as {OTHER!r}" if _shares_last(edge_schema) else "have no relation"
        warnings.append(
            f"Edges of a type not seen in training: {sum(each.rows for each in unseen):,}, of "
            f"{_titles(unseen)}. They {where}, and are part of the shells."
        )
    fitted = (title for title, fit in edge_schema["tables"].items() if "place" in fit)
    if absent := [title for title in fitted if title not in titles]:
        warnings.append(f"Edge types of the model that this graph lacks: {', '.join(absent[:8])}.")
    return warnings


def _shares_last(edge_schema: EdgeSchema) -> bool:
    return edge_schema["types"][-1] == EdgeType(name=OTHER, source=None, target=None)


def _titles(sets: Sequence[EdgeSet]) -> str:
    more = f" and {len(sets) - 8:,} more" if sets[8:] else ""
    return ", ".join(each.title for each in sets[:8]) + more
