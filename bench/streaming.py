"""Training on a precomputed folder: streamed against in memory, and two workers against one.

../shared/isolated python -m bench.streaming STORE
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from bench.results import record
from satg_scale.cluster.connect import connect
from satg_scale.config import Resources, Settings
from satg_scale.model.transformer import Architecture
from satg_scale.report.terminal import Terminal
from satg_scale.sources.base import TRAIN
from satg_scale.store.workspace import Workspace, claim, stored
from satg_scale.tokens.dataset import Dataset
from satg_scale.tokens.family import TokenArrays
from satg_scale.training.loop import Trainer
from satg_scale.training.objective import Objective
from satg_scale.training.pack import pack
from satg_scale.training.sequences import Sequences
from satg_scale.training.split import choose_split, store_split


class InMemory:
    """Stands in for a stream: every row in one tensor, shuffled whole."""

    def __init__(self, table, stream, batch):
        self.rows, self.steps, self._batch = table.rows, stream.steps, batch
        self._tensor = torch.from_numpy(table.load())

    def batches(self, _):
        for index in torch.randperm(self.rows).split(self._batch):
            yield self._tensor.index_select(0, index), len(index)


def epochs(arguments, path, session):
    """The rows a second of alternate epochs. The first is a warm-up."""
    trainer, rates = Trainer(*arguments, session), {}
    streams = {"streamed": trainer.train}
    if session.workers == 1:
        streams["in_memory"] = InMemory(arguments[3], trainer.train, trainer.objective.batch_size)
    for epoch, name in enumerate(["streamed", *streams, *streams]):
        trainer.train, start = streams[name], time.perf_counter()
        trainer.train_epoch(epoch, lambda *_: None)
        if epoch:
            rates.setdefault(name, []).append(trainer.train.rows / (time.perf_counter() - start))
    if session.rank == 0:
        Path(path).write_text(json.dumps({name: np.mean(each) for name, each in rates.items()}))


def main(store):
    settings, dataset, terminal = Settings.of(), Dataset.open(store), Terminal()
    sequences = Sequences.of([TokenArrays.open("shells", stored(store, "shells")[0], 5)], True)
    architecture = Architecture.of(sequences.layout, len(dataset.classes), 128, settings.train)
    figures = {}
    with tempfile.TemporaryDirectory() as out, claim(out, terminal) as lease:
        for workers in (1, 2):
            with connect(Resources(workers=workers)) as cluster:
                space = Workspace(out, lease, cluster, terminal)
                split = store_split(space, dataset, choose_split(dataset, settings))
                objective = Objective.of(settings.train, split.counts[TRAIN])
                rows = pack(space, dataset, sequences, split, 0)
                job = partial(epochs, (architecture, settings.train, objective, *rows), f"{out}/r")
                cluster.train(job, f"{out}/checkpoints-{workers}")
                figures[f"workers_{workers}"] = json.loads(Path(out, "r").read_text())
    record("streaming", {"rows_per_second": figures})


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
