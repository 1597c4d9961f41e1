"""Where a column's times lie: the whole of them, their bulk, and any strays far from that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.temporal.times import DAY, is_far, show_time, unit_of

_LATE_SHARE = 0.01  # More edges than this after a pause are a new season, not slips.
_SHORT_PAUSE = 30 * DAY
_EARLY_SPANS = 10  # A paper from 1900 is no stray among those of the last thirty years.


class Span(NamedTuple):
    first: float
    last: float

    def described(self, clock: str) -> str:
        return f"from {show_time(self.first, clock)} to {show_time(self.last, clock)}"


@dataclass(frozen=True)
class TimeSpans:
    """Both spans are None where there is no time at all."""

    clock: str
    whole: Span | None = None
    bulk: Span | None = None
    early: int = 0  # So many times are strays before the bulk.
    late: int = 0

    @classmethod
    def of(cls, columns: Iterable[TimeColumn | None], clock: str) -> "TimeSpans":
        rows = sorted(row for column in columns if column for row in column.histogram)
        if not rows:
            return cls(clock)
        firsts, lasts, counts, _ = np.array(rows).T
        lasts, up_to = np.maximum.accumulate(lasts), counts.cumsum()
        start, stop = np.searchsorted(up_to, np.array([0.25, 0.75]) * up_to[-1]).tolist()
        while start and not _is_early(lasts[start - 1], Span(firsts[start], lasts[stop]), clock):
            start -= 1
        while stop + 1 < len(rows):
            share = 1 - up_to[stop] / up_to[-1]
            if _is_late(firsts[stop + 1], share, Span(firsts[start], lasts[stop]), clock):
                break
            stop += 1
        return cls(
            clock,
            whole=Span(float(firsts[0]), float(lasts[-1])),
            bulk=Span(float(firsts[start]), float(lasts[stop])),
            early=int(counts[:start].sum()),
            late=int(counts[stop + 1 :].sum()),
        )

    @property
    def mixes_units(self) -> bool:
        """Whether the first and last times count from 1970, in different units."""
        units = {unit_of(time, self.clock) for time in self.whole or ()}
        return None not in units and len(units) > 1

    def described(self, rows: str) -> str:
        return f" The {rows} run {self.whole.described(self.clock)}." if self.whole else ""


def _is_early(time: float, bulk: Span, clock: str) -> bool:
    """An old time is often true, unless it is in another unit or stands for 'unknown'."""
    gap, span = bulk.first - time, bulk.last - bulk.first
    is_zero = time == 0 and unit_of(bulk.last, clock) is not None
    return is_far(time, *bulk, clock) and (is_zero or gap > _EARLY_SPANS * span)


def _is_late(time: float, share: float, bulk: Span, clock: str) -> bool:
    """Return whether this `share` of the times, which begin at `time`, are strays."""
    unit = unit_of(bulk.last, clock)
    pause = max(bulk.last - bulk.first, _SHORT_PAUSE / unit if unit else 0)
    return is_far(time, *bulk, clock) or (share <= _LATE_SHARE and time - bulk.last > pause > 0)
