"""What a saved model knows of a later graph's nodes: their encodings and training labels."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from satg_scale.engine import Budget, Workspace
from satg_scale.graph.ids import match
from satg_scale.sources.base import NONE, TRAIN, UNLABELLED
from satg_scale.store import Table, stored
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
        if not stage.complete:
            rows = match(keys.load(), Table.open(folder, "keys").load())
            labels = np.where(rows < 0, UNLABELLED, Table.open(folder, "labels").load()[rows])
            stage.put(origin, rows)
            stage.put(tables["new"], rows < 0)
            stage.put(tables["labels"], labels)
            stage.put(tables["split"], np.where(labels == UNLABELLED, NONE, TRAIN))
        if "encodings/zarr.json" in folder.checksums:
            saved = Table.open(folder, "encodings")
            tables["encodings"] = stage.table("encodings", keys, saved.dtype, saved.width)
            stage.fill([tables["encodings"]], partial(_reorder, saved, origin))
    return tables


def _reorder(
    saved: Table, origin: Table, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    wanted = map(origin.read, chunks)
    jobs = (Take(rows, np.empty((len(rows), saved.width), saved.dtype), None) for rows in wanted)
    for job in sweep(saved, jobs, budget.memory // 2):
        job.results[job.wanted < 0] = 0
        yield [job.results]
