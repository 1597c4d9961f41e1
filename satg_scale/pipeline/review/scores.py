"""Predictions as satg wrote them, read back a batch at a time."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from satg_scale.data.readers.tables.frames import as_table
from satg_scale.errors import InputError
from satg_scale.kernels.hashing import draws
from satg_scale.pipeline.model import Model, open_model
from satg_scale.store import files, read_index
from satg_scale.store.ownership import DRIFT_RECORD, INDEX, PREDICTIONS, model_folders
from satg_scale.store.parquet import each_row_group
from satg_scale.tasks import LabelTask
from satg_scale.tasks.metrics import Outcomes

_TEXT_COLUMNS = ("id", "source", "target", "prediction")  # In a CSV file, 007 is not 7.


@dataclass(frozen=True)
class WrittenScores:
    name: str
    table: pa.Table | None = None  # Otherwise `name` is their URL.
    model: Model | None = None  # A run's own predictions come with it.

    @classmethod
    def open(cls, given: Any) -> "WrittenScores":
        """Take a file of predictions, a folder that has one, or a frame."""
        if not isinstance(given, str | os.PathLike):
            return cls("the predictions", _with_parsed_times(as_table(given)))
        url = files.absolute(given)
        folder = url.removesuffix(f"/{PREDICTIONS}")
        if not files.is_file(folder) and files.exists(f"{folder}/{INDEX}"):
            if not (run := read_index(folder).get("run")):
                raise InputError(
                    f"{folder} holds no finished run. Run satg run or train to its end."
                )
            return cls(
                f"{folder}/{PREDICTIONS}", model=open_model(f"{folder}/{model_folders(run)[0]}")
            )
        if not files.exists(url):
            raise InputError(f"{url} does not exist. Give the --out of satg predict, or a run.")
        is_folder = not files.is_file(url) and files.exists(f"{url}/{PREDICTIONS}")
        return cls(f"{url}/{PREDICTIONS}" if is_folder else url)

    def batches(self) -> Iterator[pa.Table]:
        try:
            if self.table is not None:
                yield self.table
            elif self.name.lower().endswith(".csv"):
                yield from _csv_batches(self.name)
            else:
                yield from each_row_group(self.name)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.name} cannot be read as predictions ({error}).") from None

    @cached_property
    def first(self) -> pa.Table:
        first = next(self.batches(), None)
        names = set(first.column_names) if first else set()
        needed = [{"source", "target", "score", "rank"}, {"id", "cluster"}, {"id", "prediction"}]
        if not first or not any(columns <= names for columns in needed):
            raise InputError(f"{self.name} does not hold predictions as satg writes them.")
        return first

    @cached_property
    def task(self) -> str:
        """Several labels are a list, or in a CSV file have probabilities that do not add up."""
        if self.model:
            return self.model.head.task.label_format
        names = self.first.column_names
        if "prediction" not in names:
            return "cluster" if "id" in names else "link"
        if "lower" in names and "upper" in names:
            return "regress"
        totals = probabilities(self.first, self.classes).sum(axis=1)
        is_list = pa.types.is_list(self.first["prediction"].type)
        return "multilabel" if is_list or np.any(abs(totals - 1) > 1e-3) else "classify"

    @cached_property
    def classes(self) -> list[Any]:
        if self.model:
            return self.model.recipe.classes
        names = [name[2:] for name in self.first.column_names if name.startswith("p_")]
        kind = self.first["prediction"].type
        if not (names or "lower" in self.first.column_names):
            raise InputError(f"{self.name} has no probabilities, as satg writes them.")
        return (
            pa.array(names, pa.string()).cast(getattr(kind, "value_type", kind)).to_pylist()
            if names
            else []
        )

    @property
    def positive_class(self) -> str | None:
        """The model's, if the record of drift is still beside the scores."""
        url = self.name + DRIFT_RECORD
        if self.table is not None or not files.is_file(url):
            return None
        name = json.loads(files.read(url)).get("positive_class")
        return str(name) if name in self.classes else None

    @property
    def clock(self) -> str | None:
        if "time" not in self.first.column_names:
            return None
        kind = self.first["time"].type
        if not pa.types.is_temporal(kind):
            return "number"
        return "zoned" if getattr(kind, "tz", None) else "date"


def probabilities(batch: pa.Table, classes: list[Any]) -> np.ndarray:
    return np.column_stack([batch[f"p_{name}"].to_numpy() for name in classes]).astype(np.float32)


def times_in(batch: pa.Table) -> np.ndarray:
    column = batch["time"]
    if pa.types.is_temporal(column.type):
        zone = getattr(column.type, "tz", None)
        column = column.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return column.to_numpy().astype(np.float64)


def at_times(keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a hash of each node's key together with a time."""
    return keys ^ draws((times + 0.0).view(np.uint64), "time")


def outcomes_of(task: LabelTask, batch: pa.Table, targets: np.ndarray) -> Outcomes:
    """Take the decisions as they were written, whatever thresholds made them."""
    called = batch["prediction"].combine_chunks()
    if task.label_format == "regress":
        values = np.column_stack(
            [batch[name].cast(pa.float64()) for name in ("prediction", "lower", "upper")]
        )
        scale: Any = getattr(task, "scale", None)
        outcomes = task.evaluate(scale.scaled(values).astype(np.float32), targets)
        return outcomes._replace(predicted=values[:, 0], score=values[:, 1:])
    outcomes = task.evaluate(probabilities(batch, task.classes), targets)
    names = pa.array(
        [str(name).lower() if isinstance(name, bool) else str(name) for name in task.classes]
    )
    if task.label_format == "classify":
        return outcomes._replace(predicted=_places(called, names).to_numpy().astype(np.int16))
    lists = called if pa.types.is_list(called.type) else pc.split_pattern(called.fill_null(""), "|")
    places, predicted = _places(lists.flatten(), names), np.zeros(targets.shape, bool)
    rows = pc.list_parent_indices(lists).filter(places.is_valid())
    predicted[rows.to_numpy(), places.drop_null().to_numpy()] = True
    return outcomes._replace(predicted=predicted)


def _with_parsed_times(table: pa.Table) -> pa.Table:
    """pandas reads the times of a CSV file as text."""
    if "time" not in table.column_names or table["time"].type not in (
        pa.string(),
        pa.large_string(),
    ):
        return table
    is_zoned = len(table) and str(table["time"][0]).endswith("Z")
    try:
        times = table["time"].cast(pa.timestamp("us", "UTC" if is_zoned else None))
    except pa.ArrowInvalid as error:
        raise InputError(f"The predictions' times are not as satg writes them ({error}).") from None
    return table.set_column(table.column_names.index("time"), "time", times)


def _places(cells: pa.Array, names: pa.Array) -> pa.Array:
    """Arrow writes true where Python writes True."""
    text = cells.cast(pa.string())
    return pc.coalesce(pc.index_in(text, names), pc.index_in(text, pc.utf8_lower(names)))


def _csv_batches(url: str) -> Iterator[pa.Table]:
    """Take off the apostrophes that keep a spreadsheet from running a cell."""
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(_TEXT_COLUMNS, pa.string()))
    with files.reading(url) as file:
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=2**24)
        for batch in pyarrow.csv.open_csv(file, reading, parsing, types):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name in columns.keys() & _TEXT_COLUMNS:
                columns[name] = pc.replace_substring_regex(columns[name], r"^'([=+\-@\t\r])", r"\1")
            yield pa.table(columns)
