"""The edge tables of a numbered graph of several types, as PyG and OGB name them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from satg_scale.data.base import Schema
from satg_scale.data.database import DataTable
from satg_scale.data.readers.arrays import EdgeArray
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError

Triple = tuple[str, str, str]  # the source's type, the relation and the target's type


def title(triple: Triple) -> str:
    return f"({', '.join(triple)})"


def typed_edge_tables(
    edges: Mapping[Triple, EdgeArray],
    node_types: Collection[str | None],
    saved: Schema | None,
    summary: Summary,
) -> list[DataTable]:
    """A type is called by its relation, and by its ends too where several share that."""
    for (source, _, target), array in edges.items():
        if unknown := {source, target} - set(node_types):
            raise InputError(
                f"{array.where} names the node type {min(unknown)!r}, and the graph has only "
                f"{', '.join(map(str, node_types))}. Export the graph again."
            )
    trained = saved.edge_schema["tables"] if saved and saved.edge_schema else ()
    kept = _without_mirrors(edges, trained)
    if mirrors := [title(triple) for triple in sorted(edges) if triple not in kept]:
        more = f" and {len(mirrors) - 8:,} more" if len(mirrors) > 8 else ""
        summary.note(
            f"Edge types that only mirror another, and are left out: {', '.join(mirrors[:8])}{more}"
        )
    uses = Counter(relation for _, relation, _ in kept)
    tables = []
    for triple in kept:
        source, relation, target = triple
        table = edges[triple].table(title(triple), source, target)
        tables.append(replace(table, relation=" ".join(triple) if uses[relation] > 1 else relation))
    return tables


def _without_mirrors(edges: Mapping[Triple, EdgeArray], trained: Collection[str]) -> list[Triple]:
    """Leave out each type whose edges are another's reversed. A model's own types always stay."""

    @cache
    def digests(triple: Triple) -> list[int]:
        return _digests(edges[triple])

    def mirrors(one: Triple, other: Triple) -> bool:
        if (one[2], one[0], edges[one].rows) != (other[0], other[2], edges[other].rows):
            return False
        if not edges[one].rows:
            return one[1] == f"rev_{other[1]}"
        return digests(one)[1] == digests(other)[0]

    def preference(triple: Triple) -> tuple[bool, bool, str]:
        return title(triple) not in trained, triple[1].startswith("rev_"), title(triple)

    kept: list[Triple] = []
    for triple in sorted(edges, key=preference):
        if title(triple) in trained or not any(mirrors(triple, other) for other in kept):
            kept.append(triple)
    return kept


def _digests(edges: EdgeArray) -> list[int]:
    """Sum the edges' hashes: as they are, and reversed."""
    from satg_scale.kernels.hashing import draws

    sums = np.zeros(2, np.uint64)
    for stream in edges.streams:
        for ends in stream():
            one, other = (end.astype(np.uint64) for end in ends)
            pairs = one << 32 | other, other << 32 | one
            sums += np.array([draws(each, "mirror").sum() for each in pairs], np.uint64)
    return sums.tolist()
