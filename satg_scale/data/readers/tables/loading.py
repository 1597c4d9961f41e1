"""The user's tables as a database. DuckDB parses them, numbers the nodes and joins the ids."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from satg_scale.data.base import MAX_NODES, KeyColumns, Schema
from satg_scale.data.database import Database, DataTable
from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables.edges.bipartite import EndIds, TwoTypes
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.edges.end_names import are_two_kinds
from satg_scale.data.readers.tables.edges.join import Join, NodeRows, mentioned
from satg_scale.data.readers.tables.edges.non_links import (
    ask_about_non_links,
    ask_about_split_columns,
    may_list_non_links,
    without_zero_weights,
)
from satg_scale.data.readers.tables.excluded import check_excluded
from satg_scale.data.readers.tables.files.input_table import InputTable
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
from satg_scale.data.readers.tables.specs import NodeSpec, TableSpecs
from satg_scale.data.readers.tables.times.cutoff import cut_edges
from satg_scale.data.readers.tables.times.unnamed import ask_about_times, unnamed_edge_times
from satg_scale.data.source import wants_latest_links
from satg_scale.data.streams import stored_cells
from satg_scale.data.summary import Summary
from satg_scale.data.wording import folded
from satg_scale.errors import InputError
from satg_scale.settings import Settings

_ID_BATCH = 2**16


@dataclass
class Loader:
    """Reads in order: the times, then each type's nodes and labels, and then the edges."""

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

    def _load(self) -> Database:
        summary = self.summary
        ids, edges = self._attach_tables()
        specs = self.specs
        if not self.saved:
            self._check_stated_types([*filter(None, ids.values())], edges)
            self._check_excluded(ids, edges)
        label_time = self.label_columns.time if self.label_columns else None
        unnamed_times = [] if self.saved else unnamed_edge_times(edges)
        ask_about_times(unnamed_times, edges, self.label_columns, self.settings, summary)
        trained = self.saved.edge_schema if self.saved else None
        fits = trained["tables"] if trained else {}
        edges = [e.as_trained(fits[e.spec.name]) if e.spec.name in fits else e for e in edges]
        self.edges, clock, period = cut_edges(
            edges, label_time, specs.as_of, trained, self._predicted(edges), summary
        )

        features, labels, splits = [], None, []
        for spec in specs.nodes:
            is_labelled = self.label_columns and self.label_columns.node_type == spec.name
            label_columns = self.label_columns if is_labelled else None
            self._number(spec, ids[spec.name], label_columns)
            if label_columns:
                labels = label_columns.labels(self.scratch, summary)
                splits = label_columns.splits(
                    self.scratch, self.settings.train.custom_split, summary
                )
                if not labels and self.settings.train.task not in ("link", "cluster"):
                    summary.note("No labels: name their column with --label-column")
            features.append(self._features(spec, ids[spec.name], label_columns))
            self.db.run(f"ALTER TABLE node RENAME TO {self.nodes[spec.name].sql}; DROP TABLE added")
        return Database(
            name=specs.name,
            tables=[*self._with_ids(features), *self._joined_edges()],
            labels=labels,
            splits=splits,
            clock=clock,
            period=period,
            unnamed_times=unnamed_times,
            for_links=self._for_links if self._depends_on_task() else None,
            summary=summary,
            key_columns=KeyColumns(
                ids={name or "": each.name for name, each in ids.items() if each},
                ends={each.spec.name: list(each.end_names) for each in edges},
            ),
        )

    def _attach_tables(self) -> tuple[dict[str | None, IdColumn | None], list[EdgeColumns]]:
        """Find every table's columns of ids, and settle the types of node."""
        specs = self.specs
        ids = {spec.name: self._attach(spec.table, spec) for spec in specs.nodes}
        labelled = None if self.saved else specs.labelled()
        label_table = self._attach(labelled.labels, labelled) if labelled else None
        edges = [
            EdgeColumns.attach(self.db, spec, ids[spec.source], self.saved, self.summary)
            for spec in specs.edges
        ]
        if specs.typed and not self.saved:
            for each in edges:
                EndIds(each, ids[each.spec.source]).ask_if_given_one_type(self.summary)
        labelled_type = labelled.name if labelled else None
        if not specs.typed and (found := self._two_types(EndIds(edges[0], ids[None], label_table))):
            self.specs = specs.with_two_types(*found)
            ids = {name: ids[None] if name == found.of_nodes else None for name in found.names}
            edges = [replace(edges[0], spec=self.specs.edges[0])]
            labelled_type = found.of_labels
        if labelled:
            options = labelled.options
            self.label_columns = LabelColumns(
                labelled_type, options, ids[labelled_type], label_table
            )
        return ids, edges

    def _predicted(self, edges: list[EdgeColumns]) -> EdgeColumns | None:
        """Return which of several tables holds the links, if they are split by time."""
        if self.saved or len(edges) < 2 or not wants_latest_links(self.settings):
            return None
        if name := self.settings.train.link_type:
            named = [each for each in edges if each.spec.name == name]
            edges = named or [each for each in edges if each.kind is not None] or edges
        return max(edges, key=lambda each: self.db.count(each.view.sql) / each.view.share)

    def _two_types(self, ends: EndIds) -> TwoTypes | None:
        choice = ends.edges.spec.options.bipartite
        if (
            choice == "auto"
            and not self.saved
            and ends.are_two_types(self._for_links, self.summary)
        ):
            choice = "yes"
        return ends.two_types(self.summary) if choice == "yes" else None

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

    def _attach(self, table: InputTable | None, spec: NodeSpec) -> IdColumn | None:
        if table is None:
            return None
        ids = id_columns.attach_ids(self.db, table, spec.options, self.summary)
        saved = self.saved.key_columns if self.saved else None
        if saved and not spec.options.id_column and (name := saved["ids"].get(spec.name or "")):
            column = ids.view.find(name)
            return ids if column is None else IdColumn(ids.view, column)
        return ids

    def _check_stated_types(self, ids: list[IdColumn], edges: list[EdgeColumns]) -> None:
        label_sources = self.label_columns.label_sources if self.label_columns else []
        views = [each.view for each in (*ids, *label_sources)] + [each.view for each in edges]
        options = [spec.options for spec in self.specs.nodes] + [e.spec.options for e in edges]
        for name in {choice.rpartition("=")[0] for each in options for choice in each.column_type}:
            if name and folded(name) != "label" and all(v.find(name) is None for v in views):
                views[0].require(name, "--column-type")

    def _check_excluded(
        self, ids: dict[str | None, IdColumn | None], edges: list[EdgeColumns]
    ) -> None:
        """The command may name a column of any table, and a TOML section only one of its own."""
        of_command, labels = self.settings.tables.exclude, self.label_columns
        sections = []
        for spec in self.specs.nodes:
            label_table = labels.label_table if labels and labels.node_type == spec.name else None
            sections.append(
                (spec.options, [each.view for each in (ids[spec.name], label_table) if each])
            )
        sections += [(each.spec.options, [each.view]) for each in edges]
        check_excluded(of_command, [view for _, views in sections for view in views])
        if self.specs.typed:
            for options, views in sections:
                check_excluded((name for name in options.exclude if name not in of_command), views)

    def _number(self, spec: NodeSpec, ids: IdColumn | None, labels: LabelColumns | None) -> None:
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
        if not self.saved:
            all_ends = [end for edges in self.edges for end in edges.ends_of(spec.name)]
            for table in filter(None, [ids, label_table]):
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
        self, spec: NodeSpec, ids: IdColumn | None, labels: LabelColumns | None
    ) -> DataTable:
        where = ids.view.name if ids else self.specs.name
        table = DataTable(
            name=spec.name,
            where=where,
            rows=self.db.count("node"),
            listed=ids is not None and not self.db.count("added"),
            options=spec.options,
        )
        if not ids:
            return table
        reserved = set()
        if labels or self.saved:
            reserved = reserved_columns(ids.view.names, spec.options, spec.labels is not None)
        if labels:
            reserved.update(labels.split_like[ids.view.sql])
        trained = None
        if self.saved and self.saved.encoders is not None:
            trained = [e["column"] for e in self.saved.encoders if e.get("node_type") == spec.name]
        path = self.scratch / f"cells{len(self.nodes)}.parquet"
        return copy_features(table, ids, reserved, trained, path, self.sampling, self.summary)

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

    def _joined_edges(self) -> list[DataTable]:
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
