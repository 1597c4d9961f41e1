"""Drawing the pairs that train and evaluate a model of links, in bounded numbers.

Links and negatives alike lie among the nodes that their view has seen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from satg_scale.data.readers.ogbl import LinkTestSet
from satg_scale.graph.candidates import SOURCE_BYTES, CandidateWalker, candidate_count
from satg_scale.graph.links import (
    Links,
    as_pairs,
    is_edge,
    isin_sorted,
    pair_codes,
    pairs_of,
    uniform,
)
from satg_scale.graph.other_edges import candidates_in, is_linked
from satg_scale.graph.view import View

EVALUATED_LINKS = 100_000  # Validation and test each evaluate at most about this many links.
EVALUATED_SOURCES = 4096  # The recommendations of at most this many sources are evaluated.
NEGATIVES = 2  # A training link gets this many random negatives, and as many hard ones.
_FEWEST_SOURCES = 2**13
_MOST_SOURCES = 2**18
_TOP = 10  # Hard negatives come from the candidates for this many recommendations.
_ROUNDS = 16  # A test set tries this many times to draw enough pairs that are not edges.


class LinkTrainingSet(NamedTuple):
    pairs: np.ndarray
    # Column 0 says whether a pair is a link. Column 1 is the log of how much likelier its draw was
    # than a random pair's.
    targets: np.ndarray
    prior: float  # The log of the chance that any one pair was drawn at random.


def draw_training_set(
    view: View, links: Links, count: int, seed: list[int], memory: int
) -> LinkTrainingSet:
    """Draw about `count` links of some random sources, with random and hard negatives.

    The sources are drawn without regard to their links, so each negative's chance is known.
    """
    random = np.random.default_rng(seed)
    seen = view.seen_nodes()
    seen_sources = _among(links.sources, seen)
    seen_targets = _among(links.targets, seen)
    sources_needed = count * len(seen_sources) // max(sum(view.targets.entries), 1)
    source_count = np.clip(sources_needed, _FEWEST_SOURCES, _MOST_SOURCES)
    sources = seen_sources[_sample(random, len(seen_sources), source_count)]
    available = links_from(view, sources)
    if not len(available):
        return LinkTrainingSet(available, np.empty((0, 2), np.float32), 0.0)
    positives = available[_sample(random, len(available), count)]

    negative_count = NEGATIVES * len(positives)
    random_chance = negative_count / len(sources) / len(seen_targets)
    hard_chance = min(negative_count / len(sources) / candidate_count(_TOP), 1)
    negatives = _random_pairs(random, sources, seen_targets, negative_count)
    pairs = np.vstack([positives, _without_links(negatives, view)])

    walker = CandidateWalker.of(view, memory)
    is_candidate = np.zeros(len(pairs), bool)
    drawn_candidates = []
    for batch in np.array_split(sources, len(sources) * SOURCE_BYTES // memory + 1):
        candidates = candidates_in(view, walker, batch, links.targets, _TOP)
        candidates = candidates[seen[candidates[:, 1]]]
        codes = pair_codes(candidates)
        is_candidate |= isin_sorted(pair_codes(pairs), codes)
        drawn_candidates.append(candidates[uniform(codes, "near", *seed) < hard_chance])
    hard = np.vstack(drawn_candidates)
    hard = hard[~is_edge(hard, view.targets)]

    pairs = np.vstack([pairs, hard])
    is_candidate = np.r_[is_candidate, np.ones(len(hard), bool)]
    targets = np.zeros((len(pairs), 2), np.float32)
    targets[: len(positives), 0] = 1
    targets[is_candidate, 1] = np.log1p(hard_chance / random_chance)
    prior = np.log(random_chance * len(available) / len(positives))
    return LinkTrainingSet(pairs, targets, float(prior))


def draw_test_set(view: View, links: Links, seed: list[int]) -> LinkTestSet:
    """Draw the view's targets, or a sample of them, and as many random pairs that are no links."""
    entries_per_link = 2 if links.symmetric else 1
    share = EVALUATED_LINKS * entries_per_link / max(sum(view.targets.entries), 1)
    parts = []
    for pairs in seen_links(view):
        if links.symmetric:
            pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        parts.append(pairs[uniform(pair_codes(pairs), "judged", *seed) < share])
    positives = np.vstack(parts)

    random = np.random.default_rng(seed)
    seen = view.seen_nodes()
    sources, targets = _among(links.sources, seen), _among(links.targets, seen)
    negatives = positives[:0]
    for _ in range(_ROUNDS):
        if len(negatives) >= len(positives):
            break
        drawn = _random_pairs(random, sources, targets, 2 * len(positives))
        if links.symmetric:
            drawn = np.sort(drawn, axis=1)
        negatives = np.vstack([negatives, _without_links(drawn, view)])
        _codes, first_rows = np.unique(pair_codes(negatives), return_index=True)
        negatives = negatives[np.sort(first_rows)]
    return LinkTestSet(positives, negatives[: len(positives)])


def sample_sources(view: View, seed: int) -> np.ndarray:
    """Return the nodes that have any held-out link, or a sample of them."""
    sources = np.concatenate([np.unique(pairs[:, 0]) for pairs in seen_links(view)])
    return sources[_sample(np.random.default_rng(seed), len(sources), EVALUATED_SOURCES)]


def seen_links(view: View) -> Iterator[np.ndarray]:
    """Yield each chunk's held-out links between nodes that the view has seen."""
    seen = view.seen_nodes()
    for chunk in view.targets.keys.chunks:
        pairs = pairs_of(view.targets, chunk)
        yield pairs[seen[pairs].all(axis=1)]


def links_from(view: View, sources: np.ndarray) -> np.ndarray:
    """Return the held-out links from these sources to nodes that the view has seen."""
    if not len(sources):
        return np.empty((0, 2), np.int32)
    targets, _weights = view.targets.take(sources)
    pairs = as_pairs(sources, targets)
    return pairs[view.seen_nodes()[pairs[:, 1]]]


def _among(rows: range, seen: np.ndarray) -> np.ndarray:
    return rows.start + np.flatnonzero(seen[rows.start : rows.stop])


def _without_links(pairs: np.ndarray, view: View) -> np.ndarray:
    return pairs[~is_linked(pairs, view) & ~is_edge(pairs, view.targets)]


def _sample(random: np.random.Generator, population: int, most: int) -> np.ndarray:
    return np.sort(random.choice(population, min(most, population), replace=False))


def _random_pairs(
    random: np.random.Generator, sources: np.ndarray, targets: np.ndarray, count: int
) -> np.ndarray:
    drawn_sources = random.choice(sources, count)
    drawn_targets = random.choice(targets, count)
    return np.column_stack([drawn_sources, drawn_targets]).astype(np.int32)
