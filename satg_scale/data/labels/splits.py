"""A split that comes with the data: one column of words, or a mask column for each part."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from satg_scale.data.base import NONE, SPLITS, TEST, TRAIN, UNLABELLED, VALID, Labels
from satg_scale.data.database import DataColumn, DataTable
from satg_scale.data.encoders.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.labels.placement import ExampleIndex, count_values
from satg_scale.data.labels.sentinels import plain
from satg_scale.data.wording import argument, folded, listed, shown
from satg_scale.errors import InputError

_MOST_WORDS = 10_000
_CHANCE = 1e-9  # A part whose labels are less likely than this to be all alike was filled in.
_BLANKS = dict.fromkeys(MISSING | MAYBE_MISSING, NONE)
PART_OF_WORD = {
    **_BLANKS,
    **dict.fromkeys(["unlabelled", "unlabeled", "unused"], NONE),
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["valid", "val", "validation", "validate", "dev"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
}


def read_split(placement: ExampleIndex) -> np.ndarray:
    """Return each node's index into SPLITS. A mask's key is the word for its part."""
    table = placement.table
    pieces = (
        piece
        for column in table.columns
        for piece in placement.coded(column.key, _codes(table, column), NONE)
    )
    split = np.full(placement.examples, NONE, np.int8)
    fault = "in two masks" if table.having("mask") else "in two splits"
    placement.fill(split, NONE, pieces, fault, "Put each in one at most.")
    return split


def placeholder_questions(
    labels: Labels, split: np.ndarray, kept: Collection[str]
) -> Iterator[str]:
    """Ask about a held-out part whose labels are all one value, as where blanks were filled."""
    if labels.task == "multilabel" or labels.nodes is not None:
        return
    values = labels.codes if labels.values is None else labels.values[:, 0]
    labelled = labels.codes != UNLABELLED
    training = values[labelled & (split == TRAIN)]
    for part in (VALID, TEST):
        held_out = values[labelled & (split == part)]
        if not (len(training) and len(held_out)) or (held_out != held_out[0]).any():
            continue
        share = (np.count_nonzero(training == held_out[0]) + 1) / (len(training) + 1)
        label = plain(labels.classes[held_out[0]] if labels.values is None else held_out[0])
        if share ** len(held_out) < _CHANCE and label not in map(plain, kept):
            yield (
                f"All {len(held_out):,} labelled {SPLITS[part]} nodes have the label "
                f"{shown(label)}, unlike the training nodes. If it stands in for labels that are "
                f"unknown, leave theirs blank. If it is real, pass --keep-class={argument(label)}."
            )


def _codes(table: DataTable, column: DataColumn) -> dict[Any, int]:
    if column.role == "mask":
        part = PART_OF_WORD[column.key]
        known = _BLANKS | {word: part if true else NONE for word, true in BOOLEANS.items()}
        subject = f"the mask {column.name!r}"
        fix = "Write true or false, or 1 or 0."
    else:
        known = PART_OF_WORD
        subject = "the split column"
        fix = "Write train, valid or test, or leave the cell blank."
    values = count_values(table, column.key, _MOST_WORDS)
    if unknown := [value for value in values if folded(str(value)) not in known]:
        raise InputError(f"{table.where}: {subject} holds {listed(unknown)}. {fix}")
    return {value: known[folded(str(value))] for value in values}
