"""Joining an edge table's ids to the numbered nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.database import (
    SAMPLE_HASH,
    SOURCE,
    TARGET,
    TIME,
    Batches,
    DataColumn,
    DataTable,
    Role,
)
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
        self.nodes = types[edges.spec.source], types[edges.spec.target]
        self._dropped = 0

    def table(self, stem: Path, summary: Summary) -> DataTable:
        """Set the joined edges aside, in files whose names start with `stem`."""
        edges, spec = self.edges, self.edges.spec
        cells = self._cells()
        source, target = self.nodes
        query = (
            f"SELECT s.row AS {SOURCE}, t.row AS {TARGET}{', e.* EXCLUDE (a, b)' if cells else ''} "
            f"FROM {self._given(cells)} e LEFT JOIN {source.sql} s ON a = s.id "
            f"LEFT JOIN {target.sql} t ON b = t.id"
        )
        size = min(_BATCH_CELLS // (2 + len(cells)), batches.STREAM_ROWS)
        joined = edges.view.db.connection.sql(query).to_arrow_reader(size)
        streams, rows = batches.store_batches(self._whole(joined), stem)
        if self._dropped:
            self._report(rows + self._dropped, self._dropped, summary)
        return DataTable(
            name=spec.name,
            where=edges.view.name,
            rows=rows,
            streams=streams,
            columns=self._columns(joined.schema),
            references={SOURCE: spec.source, TARGET: spec.target},
            timed=edges.time is not None,
            options=spec.options,
        )

    def _cells(self) -> list[str]:
        edges, view = self.edges, self.edges.view
        cells = [plain_cell(view, column) for column in edges.columns]
        if edges.columns:
            drawn = [*(end.key for end in edges.ends), *(f"c{i}" for i in edges.columns)]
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
        for i in edges.columns:
            role: Role = "weight" if i == edges.weight else "feature"
            kind = "number" if role == "weight" else stated.get(i)
            columns.append(DataColumn(f"c{i}", names[i], schema.field(f"c{i}").type, role, kind))
        if edges.kind is not None:
            columns.append(DataColumn(_TYPE, names[edges.kind], pa.string(), "edge type"))
        return columns

    def _whole(self, joined: Batches) -> Batches:
        """Leave out the edges that have an unknown end, and count them."""
        for batch in joined:
            if batch[SOURCE].null_count or batch[TARGET].null_count:
                known = pc.and_(batch[SOURCE].is_valid(), batch[TARGET].is_valid())
                self._dropped += known.false_count
                batch = batch.filter(known)
            yield batch

    def _report(self, rows: int, broken: int, summary: Summary) -> None:
        """Refuse the `broken` edges, or say that they were dropped."""
        view = self.edges.view
        blank, partners = view.db.count_and_examples(
            f"SELECT coalesce(a, b, '') FROM {self._given()} WHERE a IS NULL OR b IS NULL"
        )
        faults, cause, other_type = [], "", ""
        if broken > blank:
            kind, unknown, cause, other_type = self._unknown_ids()
            faults.append(f"{broken - blank:,} with an id that is not {kind}, such as {unknown}")
        if blank:
            faults.append(f"{blank:,} with a blank end, such as at {partners}")
        report = f"of {rows:,} edges, {' and '.join(faults)}"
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
        one, other = self.edges.ends
        more = "".join(f", {cell}" for cell in cells)
        return f"(SELECT {one.key} AS a, {other.key} AS b{more} FROM {one.view.sql})"

    def _unknown_ids(self) -> tuple[str, str, str, str]:
        """Return the first type that lacks some ids, a few of those, and two possible causes.

        The first cause is all but sure. The second is that another type has those ids.
        """
        view = self.edges.view
        for nodes in self.nodes:
            named = mentioned(self.edges.ends_of(nodes.name))
            view.db.run(
                f"CREATE OR REPLACE TABLE stray AS SELECT DISTINCT id FROM {named} "
                f"ANTI JOIN {nodes.sql} USING (id) WHERE id IS NOT NULL"
            )
            if strays := view.db.count("stray"):
                break
        refuse_rounded(view.db, view.name, "stray")
        cause = likely_cause(nodes.ids.view, nodes.ids.column, named, "stray") if nodes.ids else ""
        other_type = ""
        for other in self.types.values():
            if view.db.count(f"stray SEMI JOIN {other.sql} USING (id)") == strays:
                other_type = f" They are ids of the type {other.name!r}: check source and target."
        kind = f"a node of the type {nodes.name!r}" if nodes.name else "a node"
        return kind, view.db.count_and_examples("FROM stray")[1], cause, other_type


def mentioned(columns: Sequence[IdColumn]) -> str:
    return f"({' UNION ALL '.join(each.query for each in columns)})"
