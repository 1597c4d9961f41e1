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
from satg_scale.data.readers.tables.id_columns import IdColumn, refuse_blank
from satg_scale.data.readers.tables.names import by_position, places, position
from satg_scale.data.readers.tables.times import TimeColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import folded, listed
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MASKS = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}
_BATCH_CELLS = 2**20


def reserved_columns(names: Sequence[str], options: TableOptions, apart: bool) -> set[int]:
    """Return the node columns that are never features. The labels may be in a table `apart`."""
    found, label = places(names), options.label_column or "label"
    wanted = [label] if folded(label) in found else label.split(",")
    wanted.append(options.split_column or "split")
    if options.label_time_column and not apart:
        wanted.append(options.label_time_column)
    if apart:  # a position means a column of that table
        wanted = [name for name in wanted if position(name) is None]
    if "train_mask" in found:
        wanted += _MASKS
    return {found[folded(name)] for name in wanted if folded(name) in found}


def is_category(options: TableOptions) -> bool:
    """Return whether the user has stated that the labels are classes, whatever they look like."""
    return folded(f"{options.label_column or 'label'}=category") in map(folded, options.column_type)


def follows_masks(options: TableOptions) -> bool:
    return not options.split_column and "train_mask" not in map(folded, options.exclude)


@dataclass(frozen=True)
class LabelColumns:
    """Its tables are joined to the SQL table `node`, which must hold this type's nodes."""

    node_type: str | None
    options: TableOptions
    nodes: IdColumn | None
    apart: IdColumn | None  # a table of labels

    @property
    def holders(self) -> list[IdColumn]:
        return [ids for ids in (self.apart, self.nodes) if ids]

    @cached_property
    def columns(self) -> list[int]:
        """Return the label columns of the first holder: one, several or none."""
        options, name = self.options, self.options.label_column or "label"
        if not self.holders:
            if options.label_column or options.split_column or options.label_time_column:
                raise InputError("A label or split column needs a table: give --nodes or --labels.")
            return []
        view = self.holders[0].view
        if self.apart and not options.label_column and list(view.names) == [*by_position(2)]:
            return [1 - self.apart.column]
        if view.find(name) is None and not (self.apart or options.label_column):
            return []
        names = [name] if view.find(name) is not None else name.split(",")
        return list(dict.fromkeys(view.require(each, "--label-column") for each in names))

    @cached_property
    def time(self) -> TimeColumn | None:
        if not (name := self.options.label_time_column):
            if self.options.label_delay:
                raise InputError(
                    "--label-delay counts from each label's time: add --label-time-column."
                )
            return None
        if not self.columns:
            raise InputError("--label-time-column needs labels: give --labels or --label-column.")
        view = self.holders[0].view
        needed = "true" if self.apart else f"{view.text(self.columns[0])} IS NOT NULL"
        return TimeColumn.of(view, name, "--label-time-column", self.options, needed)

    def labels(self, scratch: Path, summary: Summary) -> DataTable | None:
        if not self.columns:
            return None
        ids = self.holders[0]
        view = ids.view
        if self.apart:
            self._check_ids(self.apart, summary)
            self._warn_of_unused(self.apart, summary)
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

    def splits(self, scratch: Path, given: str | None, summary: Summary) -> list[DataTable]:
        """Return the split in these tables, if any. It need not be here if --split is `given`."""
        options, holders = self.options, self.holders
        if self.time:
            if options.split_column:
                raise InputError(
                    "Labels that have times are split by time: leave out --split-column."
                )
            return []
        found = []
        name = options.split_column or "split"
        with_split = [ids for ids in holders if ids.view.find(name) is not None]
        if options.split_column and (with_split or given is None):
            ids = (with_split or holders)[0]
            found.append(self.split_column(ids, ids.view.require(name, "--split-column"), scratch))
        elif with_split:
            summary.warn("The column 'split' is not used. To follow it, pass --split-column split.")
        masked = next((ids for ids in holders if ids.view.find("train_mask") is not None), None)
        if masked and follows_masks(options):
            found.append(self.masks(masked, scratch))
            summary.note(f"The masks in {masked.view.name} are the data's own split")
        elif masked:
            summary.warn(f"The masks in {masked.view.name} are not used as the split.")
        return found

    def split_column(self, ids: IdColumn, column: int, scratch: Path) -> DataTable:
        words = DataColumn("split", ids.view.names[column], pa.string(), "split")
        return self._joined(ids, [f"{ids.view.text(column)} AS split"], [words], scratch / "split")

    def masks(self, ids: IdColumn, scratch: Path) -> DataTable:
        view, cells, columns = ids.view, [], []
        for name, part in _MASKS.items():
            if (column := view.find(name)) is not None:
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

    def _check_ids(self, apart: IdColumn, summary: Summary) -> None:
        """Check that the ids of a separate label table are filled in, and are nodes."""
        refuse_blank(apart)
        count, examples = apart.view.db.sample(f"FROM ({apart.query}) ANTI JOIN node USING (id)")
        report = f"rows whose id is not a node: {count:,}, such as {examples}"
        if count and self.options.unknown_ids == "refuse":
            raise InputError(
                f"{apart.view.name} has {report}. Pass --unknown-ids drop to drop them, "
                "or --unknown-ids add to make those ids nodes."
            )
        if count:
            summary.warn(f"{apart.view.name}: dropped {report}")

    def _warn_of_unused(self, apart: IdColumn, summary: Summary) -> None:
        view = apart.view
        splits = map(view.find, [self.options.split_column or "split", *_MASKS])
        used = {apart.column, *self.columns, *splits, self.time and self.time.column}
        used |= excluded_columns(view, self.options)
        unused = [i for i, name in enumerate(view.names) if name and i not in used]
        if not unused or (self.nodes and self.nodes.view.name == view.name):
            return
        summary.warn(
            f"{view.name}: columns not used: {listed([view.names[i] for i in unused])}. Features "
            "go in the node table."
        )
