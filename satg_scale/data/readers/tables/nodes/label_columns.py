"""Finding the label, time and split columns of the labelled type, and joining them to its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from satg_scale.data.database import ID, NODE, TIME, DataColumn, DataTable
from satg_scale.data.readers.tables.batches import store_batches
from satg_scale.data.readers.tables.cell_sql import plain_cell
from satg_scale.data.readers.tables.excluded import excluded_columns
from satg_scale.data.readers.tables.names import by_position, places, position
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn, refuse_blank
from satg_scale.data.readers.tables.nodes.id_faults import rewriting_cause
from satg_scale.data.readers.tables.nodes.split_columns import mask_columns, split_like_columns
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, folded, listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_BATCH_CELLS = 2**20


def reserved_columns(names: Sequence[str], options: TableOptions, label_table: bool) -> set[int]:
    """Return the node columns that are never features. The labels may be in a table `apart`."""
    found, label = places(names), options.label_column or "label"
    wanted = [label] if folded(label) in found else label.split(",")
    wanted.append(options.split_column or "split")
    if options.label_time_column and not label_table:
        wanted.append(options.label_time_column)
    if label_table:  # a position means a column of that table
        wanted = [name for name in wanted if position(name) is None]
    named = {found[folded(name)] for name in wanted if folded(name) in found}
    return named | set(mask_columns(names).values())


def is_category(options: TableOptions) -> bool:
    """Return whether the user has stated that the labels are classes, whatever they look like."""
    return folded(f"{options.label_column or 'label'}=category") in map(folded, options.column_type)


@dataclass(frozen=True)
class LabelColumns:
    """The columns that hold one node type's labels, their times and its split.

    Its tables are joined to the SQL table `node`, which must hold this type's nodes.
    """

    node_type: str | None
    options: TableOptions
    nodes: IdColumn | None
    label_table: IdColumn | None  # a table of labels
    given_time: TimeColumn | None = None  # that of labelled events, or of a target's windows

    @property
    def label_sources(self) -> list[IdColumn]:
        return [ids for ids in (self.label_table, self.nodes) if ids]

    @cached_property
    def columns(self) -> list[int]:
        """Return the label columns of the first holder: one, several or none."""
        options, name = self.options, self.options.label_column or "label"
        if not self.label_sources:
            if options.label_column or options.split_column or options.label_time_column:
                raise InputError("A label or split column needs a table: give --nodes or --labels.")
            return []
        view = self.label_sources[0].view
        if self.label_table and not options.label_column and list(view.names) == [*by_position(2)]:
            return [1 - self.label_table.column]
        if view.find(name) is None and not (self.label_table or options.label_column):
            return []
        names = [name] if view.find(name) is not None else name.split(",")
        return list(dict.fromkeys(view.require(each, "--label-column") for each in names))

    @cached_property
    def time(self) -> TimeColumn | None:
        if self.given_time:
            return self.given_time
        if not (name := self.options.label_time_column):
            if self.options.label_delay:
                raise InputError(
                    "--label-delay counts from each label's time: add --label-time-column."
                )
            return None
        if not self.columns:
            raise InputError("--label-time-column needs labels: give --labels or --label-column.")
        view = self.label_sources[0].view
        needed = "true" if self.label_table else f"{view.text(self.columns[0])} IS NOT NULL"
        return TimeColumn.of(view, name, "--label-time-column", self.options, needed)

    def labels(self, scratch: Path, summary: Summary) -> DataTable | None:
        if not self.columns:
            return None
        ids = self.label_sources[0]
        view = ids.view
        if self.label_table:
            self._check_ids(self.label_table, summary)
            self._note_unused(self.label_table, summary)
        cells = [plain_cell(view, i) for i in self.columns]
        first = self.columns[0]
        if view.types[first].endswith("]"):
            cells.append(f"c{first}[:]::VARCHAR[] AS text")
        else:
            cells.append(f"{view.text(first)} AS text")
        schema = view.db.connection.sql(f"SELECT {', '.join(cells)} FROM {view.sql} LIMIT 0")
        types = schema.to_arrow_table().schema.types
        stated = "category" if is_category(self.options) else None
        columns = [
            DataColumn(f"c{i}", view.names[i], kind, "label", stated, "text")
            for i, kind in zip(self.columns, types, strict=False)
        ]
        table = self._joined(ids, cells, columns, scratch / "labels", self.time)
        if self.time and not table.rows:
            raise InputError(f"{view.name} has no row with a node's id and a time.")
        return table

    @cached_property
    def split_like(self) -> dict[str, dict[int, list[str]]]:
        """Return each holder's columns that seem to hold a split, by the holder's name in SQL."""
        found = {}
        for ids in self.label_sources:
            labels = self.columns if ids is self.label_sources[0] else []
            found[ids.view.sql] = split_like_columns(ids.view, {ids.column, *labels})
        return found

    def splits(self, scratch: Path, given: str | None, summary: Summary) -> list[DataTable]:
        """Return the split in these tables, if any. It need not be here if --split is `given`."""
        name, label_sources = self.options.split_column, self.label_sources
        if not name:
            return self._unnamed_split(scratch, summary)
        if self.time:
            raise InputError("Labels that have times are split by time: leave out --split-column.")
        with_split = [ids for ids in label_sources if ids.view.find(name) is not None]
        if given is not None and not with_split:
            return []
        ids = (with_split or label_sources)[0]
        return [self.split_column(ids, ids.view.require(name, "--split-column"), scratch)]

    def _unnamed_split(self, scratch: Path, summary: Summary) -> list[DataTable]:
        """Follow the masks, or else the one column that says train, valid and test."""
        columns: dict[str, tuple[IdColumn, int, list[str]]] = {}
        for ids in self.label_sources:
            view, excluded = ids.view, excluded_columns(ids.view, self.options)
            masks = mask_columns(view.names)
            if masks and excluded.isdisjoint(masks.values()):
                return self._follow_masks(ids, masks, scratch, summary)
            for column, others in self.split_like[view.sql].items():
                if column not in excluded:
                    columns.setdefault(view.names[column], (ids, column, others))
        if not columns:
            return []
        clear = [name for name, (_, _, others) in columns.items() if not others]
        name = (clear or list(columns))[0]
        ids, column, others = columns[name]
        subject = f"{ids.view.name}: the column {shown(name)}"
        if others or self.time:
            fault = f"holds {listed(others)}, and not just train, valid and test"
            self._ask_about_split(f"{subject} {fault}", name, summary)
        elif clear[1:]:
            summary.ask_before_training(
                f"The columns {listed(clear)} each hold a split. Name the one to follow, as in "
                f"--split-column {argument(name)}, or pass --split 0.6,0.2,0.2 to ignore them.",
                unless="split",
            )
        else:
            summary.note(f"{subject} is the data's own split, unless --split is given")
            return [self.split_column(ids, column, scratch)]
        return []

    def _follow_masks(
        self, ids: IdColumn, masks: dict[str, int], scratch: Path, summary: Summary
    ) -> list[DataTable]:
        names = [ids.view.names[column] for column in masks.values()]
        if self.time or "train" not in masks or folded(names[-1]) == "is_train":
            fault = f"{ids.view.name}: {listed(names)} gives only a part of a split"
            self._ask_about_split(fault, names[0], summary)
            return []
        summary.note(f"The masks in {ids.view.name} are the data's own split")
        return [self.masks(ids, scratch)]

    def _ask_about_split(self, fault: str, name: str, summary: Summary) -> None:
        """Ask about a column that seems to hold a split, and cannot be followed."""
        leave_out = f"--exclude {argument(name)}"
        if self.time:
            question = (
                f"The column {shown(name)} holds a split, but labels that have times are split by "
                f"time. Give its boundaries as --split time:T1,T2, or pass {leave_out}."
            )
        else:
            question = (
                f"{fault}. To follow it, write train, valid or test in one column. For a random "
                f"split, pass --split 0.6,0.2,0.2 or {leave_out}."
            )
        summary.ask_before_training(question, unless="split")

    def split_column(self, ids: IdColumn, column: int, scratch: Path) -> DataTable:
        words = DataColumn("split", ids.view.names[column], pa.string(), "split")
        return self._joined(ids, [f"{ids.view.text(column)} AS split"], [words], scratch / "split")

    def masks(self, ids: IdColumn, scratch: Path) -> DataTable:
        view, cells, columns = ids.view, [], []
        for part, column in mask_columns(view.names).items():
            cells.append(f"{view.text(column)} AS {part}")
            columns.append(DataColumn(part, view.names[column], pa.string(), "mask"))
        return self._joined(ids, cells, columns, scratch / "split")

    def _joined(
        self,
        ids: IdColumn,
        cells: list[str],
        columns: list[DataColumn],
        stem: Path,
        time: TimeColumn | None = None,
    ) -> DataTable:
        view = ids.view
        given = f"SELECT {ids.key} AS {ID}, {', '.join(cells)}"
        if time:
            given += f", {time.sql} AS {TIME} FROM {view.sql} WHERE {time.sql} IS NOT NULL"
        else:
            given += f" FROM {view.sql}"
        query = f"SELECT node.row AS {NODE}, given.* FROM ({given}) given JOIN node USING (id)"
        batches = view.db.connection.sql(query).to_arrow_reader(_BATCH_CELLS // (2 + len(cells)))
        streams, rows = store_batches(batches, stem)
        return DataTable(
            name=None,
            where=view.name,
            rows=rows,
            streams=streams,
            columns=columns,
            references={NODE: self.node_type},
            timed=time is not None,
            options=self.options,
        )

    def _check_ids(self, label_table: IdColumn, summary: Summary) -> None:
        """Check that the ids of a separate label table are filled in, and are nodes."""
        refuse_blank(label_table)
        unknown = f"(FROM ({label_table.query}) ANTI JOIN node USING (id))"
        count, examples = label_table.view.db.count_and_examples(f"FROM {unknown}")
        report = f"rows whose id is not a node: {count:,}, such as {examples}"
        if count and self.options.unknown_ids == "refuse":
            advice = rewriting_cause(label_table.view.db, unknown, "node") or (
                " Pass --unknown-ids drop to drop them, or --unknown-ids add to make those ids "
                "nodes."
            )
            raise InputError(f"{label_table.view.name} has {report}.{advice}")
        if count:
            summary.warn(f"{label_table.view.name}: dropped {report}")

    def _note_unused(self, label_table: IdColumn, summary: Summary) -> None:
        view = label_table.view
        splits: list[int | None] = [*mask_columns(view.names).values(), *self.split_like[view.sql]]
        splits += [view.find(self.options.split_column or "split")]
        used = {label_table.column, *self.columns, *splits, self.time and self.time.column}
        used |= excluded_columns(view, self.options)
        unused = [i for i, name in enumerate(view.names) if name and i not in used]
        if not unused or (self.nodes and self.nodes.view.name == view.name):
            return
        summary.note(
            f"{view.name}: columns not used: {listed([view.names[i] for i in unused])}. Features "
            "go in the node table"
        )
