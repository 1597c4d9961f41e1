"""Times as the settings give them, and the periods of a split by time.

A time is a float64: the user's own number, or microseconds since 1970, which it holds exactly.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from satg_scale.errors import InputError

SECOND, DAY = 1e6, 86_400e6
YEAR = 365 * DAY
BY_TIME = "time:"
# Numbers that count from 1970 in one of these units fall between these years in no other.
_EPOCH_UNITS = (SECOND, 1e3, 1.0, 1e-3)
_YEAR_1980, _YEAR_2101 = 3_652 * DAY, 47_847 * DAY
WHOLE_DAYS = 0.3  # With this share of times at midnight, those are dates whose hour is unknown.
_FAR = 10  # Years, or times a number's size. Units differ by more: a day has 24 hours.
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY}
_UNIT = "s|seconds?|min|minutes?|h|hours?|d|days?|w|weeks?"
_WINDOWS = (60 * SECOND, 3600 * SECOND, DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY)
_PERIODS = (
    *(seconds * SECOND for seconds in (1, 10, 60, 600, 3600, 6 * 3600)),
    *(days * DAY for days in (1, 7, 30, 90, 365, 5 * 365)),
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CLOCKS = {
    "number": "numbers",
    "date": "dates without a time zone",
    "zoned": "dates with a time zone",
}


def unit_of(time: float, clock: str) -> float | None:
    """Return the microseconds in one unit of a clock that shows this time, if that is evident."""
    if clock != "number":
        return 1.0
    return next((unit for unit in _EPOCH_UNITS if _YEAR_1980 <= time * unit < _YEAR_2101), None)


def is_far(time: float, first: float, last: float, clock: str) -> bool:
    """Return whether a time lies so far outside a range that it must be in another unit."""
    nearest = min(max(time, first), last)
    gap, span = abs(time - nearest), last - first
    if unit := unit_of(last, clock):
        return gap > max(span, _FAR * YEAR / unit)
    return gap > _FAR * max(span, min(abs(time), abs(nearest))) > 0


def parse_time(text: str, clock: str, flag: str, typical: float = 0.0) -> float:
    """Read a setting. A `typical` time of the data shows the unit of numbers since 1970.

    A date without a time zone is in UTC, unless the data's dates have none either.
    """
    if clock == "number":
        with suppress(ValueError):
            return _finite(text)
    unit = unit_of(typical, clock)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or unit is None:
        example = "2024-01-31 or 2024-01-31T12:00" if unit else show_time(typical, clock)
        raise InputError(
            f"{flag}: cannot read the time {text!r}. The data's times are {CLOCKS[clock]}, so "
            f"write it as in {example}."
        )
    if moment.tzinfo and clock == "date":
        raise InputError(f"{flag}: {text!r} has a time zone and the data has none. Leave it out.")
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return _in_unit(since // timedelta(microseconds=1), unit)


def parse_length(text: str, clock: str, typical: float, flag: str = "--label-delay") -> float:
    """Read a length of time in the unit of the clock, which a `typical` time may show."""
    match = re.fullmatch(rf"(\d+(?:\.\d+)?) *({_UNIT})?", text.strip().lower())
    unit = unit_of(typical, clock)
    if match and (float(match[1]) == 0 or (clock == "number" and not match[2])):
        return float(match[1])
    if match and match[2] and unit:
        return float(match[1]) * _UNITS[match[2][0]] / unit
    how = "as in 90d, with s, min, h, d or w" if unit else "as a number, in their own unit"
    raise InputError(
        f"Cannot read {flag} {text}. The times are {CLOCKS[clock]}, so write it {how}."
    )


def show_time(time: float, clock: str) -> str:
    if clock == "number":
        return f"{time:.15g}"
    moment = (_EPOCH + timedelta(microseconds=time)).replace(tzinfo=None)
    return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")


def show_length(length: float, clock: str, typical: float = 0.0) -> str:
    if (scale := unit_of(typical, clock)) is None:
        return f"{length:,.4g}"
    length *= scale
    names = {"day": DAY, "hour": 3600 * SECOND, "minute": 60 * SECOND}
    name, unit = next(((n, u) for n, u in names.items() if length >= u), ("second", SECOND))
    count = round(length / unit)
    return f"1 {name}" if count == 1 else f"{count:,} {name}s"


def windows_for(span: float, clock: str) -> list[float]:
    """Return three recent periods that suit data of this length."""
    if clock == "number":
        return [float(f"{(span or 1) / parts:.2g}") for parts in (64, 16, 4)]
    fitting = max(sum(window <= span / 2 for window in _WINDOWS), 3)
    return list(_WINDOWS[fitting - 3 : fitting])


def windows_at(pace: float, clock: str, typical: float) -> list[float]:
    """Return three recent periods, of which the second holds about two events at this pace."""
    if (unit := unit_of(typical, clock)) is None:
        return [float(f"{pace * events:.2g}") for events in (0.5, 2, 8)]
    nearest = np.abs(np.log(np.divide(_PERIODS, 2 * pace * unit))).argmin()
    middle = int(np.clip(nearest, 1, len(_PERIODS) - 2))
    return [period / unit for period in _PERIODS[middle - 1 : middle + 2]]


def is_known(times: np.ndarray, delay: float, by: float) -> np.ndarray:
    """Return whether labels of these times are known by then: without a delay, just after."""
    return (times < by) & (times + delay <= by)


def boundaries(split: str | None, times: np.ndarray, clock: str) -> tuple[float, float]:
    """Return when validation and test begin, given the times of some examples.

    Fractions cut those `times` in order.
    """
    if split and split.startswith(BY_TIME):
        given = split.removeprefix(BY_TIME).split(",")
        typical = float(np.median(times)) if len(times) else 0.0
        ends = [parse_time(each, clock, f"--split {split}", typical) for each in given]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(
                f"--split {split}: give two times, the earlier first. Validation begins at the "
                "first and test at the second."
            )
        return ends[0], ends[1]
    try:
        train, valid, test = map(_finite, (split or "0.6,0.2,0.2").replace("/", ",").split(","))
        if min(train, valid, test) < 0 or abs(train + valid + test - 1) > 1e-6:
            raise ValueError(split)
    except ValueError:
        raise InputError(
            f"--split {split}: labels that have times are split by time. Give time:T1,T2, or "
            "fractions that add up to 1, such as 0.6,0.2,0.2."
        ) from None
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) == 2 and split is None:  # A test matters more than a validation.
        return float(distinct[1]), float(distinct[1])
    starts = np.append(distinct, math.inf)
    before = np.append(0, counts.cumsum()) / counts.sum()
    first, second = (int(abs(before - share).argmin()) for share in (train, train + valid))
    second = min(second, len(distinct) - (test > 0))
    first = max(min(first, second - (valid > 0)), 1)
    return float(starts[first]), float(starts[min(max(second, first + (valid > 0)), len(distinct))])


def _in_unit(microseconds: int, unit: float) -> float:
    """Convert without the rounding that dividing by 0.001 would add."""
    return microseconds / unit if unit >= 1 else float(microseconds * round(1 / unit))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
