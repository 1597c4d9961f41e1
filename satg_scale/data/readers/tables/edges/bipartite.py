"""Whether one table of edges joins two types of node, and which type the other tables list."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow.compute as pc

from satg_scale.data.database import SOURCE, TARGET, DataTable
from satg_scale.data.readers.tables.edges import end_names
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import listed, shown

_SAMPLE = 10_000  # Within so many edges, a graph of one type has a node at both ends.
_LEAST_EDGES = 20  # With fewer, that no node is at both ends may be chance.
_MOST_OF_A_TABLE = 0.8  # The rest of a table's ids may be nodes that have no edge.
# Ids that count one type fill their range. In one type, both ends reach about the same last id.
_DENSE, _FURTHER, _LEAST_IDS = 0.9, 1.15, 10


class TwoTypes(NamedTuple):
    names: tuple[str, str]  # of the sources and the targets
    of_nodes: str  # the type that the node table lists
    of_labels: str


class _Counts(NamedTuple):
    """Numbers of distinct ids."""

    total: int
    sources: int
    targets: int
    both: int


@dataclass(frozen=True)
class EndIds:
    """The distinct ids at the two ends. They are counted only if the names leave a doubt."""

    edges: EdgeColumns
    nodes: IdColumn | None = None
    labels: IdColumn | None = None

    @property
    def names(self) -> tuple[str, str]:
        source, target = self.edges.end_names
        return source, target

    def are_two_types(self, for_links: bool, summary: Summary) -> bool:
        """Settle --bipartite auto."""
        tables = [table for table in (self.nodes, self.labels) if table]
        is_certain = end_names.are_two_kinds(*self.names)
        if is_certain or end_names.may_be_two_kinds(*self.names):
            if any(map(self._lists_both_ends, tables)):
                if not (is_certain and self._share_numbers()):
                    return False
                self._ask("are named like different kinds of node", summary)
            if is_certain:
                return True
            if self._share_numbers():
                self._ask("are named like different kinds of node", summary)
                return True
        # As one type, sources would be recommended to each other, and be the easy negatives.
        is_bipartite = for_links and self.seem_to_share_no_id() and not self._all.both
        return is_bipartite and not any(map(self._lists_both_ends, tables))

    def two_types(self, summary: Summary) -> TwoTypes:
        """Name the types, and say which of them the node table and the labels list."""
        names = end_names.type_names(*self.names)
        of_nodes = names[self._side_of(self.nodes)] if self.nodes else names[0]
        of_labels = names[self._side_of(self.labels)] if self.labels else of_nodes
        summary.note(
            f"The ends are two types of node, {shown(names[0])} and {shown(names[1])}. For one "
            "type, pass --bipartite no"
        )
        for table, name in ((self.nodes, of_nodes), (self.labels, of_labels)):
            if table:
                summary.note(f"{table.view.name} lists nodes of the type {shown(name)}")
        return TwoTypes(names, of_nodes, of_labels)

    def ask_if_given_one_type(self, summary: Summary) -> None:
        """Ask about a TOML file's table that has one type at ends such as user_id and item_id."""
        spec = self.edges.spec
        is_open = spec.types[0] == spec.types[1] and spec.options.bipartite == "auto"
        if not (is_open and end_names.are_two_kinds(*self.names) and self._all.both):
            return
        if self._share_numbers() or not (self.nodes and self._lists_both_ends(self.nodes)):
            summary.ask(
                f"{self.edges.view.name}: {listed(self.names)} are different kinds of node, and "
                f"both have the type {shown(spec.types[0])}. Name a type for each in source and "
                'target. If equal ids are one node, set bipartite = "no".'
            )

    def ask_if_counted_apart(self, joined: DataTable, summary: Summary) -> None:
        """Ask about ends that each number their nodes from the start, as ratings' do."""
        is_stated = self.edges.spec.options.bipartite != "auto"
        if is_stated or end_names.suggest_one_kind(*self.names) or not joined.rows:
            return
        # Nodes are numbered in id order, so their rows rule out most graphs at no cost.
        last_rows = [_last_row(joined, SOURCE), _last_row(joined, TARGET)]
        if max(last_rows) < _FURTHER * min(last_rows) or min(last_rows) < _LEAST_IDS:
            return
        every = self._all
        shorter = "is_source" if last_rows[0] < last_rows[1] else "is_target"
        [(ids, numbers, last)] = self.edges.view.db.run(
            "SELECT count(*), count(n), max(n) FROM "
            f"(SELECT try_cast(id AS UBIGINT) AS n FROM end_id WHERE {shorter})"
        )
        is_tree = joined.rows < every.total
        if numbers == ids >= _DENSE * (last or 0) and every.both and not is_tree:
            self._ask(f"seem to be numbered separately, one only up to {last:,}", summary)

    def seem_to_share_no_id(self) -> bool:
        """Judge by the first rows."""
        source, target = self.edges.ends
        view = self.edges.view
        first = view.db.run(f"SELECT {source.key}, {target.key} FROM {view.sql} LIMIT {_SAMPLE}")
        sources, targets = {row[0] for row in first}, {row[1] for row in first}
        is_matching = len(sources) == len(targets) == len(first)
        return len(first) >= _LEAST_EDGES and not is_matching and (sources & targets) <= {None}

    @cached_property
    def _all(self) -> _Counts:
        """Make the table `end_id`, and count it."""
        source, target = self.edges.ends
        self.edges.view.db.run(
            "CREATE OR REPLACE TABLE end_id AS "
            "SELECT id, bool_or(side = 0) AS is_source, bool_or(side = 1) AS is_target FROM "
            f"(SELECT id, 0 AS side FROM ({source.query}) "
            f"UNION ALL SELECT id, 1 FROM ({target.query})) WHERE id IS NOT NULL GROUP BY id"
        )
        return self._count("end_id")

    def _listed_in(self, table: IdColumn) -> _Counts:
        if not self._all.total:
            return _Counts(0, 0, 0, 0)
        return self._count(f"(SELECT DISTINCT id FROM ({table.query})) LEFT JOIN end_id USING (id)")

    def _count(self, rows: str) -> _Counts:
        conditions = "true", "is_source", "is_target", "is_source AND is_target"
        counts = ", ".join(f"count(*) FILTER ({condition})" for condition in conditions)
        return _Counts(*self.edges.view.db.run(f"SELECT {counts} FROM {rows}")[0])

    def _side_of(self, table: IdColumn) -> int:
        """Return 0 if a table lists the type of the sources, and 1 if that of the targets."""
        if (side := self._named_side(table)) is not None:
            return side
        found, every = self._listed_in(table), self._all
        if found.total == found.targets == every.targets != every.sources:
            return 1
        are_sources = found.sources >= _MOST_OF_A_TABLE * found.total
        return int(found.targets > found.sources and not are_sources)

    def _named_side(self, table: IdColumn) -> int | None:
        """Return the end that a table's id column is named for, if it is named for just one."""
        sides = [side for side in (0, 1) if end_names.is_of_kind(table.name, self.names[side])]
        return sides[0] if len(sides) == 1 else None

    def _lists_both_ends(self, table: IdColumn) -> bool:
        if end_names.are_two_kinds(*self.names) and self._named_side(table) is not None:
            return False
        found, every = self._listed_in(table), self._all
        if not every.both:
            return bool(found.sources and found.targets)
        return table is self.nodes and found[1:] == every[1:]

    def _share_numbers(self) -> bool:
        """Return whether the ends have ids in common by what may be chance, as only numbers do."""
        numbers = "end_id WHERE is_source AND is_target AND regexp_full_match(id, '[0-9]+')"
        return bool(self._all.both and self.edges.view.db.count(numbers))

    def _ask(self, sign: str, summary: Summary) -> None:
        view = self.edges.view
        count, examples = view.db.count_and_examples(
            "SELECT id FROM end_id WHERE is_source AND is_target"
        )
        source, target = map(shown, self.names)
        summary.ask(
            f"{view.name}: {source} and {target} {sign}, and have {count:,} ids in common, such "
            f"as {examples}. If they are two types, as users and items are, pass --bipartite yes. "
            "If equal ids are one node, pass --bipartite no."
        )


def _last_row(joined: DataTable, end: str) -> int:
    return max(pc.max(rows).as_py() for rows in joined.cells(end) if len(rows))
