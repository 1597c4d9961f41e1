"""Copy the training and validation rows, once, into shuffled arrays that can be streamed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.data.base import SPLITS, TRAIN, VALID
from satg_scale.engine import SCRATCH, Budget, Shuffle, Stage, Workspace
from satg_scale.engine.stage import balanced
from satg_scale.graph import Dataset, Examples, Split
from satg_scale.kernels.hashing import draws
from satg_scale.store import Checksums, Table
from satg_scale.tokens.layout import LABEL, PLACE, value_bytes
from satg_scale.tokens.sequences import Sequences

CHUNK_BYTES = 4 * 2**20
_PARTS = 8  # scattering tasks; more where that leaves each over 64 chunks of nodes


def pack(
    workspace: Workspace, dataset: Dataset, sequences: Sequences, split: Split, seed: int
) -> tuple[Table, Table]:
    recipe = [sequences.digest, split.codes.digest, dataset.targets.digest, seed, CHUNK_BYTES]
    with workspace.stage("scratch/rows", "training rows", recipe=recipe) as stage:
        stage.steps = 3
        sizes, row_bytes = split.counts.sum(axis=1).tolist(), sequences.layout.row_bytes
        if values := dataset.values:
            row_bytes += value_bytes(values.width * values.dtype.itemsize)
        fitting = max(min(CHUNK_BYTES // row_bytes, sizes[TRAIN] + sizes[VALID]), 1)
        train, valid = (
            stage.array(SPLITS[code], sizes[code], fitting, np.uint8, row_bytes)
            for code in (TRAIN, VALID)
        )
        if stage.lacks(train) or stage.lacks(valid):
            shuffle = Shuffle(stage.folder, f"{SCRATCH}spills")
            places = stage.table(f"{SCRATCH}places", sequences.examples.like, np.int32)
            stage.put(places, _places(sequences.examples, split, seed, len(train.chunks) * fitting))
            _scatter_all(stage, _Scatter(sequences, dataset.targets, places, shuffle, fitting))
            stage.fill([train], partial(_gather, shuffle, row_bytes, 0))
            if valid.rows:
                stage.fill([valid], partial(_gather, shuffle, row_bytes, len(train.chunks)))
    return train, valid


def _places(examples: Examples, split: Split, seed: int, valid_start: int) -> np.ndarray:
    """Each example's row in the training array, or after it in the validation array, or -1."""
    codes = np.concatenate([examples.take(split.codes, c) for c in examples.like.chunks])
    places = np.full(len(codes), -1, np.int32)
    for code, start in ((TRAIN, 0), (VALID, valid_start)):
        nodes = np.flatnonzero(codes == code)
        keys = examples.nodes.take(examples.listed.take(nodes) if examples.listed else nodes)
        places[nodes[np.argsort(draws(keys, "order", seed))]] = start + np.arange(len(nodes))
    return places


@dataclass(frozen=True)
class _Scatter:
    sequences: Sequences
    labels: Table
    places: Table
    shuffle: Shuffle
    chunk_rows: int

    def run(self, chunks: list[int], budget: Budget) -> Checksums:
        pieces = (piece for chunk in chunks for piece in self._pieces(chunk))
        written = self.shuffle.scatter(chunks[0], pieces, budget.memory // 4)
        return written | self.shuffle.folder.write(f"{SCRATCH}spilt-{chunks[0]}", b"")

    def _pieces(self, chunk: int) -> Iterator[tuple[int, np.ndarray]]:
        """A chunk's training and validation rows, by the packed chunk that they go to."""
        places = self.places.read(chunk)
        wanted = np.argsort(places)[np.count_nonzero(places < 0) :]
        if len(wanted):
            rows = self.sequences.read(chunk, wanted)
            labels = self.sequences.examples.take(self.labels, chunk)[wanted]
            if labels.ndim == 1:
                _column(rows, LABEL)[:] = labels
            else:
                size = (labels := labels.view(np.uint8)).shape[1]
                rows = np.hstack([rows, np.pad(labels, [(0, 0), (0, value_bytes(size) - size)])])
            _column(rows, PLACE)[:] = places[wanted]
            buckets, starts = np.unique(places[wanted] // self.chunk_rows, return_index=True)
            yield from zip(buckets.tolist(), np.split(rows, starts[1:]), strict=True)


def _scatter_all(stage: Stage, scatter: _Scatter) -> None:
    """The parts follow from the data alone, so that a rerun finds the finished ones."""
    chunks = scatter.places.chunks
    parts = balanced(chunks, [1] * len(chunks), max(_PARTS, len(chunks) // 64))
    stage.engine.run(
        [
            stage.shard(partial(scatter.run, part, stage.engine.budget), 1 / len(parts))
            for part in parts
            if not stage.has(f"{SCRATCH}spilt-{part[0]}")
        ]
    )


def _gather(
    shuffle: Shuffle, row_bytes: int, first_bucket: int, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    for records in shuffle.gather(first_bucket + chunk for chunk in chunks):
        rows = records.reshape(-1, row_bytes)
        yield [rows[np.argsort(_column(rows, PLACE))]]


def _column(rows: np.ndarray, where: slice) -> np.ndarray:
    return rows[:, where].view(np.int32)[:, 0]
