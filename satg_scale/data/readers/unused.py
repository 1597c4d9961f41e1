"""Questions about the arrays of a source that are not read, where that could change a result."""

import re
from collections.abc import Sequence
from dataclasses import replace

from satg_scale.data.database import Database
from satg_scale.data.wording import listed

_PART = "train|val|valid|validation|test"
_ROWS = "masks?|idx|index|indices|ids?|nodes"
_SPLIT = re.compile(rf"(.*\.)?(({_PART})(_({_ROWS}))?|({_ROWS})_({_PART})|split)", re.IGNORECASE)
_TIME = re.compile(r"(.*\.)?(edge_)?(t|ts|(time|timestamp|date|year)s?)(\.csv\.gz)?", re.IGNORECASE)


def ask_of_unused_split(database: Database, unused: Sequence[str], has_masks: bool) -> None:
    """A split that goes unread would have its test nodes trained on."""
    if database.labels and not has_masks and (names := list(filter(_SPLIT.fullmatch, unused))):
        database.summary.ask_before_training(
            f"{database.name} seems to bring a split in {listed(names)}, which is not read. To "
            "follow it, give train_mask, val_mask and test_mask, each true or false for every "
            "node. To split at random, pass --split 0.6,0.2,0.2.",
            unless="split",
        )


def with_unread_times(database: Database, of_edges: Sequence[str]) -> Database:
    """Links that are held out at random, though they have times, are predicted from later ones."""
    if database.clock or not (names := list(filter(_TIME.fullmatch, of_edges))):
        return database
    question = (
        f"The edges of {database.name} seem to have times in {listed(names)}, which are not read. "
        "To read them, give the edges as a table, with --edges and --time-column."
    )
    return replace(database, unnamed_times=[question])
