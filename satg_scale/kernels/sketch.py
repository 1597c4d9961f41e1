"""The k-partition min-hash that samples shells too large to list.

Each node is dealt to one slot, with a rank in [0, 1). A sketch holds, for each slot, the lowest
*place* (position by rank within the slot) in a ball, so one hop is an element-wise minimum over
neighbours. The slots that change at hop k are a uniform sample of shell k.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from satg_scale.kernels.csr import CSR

_NO_SAMPLE = np.iinfo(np.int32).max


class Deal(NamedTuple):
    """The nodes by slot and place: slot j's place p is at starts[j] + p."""

    starts: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray


def place_dtype(nodes: int, slots: int) -> type[np.unsignedinteger]:
    """16 bits where the fullest slot fits with a margin of 20 standard deviations."""
    return np.uint16 if nodes <= 60_000 * slots else np.uint32


def deal(draws: np.ndarray, slots: int, enters: np.ndarray | None = None) -> Deal:
    """Deal the nodes that enter, or all, to slots. The rest follow the last slot."""
    cards = (draws >> np.uint64(32)) % np.uint64(slots)
    if enters is not None:
        cards[~enters] = slots
    cards <<= np.uint64(32)
    cards |= draws.astype(np.uint32)
    rows = np.argsort(cards, kind="stable").astype(np.int32)
    cards = cards[rows]
    starts = np.searchsorted(cards, np.arange(slots + 1, dtype=np.uint64) << np.uint64(32))
    return Deal(starts, rows, (cards.astype(np.uint32) + np.float32(0.5)) * np.float32(2.0**-32))


def first_sketches(positions: np.ndarray, starts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Hop 0 for the nodes at these positions of the deal: each one's own place, alone.

    `starts` are those of the slots wanted, and of the one after them.
    """
    slots = len(starts) - 1
    sketches = np.full((len(positions), slots), np.iinfo(dtype).max, dtype)
    entered = np.flatnonzero((positions >= starts[0]) & (positions < starts[-1]))
    slot = np.searchsorted(starts, positions[entered], side="right") - 1
    sketches[entered, slot] = positions[entered] - starts[slot]
    return sketches


def sample_shells(before: np.ndarray, after: np.ndarray, dealt: Deal) -> tuple[CSR, np.ndarray]:
    """Each shell's sample and estimated size, from the sketches of two successive hops."""
    samples, changed, rank_sums = _changes(before, after, *dealt, np.iinfo(after.dtype).max)
    samples.sort(axis=1)
    sizes = np.clip(after.shape[1] * changed / rank_sums, changed, dealt.starts[-1])
    return CSR.of(changed, samples[samples != _NO_SAMPLE]), sizes.astype(np.float32)


def share_unreached(sketches: np.ndarray, dealt: Deal) -> np.ndarray:
    """The share of the graph outside each ball: of slots whose first node it has not reached."""
    occupied = np.diff(dealt.starts) > 0
    return np.count_nonzero((sketches != 0) & occupied, axis=1) / occupied.sum()


def expected_error(shell: np.ndarray, ball: np.ndarray, slots: int) -> tuple[float, float]:
    """For shells of these true sizes: the rms error of a count, and the chance of no sample."""
    shell, ball = shell[shell > 0], ball[shell > 0]
    if not len(shell):
        return 0.0, 0.0
    unseen = 1 - slots * (1 - (1 - 1 / slots) ** ball) / ball  # the share that wins no slot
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
    changed, rank_sums = np.zeros(len(after), np.int64), np.zeros(len(after))
    for node in range(len(after)):
        count, total = 0, 0.0
        for slot in range(after.shape[1]):
            place = after[node, slot]
            filled, new = place != empty, place != before[node, slot]
            at = np.uint64((starts[slot] + place) * filled)
            rank, row = ranks[at], rows[at]
            total += rank if filled else 1.0
            samples[node, slot] = row if new else _NO_SAMPLE
            count += new
        changed[node], rank_sums[node] = count, total
    return samples, changed, rank_sums
