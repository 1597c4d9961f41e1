"""The one global order of training rows: a pure function of the sizes, the seed and the epoch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

BUFFER_CHUNKS = 4


class Buffer(NamedTuple):
    chunks: list[int]
    batches: list[np.ndarray]  # rows of those chunks, laid end to end


def epoch_order(
    rows: int, chunk_rows: int, batch: int, shuffle: tuple[int, int] | None
) -> Iterator[Buffer]:
    """`shuffle` is a seed and an epoch. The short chunk stays last, so steps never vary."""
    random = np.random.default_rng(shuffle or 0)
    order = random.permutation if shuffle else np.arange
    whole, rest = divmod(rows, chunk_rows)
    chunks = order(whole).tolist() + [whole] * (rest > 0)
    for start in range(0, len(chunks), BUFFER_CHUNKS):
        size = min(rows - start * chunk_rows, BUFFER_CHUNKS * chunk_rows)
        batches = np.array_split(order(size), -(-size // batch))
        yield Buffer(sorted(chunks[start : start + BUFFER_CHUNKS]), batches)
