"""Which links train, validate and test, as cuts of one scale.

Every edge has a *moment* on it: its time, or else a draw from [0, 1) that its pair shares. A *cut*
says which moments a graph shows, and which are its targets.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from satg_scale.data import times
from satg_scale.data.ogbl import read_link_split
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.links import Links, among, pair_codes, uniform
from satg_scale.graph.records import Records
from satg_scale.graph.split import fractions_of
from satg_scale.settings import Settings

FRACTIONS = "0.7,0.1,0.2"
TRAINING_LINKS = 40_000  # at most; an undirected link counts from both of its ends
_FOLDS = 8  # each hides this part of the training links, and as many are made as are needed
_SAMPLED_TIMES = 2**16


class Cut(NamedTuple):
    """It shows the moments below `before`, and those from `stop` to `until`."""

    before: float
    start: float = np.inf  # its targets are the links from here to `stop` whose pair is not shown
    stop: float = np.inf
    until: float = -np.inf


WHOLE = Cut(np.inf)


@dataclass(frozen=True)
class Holdout:
    """The cuts are some folds of the training links, then validation, then test."""

    kind: str  # "random", "time" or "given"
    cuts: tuple[Cut, ...]
    seed: int = 0
    folder: str = ""  # of a given split
    listed: tuple[np.ndarray, ...] = ()  # its validation and test pairs, both ways, as sorted codes

    def moments(self, pairs: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Of pairs, unless the split is by time. They depend on the two ids, in either order."""
        one, other = keys[pairs[:, 0]], keys[pairs[:, 1]]
        moments = uniform(one + other + np.minimum(one, other), "link split", self.seed)
        for moment, codes in enumerate(self.listed, 1):
            moments[among(pair_codes(pairs), codes)] = moment
        return moments


def choose_holdout(
    workspace: Workspace, dataset: Dataset, links: Links, settings: Settings
) -> Holdout:
    """By the setting; without one, the data's own split, or else 70/10/20 at random."""
    given, seed = (
        settings.train.split or dataset.metadata.link_split or FRACTIONS,
        settings.train.seed,
    )
    entries = sum(dataset.graph.entries) // (1 if links.symmetric else 2)
    if given.startswith(times.BY_TIME):
        return _by_time(workspace, dataset, links, given)
    if fractions := fractions_of(given):
        train, valid, test = np.cumsum(fractions).tolist()
        held = Cut(train, train, valid), Cut(valid, valid, test)
        return Holdout("random", (*_folds(train, entries), *held), seed)
    if not dataset.metadata.numbered or dataset.metadata.node_types:
        raise InputError(
            f"--split {given}: a split of links in OGB's layout names rows, and tables have ids. "
            "Give fractions such as 0.7,0.1,0.2, or time:T1,T2."
        )
    parts = (each.links for each in read_link_split(given, dataset.metadata.nodes))
    listed = tuple(np.unique(pair_codes(np.vstack([each, each[:, ::-1]]))) for each in parts)
    cuts = *_folds(1.0, entries), Cut(1.0, 1.0, 2.0), Cut(1.0, 2.0, 3.0)
    return Holdout("given", cuts, seed, given, listed)


def fold_count(entries: float) -> int:
    """For so many training links."""
    return int(np.clip(np.ceil(_FOLDS * TRAINING_LINKS / max(entries, 1)), 1, _FOLDS))


def _folds(train: float, entries: int) -> list[Cut]:
    ends = np.linspace(0, train, _FOLDS + 1)[: fold_count(train * entries) + 1].tolist()
    return [Cut(start, start, stop, train) for start, stop in pairwise(ends)]


def _by_time(workspace: Workspace, dataset: Dataset, links: Links, given: str) -> Holdout:
    """The folds are the last periods before validation, each with as many edges."""
    edge_schema, records = dataset.metadata.edge_schema, dataset.records
    if not (edge_schema and edge_schema["clock"] and records):
        raise InputError(f"--split {given} needs each edge's time: add --time-column.")
    valid, test = times.boundaries(given, np.empty(0), edge_schema["clock"])
    step = sum(records.entries) // _SAMPLED_TIMES + 1
    calls = [partial(_times, records, links, valid, step, chunk) for chunk in records.keys.chunks]
    sample = np.concatenate(workspace.engine.map(calls))
    count = fold_count(len(sample) * step * (2 if links.symmetric else 1) * 2 / 3)
    shares = 1 - np.arange(count, 0, -1) / (1.5 * _FOLDS)
    starts = np.unique(np.quantile(sample, shares, method="lower")) if len(sample) else [valid]
    ends = [*map(float, starts), valid, test, np.inf]
    return Holdout("time", tuple(Cut(start, start, stop) for start, stop in pairwise(ends)))


def _times(records: Records, links: Links, before: float, step: int, chunk: int) -> np.ndarray:
    edges = records.read(chunk)
    moments = edges.time[np.isin(edges.kind, [2 * kind for kind in links.kinds])]
    return np.sort(moments[np.isfinite(moments) & (moments < before)])[::step]
