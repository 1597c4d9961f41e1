"""The user's tables as a database. DuckDB parses them, numbers the nodes and joins the ids."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from satg_scale.data.base import MAX_NODES, KeyColumns, Period, Schema
from satg_scale.data.database import Database, DataTable
from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables.attaching import AttachedTables
from satg_scale.data.readers.tables.edges.bipartite import EndIds
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.edges.end_names import are_two_kinds
from satg_scale.data.readers.tables.edges.join import Join, NodeRows, mentioned
from satg_scale.data.readers.tables.edges.non_links import (
    ask_about_non_links,
    ask_about_split_columns,
    may_list_non_links,
    without_zero_weights,
)
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.nodes.id_faults import (
    ask_about_placeholder_ids,
    ask_about_respelled_ids,
    refuse_respelled_ids,
    report_added,
)
from satg_scale.data.readers.tables.nodes.label_columns import LabelColumns, reserved_columns
from satg_scale.data.readers.tables.nodes.node_columns import copy_features
from satg_scale.data.readers.tables.nodes.totals import ask_about_totals
from satg_scale.data.readers.tables.pairs import edge_tables
from satg_scale.data.readers.tables.specs import TableSpec, TableSpecs
from satg_scale.data.readers.tables.target import TargetWindows
from satg_scale.data.readers.tables.times.cutoff import cut_edges
from satg_scale.data.readers.tables.times.unnamed import ask_about_times, unnamed_edge_times
from satg_scale.data.source import wants_latest_links
from satg_scale.data.streams import stored_cells
from satg_scale.data.summary import Summary
from satg_scale.errors import InputError
from satg_scale.settings import Settings

_ID_BATCH = 2**16


@dataclass
class Loader:
    """Reads in order: the times, then each type's nodes and labels, and then the references."""

    db: DuckDB
    scratch: Path
    specs: TableSpecs
    settings: Settings
    saved: Schema | None
    sampling: bool = False  # only the first rows of large tables are there
    summary: Summary = field(default_factory=Summary)
    nodes: dict[str | None, NodeRows] = field(default_factory=dict)
    edges: list[EdgeColumns] = field(default_factory=list)
    label_columns: LabelColumns | None = None

    def load(self) -> Database:
        with self.summary.questions_first():
            return self._load()

    @cached_property
    def tables(self) -> AttachedTables:
        tables = AttachedTables(self.db, self.specs, self.settings, self.saved, self.summary)
        tables.attach()
        return tables

    def _load(self) -> Database:
        summary, tables, split = self.summary, self.tables, self.settings.train.custom_split
        self.specs, self.label_columns, labelled = tables.specs, tables.labels, tables.labelled
        windows = self.target_windows()
        if windows and labelled and not self.saved:
            self.label_columns = windows.labels(labelled, split)
        unnamed_times = [] if self.saved else unnamed_edge_times(tables.edges)
        ask_about_times(
            unnamed_times,
            tables.edges,
            self.label_columns,
            self.settings,
            summary,
            tables.labels_on_rows,
        )
        clock, period = self._cut(windows.now if windows else math.inf)

        features, labels, splits, active = [], None, [], None
        for spec in self.specs.nodes:
            label_columns = self.label_columns if spec is labelled else None
            self._number(spec, tables.ids[spec.name], label_columns)
            if label_columns:
                labels = label_columns.labels(self.scratch, summary)
                splits = label_columns.splits(self.scratch, split, summary)
                if not labels and self.settings.train.task not in ("link", "cluster"):
                    summary.note("No labels: name their column with --label-column")
            if windows and self.saved and spec is labelled:
                active = windows.active_rows("node", self.db.count("node"))
            features.append(self._features(spec, tables.ids[spec.name], label_columns))
            self.db.run(f"ALTER TABLE node RENAME TO {self.nodes[spec.name].sql}; DROP TABLE added")

        events = self._joined()
        edges = [each for table in events for each in edge_tables(table)]
        if windows and period:
            earlier = windows.earlier_windows(split, period["now"], trains=not self.saved)
            events.append(Join(earlier, self.nodes, False).table(self.scratch / "target", summary))
        return Database(
            name=self.specs.name,
            tables=[*self._with_ids(features), *edges],
            events=events if self._has_histories(labels) else [],
            labelled_type=labelled.name if labelled else None,
            labels_on_rows=tables.labels_on_rows,
            target=self.specs.target,
            active=active,
            labels=labels,
            splits=splits,
            clock=clock,
            period=period,
            unnamed_times=unnamed_times,
            for_links=self._for_links if self._depends_on_task() else None,
            summary=summary,
            order_varies=True,
            key_columns=KeyColumns(
                ids={name or "": each.name for name, each in tables.ids.items() if each},
                ends={each.name: list(each.end_names) for each in self.edges},
            ),
        )

    def target_windows(self) -> TargetWindows | None:
        if not (target := self.specs.target):
            return None
        tables, entity = self.tables, target["for_each"]
        events = next((each for each in tables.edges if each.name == target["table"]), None)
        if not (events and events.ends_of(entity)):
            raise InputError(
                f"The model's target is made of the table {target['table']!r}, which refers to "
                f"{entity!r}. Give it tables of the same names and references."
            )
        entity_times = tables.row_times.get(entity)
        return TargetWindows(
            target, events, tables.ids[entity], entity_times, self.specs.as_of, self.summary
        )

    def _cut(self, present: float) -> tuple[str | None, Period | None]:
        """Keep the events that some example can see, and return their clock and period."""
        tables, labels = self.tables, self.label_columns
        trained = self.saved.edge_schema if self.saved else None
        fits = trained["tables"] if trained else {}
        edges = [e.as_trained(fits[e.name]) if e.name in fits else e for e in tables.edges]
        own = next((e for e in edges if tables.labels_on_rows and e.spec is tables.labelled), None)
        self.edges, clock, period = cut_edges(
            edges,
            labels.time if labels else None,
            self.specs.as_of,
            trained,
            self._predicted(edges),
            self.summary,
            of_nodes=list(tables.row_times.values()),
            examples=own,
            present=present,
        )
        for each in self.edges:
            if own and each.spec is own.spec and each.id_column is not None:
                tables.ids[each.name] = ids = IdColumn(each.view, each.id_column)
                self.label_columns = labels and replace(labels, nodes=ids)
        return clock, period

    def _has_histories(self, labels: DataTable | None) -> bool:
        if self.saved:
            return self.saved.event_schema is not None
        is_supervised = labels and self.settings.train.task not in ("link", "cluster")
        return bool(labels and is_supervised and (labels.timed or self.specs.is_relational))

    def _predicted(self, edges: list[EdgeColumns]) -> EdgeColumns | None:
        """Return which of several tables holds the links, if they are split by time."""
        if self.saved or len(edges) < 2 or not wants_latest_links(self.settings):
            return None
        if name := self.settings.train.link_type:
            named = [each for each in edges if each.name == name]
            edges = named or [each for each in edges if each.kind is not None] or edges
        return max(edges, key=lambda each: self.db.count(each.view.sql) / each.view.share)

    def _depends_on_task(self) -> bool:
        """Return whether links may have other edges, or other types, than other tasks have."""
        if self.saved:
            return False
        if any(map(may_list_non_links, self.edges)):
            return True
        edges = self.edges[0]
        if edges.spec.name or edges.spec.options.bipartite != "auto":
            return False
        if are_two_kinds(*edges.end_names) or (not self.specs.typed and self.nodes[None].ids):
            return False
        return EndIds(edges).seem_to_share_no_id()

    @property
    def _for_links(self) -> bool:
        return self.settings.train.task == "link"

    @property
    def _checks_ids(self) -> bool:
        """A model that saved no key columns takes the ids and the rows as they come."""
        return self.saved is None or self.saved.key_columns is not None

    def _number(self, spec: TableSpec, ids: IdColumn | None, labels: LabelColumns | None) -> None:
        """Make the table `node`, of those in the node table and those that may be added to it."""
        db, summary = self.db, self.summary
        adding = spec.options.unknown_ids == "add"
        ends = [
            end
            for edges in self.edges
            if not ids or adding or edges.spec.options.unknown_ids == "add"
            for end in edges.ends_of(spec.name)
        ]
        label_table = labels.label_table if labels else None
        # Where edges are cut off at a time, a labelled node may have none left.
        cut_off = not ids and labels and (labels.time or self.specs.as_of)
        others = [*ends, label_table] if label_table and (cut_off or adding) else ends
        if not (ids or others):
            raise InputError(
                f"The node type {spec.name!r} has no file, and no edge table names it."
            )
        id_type = id_columns.number_nodes(db, ids, others)
        self.nodes[spec.name] = NodeRows(spec.name, f"node{len(self.nodes)}", ids, id_type)
        refuse_respelled_ids(db, next(filter(None, [*others, ids])).view.name)
        if ids and not self.saved:
            ask_about_respelled_ids(ids.view, ids.column, spec.options, summary)
        if ends and not self.saved:
            ask_about_placeholder_ids(db, ends[0].view.name, summary)
        if self.sampling:  # the first rows of one table name other nodes than those of another
            return
        if not (self.saved or spec.types):
            all_ends = [end for edges in self.edges for end in edges.ends_of(spec.name)]
            for table in filter(None, [ids, None if self.specs.target else label_table]):
                ask_about_totals(table, all_ends, summary)
        if ids and db.count("added"):
            report_added(ids.view, ids.column, mentioned(others), self._checks_ids, summary)
        if label_table and cut_off and ends:
            lone, examples = db.count_and_examples(
                f"SELECT id FROM node ANTI JOIN {mentioned(ends)} USING (id)"
            )
            report = f"Labelled nodes with no edge early enough: {lone:,}, such as {examples}"
            if lone and lone == db.count(f"(SELECT DISTINCT id FROM ({label_table.query}))"):
                summary.ask(
                    f"{report}. That is all of {label_table.view.name}: write its ids as the "
                    "edges do, and check the times."
                )
            elif lone:
                summary.warn(report)

    def _features(
        self, spec: TableSpec, ids: IdColumn | None, labels: LabelColumns | None
    ) -> DataTable:
        where = ids.view.name if ids else self.specs.name
        table = DataTable(
            name=spec.name,
            where=where,
            rows=self.db.count("node"),
            section=spec.section,
            listed=ids is not None and not self.db.count("added"),
            options=spec.options,
        )
        if not ids:
            return table
        view = ids.view
        reserved = {
            column for column in map(view.find, spec.options.outcome_column) if column is not None
        }
        if (labels and not self.specs.target) or self.saved:
            options = replace(spec.options, label_column=spec.label_column)
            reserved |= reserved_columns(view.names, options, spec.labels is not None)
        if labels:
            reserved.update(labels.split_like[view.sql])
        if edges := self.tables.edges_named(spec.name):
            own = {*edges.columns, *edges.inputs, edges.kind}
            reserved |= set(range(len(view.names))) - own
            ids = IdColumn(replace(view, categories=edges.view.categories), ids.column)
        if time := self.tables.row_times.get(spec.name):
            reserved.add(time.column)
            table = replace(table, row_times=self._row_times(ids, time.sql))
        trained = None
        if self.saved and self.saved.encoders is not None:
            trained = [e["column"] for e in self.saved.encoders if e.get("node_type") == spec.name]
        path = self.scratch / f"cells{len(self.nodes)}.parquet"
        return copy_features(table, ids, reserved, trained, path, self.sampling, self.summary)

    def _row_times(self, ids: IdColumn, time: str) -> np.ndarray:
        """A node that was added has always been there, with no columns."""
        given = f"SELECT {ids.key} AS id, {time} AS time FROM {ids.view.sql}"
        query = f"SELECT coalesce(time, '-inf') AS time FROM node LEFT JOIN ({given}) USING (id)"
        return np.asarray(self.db.connection.sql(f"{query} ORDER BY row").fetchnumpy()["time"])

    def _with_ids(self, tables: list[DataTable]) -> list[DataTable]:
        """Give all types of node ids of one type."""
        if (count := sum(table.rows for table in tables)) > MAX_NODES:
            raise InputError(f"The tables have {count:,} nodes, and the limit is {MAX_NODES:,}.")
        kinds = {each.id_type for each in self.nodes.values()}
        kind = kinds.pop() if len(kinds) == 1 else "VARCHAR"
        found = []
        for table in tables:
            sql = self.nodes[table.name].sql
            path = self.scratch / f"{sql}.parquet"
            self.db.save(f"SELECT id::{kind} AS id FROM {sql} ORDER BY row", path)
            found.append(replace(table, ids=partial(stored_cells, path, _ID_BATCH)))
        return found

    def _joined(self) -> list[DataTable]:
        summary, tables = self.summary, []
        for place, edges in enumerate(self.edges):
            if self._for_links and not self.saved:
                ask_about_non_links(edges, summary)
                if not self.settings.train.split:
                    ask_about_split_columns(edges, summary)
            if self._for_links and self._checks_ids:
                edges = without_zero_weights(edges, summary)
            join = Join(edges, self.nodes, self._checks_ids)
            tables.append(join.table(self.scratch / f"edges{place}", summary))
        if not (self.specs.typed or self.saved or self.sampling or self.nodes[None].ids):
            EndIds(self.edges[0]).ask_if_counted_apart(tables[0], summary)
        return tables
