"""Which edges are the links to predict, and lookups of pairs in a relation."""

from dataclasses import dataclass

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.data.edges.records import Edges
from satg_scale.errors import InputError
from satg_scale.graph.relation import Relation
from satg_scale.graph.relations import Relations
from satg_scale.kernels.csr import CSR
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Settings


@dataclass(frozen=True)
class Links:
    """The edges that are predicted, among those of all `relations`."""

    relations: Relations
    name: str  # The name of their table or type. It is empty if there is only one.
    edge_types: tuple[int, ...]
    types: tuple[str | None, str | None]  # The node types of the source and the target.
    sources: range  # The rows of the source's node type.
    targets: range

    @classmethod
    def of(cls, metadata: Metadata, settings: Settings) -> "Links":
        """Choose the table or type that --link-type names, or else the commonest type's table."""
        relations = Relations.of(metadata, settings.tokens)
        tables = metadata.edge_schema["tables"] if metadata.edge_schema else {}
        by_name = {name: sorted(set(table["types"].values())) for name, table in tables.items()}
        for number, edge_type in enumerate(relations.types):
            by_name.setdefault(edge_type["name"], [number])
        name = settings.train.link_type or next(name for name in by_name if 0 in by_name[name])
        if name not in by_name:
            choices = ", ".join(map(repr, filter(None, by_name)))
            raise InputError(
                f"--link-type {name} is no edge table or type of {metadata.name}. "
                + (f"Choose from {choices}." if choices else "It has only one, so leave it out.")
            )
        first = relations.types[by_name[name][0]]
        types = first["source"], first["target"]
        if metadata.node_types and None in types:
            raise InputError(
                f"The edges of {name!r} share a type with other rare ones, so they cannot be "
                "predicted. Leave out some edge tables, or choose another --link-type."
            )
        sources, targets = (range(metadata.nodes)[metadata.rows_of(each)] for each in types)
        return cls(relations, name, tuple(by_name[name]), types, sources, targets)

    @property
    def table(self) -> str:
        """The name of the edge table that holds them."""
        tables = self.relations.edge_schema["tables"] if self.relations.edge_schema else {}
        if self.name in tables:
            return self.name
        holders = (name for name in tables if self.edge_types[0] in tables[name]["types"].values())
        return next(holders, "")

    @property
    def symmetric(self) -> bool:
        """Whether a pair and its reverse are the same link."""
        return not self.relations.directed and self.sources == self.targets

    @property
    def dated(self) -> bool:
        return bool(self.relations.windows)

    def mask(self, edges: Edges, outgoing: bool = False) -> np.ndarray:
        """Return a mask of the records that are links; if `outgoing`, only at their sources."""
        mask = np.zeros(len(edges.kind), bool)
        for edge_type in self.edge_types:
            mask |= edges.kind == 2 * edge_type
            if not outgoing:
                mask |= edges.kind == 2 * edge_type + 1
        return mask


def pair_codes(pairs: np.ndarray) -> np.ndarray:
    """Return one number for each row of (source, target). The numbers sort as the pairs do."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def uniform(keys: np.ndarray, purpose: str, *numbers: int) -> np.ndarray:
    """Return a draw from [0, 1) for each 64-bit key."""
    return (draws(keys.view(np.uint64), purpose, *numbers) >> np.uint64(11)) * 2.0**-53


def pairs_of(relation: Relation, chunk: int) -> np.ndarray:
    """Return a row of (node, neighbour) for each entry of a chunk."""
    return as_pairs(np.r_[relation.keys.span(chunk)], relation.read(chunk))


def as_pairs(sources: np.ndarray, targets: CSR) -> np.ndarray:
    """Return a row of (source, target) for each entry of a matrix with a row for each source."""
    return np.column_stack([np.repeat(sources.astype(np.int32), targets.sizes), targets.indices])


def isin_sorted(codes: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Return a mask of the codes that a sorted array holds. np.isin would sort it again."""
    if not len(ascending):
        return np.zeros(len(codes), bool)
    return ascending[np.minimum(np.searchsorted(ascending, codes), len(ascending) - 1)] == codes


def is_edge(pairs: np.ndarray, *relations: Relation) -> np.ndarray:
    """Return a mask of the pairs that any of the relations lists, and of the self-loops."""
    found = pairs[:, 0] == pairs[:, 1]
    chunks = pairs[:, 0] // relations[0].keys.chunk_rows
    for chunk in np.unique(chunks).tolist():
        here = np.flatnonzero(chunks == chunk)
        for relation in relations:
            found[here] |= isin_sorted(
                pair_codes(pairs[here]), pair_codes(pairs_of(relation, chunk))
            )
    return found
