"""The graph's edges, as they follow from a table with any number of references."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from satg_scale.data import streams
from satg_scale.data.database import BLANK, SOURCE, TARGET, DataTable


def edge_tables(table: DataTable) -> list[DataTable]:
    """Join a row's own node to all that it refers to; or else its first reference to the others."""
    keys, names = list(table.references), list(table.reference_names)
    is_node = len(keys) > len(names)
    named = [] if is_node else table.having("feature", "weight", "edge type")
    if table.section == "edges" and not is_node:
        return [replace(table, columns=named)]
    first = keys[-1] if is_node else keys[0]
    others = list(zip(keys, names, strict=False))[0 if is_node else 1 :]
    tables = []
    for place, (key, name) in enumerate(others):
        is_main = not (is_node or place)
        pairs = [partial(streams.pairs_of, stream, first, key) for stream in table.streams]
        tables.append(
            replace(
                table,
                name=table.name if is_main else f"{table.name}.{name}",
                rows=_count_pairs(table, (first, key)),
                streams=pairs,
                columns=named if is_main else [],
                references={SOURCE: table.references[first], TARGET: table.references[key]},
            )
        )
    return tables


def _count_pairs(table: DataTable, keys: Sequence[str]) -> int:
    one, other = keys
    batches = table.read(one, other)
    return sum(
        int(((batch[one].to_numpy() != BLANK) & (batch[other].to_numpy() != BLANK)).sum())
        for batch in batches
    )
