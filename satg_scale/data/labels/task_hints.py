"""Signs that labels which were read as classes are numbers to predict, or lists of labels."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from satg_scale.data.labels.multilabel import likely_separator
from satg_scale.data.wording import listed

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[.,]\d*[1-9]|[eE][-+]")
_WITH_UNIT = re.compile(r"[$€£¥] ?-?[\d,.]+|-?[\d,.]+ ?[%$€£¥]")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_NEARLY_ALL = 0.9  # A column of numbers may have a few stray words.

_FEW_FRACTIONS = 20  # So many may be classes, such as half stars or the sections 1.1 and 1.2.
_REPEATS = 3  # A class has at least so many rows, on average.
_FEW_WHOLE = 10  # So many whole numbers are classes: digits, grades or stars.
_MOST_CODES = 50  # In a table, more whole numbers are as likely to be ages or scores.
_UNEVEN = 3  # Frequencies have a shape only if the greatest is so many times the least.
_SMOOTH = 0.8  # Von Neumann's ratio is near 2 for frequencies in no order, and near 0 for a hill.


def are_measurements(rows: Mapping[Any, int]) -> bool:
    """Return whether these values, given with their rows, have too many fractions to be classes."""
    if not _have_fractions(list(map(str, rows))):
        return False
    return len(rows) > _FEW_FRACTIONS or sum(rows.values()) < _REPEATS * len(rows)


def task_question(where: str, rows: Mapping[Any, int], in_table: bool) -> str | None:
    """Return what to ask if these classes, given with their rows, may suit another task."""
    names = list(map(str, rows))
    whole = {int(name): count for name, count in rows.items() if _WHOLE.fullmatch(str(name))}
    as_numbers = "Pass --task regress if they are {}, or --task classify if each is a class."
    if _have_fractions(names):
        return f"{where} holds a few fractions: {listed(names)}. {as_numbers.format('amounts')}"
    if len(whole) >= _NEARLY_ALL * len(names) and not _are_class_codes(whole, in_table):
        return (
            f"{where} has {len(whole):,} distinct whole numbers, from {min(whole)} to "
            f"{max(whole)}. {as_numbers.format('counts or amounts')}"
        )
    if len(names) > _FEW_FRACTIONS and all(map(_WITH_UNIT.fullmatch, names)):
        return (
            f"{where} holds amounts such as {listed(names[:3])}. To predict a number, remove the "
            "unit and pass --task regress. If each is a class, pass --task classify."
        )
    if separator := likely_separator(names):
        examples = [name for name in names if separator in name][:3]
        return (
            f"{where} has cells such as {listed(examples)}. Pass --task multilabel if they list "
            "several labels, or --task classify if each is one class."
        )
    return None


def _have_fractions(texts: list[str]) -> bool:
    numbers = list(filter(_NUMBER.fullmatch, texts))
    mostly_numbers = len(numbers) >= _NEARLY_ALL * len(texts) or len(numbers) == len(texts) - 1 > 2
    return mostly_numbers and any(map(_FRACTION.search, numbers))


def _are_class_codes(rows: Mapping[int, int], in_table: bool) -> bool:
    """Codes fill a short range. Their frequencies, unlike those of counts, do not follow them."""
    if len(rows) <= _FEW_WHOLE:
        return True
    values = sorted(rows)
    has_gaps = len(values) < _NEARLY_ALL * (values[-1] - values[0] + 1)
    if has_gaps or values[0] < 0:
        return False
    if in_table and (values[0] > 1 or len(values) > _MOST_CODES):
        return False
    return not _vary_smoothly(np.array([rows[value] for value in values]))


def _vary_smoothly(frequencies: np.ndarray) -> bool:
    if frequencies.max() < _UNEVEN * frequencies.min():
        return False
    ranks = np.searchsorted(np.sort(frequencies), frequencies)
    return bool(np.mean(np.diff(ranks) ** 2) < _SMOOTH * ranks.var())
