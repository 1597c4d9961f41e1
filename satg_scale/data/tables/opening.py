"""Reading tables, in order: times, then each type's nodes, labels and features, then the edges."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from satg_scale.data import times
from satg_scale.data.base import (
    MAX_FEATURES,
    MAX_NODES,
    UNLABELLED,
    Labels,
    Metadata,
    Period,
    Saved,
)
from satg_scale.data.records import EdgeSchema
from satg_scale.data.tables import graph
from satg_scale.data.tables.cut import Cut, cut_edges, span
from satg_scale.data.tables.duck import DuckDB
from satg_scale.data.tables.edge_records import RecordWriter
from satg_scale.data.tables.edge_scheme import fit_scheme
from satg_scale.data.tables.edges import EdgeView
from satg_scale.data.tables.encoders import Encoder, feature_names
from satg_scale.data.tables.features import write_features
from satg_scale.data.tables.free_text import check_model_used
from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.ids import check_twins, likely_cause
from satg_scale.data.tables.input_table import InputTable
from satg_scale.data.tables.join import Join, Numbered, mentioned
from satg_scale.data.tables.labelling import Labelling, reserved_columns
from satg_scale.data.tables.labels import check_label_ids
from satg_scale.data.tables.later_edges import check_later
from satg_scale.data.tables.leaks import telling_columns
from satg_scale.data.tables.matrix import Matrix
from satg_scale.data.tables.names import folded, listed
from satg_scale.data.tables.reader import IDS, RECORDS, TableReader
from satg_scale.data.tables.schema import NodeTable, Schema
from satg_scale.data.tables.summary import Summary
from satg_scale.data.typed import feature_names_of, placed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_OF_LABELS = {"id_column", "label_column", "label_time_column", "missing_value", "keep_class"}
_OF_LABELS |= {"separator", "text_encoding", "decimal", "date_format", "unknown_ids"}


@dataclass
class Opening:
    db: DuckDB
    scratch: Path
    schema: Schema
    task: str
    split: str | None
    saved: Saved | None
    summary: Summary = field(default_factory=Summary)
    numbered: dict[str | None, Numbered] = field(default_factory=dict)
    encoders: list[Encoder] = field(default_factory=list)
    matrices: list[Matrix | None] = field(default_factory=list)
    labels: Labels | None = None

    def read(self) -> TableReader:
        schema, summary = self.schema, self.summary
        ids = {each.name: self._attach(each.table, each) for each in schema.nodes}
        labelled, labelling = None if self.saved else schema.labelled(), None
        if labelled:
            apart = self._attach(labelled.labels, labelled)
            labelling = Labelling(ids[labelled.name], apart, labelled.options)
        edges = [EdgeView.attach(self.db, e, ids[e.source], summary) for e in schema.edges]
        self._check_stated_types(
            [*filter(None, ids.values()), *(labelling.holders if labelling else ())], edges
        )

        trained = self.saved.edge_schema if self.saved else None
        cut = cut_edges(
            edges, labelling.time if labelling else None, schema.as_of, trained, summary
        )
        edges = cut.edges
        for each in schema.nodes:
            self._number(each, ids[each.name], edges, labelling if each is labelled else None)
        models = (each.options.text_model for each in schema.nodes)
        check_model_used(models, self.encoders, self.saved is not None, summary)
        count = self._save_ids()

        labelled_type = (
            self.saved.labelled_type if self.saved else labelled.name if labelled else None
        )
        labels = self.labels or Labels(np.full(count, UNLABELLED, np.int32), [])
        if self.labels and schema.typed:
            labels = placed(labels, self.numbered[labelled_type].first, count)
        edge_schema, period = self._scheme(cut, labels, labelling)
        types = {str(name): each.count for name, each in self.numbered.items()}
        names = [(each.get("node_type"), n) for each in self.encoders for n in feature_names(each)]
        metadata = Metadata(
            name=schema.name,
            nodes=count,
            edge_rows=self._write_edges(edges, edge_schema),
            features=feature_names_of(names, list(types) if schema.typed else []),
            numbered=False,
            encoders=self.encoders,
            notes=summary.notes,
            warnings=summary.warnings,
            node_types=types if schema.typed else None,
            labelled_type=labelled_type,
            edge_schema=edge_schema,
            period=period,
        )
        if len(metadata.features) > MAX_FEATURES:
            raise InputError(f"The node tables make over {MAX_FEATURES:,} features. Use exclude.")
        return TableReader.of(metadata, self.scratch, self.matrices, labels)

    def _attach(self, table: InputTable | None, nodes: NodeTable) -> IdColumn | None:
        if table is None:
            return None
        view = table.attach(self.db, graph.expected_ids(nodes.options), nodes.options)
        self.summary.take(view)
        return graph.id_column(view, nodes.options)

    def _check_stated_types(self, ids: list[IdColumn], edges: list[EdgeView]) -> None:
        views = [each.view for each in ids] + [each.view for each in edges]
        options = [each.options for each in self.schema.nodes] + [e.table.options for e in edges]
        for each in () if self.saved else options:
            for name in (choice.rpartition("=")[0] for choice in each.column_type):
                if name and folded(name) != "label" and all(v.find(name) is None for v in views):
                    views[0].require(name, "--column-type")

    def _number(
        self,
        nodes: NodeTable,
        ids: IdColumn | None,
        edges: list[EdgeView],
        labelling: Labelling | None,
    ) -> None:
        """One type's nodes, and their labels and features."""
        db, summary, options = self.db, self.summary, nodes.options
        ends = [(end, each.table.options) for each in edges for end in each.ends_of(nodes.name)]
        named = [
            end for end, own in ends if not ids or "add" in (own.unknown_ids, options.unknown_ids)
        ]
        apart = labelling.apart if labelling else None
        cut = not ids and labelling and (labelling.time or self.schema.as_of)
        others = named + ([apart] if apart and (cut or options.unknown_ids == "add") else [])
        if not (ids or others):
            raise InputError(
                f"The node type {nodes.name!r} has no file, and no edge table names it."
            )
        id_type = graph.number_nodes(db, ids, others)
        if twins := check_twins(db, next(filter(None, [*others, ids])).view.name):
            summary.warn(twins)
        if ids and db.count("added"):
            added, examples = db.sample("FROM added")
            cause = likely_cause(ids.view, ids.column, mentioned(others), "added")
            summary.warn(
                f"Nodes added with every value missing: {added:,}, such as {examples}.{cause}"
            )
        if ids:
            graph.warn_of_totals(ids, summary)
        if apart and cut and named:
            lone, examples = db.sample(
                f"SELECT id FROM node ANTI JOIN {mentioned(named)} USING (id)"
            )
            if lone:
                summary.warn(
                    f"Labelled nodes with no edge early enough: {lone:,}, such as {examples}"
                )
        if apart:
            check_label_ids(apart, options, summary)
        count, sql = db.count("node"), f"node{len(self.numbered)}"
        if labelling:
            self.labels = labelling.read(count, self.task, self.split is not None, summary)
        self.matrices.append(self._features(nodes, ids, bool(labelling)) if ids else None)
        db.run(f"ALTER TABLE node RENAME TO {sql}; DROP TABLE added")
        first = sum(each.count for each in self.numbered.values())
        self.numbered[nodes.name] = Numbered(nodes.name, sql, first, count, ids, id_type)

    def _features(self, nodes: NodeTable, ids: IdColumn, labelled: bool) -> Matrix | None:
        saved = self.saved.encoders if self.saved else None
        saved = saved and [each for each in saved if each.get("node_type") == nodes.name]
        reserved = reserved_columns(ids.view.names, nodes.options, nodes.labels is not None)
        reserved = reserved if labelled or self.saved else set()
        path = self.scratch / f"features{len(self.matrices)}.bin"
        encoders, matrix = write_features(ids, nodes.options, reserved, saved, path, self.summary)
        self.encoders += [
            each | {"node_type": nodes.name} if nodes.name else each for each in encoders
        ]
        labels = self.labels
        if not (matrix and labelled and labels and labels.values is labels.nodes is None):
            return matrix
        if telling := telling_columns(encoders, matrix.read(), labels.codes):
            self.summary.warn(
                f"Columns that give the label away: {listed(telling)}. Unless they are known "
                "before the label is, leave them out with --exclude."
            )
        return matrix

    def _save_ids(self) -> int:
        kinds = {each.id_type for each in self.numbered.values()}
        kind = kinds.pop() if len(kinds) == 1 else "VARCHAR"
        for place, each in enumerate(self.numbered.values()):
            query = f"SELECT id::{kind} AS id FROM {each.sql} ORDER BY row"
            self.db.save(query, self.scratch / IDS.format(place))
        if (count := sum(each.count for each in self.numbered.values())) > MAX_NODES:
            raise InputError(f"The tables have {count:,} nodes, and the limit is {MAX_NODES:,}.")
        return count

    def _scheme(
        self, cut: Cut, labels: Labels, labelling: Labelling | None
    ) -> tuple[EdgeSchema | None, Period | None]:
        """Fitted on what came before validation begins, unless a model has saved it."""
        clock, fitted = cut.clock, cut.now
        if self.saved:
            check_later(self.saved, self.schema, cut.edges, clock)
            return self.saved.edge_schema, cut.period(fitted)
        if not (self.schema.typed or clock) and cut.edges[0].is_bare:
            return None, None
        if labels.times is not None and clock and (labels.codes >= 0).any():
            fitted = times.boundaries(self.split, labels.times[labels.codes >= 0], clock)[0]
        early = [each.before(fitted) for each in cut.edges]
        edge_schema = fit_scheme(early, self.summary)
        edge_schema["clock"] = clock
        named = vars(labelling.options) if labelling else {}
        edge_schema["labels"] = {
            k: v for k, v in named.items() if k in _OF_LABELS and v != getattr(TableOptions, k)
        }
        if clock:
            first, last = span([each.time_now for each in early])
            edge_schema["windows"] = times.windows_for(max(last - first, 0), clock)
        if clock and labelling and labelling.time:
            edge_schema["delay"] = times.parse_delay(labelling.options.label_delay, clock)
        return edge_schema, cut.period(fitted)

    def _write_edges(self, edges: list[EdgeView], edge_schema: EdgeSchema | None) -> int:
        total = 0
        with (self.scratch / RECORDS).open("wb") as file:
            for each in edges:
                table = each.table
                join = Join(each.ends, (self.numbered[table.source], self.numbered[table.target]))
                rows, broken = RecordWriter(each, edge_schema).write(join, file, self.summary)
                join.report(rows, broken, list(self.numbered.values()), table.options, self.summary)
                total += rows - broken
        return total
