"""Edges of types that a schema was not fitted on, and types of a model that a graph lacks."""

import math
from collections.abc import Sequence

from satg_scale.data.database import Database, DataTable
from satg_scale.data.edges.records import OTHER, EdgeSchema, spare_type
from satg_scale.data.edges.schema import type_sizes
from satg_scale.data.summary import Summary
from satg_scale.data.variants import canonical
from satg_scale.data.wording import argument, folded, listed

# A few edges of a new type leave the others' relations as they were. Past this share, the types
# have more likely been renamed or recoded, and the model would find its relations empty.
_MOST_UNSEEN_SHARE = 0.25


def check_types(
    database: Database, edge_schema: EdgeSchema, accepted: Sequence[str] | None, summary: Summary
) -> None:
    """Count the edges of unseen types. In a model's graph, ask unless the change is `accepted`.

    Where the schema is being fitted, `accepted` is None: such types only began after validation.
    """
    tables, fits = database.edge_tables, edge_schema["tables"]
    absent = sorted(set(fits) - {str(table.name) for table in tables})
    has_new_table = any(str(table.name) not in fits for table in tables)
    for name in absent:
        place = fits[name]["types"][""]
        relation = edge_schema["types"][place]["name"]
        line = f"The model was trained with edges of the type {name}, which this graph lacks."
        if (place == 0 or has_new_table) and not _is_accepted(relation, accepted):
            summary.ask(
                f"{line} Give them under that name. If there are none, pass --accept-shift "
                f"{argument(relation)}."
            )
        else:
            summary.warn(line)
    for table in tables:
        _check_values(table, edge_schema, accepted, summary)


def _check_values(
    table: DataTable, edge_schema: EdgeSchema, accepted: Sequence[str] | None, summary: Summary
) -> None:
    known = edge_schema["tables"].get(str(table.name), {}).get("types", {})
    sizes = type_sizes(table, math.inf)
    unseen = {value or str(table.name): size for value, size in sizes.items() if value not in known}
    if not (count := sum(unseen.values())):
        return
    line = (
        f"{table.where}: edges of a type not seen in training: {count:,}, such as "
        f"{listed(list(unseen)[:3])}."
    )
    is_respelt = not set(map(canonical, unseen)).isdisjoint(map(canonical, known))
    for column in table.having("edge type"):
        in_doubt = is_respelt or count > _MOST_UNSEEN_SHARE * sum(sizes.values())
        if in_doubt and not _is_accepted(column.name, accepted):
            summary.ask(
                f"{line} The model knows {listed(list(known))}: write the types as they were. If "
                f"these are new ones, pass --accept-shift {argument(column.name)}, or train again."
            )
            return
    has_relation = spare_type(edge_schema) < len(edge_schema["types"])
    fate = f"count as {OTHER!r}" if has_relation else "have no relation"
    summary.warn(f"{line} They {fate}, and are part of the shells.")


def _is_accepted(name: str, accepted: Sequence[str] | None) -> bool:
    return accepted is None or folded(name) in map(folded, accepted)
