"""What a saved model knows of a later graph's nodes: their encodings and training labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from satg_scale.engine import Budget, Workspace
from satg_scale.sources.base import NONE, TRAIN, UNLABELLED
from satg_scale.store import Table, stored
from satg_scale.tokens.own import ColumnRange
from satg_scale.tokens.sweep import Take, sweep


def known_nodes(space: Workspace, keys: Table, model: str) -> dict[str, Table]:
    """The model's rows, in this graph's order. New nodes are unlabelled, with encoding 0."""
    folder, manifest = stored(model, "known")
    with space.stage("known", "known nodes", model=manifest.fingerprint, keys=keys.digest) as stage:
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
            stage.fill(
                [tables["encodings"]], partial(_reorder, saved, origin), per_worker=1, threads=1
            )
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


def _reorder(
    saved: Table, origin: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    wanted = map(origin.read, chunks)
    jobs = (Take(rows, np.empty((len(rows), saved.width), saved.dtype), None) for rows in wanted)
    for job in sweep(
        ColumnRange.of(saved), jobs, replace(budget, backend="numba"), budget.memory * 3 // 4
    ):
        job.results[job.wanted < 0] = 0
        yield [job.results]
