"""The one global order of training rows: a pure function of the sizes, the seed and the epoch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

BUFFER_CHUNKS = 16


class Buffer(NamedTuple):
    chunks: list[int]
    batches: list[np.ndarray]  # They index the rows of those chunks, laid end to end.


def epoch_order(
    rows: int, chunk_rows: int, batch: int, shuffle: tuple[int, int] | None
) -> Iterator[Buffer]:
    """Yield an epoch's buffers, shuffled by a seed and the epoch's number.

    The short chunk joins the last buffer. So the number of steps never varies, and no batch is
    left with only a few rows.
    """
    random = np.random.default_rng(shuffle or 0)
    order = random.permutation if shuffle else np.arange
    whole, rest = divmod(rows, chunk_rows)
    chunks = order(whole).tolist()
    for start in range(0, max(whole, rest > 0), BUFFER_CHUNKS):
        held = sorted(chunks[start : start + BUFFER_CHUNKS])
        size = len(held) * chunk_rows
        if rest and start + BUFFER_CHUNKS >= whole:
            held, size = [*held, whole], size + rest
        yield Buffer(held, np.array_split(order(size), -(-size // batch)))


def worker_share(buffer: Buffer, chunk_rows: int, rank: int, workers: int) -> Buffer:
    """Return the chunks that one worker reads, and its rows of each batch among them."""
    lanes = min(workers, len(buffer.chunks))
    lane, sharers = rank % lanes, len(range(rank % lanes, workers, lanes))

    def mine(batch: np.ndarray) -> np.ndarray:
        place, within = np.divmod(batch, chunk_rows)
        in_lane = (place // lanes * chunk_rows + within)[place % lanes == lane]
        return in_lane[rank // lanes :: sharers]

    return Buffer(buffer.chunks[lane::lanes], list(map(mine, buffer.batches)))
