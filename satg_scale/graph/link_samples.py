"""Drawing the pairs that train and judge a model of links, in bounded numbers."""

from typing import NamedTuple

import numpy as np

from satg_scale.data.ogbl import LinkTestSet
from satg_scale.graph.candidates import SOURCE_BYTES, CandidateWalker, candidate_count
from satg_scale.graph.links import Links, among, joined, pair_codes, pairs_of, uniform
from satg_scale.graph.views import View

JUDGED_LINKS = 100_000  # at most, in validation and in test
JUDGED_SOURCES = 4096  # at most, whose recommendations are judged
NEGATIVES = 2  # random pairs for each link that trains, and as many candidates
_FEWEST_SOURCES, _MOST_SOURCES = 2**13, 2**18
_TOP = 10  # the candidates that train are those for so many recommendations
_ROUNDS = 16  # of drawing pairs that are no edge


class LinkTrainingSet(NamedTuple):
    """Pairs to learn from."""

    pairs: np.ndarray
    targets: np.ndarray  # of each: whether it is a link; the log of how much likelier its draw was
    prior: float  # the log of the chance that any one pair was drawn at random


def draw_training_set(
    view: View, links: Links, count: int, seed: list[int], memory: int
) -> LinkTrainingSet:
    """About `count` links of some random sources, with random pairs and candidates that are none.

    The sources are drawn without regard to their links, so each negative's chance is known.
    """
    random, total = np.random.default_rng(seed), sum(view.targets.entries)
    size = np.clip(count * len(links.sources) // max(total, 1), _FEWEST_SOURCES, _MOST_SOURCES)
    sources = _some(random, len(links.sources), size) + links.sources.start
    true = links_from(view, sources)
    if not (found := len(true)):
        return LinkTrainingSet(true, np.empty((0, 2), np.float32), 0.0)
    true = true[_some(random, found, count)]
    drawn = NEGATIVES * len(true)
    chance = drawn / len(sources) / len(links.targets)
    near_chance = min(drawn / len(sources) / candidate_count(_TOP), 1)
    anywhere = _random_pairs(random, sources, links.targets, drawn)
    pairs = np.vstack([true, anywhere[~joined(anywhere, view.graph, view.targets)]])

    walker, near, is_near = CandidateWalker(view.graph, memory), [], np.zeros(len(pairs), bool)
    for batch in np.array_split(sources, len(sources) * SOURCE_BYTES // memory + 1):
        codes = pair_codes(each := walker.candidates(batch, links.targets, _TOP))
        is_near |= among(pair_codes(pairs), codes)
        near.append(each[uniform(codes, "near", *seed) < near_chance])
    hard = np.vstack(near)
    hard = hard[~joined(hard, view.targets)]
    targets = np.zeros((len(pairs) + len(hard), 2), np.float32)
    targets[: len(true), 0] = 1
    targets[np.r_[is_near, np.ones(len(hard), bool)], 1] = np.log1p(near_chance / chance)
    return LinkTrainingSet(
        np.vstack([pairs, hard]), targets, float(np.log(chance * found / len(true)))
    )


def draw_test_set(view: View, links: Links, seed: list[int]) -> LinkTestSet:
    """The view's targets, or a sample of them, and as many random pairs that no edge joins."""
    random, total = np.random.default_rng(seed), sum(view.targets.entries)
    share, parts = JUDGED_LINKS * (1 + links.symmetric) / max(total, 1), []
    for chunk in view.targets.keys.chunks:
        pairs = pairs_of(view.targets, chunk)
        pairs = pairs[pairs[:, 0] < pairs[:, 1]] if links.symmetric else pairs
        parts.append(pairs[uniform(pair_codes(pairs), "judged", *seed) < share])
    true = np.vstack(parts)
    false, sources = true[:0], np.arange(links.sources.start, links.sources.stop, dtype=np.int32)
    for _ in range(_ROUNDS):
        if len(false) < len(true):
            drawn = _random_pairs(random, sources, links.targets, 2 * len(true))
            drawn = np.sort(drawn, axis=1) if links.symmetric else drawn
            false = np.vstack([false, drawn[~joined(drawn, view.graph, view.targets)]])
            false = false[np.sort(np.unique(pair_codes(false), return_index=True)[1])]
    return LinkTestSet(true, false[: len(true)])


def sample_sources(targets: np.ndarray, seed: int) -> np.ndarray:
    """The nodes whose number of `targets` is not 0, or a sample of them."""
    sources = np.flatnonzero(targets)
    return sources[_some(np.random.default_rng(seed), len(sources), JUDGED_SOURCES)]


def links_from(view: View, sources: np.ndarray) -> np.ndarray:
    bags = view.targets.take(sources)[0]
    return np.column_stack([np.repeat(sources, bags.sizes), bags.members]).astype(np.int32)


def _some(random: np.random.Generator, count: int, most: int) -> np.ndarray:
    return np.sort(random.choice(count, min(most, count), replace=False))


def _random_pairs(
    random: np.random.Generator, sources: np.ndarray, targets: range, count: int
) -> np.ndarray:
    ends = random.choice(sources, count), random.integers(targets.start, targets.stop, count)
    return np.column_stack(ends).astype(np.int32)
