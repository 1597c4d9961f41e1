"""Which links train, validate and test, as a filter of the edges for each."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.data.inputs import absolute
from satg_scale.data.readers.ogbl import read_links, read_training_edges
from satg_scale.data.temporal import times
from satg_scale.data.temporal.link_periods import FRACTIONS
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.links import Links, isin_sorted, pair_codes, uniform
from satg_scale.graph.records import Records
from satg_scale.graph.split import follows_own_split, fractions_of
from satg_scale.graph.view import EdgeFilter
from satg_scale.settings import Settings
from satg_scale.store import files

TRAINING_LINKS = 40_000  # No more are used. An undirected link counts from both of its ends.
ALL_EDGES = EdgeFilter(before=np.inf)
_FOLDS = 8  # A fold holds out one in this many training links. Only the needed folds are made.
_SAMPLED_TIMES = 2**16


@dataclass(frozen=True)
class Holdout:
    """A split of the links. Its filters are some training folds, then validation, then test."""

    kind: str  # "random", "time" or "given"
    filters: tuple[EdgeFilter, ...]
    seed: int = 0
    folder: str = ""  # A given split was read from here.
    # These are its validation pairs and its test pairs, and their reverses, as sorted codes.
    given_pairs: tuple[np.ndarray, ...] = ()

    @property
    def digest(self) -> list[Any]:
        given = [files.checksum(codes.data) for codes in self.given_pairs]
        return [self.kind, self.filters, self.seed, given]

    def positions(self, pairs: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return each pair's position in a split that is not by time.

        It is a draw from [0, 1) that depends on the two ids, in either order. A given split puts
        its validation pairs at 1 and its test pairs at 2.
        """
        sources = keys[pairs[:, 0]]
        targets = keys[pairs[:, 1]]
        pair_keys = sources + targets + np.minimum(sources, targets)
        positions = uniform(pair_keys, "link split", self.seed)
        for position, codes in enumerate(self.given_pairs, 1):
            positions[isin_sorted(pair_codes(pairs), codes)] = position
        return positions


def choose_holdout(
    workspace: Workspace, dataset: Dataset, links: Links, settings: Settings
) -> Holdout:
    """Follow --split, or else the data's own split, or else its times, or else draw at random."""
    own = dataset.metadata.link_split
    split = own if follows_own_split(settings, own is not None, False) else settings.train.split
    if split.startswith(times.BY_TIME) if split else dataset.metadata.period:
        return _by_time(workspace, dataset, links, split)

    split = split or FRACTIONS
    seed = settings.train.seed
    link_count = sum(dataset.graph.entries) // (1 if links.symmetric else 2)
    fractions = fractions_of(split)
    if fractions:
        train_end, valid_end, test_end = np.cumsum(fractions).tolist()
        valid = EdgeFilter(before=train_end, start=train_end, stop=valid_end)
        test = EdgeFilter(before=valid_end, start=valid_end, stop=test_end)
        return Holdout("random", (*_folds(train_end, link_count), valid, test), seed)

    if not dataset.metadata.numbered or dataset.metadata.node_types:
        raise InputError(
            f"--split {split}: a split of links in OGB's layout names rows, and tables have ids. "
            "Give fractions such as 0.7,0.1,0.2, or time:T1,T2."
        )
    folder = absolute(split)
    held_out, _pairs = read_links(folder, dataset.metadata.nodes)
    given_pairs = tuple(np.unique(_codes_both_ways(pairs)) for pairs in held_out)
    valid = EdgeFilter(before=1.0, start=1.0, stop=2.0)
    test = EdgeFilter(before=1.0, start=2.0, stop=3.0)
    return Holdout("given", (*_folds(1.0, link_count), valid, test), seed, folder, given_pairs)


def keep_training_edges(holdout: Holdout, metadata: Metadata, links: Links) -> Holdout:
    """Leave a given split's training edges in its views, even where a held-out link repeats one."""
    if not holdout.folder:
        return holdout
    repeated = [np.empty(0, np.int64)]
    is_own = holdout.folder == metadata.link_split
    for edges in read_training_edges(holdout.folder, metadata.nodes, in_raw=is_own):
        codes = _codes_both_ways(edges) if links.symmetric else pair_codes(edges)
        repeated += [codes[isin_sorted(codes, given)] for given in holdout.given_pairs]
    hidden = (np.setdiff1d(given, np.concatenate(repeated)) for given in holdout.given_pairs)
    return replace(holdout, given_pairs=tuple(hidden))


def _codes_both_ways(pairs: np.ndarray) -> np.ndarray:
    return np.r_[pair_codes(pairs), pair_codes(pairs[:, ::-1])]


def fold_count(training_links: float) -> int:
    """Return how many folds it takes to hold out TRAINING_LINKS of these links."""
    return int(np.clip(np.ceil(_FOLDS * TRAINING_LINKS / max(training_links, 1)), 1, _FOLDS))


def _folds(train_end: float, link_count: int) -> list[EdgeFilter]:
    """Return filters that each hold out one slice of the training links, and show the rest."""
    ends = np.linspace(0, train_end, _FOLDS + 1)[: fold_count(train_end * link_count) + 1]
    return [
        EdgeFilter(before=start, start=start, stop=stop, until=train_end)
        for start, stop in pairwise(ends.tolist())
    ]


def _periods(metadata: Metadata, split: str | None) -> list[float]:
    """Return when validation and test begin. Nothing may have been fitted on a later edge."""
    if not (metadata.edge_schema and metadata.period):
        raise InputError(f"--split {split} needs each edge's time: add --time-column.")
    period, clock = metadata.period, str(metadata.edge_schema["clock"])
    typical = np.array([period["now"]])
    starts = list(times.boundaries(split, typical, clock)) if split else period.get("links")
    # If validation begins before the first edge, it is the lack of training links that is refused.
    if not starts or period["first"] < starts[0] < period["fitted"]:
        raise InputError(
            "Links that have times are split by time, and the edges' encoders and windows were "
            "fitted on some that this split holds out. Give --task link, and any --split, to satg "
            "precompute or run."
        )
    return starts


def _by_time(workspace: Workspace, dataset: Dataset, links: Links, split: str | None) -> Holdout:
    """The folds are periods with equal numbers of links, in the last two thirds of training."""
    valid_start, test_start = _periods(dataset.metadata, split)
    records = dataset.records
    assert records

    step = sum(records.entries) // _SAMPLED_TIMES + 1
    task = partial(_sample_times, records, links, valid_start, step)
    sample = np.concatenate(workspace.engine.map([partial(task, c) for c in records.keys.chunks]))
    training_links = len(sample) * step * (2 if links.symmetric else 1)
    folds = fold_count(training_links * 2 / 3)
    shares = 1 - np.arange(folds, 0, -1) / (1.5 * _FOLDS)
    starts = [valid_start]
    if len(sample):
        starts = np.unique(np.quantile(sample, shares, method="lower")).tolist()
    periods = pairwise([*starts, valid_start, test_start, np.inf])
    return Holdout("time", tuple(EdgeFilter(start, start, stop) for start, stop in periods))


def _sample_times(
    records: Records, links: Links, before: float, step: int, chunk: int
) -> np.ndarray:
    """Return one in every `step` of the sorted times of a chunk's links from before a time."""
    edges = records.read(chunk)
    link_times = edges.time[links.mask(edges, outgoing=True)]
    return np.sort(link_times[np.isfinite(link_times) & (link_times < before)])[::step]
