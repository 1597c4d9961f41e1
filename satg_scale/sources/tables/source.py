"""A graph given as the user's own tables: edges, and optionally nodes and labels."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash

from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.sources.base import UNLABELLED, Facts, Labels, Part, Reader, Source
from satg_scale.sources.tables import graph
from satg_scale.sources.tables.database import Database, database, shown
from satg_scale.sources.tables.encoders import Encoder, feature_names
from satg_scale.sources.tables.features import write_features
from satg_scale.sources.tables.graph import IdColumn
from satg_scale.sources.tables.ids import check_twins, likely_cause
from satg_scale.sources.tables.input_table import InputTable
from satg_scale.sources.tables.labels import check_label_ids, is_category, read_classes
from satg_scale.sources.tables.leaks import telling_columns
from satg_scale.sources.tables.matrix import Matrix
from satg_scale.sources.tables.names import by_position, folded, listed, places, position
from satg_scale.sources.tables.splits import (
    MASKS,
    follows_masks,
    mask_words,
    read_splits,
    split_codes,
)
from satg_scale.sources.tables.summary import Summary
from satg_scale.sources.tables.view import View

_IDS, _EDGES, _FEATURES, _LABELS = "ids.parquet", "edges.parquet", "features.bin", "labels.npz"
_SPLIT_TABLE_MEMORY = 2**30


class TableSource(Source):
    """Each table is a path or URL (file, folder or pattern), a list of them, or held in memory.

    With `encoders` from a saved model, the columns are encoded as they were in training, and
    labels and splits are not read. With `split_apart`, the split column may be in another file.
    """

    def __init__(
        self,
        edges: Any,
        nodes: Any = None,
        labels: Any = None,
        *,
        options: TableOptions,
        encoders: list[Encoder] | None = None,
        split_apart: bool = False,
    ) -> None:
        self.edge_table = InputTable.of("edges", edges)
        self.node_table = None if nodes is None else InputTable.of("nodes", nodes)
        scoring = encoders is not None
        self.label_table = None if labels is None or scoring else InputTable.of("labels", labels)
        self.options = options
        self.encoders, self._split_apart = encoders, split_apart
        if encoders and nodes is None:
            columns = listed([encoder["column"] for encoder in encoders])
            raise InputError(
                f"The model was trained on the node columns {columns}. Give them with --nodes."
            )

    def fingerprint(self, part: Part) -> str:
        options = self.options
        adding = options.unknown_ids == "add"
        tables = [
            self.node_table,
            self.edge_table if part == "edges" or adding or not self.node_table else None,
            self.label_table if part == "labels" or adding else None,
        ]
        settings: list[Any] = [options.id_column, options.unknown_ids, options.text_encoding]
        settings += [options.source_column, options.target_column, options.edge_header]
        settings += [{"separator": options.separator}] if options.separator else []
        if part == "labels":
            settings += [options.label_column, options.split_column, options.missing_value]
            settings += [self.encoders is None, *self._label_rules()]
        if part == "features" and self.node_table:
            names = self.node_table.names(graph.expected_ids(options), options)
            settings += [sorted(folded(names[i]) for i in self._reserved(names)), self.encoders]
            settings += [options.exclude, options.column_type, options.missing_value]
            settings += [options.decimal, options.date_format]
        digests = [table and table.fingerprint() for table in tables]
        return xxhash.xxh3_128_hexdigest(json.dumps([part, digests, settings]).encode())

    def _label_rules(self) -> list[Any]:
        """What else decides labels and splits. Only rules in force count, so others add nothing."""
        options = self.options
        if self.encoders is not None:
            return []
        tables = filter(None, [self.label_table, self.node_table])
        names = {n for t in tables for n in places(t.names(graph.expected_ids(options), options))}
        lacking = options.split_column and folded(options.split_column) not in names
        rules = {
            "keep_class": options.keep_class,
            "category": not self.node_table and is_category(options),
            "masks": "train_mask" in names and follows_masks(options),
            "split must be here": lacking and not self._split_apart,
        }
        return [{name: rule} for name, rule in rules.items() if rule]

    def open(self, scratch: Path, memory: int) -> "TableReader":
        scratch.mkdir(parents=True, exist_ok=True)
        options, summary = self.options, Summary()
        tables = filter(None, [self.edge_table, self.node_table, self.label_table])
        with database(scratch, memory, " or ".join(table.name for table in tables)) as db:
            nodes = self._attach(db, self.node_table, summary)
            labelled = self._attach(db, self.label_table, summary)
            expected = graph.expected_edges(options, nodes)
            edges = self.edge_table.attach(db, expected, options)
            _tell(edges, summary)
            ends = graph.endpoints(edges, expected, summary)

            adding = options.unknown_ids == "add"
            others = [*ends] if adding or not nodes else []
            others += [labelled] if adding and labelled else []
            count = graph.number_nodes(db, nodes, others, scratch / _IDS)
            if twins := check_twins(db, edges.name):
                summary.warn(twins)
            if nodes and db.count("added"):
                added, examples = db.sample("FROM added")
                cause = likely_cause(nodes.view, nodes.column, graph.mentioned(ends), "added")
                summary.warn(
                    f"Nodes added with every value missing: {added:,}, such as {examples}.{cause}"
                )
            if nodes:
                graph.warn_of_totals(nodes, summary)
            if labelled:
                check_label_ids(labelled, options, summary)
            labels = self._labels(nodes, labelled, count, summary)
            edge_rows = graph.join_edges(ends, nodes, options, scratch / _EDGES, summary)
            encoders: list[Encoder] = []
            matrix = None
            if nodes:
                reserved = self._reserved(nodes.view.names)
                encoders, matrix = write_features(
                    nodes, options, reserved, self.encoders, scratch / _FEATURES, summary
                )

        splits = {} if labels.splits is None else {"splits": labels.splits}
        np.savez(scratch / _LABELS, allow_pickle=False, codes=labels.codes, **splits)
        urls = self.edge_table.urls
        facts = Facts(
            name=PurePosixPath(urls[0]).name if urls else "tables",
            nodes=count,
            edge_rows=edge_rows,
            features=[name for encoder in encoders for name in feature_names(encoder)],
            numbered=False,
            encoders=encoders,
            notes=summary.notes,
            warnings=summary.warnings,
        )
        reader = TableReader(facts, scratch, matrix, labels.classes)
        if encoders and (telling := telling_columns(encoders, reader.features(), labels.codes)):
            summary.warn(
                f"Columns that give the label away: {listed(telling)}. Unless they are known "
                "before the label is, leave them out with --exclude."
            )
        return reader

    def _attach(self, db: Database, table: InputTable | None, summary: Summary) -> IdColumn | None:
        if table is None:
            return None
        view = table.attach(db, graph.expected_ids(self.options), self.options)
        _tell(view, summary)
        return graph.id_column(view, self.options)

    def _reserved(self, names: Sequence[str]) -> set[int]:
        """The node columns that are never features."""
        options, found = self.options, places(names)
        wanted = [options.label_column or "label", options.split_column or "split"]
        if self.label_table:  # a position means a column of that table
            wanted = [name for name in wanted if position(name) is None]
        if "train_mask" in found:
            wanted += MASKS
        return {found[folded(name)] for name in wanted if folded(name) in found}

    def _labels(
        self, nodes: IdColumn | None, labelled: IdColumn | None, count: int, summary: Summary
    ) -> Labels:
        options = self.options
        classes: list[Any] = []
        codes, splits = np.full(count, UNLABELLED, np.int32), None
        if self.encoders is not None:
            return Labels(codes, classes)
        holders = [ids for ids in (labelled, nodes) if ids]
        if not holders and (options.label_column or options.split_column):
            raise InputError("A label or split column needs a table: give --nodes or --labels.")

        name = options.label_column or "label"
        if labelled and not options.label_column and list(labelled.view.names) == [*by_position(2)]:
            name = labelled.view.names[1 - labelled.column]
        if labelled or options.label_column or (nodes and nodes.view.find(name) is not None):
            ids = holders[0]
            column = ids.view.require(name, "--label-column")
            codes, classes = read_classes(ids, column, options, summary)
            summary.note(f"Labels come from {shown(ids.view.names[column])} in {ids.view.name}")
            if labelled:
                self._warn_of_unused(labelled, column, summary)
        else:
            summary.note("No labels: name their column with --label-column")

        name = options.split_column or "split"
        with_split = [ids for ids in holders if ids.view.find(name) is not None]
        masked = next((ids for ids in holders if ids.view.find("train_mask") is not None), None)
        if options.split_column and (with_split or not self._split_apart):
            ids = (with_split or holders)[0]
            words = ids.view.text(ids.view.require(name, "--split-column"))
            splits = read_splits(ids, words)[:, None]
        elif with_split:
            summary.warn("The column 'split' is not used. To follow it, pass --split-column split.")
        if masked and follows_masks(options):
            splits = read_splits(masked, mask_words(masked.view))[:, None]
            summary.note(f"The masks in {masked.view.name} are the data's own split")
        elif masked:
            summary.warn(f"The masks in {masked.view.name} are not used as the split.")
        return Labels(codes, classes, splits)

    def _warn_of_unused(self, labelled: IdColumn, label: int, summary: Summary) -> None:
        view = labelled.view
        splits = map(view.find, [self.options.split_column or "split", *MASKS])
        used = {labelled.column, label, *splits}
        unused = [name for i, name in enumerate(view.names) if name and i not in used]
        if unused and not (self.node_table and self.node_table.name == view.name):
            summary.warn(
                f"{view.name}: columns not used: {listed(unused)}. Features go in the node table."
            )


def _tell(view: View, summary: Summary) -> None:
    summary.notes.extend(view.notes)
    summary.warnings.extend(view.warnings)


@dataclass
class TableReader(Reader):
    """Streams what `TableSource.open` left in its scratch folder."""

    facts: Facts
    folder: Path
    matrix: Matrix | None
    classes: list[Any]

    def ids(self) -> Iterator[pa.Array]:
        return (batch["id"] for batch in self._batches(_IDS, 2**16))

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in self._batches(_EDGES, 2**20):
            if whole := batch.drop_null():
                yield whole["source"].to_numpy(), whole["target"].to_numpy()

    def features(self) -> Iterator[np.ndarray]:
        return self.matrix.read() if self.matrix else iter(())

    def labels(self) -> Labels:
        with np.load(self.folder / _LABELS) as saved:
            return Labels(saved["codes"], self.classes, saved.get("splits"))

    def _batches(self, name: str, rows: int) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(self.folder / name, pre_buffer=False, buffer_size=2**20) as file:
            yield from file.iter_batches(rows, use_threads=False)


def read_split_table(url: Any, options: TableOptions) -> tuple[pa.Array, np.ndarray]:
    """The ids of a split table as text, in id order, and their int8 indices into SPLITS."""
    table = InputTable.of("splits", url)
    with database(None, _SPLIT_TABLE_MEMORY, table.name) as db:
        view = table.attach(db, graph.expected_ids(options), options)
        ids = graph.id_column(view, options)
        name = options.split_column or "split"
        if view.find(name) is None and view.find("train_mask") is not None:
            split = mask_words(view)
        elif view.find(name) is None and list(view.names) == [*by_position(2)]:
            split = view.text(1 - ids.column)
        else:
            split = view.text(view.require(name, "--split-column"))
        graph.refuse_blank(ids)
        graph.refuse_repeats(view, f"({ids.query})")
        rows = db.connection.sql(
            f"FROM (SELECT {ids.key} AS id, coalesce({split}, '') AS split "
            f"FROM {view.sql}) ORDER BY {graph.ID_ORDER}"
        ).to_arrow_table()
    words = rows["split"].unique()
    codes = np.array([*split_codes(table.name, words.to_pylist()).values()], np.int8)
    return rows["id"].combine_chunks(), codes[pc.index_in(rows["split"], words).to_numpy()]
