"""What a saved model knows of a later graph's nodes: their encodings and training labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from satg_scale.data.base import NONE, TRAIN, UNLABELLED
from satg_scale.engine import Budget, Demand, Put, Workspace, fill_by_slices, run_task
from satg_scale.store import Table, stored
from satg_scale.tokens.hop import load_columns
from satg_scale.tokens.own import ColumnRange


def known_nodes(workspace: Workspace, keys: Table, model: str) -> dict[str, Table]:
    """The model's rows, in this graph's order. New nodes are unlabelled, with encoding 0."""
    folder, manifest = stored(model, "known")
    with workspace.stage(
        "known", "known nodes", model=manifest.fingerprint, keys=keys.digest
    ) as stage:
        tables = {
            "new": stage.table("new", keys, bool),
            "labels": stage.table("labels", keys, np.int32),
            "split": stage.table("split", keys, np.int8),
        }
        origin = stage.table("origin", keys, np.int32)
        task = partial(_match, keys, Table.open(folder, "keys"), Table.open(folder, "labels"))
        stage.fill([origin, *tables.values()], task, per_worker=1, threads=1)
        if "encodings/zarr.json" in folder.checksums:
            saved = Table.open(folder, "encodings")
            tables["encodings"] = stage.table("encodings", keys, saved.dtype, saved.width)
            each = 6 * max(keys.chunk_rows, saved.chunk_rows) * saved.width
            demand = Demand(
                width=saved.width, itemsize=2, resident=saved.rows, nodes=keys.rows, each=each
            )
            slicing = demand.fit(stage.engine, "numba")._replace(machines=1)
            reorder = partial(_reorder, saved, origin)
            fill_by_slices(stage, "pieces", [tables["encodings"]], reorder, slicing, 1)
    return tables


def _match(
    keys: Table, known: Table, labels: Table, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    order, codes = np.argsort(ascending := known.load()), labels.load()
    ascending.sort()
    for chunk in chunks:
        wanted = keys.read(chunk)
        at = np.minimum(np.searchsorted(ascending, wanted), len(order) - 1)
        rows = np.where(ascending[at] == wanted, order[at], -1)
        found = np.where(rows < 0, UNLABELLED, codes[rows])
        yield [rows, rows < 0, found, np.where(found == UNLABELLED, NONE, TRAIN)]


def _reorder(saved: Table, origin: Table, columns: slice, put: Put, budget: Budget) -> None:
    def rows(chunks: Sequence[int], budget: Budget) -> Iterator[list[np.ndarray]]:
        block = load_columns(ColumnRange.of(saved).part(columns), budget)
        for wanted in map(origin.read, chunks):
            values = block.gather(np.maximum(wanted, 0))
            values[wanted < 0] = 0
            yield [values]

    run_task(rows, origin.chunks, put, replace(budget, backend="numba"))
