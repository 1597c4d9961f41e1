"""Finding the columns that give the label away.

The labelled nodes are sorted by a column. If neighbours in that order seldom differ in their label,
the column all but decides it. That catches a copy, a renaming and a threshold on a number alike,
and fits nothing that a column of distinct values could fool. The answer only decides whether to
refuse, so reading held-out labels here changes no score.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from satg_scale.data.base import UNLABELLED, Labels
from satg_scale.data.encoders.encode import Encoder, full_name, is_named, width
from satg_scale.data.features import NodeFeatures
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, shown

# The limits are shares of the disagreement between neighbours that a random order gives.
_MEASURE_LIMIT = 0.15  # It is that of an accuracy of 96% on two classes, or an R2 of 0.98.
_COPY_LIMIT = 0.35  # A column with about a value for each class is a copy from about 92%.
_DUMMY_LIMIT = 0.05  # An honest flag may go with one class of several, but hardly this closely.
_LEAST_BY_CHANCE = 20  # With less disagreement to expect, luck would raise false alarms.
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, 20_000
_MOST_BOOST = 5  # A rare class is oversampled this much, so that false positives still count.
_LEAST_OF_CLASS = 50
_MOST_LABELS = 64  # Of several labels, so many of the commonest are each checked alone.
_MOST_CLASSES = 12  # So are these of the classes, if there are three or more.
_MOST_ENTRIES = 128  # A longer list is checked only as a whole.


@dataclass(frozen=True)
class _Target:
    """Each sampled node's class, or the rank of its number between 0 and 1."""

    values: np.ndarray
    by_chance: float  # This is the total disagreement between neighbours in a random order.
    at_best: float  # Even the order of the values themselves leaves this much.
    copy_values: int = 0  # A column with no more distinct values may be a copy.
    only_copies: bool = False
    copy_limit: float = _COPY_LIMIT

    @classmethod
    def of_classes(cls, codes: np.ndarray, only_copies: bool = False) -> "_Target":
        _, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
        by_chance = len(codes) - float(counts @ counts) / len(codes)
        return cls(codes, by_chance, len(counts) - 1, 2 * len(counts) + 1, only_copies)

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, random: np.random.Generator) -> "_Target":
        ranks = np.searchsorted(np.sort(numbers), numbers) / len(numbers)
        return cls(ranks, np.abs(np.diff(random.permutation(ranks))).sum(), np.ptp(ranks))

    def is_decided_by(self, order: np.ndarray, distinct: int) -> bool:
        may_be_copy = distinct <= self.copy_values
        avoidable = self.by_chance - self.at_best
        if avoidable < _LEAST_BY_CHANCE or (self.only_copies and not may_be_copy):
            return False
        steps = np.minimum(np.abs(np.diff(self.values[order])), 1)
        excess = max(steps.sum() - self.at_best, 0)
        limit = self.copy_limit if may_be_copy else _MEASURE_LIMIT
        return bool(excess + np.sqrt(excess) < limit * avoidable)


def leak_questions(
    nodes: NodeFeatures, rows: range, labels: Labels, summary: Summary
) -> Iterator[str]:
    """Check the columns of the labelled type, whose `rows` among all nodes are given."""
    kept = nodes.table.options.keep_column
    for encoder in _leaking_columns(nodes, rows, labels):
        column = encoder["column"]
        if is_named(encoder, kept, full_name(encoder)):
            summary.note(f"Column {shown(column)} all but decides the label, and is kept")
        else:
            as_outcome = ""
            if nodes.table.row_times is not None:
                as_outcome = f", or --outcome-column {argument(column)} to use its history"
            yield (
                f"{nodes.table.where}: the column {shown(column)} gives the label away: alone, it "
                "all but decides it. If it is made from the label, or filled in afterwards, pass "
                f"--exclude {argument(column)}{as_outcome}. If it is known before the label is, "
                f"pass --keep-column {argument(column)}."
            )


