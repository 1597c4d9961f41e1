"""Finding the label, time and split columns of the labelled type, and reading them as the task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from satg_scale.data.base import UNLABELLED, Labels
from satg_scale.data.tables.duck import shown
from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.label_values import is_listed, read_flags, read_numbers, read_tags
from satg_scale.data.tables.labels import is_category, read_classes
from satg_scale.data.tables.names import by_position, folded, listed, places, position
from satg_scale.data.tables.splits import MASKS, follows_masks, mask_words, read_splits
from satg_scale.data.tables.summary import Summary
from satg_scale.data.tables.times import TimeColumn, looks_dated
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_WORDS = {"classify": "classes", "regress": "numbers", "multilabel": "sets of labels"}


@dataclass(frozen=True)
class _TimedIds(IdColumn):
    """Where labels have times, a case is an id at a time."""

    time: TimeColumn
    cases = "moment"

    @property
    def key(self) -> str:
        time = self.time.sql
        written = (
            f"({time})" if self.time.clock == "number" else f"make_timestamp(({time})::BIGINT)"
        )
        return f"({super().key} || ' at ' || {written}::VARCHAR)"


def reserved_columns(names: Sequence[str], options: TableOptions, apart: bool) -> set[int]:
    """The node columns that are never features. The labels may be in a table `apart`."""
    found, label = places(names), options.label_column or "label"
    wanted = [label] if folded(label) in found else label.split(",")
    wanted += [options.split_column or "split"]
    wanted += [options.label_time_column] if options.label_time_column and not apart else []
    if apart:  # a position means a column of that table
        wanted = [name for name in wanted if position(name) is None]
    if "train_mask" in found:
        wanted += MASKS
    return {found[folded(name)] for name in wanted if folded(name) in found}


@dataclass(frozen=True)
class Labelling:
    nodes: IdColumn | None
    apart: IdColumn | None  # a table of labels
    options: TableOptions

    @property
    def holders(self) -> list[IdColumn]:
        return [ids for ids in (self.apart, self.nodes) if ids]

    @cached_property
    def columns(self) -> list[int]:
        """Of the labels, in the first holder: one, several or none."""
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

    def read(self, count: int, task: str, split_apart: bool, summary: Summary) -> Labels:
        """For the `count` nodes of the table `node`. With `split_apart`, a split file is given."""
        if not self.columns:
            if task not in ("link", "cluster"):
                summary.note("No labels: name their column with --label-column")
            labels = Labels(np.full(count, UNLABELLED, np.int32), [])
            return replace(labels, splits=self._splits(split_apart, summary))
        ids = self.holders[0]
        if self.time:
            ids, cases = self._cases(ids, self.time)
        labels = self._as_task(ids, task, summary)
        summary.note(
            f"Labels come from {listed([ids.view.names[i] for i in self.columns])} in "
            f"{ids.view.name}, as {_WORDS[labels.task]} (--task {labels.task})"
        )
        if self.apart:
            self._warn_of_unused(self.apart, summary)
        if not self.time:
            return replace(labels, splits=self._splits(split_apart, summary))
        if self.options.split_column:
            raise InputError("Labels that have times are split by time: leave out --split-column.")
        return replace(labels, nodes=cases["node"], times=cases["time"])

    def _cases(self, ids: IdColumn, time: TimeColumn) -> tuple[IdColumn, dict[str, np.ndarray]]:
        timed, db = _TimedIds(ids.view, ids.column, time), ids.view.db
        given = f"SELECT DISTINCT {ids.key} AS id, {timed.key} AS key, {time.sql} AS time"
        db.run(
            "CREATE TABLE moment AS SELECT key AS id, node.row AS node, time, (row_number() OVER "
            f"(ORDER BY node.row, time) - 1)::INTEGER AS row FROM ({given} FROM {ids.view.sql}) "
            "JOIN node USING (id) WHERE time IS NOT NULL"
        )
        if not db.count("moment"):
            raise InputError(f"{ids.view.name} has no row with a node's id and a time.")
        cases = db.connection.sql("SELECT node, time FROM moment ORDER BY row").fetchnumpy()
        return timed, {name: np.asarray(values) for name, values in cases.items()}

    def _as_task(self, ids: IdColumn, task: str, summary: Summary) -> Labels:
        options, (column, *more) = self.options, self.columns
        if more and task in ("classify", "regress"):
            raise InputError(f"--task {task} takes one label column. For several, use multilabel.")
        if more:
            return read_flags(ids, self.columns, options)
        stated = task in ("classify", "link") or is_category(options)
        if task == "multilabel" or (task != "regress" and not stated and is_listed(ids, column)):
            return read_tags(ids, column, options)
        classes = None if task == "regress" else read_classes(ids, column, options, stated, summary)
        return classes or read_numbers(ids, column, options)

    def _splits(self, apart: bool, summary: Summary) -> np.ndarray | None:
        options, holders, splits = self.options, self.holders, None
        name = options.split_column or "split"
        with_split = [ids for ids in holders if ids.view.find(name) is not None]
        masked = next((ids for ids in holders if ids.view.find("train_mask") is not None), None)
        if options.split_column and (with_split or not apart):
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
        return splits

    def _warn_of_unused(self, apart: IdColumn, summary: Summary) -> None:
        view = apart.view
        splits = map(view.find, [self.options.split_column or "split", *MASKS])
        used = {apart.column, *self.columns, *splits, self.time and self.time.column}
        unused = [name for i, name in enumerate(view.names) if name and i not in used]
        if unused and not (self.nodes and self.nodes.view.name == view.name):
            dated = [name for name in unused if looks_dated(view, view.require(name, ""))]
            hint = (
                f" If {shown(dated[0])} is each label's time, pass --label-time-column."
                if dated
                else ""
            )
            summary.warn(
                f"{view.name}: columns not used: {listed(unused)}. Features go in the node "
                f"table.{hint}"
            )
