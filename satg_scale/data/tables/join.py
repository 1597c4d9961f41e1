"""Joining an edge table's ids to the numbered nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.ids import likely_cause, refuse_rounded
from satg_scale.data.tables.summary import Summary
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions


@dataclass(frozen=True)
class Numbered:
    """One type's nodes."""

    name: str | None
    sql: str  # the table of (id, row)
    first: int  # its row among all nodes
    count: int
    ids: IdColumn | None  # in its node table
    id_type: str


@dataclass(frozen=True)
class Join:
    ends: tuple[IdColumn, IdColumn]
    nodes: tuple[Numbered, Numbered]

    def query(self, columns: Sequence[str] = ()) -> str:
        """Each edge's `source` and `target` rows, null where unknown, and then `columns`."""
        (source, target), more = self.nodes, "".join(f", {each}" for each in columns)
        return (
            f"SELECT s.row + {source.first} AS source, t.row + {target.first} AS target"
            f"{', e.* EXCLUDE (a, b)' if columns else ''} FROM {self._given(more)} e "
            f"LEFT JOIN {source.sql} s ON a = s.id LEFT JOIN {target.sql} t ON b = t.id"
        )

    def report(
        self, rows: int, broken: int, types: list[Numbered], options: TableOptions, summary: Summary
    ) -> None:
        """Refuse the `broken` edges, or say that they were dropped."""
        if not broken:
            return
        view = self.ends[0].view
        blank, partners = view.db.sample(
            f"SELECT coalesce(a, b, '') FROM {self._given()} WHERE a IS NULL OR b IS NULL"
        )
        faults, cause = [], ""
        if broken > blank:
            kind, unknown, cause = self._strays(types)
            faults.append(f"{broken - blank:,} with an id that is not {kind}, such as {unknown}")
        if blank:
            faults.append(f"{blank:,} with a blank end, such as at {partners}")
        report = f"of {rows:,} edges, {' and '.join(faults)}"
        if options.unknown_ids == "refuse":
            add = ", or --unknown-ids add to make those ids nodes" if broken > blank else ""
            raise InputError(
                f"{view.name} has, {report}.{cause} {'Or pass' if cause else 'Pass'} "
                f"--unknown-ids drop to drop them{add}."
            )
        summary.warn(f"{view.name}: dropped, {report}.{cause}")

    def _given(self, more: str = "") -> str:
        one, other = self.ends
        return f"(SELECT {one.key} AS a, {other.key} AS b{more} FROM {one.view.sql})"

    def _strays(self, types: list[Numbered]) -> tuple[str, str, str]:
        """Of the first type that lacks some ids: its name, a few of them, and a likely cause."""
        view = self.ends[0].view
        for nodes in self.nodes:
            named = mentioned([e for e, n in zip(self.ends, self.nodes, strict=True) if n == nodes])
            view.db.run(
                f"CREATE OR REPLACE TABLE stray AS SELECT DISTINCT id FROM {named} "
                f"ANTI JOIN {nodes.sql} USING (id) WHERE id IS NOT NULL"
            )
            if strays := view.db.count("stray"):
                break
        refuse_rounded(view.db, view.name, "stray")
        cause = likely_cause(nodes.ids.view, nodes.ids.column, named, "stray") if nodes.ids else ""
        for other in types:
            if not cause and view.db.count(f"stray SEMI JOIN {other.sql} USING (id)") == strays:
                cause = f" They are ids of the type {other.name!r}: check source and target."
        kind = f"a node of the type {nodes.name!r}" if nodes.name else "a node"
        return kind, view.db.sample("FROM stray")[1], cause


def mentioned(columns: Sequence[IdColumn]) -> str:
    return f"({' UNION ALL '.join(each.query for each in columns)})"
