"""Joining the ids that a table refers to, such as an edge's ends, to the numbered nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.database import (
    BLANK,
    SAMPLE_HASH,
    TIME,
    Batches,
    DataColumn,
    DataTable,
    Role,
    reference_keys,
)
from satg_scale.data.duck import literal
from satg_scale.data.encoders.cells import MISSING
from satg_scale.data.readers.tables import batches
from satg_scale.data.readers.tables.cell_sql import plain_cell, stated_types
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.nodes.id_faults import likely_cause, refuse_rounded
from satg_scale.data.summary import Summary
from satg_scale.data.wording import shown
from satg_scale.errors import InputError

_BATCH_CELLS = 2**21
_TYPE = "type"


@dataclass(frozen=True)
class NodeRows:
    """One type's nodes, once they are numbered."""

    name: str | None
    sql: str  # the table of (id, row)
    ids: IdColumn | None  # in its node table
    id_type: str


class Join:
    def __init__(
        self, edges: EdgeColumns, types: Mapping[str | None, NodeRows], asks: bool
    ) -> None:
        """If it `asks`, it drops no edges whose ids seem to be nodes under another spelling."""
        self._asks = asks
        self.edges = edges
        self.types = types
        self.ends = list(edges.ends)
        self.nodes = [types[name] for name in edges.spec.types]
        if edges.id_column is not None:
            self.ends.append(IdColumn(edges.view, edges.id_column))
            self.nodes.append(types[edges.spec.name])
        self._may_be_blank = bool(edges.spec.keys)
        self._keys = reference_keys(len(self.ends))
        self._dropped = 0

    def table(self, stem: Path, summary: Summary) -> DataTable:
        """Set the joined rows aside, in files whose names start with `stem`."""
        edges, spec = self.edges, self.edges.spec
        cells = self._cells()
        rows_of_ends, joins = [], []
        for number, (nodes, key) in enumerate(zip(self.nodes, self._keys, strict=True)):
            row = f"n{number}.row"
            if self._may_be_blank:
                row = f"coalesce({row}, if({self._is_blank(f'e{number}')}, {BLANK}, NULL))"
            rows_of_ends.append(f"{row} AS {key}")
            joins.append(f"LEFT JOIN {nodes.sql} n{number} ON e{number} = n{number}.id")
        ids = ", ".join(f"e{number}" for number in range(len(self.ends)))
        query = (
            f"SELECT {', '.join(rows_of_ends)}{f', given.* EXCLUDE ({ids})' if cells else ''} "
            f"FROM {self._given(cells)} given {' '.join(joins)}"
        )
        size = min(_BATCH_CELLS // (len(self.ends) + len(cells)), batches.STREAM_ROWS)
        joined = edges.view.db.connection.sql(query).to_arrow_reader(size)
        streams, rows = batches.store_batches(self._whole(joined), stem)
        if self._dropped:
            self._report(rows + self._dropped, self._dropped, summary)
        return DataTable(
            name=spec.name,
            where=edges.view.name,
            section=spec.section,
            rows=rows,
            streams=streams,
            columns=self._columns(joined.schema),
            references={key: nodes.name for key, nodes in zip(self._keys, self.nodes, strict=True)},
            reference_names=edges.end_names,
            timed=edges.time is not None,
            options=spec.options,
        )

    @property
    def _roles(self) -> dict[int, Role]:
        edges = self.edges
        roles: dict[int, Role] = {
            column: "weight" if column == edges.weight else "feature" for column in edges.columns
        }
        roles |= dict.fromkeys(edges.inputs, "history")
        return roles | dict.fromkeys(edges.outcomes, "outcome")

    def _cells(self) -> list[str]:
        edges, view = self.edges, self.edges.view
        cells = [plain_cell(view, column) for column in self._roles]
        if self._roles:
            drawn = [*(end.key for end in edges.ends), *(f"c{i}" for i in self._roles)]
            if edges.time and not edges.columns:  # Events often differ in nothing else.
                drawn.append(edges.time.sql)
            cells.append(f"hash({', '.join(drawn)}) AS {SAMPLE_HASH}")
        if edges.time:
            cells.append(f"{edges.time.sql} AS {TIME}")
        if edges.kind is not None:
            cells.append(f"{view.text(edges.kind)} AS {_TYPE}")
        return cells

    def _columns(self, schema: pa.Schema) -> list[DataColumn]:
        edges, names = self.edges, self.edges.view.names
        stated = stated_types(edges.view, edges.spec.options)
        columns = []
        for i, role in self._roles.items():
            kind = "number" if role == "weight" else stated.get(i)
            columns.append(DataColumn(f"c{i}", names[i], schema.field(f"c{i}").type, role, kind))
        if edges.kind is not None:
            columns.append(DataColumn(_TYPE, names[edges.kind], pa.string(), "edge type"))
        return columns

    def _is_blank(self, cell: str) -> str:
        """Return the SQL for a reference that is left empty, given that it is no row's id."""
        words = sorted({*MISSING, *map(str.lower, self.edges.spec.options.missing_value)})
        return f"({cell} IS NULL OR lower({cell}) IN ({', '.join(map(literal, words))}))"

    def _whole(self, joined: Batches) -> Batches:
        """Leave out the rows that have an unknown end, and count them."""
        for batch in joined:
            if any(batch[key].null_count for key in self._keys):
                known = reduce(pc.and_, (batch[key].is_valid() for key in self._keys))
                self._dropped += known.false_count
                batch = batch.filter(known)
            yield batch

    def _report(self, rows: int, broken: int, summary: Summary) -> None:
        """Refuse the `broken` rows, or say that they were dropped."""
        view, blank, partners = self.edges.view, 0, ""
        if not self._may_be_blank:
            blank, partners = view.db.count_and_examples(
                f"SELECT coalesce(e0, e1, '') FROM {self._given()} WHERE e0 IS NULL OR e1 IS NULL"
            )
        faults, cause, other_type = [], "", ""
        if broken > blank:
            kind, unknown, cause, other_type = self._unknown_ids()
            faults.append(f"{broken - blank:,} with an id that is not {kind}, such as {unknown}")
        if blank:
            faults.append(f"{blank:,} with a blank end, such as at {partners}")
        report = f"of {rows:,} {'rows' if self._may_be_blank else 'edges'}, {' and '.join(faults)}"
        if self.edges.spec.options.unknown_ids == "refuse":
            add = ", or --unknown-ids add to make those ids nodes" if broken > blank else ""
            cause = cause or other_type or self._suggest_two_types()
            raise InputError(
                f"{view.name} has, {report}.{cause} {'Or pass' if cause else 'Pass'} "
                f"--unknown-ids drop to drop them{add}."
            )
        if self._asks and (cause or broken == rows):
            summary.ask(
                f"{view.name} has, {report}.{cause or other_type or ' No edge would be left.'} "
                "If they are really not edges of this graph, remove them."
            )
        else:
            summary.warn(f"{view.name}: dropped, {report}.{cause or other_type}")

    def _suggest_two_types(self) -> str:
        """Return advice for a graph of one type whose node table lists just one of the ends."""
        nodes, db = self.nodes[0], self.edges.view.db
        if nodes.name is not None or not nodes.ids:
            return ""
        lacking = [
            end.name
            for end in self.edges.ends
            if db.count(f"({end.query}) ANTI JOIN {nodes.sql} USING (id) WHERE id IS NOT NULL")
        ]
        if len(lacking) != 1:
            return ""
        return f" If {shown(lacking[0])} holds another type of node, pass --bipartite yes."

    def _given(self, cells: Sequence[str] = ()) -> str:
        ids = [f"{end.key} AS e{number}" for number, end in enumerate(self.ends)]
        return f"(SELECT {', '.join([*ids, *cells])} FROM {self.edges.view.sql})"

    def _unknown_ids(self) -> tuple[str, str, str, str]:
        """Return the first type that lacks some ids, a few of those, and two possible causes.

        The first cause is all but sure. The second is that another type has those ids.
        """
        view = self.edges.view
        blank = self._is_blank("id") if self._may_be_blank else "id IS NULL"
        for nodes in self.nodes[: len(self.edges.ends)]:
            named = mentioned(self.edges.ends_of(nodes.name))
            view.db.run(
                f"CREATE OR REPLACE TABLE stray AS SELECT DISTINCT id FROM {named} "
                f"ANTI JOIN {nodes.sql} USING (id) WHERE NOT ({blank})"
            )
            if strays := view.db.count("stray"):
                break
        refuse_rounded(view.db, view.name, "stray")
        cause = likely_cause(nodes.ids.view, nodes.ids.column, named, "stray") if nodes.ids else ""
        other_type = ""
        for other in self.types.values():
            if view.db.count(f"stray SEMI JOIN {other.sql} USING (id)") == strays:
                keys = "references" if self._may_be_blank else "source and target"
                other_type = f" They are ids of the type {other.name!r}: check {keys}."
        kind = f"a node of the type {nodes.name!r}" if nodes.name else "a node"
        if self._may_be_blank:
            kind = f"that of a row of {nodes.name!r}"
        return kind, view.db.count_and_examples("FROM stray")[1], cause, other_type


def mentioned(columns: Sequence[IdColumn]) -> str:
    return f"({' UNION ALL '.join(each.query for each in columns)})"
