"""Self-training: nodes of which one model is confident train the next, with its predictions."""

from dataclasses import replace
from functools import partial

import numpy as np

from satg_scale.data.base import NONE, TRAIN, UNLABELLED, VALID
from satg_scale.engine import Workspace
from satg_scale.graph import Split
from satg_scale.graph.split import count_split
from satg_scale.kernels.hashing import draws
from satg_scale.models import Head, PredictOptions
from satg_scale.settings import TrainSettings
from satg_scale.store import Table
from satg_scale.tokens.sequences import NodeSequences

_CONFIDENT = 0.8  # This is a calibrated probability.
_PER_LABEL, _AT_LEAST = 6, 4_000  # So many nodes are candidates, which bounds the time.


def with_confident_nodes(
    workspace: Workspace,
    teacher: Head,
    sequences: NodeSequences,
    split: Split,
    settings: TrainSettings,
    tag: str,
) -> tuple[Table, Split]:
    """Return the labels and the split once confident nodes train too. No token sees those."""
    dataset, counts = sequences.dataset, split.counts.sum(axis=1).tolist()
    others = sequences.examples.like.rows - counts[TRAIN] - counts[VALID]
    share = max(_PER_LABEL * counts[TRAIN], _AT_LEAST) / max(others, 1)
    recipe: list[object] = [
        sequences.digest,
        teacher.digest,
        split.codes.digest,
        dataset.labels.digest,
    ]
    recipe += [settings.seed, settings.precision]
    with workspace.stage(f"scratch/confident{tag}", "confident nodes", recipe=recipe) as stage:
        codes = stage.table("codes", dataset.labels, np.int8)
        labels = stage.table("labels", dataset.labels, np.int32)
        options = PredictOptions(precision=settings.precision)
        label = partial(_label, teacher, sequences, split.codes, share, settings.seed, options)
        stage.fill_each([codes, labels], label)
    counted = count_split(replace(dataset, labels=labels), codes.load())
    return labels, replace(split, codes=codes, counts=counted)


def _label(
    teacher: Head,
    sequences: NodeSequences,
    split: Table,
    share: float,
    seed: int,
    options: PredictOptions,
    chunk: int,
) -> list[np.ndarray]:
    dataset, codes = sequences.dataset, split.read(chunk)
    known, nodes = np.isin(codes, (TRAIN, VALID)), np.r_[split.span(chunk)]
    codes = np.where(known, codes, NONE)
    labels = np.where(known, dataset.labels.read(chunk), UNLABELLED)
    drawn = draws(dataset.keys.read(chunk), "confident", seed) / 2.0**64 <= share
    if len(tried := np.flatnonzero(drawn & ~known & (sequences.examples.find(nodes) >= 0))):
        rows = sequences.take(nodes[tried], teacher.ignored)
        chances = teacher.task.scores(teacher.predict(rows, options).outputs)
        confident = chances.max(axis=1) >= _CONFIDENT
        codes[tried[confident]], labels[tried[confident]] = TRAIN, chances.argmax(axis=1)[confident]
    return [codes, labels]
