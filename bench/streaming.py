"""Training on a precomputed folder: streamed against in memory, and two workers against one.

python -m bench.streaming STORE

Two workers are also timed *apart*, exchanging no gradients: the most that the machine allows.
"""

import json
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch

from bench.results import record
from satg_scale.data.base import TRAIN
from satg_scale.engine import Workspace
from satg_scale.engine.choose import start_engine
from satg_scale.graph import Dataset, Examples
from satg_scale.graph.split import choose_split, store_split
from satg_scale.models.pack import pack
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.network import Architecture
from satg_scale.models.transformer.schedule import sized
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Resources, Settings
from satg_scale.store import stored
from satg_scale.store.output import claim
from satg_scale.tasks import Classification
from satg_scale.tokens import TokenArrays, TokenPart
from satg_scale.tokens.layout import Layout, TokenGroup
from satg_scale.tokens.sequences import NodeSequences


class InMemory:
    """Stands in for a stream: every row in one tensor, shuffled whole and dealt evenly."""

    def __init__(self, table, stream, batch, session):
        self.rows, self.steps, self._batch = table.rows, stream.steps, batch
        self._tensor = torch.from_numpy(table.load())
        self._mine = slice(session.rank, None, session.workers)

    def batches(self, _):
        for index in torch.randperm(self.rows).split(self._batch):
            yield self._tensor.index_select(0, index[self._mine]), len(index)


def epochs(arguments, path, session):
    """The rows a second of alternate epochs. The first is a warm-up."""
    trainer, rates = Trainer(*arguments, session), {}
    held = InMemory(arguments[3], trainer.train, trainer.settings.batch_size, session)
    streams = {"streamed": trainer.train, "in_memory": held}
    streams |= {"apart": trainer.train} if session.workers > 1 else {}
    for epoch, name in enumerate(["streamed", *streams, *streams]):
        trainer.train, start = streams[name], time.perf_counter()
        with trainer.parallel.no_sync() if name == "apart" else nullcontext():
            trainer.train_epoch(epoch, lambda *_: None)
        if epoch:
            rates.setdefault(name, []).append(trainer.train.rows / (time.perf_counter() - start))
    if session.rank == 0:
        Path(path).write_text(json.dumps({name: np.mean(each) for name, each in rates.items()}))


def main(store):
    settings, dataset, terminal = (
        Settings.of(width=64, batch_size=1024),
        Dataset.open(store),
        Terminal(),
    )
    part = TokenPart.open(stored(store, "shells")[0], dataset.keys)
    layout = Layout((TokenGroup("shells", tuple("01234"), part.mean.width, True),))
    sequences = NodeSequences((TokenArrays("shells", (part,)),), layout, Examples(dataset.keys))
    architecture = Architecture.of(sequences.layout, len(dataset.classes), settings.train)
    figures = {}
    with tempfile.TemporaryDirectory() as out, claim(out, (), terminal.say) as lease:
        for workers in (1, 2):
            with start_engine(Resources(engine="ray", workers=workers), False, terminal) as engine:
                workspace = Workspace(out, lease, engine, terminal)
                split = store_split(workspace, dataset, choose_split(dataset, settings))
                task = Classification.of(dataset.classes, split.counts[TRAIN], settings.train)
                train = sized(settings.train, int(split.counts[TRAIN].sum()))
                rows = pack(workspace, dataset, sequences, split, 0)
                job = partial(epochs, (architecture, train, task, *rows), f"{out}/r")
                engine.train(job, f"{out}/checkpoints-{workers}")
                figures[f"workers_{workers}"] = json.loads(Path(out, "r").read_text())
    record("streaming", {"rows_per_second": figures})


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
