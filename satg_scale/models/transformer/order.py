"""The one global order of training rows: a pure function of the sizes, the seed and the epoch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

BUFFER_CHUNKS = 16
_BUFFER_BATCHES = 8  # A large batch has a larger buffer, so that many workers can divide its reads.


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
    count = max(BUFFER_CHUNKS, _BUFFER_BATCHES * batch // chunk_rows)
    for start in range(0, max(whole, rest > 0), count):
        held = sorted(chunks[start : start + count])
        size = len(held) * chunk_rows
        if rest and start + count >= whole:
            held, size = [*held, whole], size + rest
        yield Buffer(held, np.array_split(order(size), -(-size // batch)))


def worker_share(buffer: Buffer, chunk_rows: int, rank: int, workers: int) -> Buffer:
    """Return the chunks that one worker reads, and its rows of each batch among them.

    It has an equal run of the buffer's rows, so any number of workers have about equal slices.
    """
    size = sum(map(len, buffer.batches))
    start, stop = size * rank // workers, size * (rank + 1) // workers
    first = start // chunk_rows
    mine = [rows[(start <= rows) & (rows < stop)] - first * chunk_rows for rows in buffer.batches]
    return Buffer(buffer.chunks[first : -(-stop // chunk_rows)], mine)
