"""Copying the training and validation rows, once, into shuffled arrays that can be streamed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from satg_scale.data.base import SPLITS, TRAIN, VALID
from satg_scale.engine import SCRATCH, Budget, Shuffle, Stage, Workspace
from satg_scale.engine.stage import balanced_runs
from satg_scale.graph import Examples, Split
from satg_scale.graph.reach import Reach, resample
from satg_scale.kernels.hashing import draws
from satg_scale.store import Checksums, Table, files
from satg_scale.tokens.layout import LABEL, POSITION, aligned
from satg_scale.tokens.sequences import NodeSequences
from satg_scale.tokens.unreached import Unreached

CHUNK_BYTES = 4 * 2**20
_FEWEST_TASKS, _MOST_CHUNKS_PER_TASK = 8, 64


def packed_array(stage: Stage, name: str, rows: int, row_bytes: int) -> Table:
    """Declare an array of rows of bytes, in chunks of a size that suits streaming."""
    return stage.array(name, rows, _chunk_rows(rows, row_bytes), np.uint8, row_bytes)


def pack_split(
    workspace: Workspace,
    sequences: NodeSequences,
    split: Split,
    seed: int,
    reach: Reach | None,
    stand_ins: bool,
    tag: str,
) -> tuple[Table, Table]:
    """Return the training rows and the validation rows, each with its target.

    Where the `reach` shows that the validation nodes differ from the scored ones, their rows are
    resampled to match. So every choice that a head makes on them is for the scored nodes. With
    `stand_ins`, some are blanked to match the scored nodes that no label reaches.
    """
    dataset, row_bytes = sequences.dataset, sequences.layout.row_bytes
    if dataset.values:
        row_bytes += aligned(dataset.values.width * dataset.values.dtype.itemsize)
    sizes = split.counts.sum(axis=1).tolist()
    chunk_rows = _chunk_rows(sizes[TRAIN] + sizes[VALID], row_bytes)
    recipe = [sequences.digest, split.codes.digest, dataset.targets.digest, seed, CHUNK_BYTES]
    resampling = _Resampling.of(sequences, split, seed, reach, chunk_rows)
    if resampling and not stand_ins:
        resampling = replace(resampling, blanked_share=0.0)
    recipe.append(resampling and resampling.digest)
    with workspace.stage(f"scratch/rows{tag}", "training rows", recipe=recipe) as stage:
        stage.steps = 3
        train, valid = (
            stage.array(SPLITS[code], sizes[code], chunk_rows, np.uint8, row_bytes)
            for code in (TRAIN, VALID)
        )
        if stage.missing_chunks(train) or stage.missing_chunks(valid):
            shuffle = Shuffle(stage.folder, f"{SCRATCH}spills")
            positions = stage.table(f"{SCRATCH}positions", sequences.examples.like, np.int32)
            valid_start = len(train.chunks) * chunk_rows
            stage.put(positions, _positions(sequences.examples, split, seed, valid_start))
            _Scatter(sequences, positions, shuffle, chunk_rows).run(stage)
            stage.fill([train], partial(_gather, shuffle, row_bytes, 0, None))
            if valid.rows:
                gather = partial(_gather, shuffle, row_bytes, len(train.chunks), resampling)
                stage.fill([valid], gather)
    return train, valid


def packed_order(keys: np.ndarray, seed: int) -> np.ndarray:
    return np.argsort(draws(keys, "order", seed))


def _chunk_rows(rows: int, row_bytes: int) -> int:
    return max(min(CHUNK_BYTES // row_bytes, rows), 1)


def _positions(examples: Examples, split: Split, seed: int, valid_start: int) -> np.ndarray:
    """Return each example's row in the training array, or after it in validation's, or -1."""
    codes = np.concatenate([examples.take(split.codes, chunk) for chunk in examples.like.chunks])
    positions = np.full(len(codes), -1, np.int32)
    for code, start in ((TRAIN, 0), (VALID, valid_start)):
        chosen = np.flatnonzero(codes == code)
        keys = examples.nodes.take(examples.listed.take(chosen) if examples.listed else chosen)
        positions[chosen[packed_order(keys, seed)]] = start + np.arange(len(chosen))
    return positions


@dataclass(frozen=True)
class _Resampling:
    """Redraws each chunk of validation rows by their weights. A chunk is a random sample."""

    weights: np.ndarray  # They are in the packed order.
    chunk_rows: int
    unreached: Unreached | None
    blanked_share: float  # So many rows stand in for the scored nodes that no label reaches.

    @classmethod
    def of(
        cls, sequences: NodeSequences, split: Split, seed: int, reach: Reach | None, chunk_rows: int
    ) -> "_Resampling | None":
        if reach is None or reach.weights is None:
            return None
        keys = sequences.dataset.keys
        valid = [keys.read(chunk)[split.codes.read(chunk) == VALID] for chunk in keys.chunks]
        weights = reach.weights[packed_order(np.concatenate(valid), seed)]
        return cls(weights, chunk_rows, sequences.unreached, reach.unmatched_share)

    @property
    def digest(self) -> list[object]:
        return [files.checksum(self.weights.data), self.blanked_share]

    def apply(self, rows: np.ndarray, chunk: int) -> np.ndarray:
        random, start = np.random.default_rng(chunk), chunk * self.chunk_rows
        drawn = resample(self.weights[start : start + len(rows)], len(rows))
        rows = rows[random.permutation(drawn)]
        if self.unreached:
            self.unreached.blank(rows, random.random(len(rows)) < self.blanked_share)
        return rows


@dataclass(frozen=True)
class _Scatter:
    """Sends each row to the bucket of the packed chunk that it belongs in."""

    sequences: NodeSequences
    positions: Table
    shuffle: Shuffle
    chunk_rows: int

    def run(self, stage: Stage) -> None:
        """The tasks follow from the data alone, so that a rerun finds the finished ones."""
        chunks = self.positions.chunks
        count = max(_FEWEST_TASKS, len(chunks) // _MOST_CHUNKS_PER_TASK)
        parts = balanced_runs(chunks, [1] * len(chunks), count)
        shards = [
            stage.shard(partial(self._scatter, part, stage.engine.budget), 1 / len(parts))
            for part in parts
            if not stage.has(f"{SCRATCH}scattered-{part[0]}")
        ]
        stage.engine.run(shards)

    def _scatter(self, chunks: list[int], budget: Budget) -> Checksums:
        pieces = (piece for chunk in chunks for piece in self._by_bucket(chunk))
        written = self.shuffle.scatter(chunks[0], pieces, budget.memory // 4)
        return written | self.shuffle.folder.write(f"{SCRATCH}scattered-{chunks[0]}", b"")

    def _by_bucket(self, chunk: int) -> Iterator[tuple[int, np.ndarray]]:
        positions = self.positions.read(chunk)
        wanted = np.argsort(positions)[np.count_nonzero(positions < 0) :]
        if not len(wanted):
            return
        rows = self.sequences.read(chunk, wanted)
        targets = self.sequences.examples.take(self.sequences.dataset.targets, chunk)[wanted]
        if targets.ndim == 1:
            _int32_column(rows, LABEL)[:] = targets
        else:
            raw = targets.view(np.uint8)
            rows = np.hstack(
                [rows, np.pad(raw, [(0, 0), (0, aligned(raw.shape[1]) - raw.shape[1])])]
            )
        _int32_column(rows, POSITION)[:] = positions[wanted]
        buckets, starts = np.unique(positions[wanted] // self.chunk_rows, return_index=True)
        yield from zip(buckets.tolist(), np.split(rows, starts[1:]), strict=True)


def _gather(
    shuffle: Shuffle,
    row_bytes: int,
    first_bucket: int,
    resampling: _Resampling | None,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    buckets = shuffle.gather(first_bucket + chunk for chunk in chunks)
    for chunk, records in zip(chunks, buckets, strict=True):
        rows = records.reshape(-1, row_bytes)
        rows = rows[np.argsort(_int32_column(rows, POSITION))]
        yield [resampling.apply(rows, chunk) if resampling else rows]


def _int32_column(rows: np.ndarray, where: slice) -> np.ndarray:
    return rows[:, where].view(np.int32)[:, 0]
