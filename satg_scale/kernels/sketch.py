"""The k-partition min-hash that samples shells too large to list.

Each node is hashed to one slot, and to a rank in [0, 1). Its *place* is its position in that slot,
in order of rank. A node's *ball* is everything within k hops of it, and its sketch holds the lowest
place in the ball for each slot. So one hop is an element-wise minimum over neighbours, and the
slots that change at hop k are a uniform sample of shell k.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR

_NO_SAMPLE = np.iinfo(np.int32).max


class HashPartition(NamedTuple):
    """The nodes in order of slot and rank. Place p of slot j is at position starts[j] + p."""

    starts: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray


def place_dtype(nodes: int, slots: int) -> type[np.unsignedinteger]:
    """Choose 16 bits where the fullest slot fits with a margin of 20 standard deviations."""
    return np.uint16 if nodes <= 60_000 * slots else np.uint32


def hash_partition(
    hashes: np.ndarray, slots: int, included: np.ndarray | None = None
) -> HashPartition:
    """Partition the nodes into slots by hash. Those not `included` follow the last slot."""
    keys = (hashes >> np.uint64(32)) % np.uint64(slots)
    if included is not None:
        keys[~included] = slots
    # The slot goes in the high half of a sort key, and the rank in the low half.
    keys <<= np.uint64(32)
    keys |= hashes.astype(np.uint32)
    rows = np.argsort(keys, kind="stable").astype(np.int32)
    keys = keys[rows]
    starts = np.searchsorted(keys, np.arange(slots + 1, dtype=np.uint64) << np.uint64(32))
    ranks = (keys.astype(np.uint32) + np.float32(0.5)) * np.float32(2.0**-32)
    return HashPartition(starts, rows, ranks)


def initial_sketches(positions: np.ndarray, starts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the sketches of hop 0, which hold only a node's own place, for these positions.

    `starts` are those of the slots wanted, and of the one after them.
    """
    slots = len(starts) - 1
    sketches = np.full((len(positions), slots), np.iinfo(dtype).max, dtype)
    inside = np.flatnonzero((positions >= starts[0]) & (positions < starts[-1]))
    slot = np.searchsorted(starts, positions[inside], side="right") - 1
    sketches[inside, slot] = positions[inside] - starts[slot]
    return sketches


def sample_shells(
    before: np.ndarray, after: np.ndarray, partition: HashPartition
) -> tuple[CSR, np.ndarray]:
    """Return each shell's sample and estimated size, from the sketches of two successive hops."""
    samples, changed, rank_sums = _changes(before, after, *partition, np.iinfo(after.dtype).max)
    samples.sort(axis=1)
    sizes = np.clip(after.shape[1] * changed / rank_sums, changed, partition.starts[-1])
    return CSR.of(changed, samples[samples != _NO_SAMPLE]), sizes.astype(np.float32)


def share_unreached(sketches: np.ndarray, partition: HashPartition) -> np.ndarray:
    """Estimate the share of the graph outside each ball, from the first node of every slot."""
    occupied = np.diff(partition.starts) > 0
    return np.count_nonzero((sketches != 0) & occupied, axis=1) / occupied.sum()


def expected_error(shell: np.ndarray, ball: np.ndarray, slots: int) -> tuple[float, float]:
    """Return the relative rms error of these shells' sizes, and the chance of an empty sample."""
    shell, ball = shell[shell > 0], ball[shell > 0]
    if not len(shell):
        return 0.0, 0.0
    unseen = 1 - slots * (1 - (1 - 1 / slots) ** ball) / ball  # This share wins no slot.
    variance = unseen / (1 - unseen) / shell
    return float(np.sqrt(variance.mean())), float((unseen**shell).mean())


@njit(cache=True, nogil=True)
def _changes(
    before: np.ndarray,
    after: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    ranks: np.ndarray,
    empty: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    samples = np.empty(after.shape, np.int32)
    changed = np.zeros(len(after), np.int64)
    rank_sums = np.zeros(len(after))
    for node in range(len(after)):
        count = 0
        total = 0.0
        for slot in range(after.shape[1]):
            place = after[node, slot]
            filled = place != empty
            new = place != before[node, slot]
            # An empty slot reads position 0, so that this loop needs no branch.
            at = np.uint64((starts[slot] + place) * filled)
            rank, row = ranks[at], rows[at]
            total += rank if filled else 1.0
            samples[node, slot] = row if new else _NO_SAMPLE
            count += new
        changed[node] = count
        rank_sums[node] = total
    return samples, changed, rank_sums
