"""What a saved model holds of an inference graph's nodes: their encodings and training labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.data.base import NONE, TRAIN, UNLABELLED
from satg_scale.engine import (
    Budget,
    ChunkWriter,
    MemoryModel,
    Stage,
    Workspace,
    fill_by_slices,
    run_chunks,
)
from satg_scale.pipeline.model import Model
from satg_scale.store import Table, open_stage
from satg_scale.tokens.columns import ColumnRange


@dataclass(frozen=True)
class SavedNodes:
    """Each table has the inference graph's rows. A new node is unlabelled, with encoding 0."""

    model_rows: Table  # It gives each node's row in the model's tables, or -1.
    new: Table
    labels: Table
    split: Table
    encodings: Table | None = None

    @classmethod
    def match(cls, workspace: Workspace, keys: Table, model: Model, all_new: bool) -> "SavedNodes":
        """Find each node in the model by its id, unless they are said to be `all_new`."""
        fingerprint = open_stage(model.url, "known")[1].fingerprint
        recipe = {"model": fingerprint, "keys": keys.digest, "all_new": all_new}
        with workspace.stage("known", "known nodes", **recipe) as stage:
            tables = [
                stage.table("model-rows", keys, np.int32),
                stage.table("new", keys, bool),
                stage.table("labels", keys, np.int32),
                stage.table("split", keys, np.int8),
            ]
            model_keys = Table.open(model.tables, "keys")
            task = partial(_match, keys, model_keys, model.table("labels"), all_new)
            stage.fill(tables, task, per_worker=1, threads=1)
            if encodings := model.table("encodings"):
                tables.append(_reorder_encodings(stage, encodings, tables[0]))
        return cls(*tables)


def _match(
    keys: Table,
    model_keys: Table,
    labels: Table | None,
    all_new: bool,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    ascending = model_keys.load()
    order = np.argsort(ascending)
    ascending.sort()
    codes = labels.load() if labels else np.broadcast_to(UNLABELLED, len(order))
    for wanted in map(keys.read, chunks):
        places = np.minimum(np.searchsorted(ascending, wanted), len(order) - 1)
        rows = np.where((ascending[places] == wanted) & (not all_new), order[places], -1)
        found = np.where(rows < 0, UNLABELLED, codes[rows])
        yield [rows, rows < 0, found, np.where(found == UNLABELLED, NONE, TRAIN)]


def _reorder_encodings(stage: Stage, saved: Table, model_rows: Table) -> Table:
    encodings = stage.table("encodings", model_rows, saved.dtype, saved.width)
    demand = MemoryModel(
        width=saved.width,
        itemsize=2,
        resident=saved.rows,
        nodes=model_rows.rows,
        per_thread=6 * max(model_rows.chunk_rows, saved.chunk_rows) * saved.width,
    )
    slicing = demand.fit(stage.engine, pools=False)._replace(machines=1)
    fill_by_slices(stage, "pieces", [encodings], partial(_gather, saved, model_rows), slicing, 1)
    return encodings


def _gather(
    saved: Table, model_rows: Table, columns: slice, put: ChunkWriter, budget: Budget
) -> None:
    def gather(chunks: Sequence[int], budget: Budget) -> Iterator[list[np.ndarray]]:
        block = ColumnRange.of(saved).select(columns).load(budget)
        for rows in map(model_rows.read, chunks):
            values = block.gather(np.maximum(rows, 0))
            values[rows < 0] = 0
            yield [values]

    run_chunks(gather, model_rows.chunks, put, budget)