def _leaking_columns(nodes: NodeFeatures, rows: range, labels: Labels) -> Iterator[Encoder]:
    labelled, examples = _last_examples(labels)
    if not (nodes.encoders and len(examples)):
        return
    random = np.random.default_rng(0)
    counts = [1 + len(_entries(encoder)) for encoder in nodes.encoders]
    size = min(_SAMPLE_CELLS // sum(counts), _SAMPLE_ROWS)
    sample = _sample(labels.codes[examples], size, random)
    keys = _sort_keys(nodes.encoders, nodes.values(), labelled[sample] - rows.start, random)
    shuffle = random.permutation(len(sample))  # Ties must not keep id order, which may tell.
    targets = _targets(labels, examples[sample][shuffle], random)
    by_column = np.split(keys[shuffle].T, np.cumsum(counts)[:-1])
    for encoder, column_keys in zip(nodes.encoders, by_column, strict=True):
        if any(_decides(key, targets) for key in column_keys):
            yield encoder


def _decides(key: np.ndarray, targets: list[_Target]) -> bool:
    order = np.argsort(key, kind="stable")
    distinct = 1 + int(np.count_nonzero(np.diff(key[order])))
    return any(target.is_decided_by(order, distinct) for target in targets)


def _last_examples(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled nodes, and the last example of each: an undated column is that recent."""
    examples = np.flatnonzero(labels.codes != UNLABELLED)
    if labels.nodes is None:
        return examples, examples
    nodes = labels.nodes[examples]
    is_last = np.diff(nodes, append=-1) != 0
    return nodes[is_last], examples[is_last]


def _sample(codes: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Return the sorted positions of about `size` codes, among which rare ones are less rare."""
    counts = np.maximum(np.bincount(codes), 1)
    boosts = np.minimum(counts.max() / counts, _MOST_BOOST)
    chances = boosts * min(size / (boosts @ counts), 1 / boosts.max())
    chances = np.maximum(chances, min(_LEAST_OF_CLASS, size / len(counts)) / counts)
    return np.flatnonzero(random.random(len(codes)) < chances[codes])


def _entries(encoder: Encoder) -> range:
    """Return the features of a column that are also checked alone: its entries, or its flag."""
    count = width(encoder)
    if encoder["type"] in ("list", "tags") and count <= _MOST_ENTRIES:
        return range(count)
    return range(count - encoder["missing_flag"], count)


def _sort_keys(
    encoders: list[Encoder],
    batches: Iterable[np.ndarray],
    rows: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Return for each column a random mix of its features, and then each of its entries."""
    widths = [width(encoder) for encoder in encoders]
    starts = np.cumsum([0, *widths[:-1]])
    mix = random.uniform(1, 2, sum(widths))
    places = []
    for number, (encoder, start) in enumerate(zip(encoders, starts, strict=True)):
        places += [number, *(len(encoders) + start + entry for entry in _entries(encoder))]
    keys, first = [], 0
    for batch in batches:
        inside = rows[np.searchsorted(rows, first) : np.searchsorted(rows, first + len(batch))]
        values = batch[inside - first]
        keys.append(np.hstack([np.add.reduceat(values * mix, starts, axis=1), values])[:, places])
        first += len(batch)
    return np.concatenate(keys)


def _targets(labels: Labels, examples: np.ndarray, random: np.random.Generator) -> list[_Target]:
    """Of several labels or classes, a column must decide all, or be a copy of one."""
    if labels.values is None:
        codes = labels.codes[examples]
        common = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
        alone = (_Target.of_classes(codes == code, only_copies=True) for code in common)
        dummies = [replace(each, copy_limit=_DUMMY_LIMIT) for each in alone if len(common) > 2]
        return [_Target.of_classes(codes), *dummies]
    if labels.task == "regress":
        return [_Target.of_numbers(labels.values[examples, 0], random)]
    flags = labels.values[examples] == 1
    flags = flags[:, np.argsort(-flags.sum(axis=0), kind="stable")[:_MOST_LABELS]]
    label_sets = np.unique(np.packbits(flags, axis=1), axis=0, return_inverse=True)[1].ravel()
    each_alone = [_Target.of_classes(flag, only_copies=True) for flag in flags.T]
    return [_Target.of_classes(label_sets), *each_alone]
