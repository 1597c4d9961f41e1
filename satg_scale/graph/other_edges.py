"""Edges of other types between the two ends of a possible link, as a view precedes a purchase.

Such a pair is not linked yet, so it can be predicted, and the model sees what joins it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from satg_scale.data.edges.records import spare_type
from satg_scale.engine import Workspace
from satg_scale.graph.candidates import CandidateWalker, candidate_count
from satg_scale.graph.links import Links, as_pairs, is_edge, isin_sorted, pair_codes, uniform
from satg_scale.graph.records import Records
from satg_scale.graph.relation import Relation
from satg_scale.graph.summaries import recency, relation_mask
from satg_scale.graph.view import EdgeChunk, View

# A type repeats the links if so many of its pairs are links. Hardly any pair is then joined by it
# alone, so it would tell of a held-out link and of nothing that is left to recommend.
_REPEATING_SHARE = 0.9


def other_relations(links: Links) -> list[int]:
    """Return the relations, besides those of the links, that can lead from a source to a target."""
    directed, found = links.relations.directed, []
    for number, edge_type in enumerate(links.relations.types):
        if number in links.edge_types:
            continue
        ends = edge_type["source"], edge_type["target"]
        for is_incoming, each in enumerate((ends, ends[::-1])):
            if each in (links.types, (None, None)):
                found.append(2 * number + is_incoming if directed else number)
    return sorted(set(found))


def repeating_types(workspace: Workspace, records: Records, links: Links) -> list[int]:
    """Return the other edge types that only repeat links, as a reversed copy or receipts do.

    The type that the rarest ones share may hide such a table, so it is always among them.
    """
    assert links.relations.edge_schema
    task = partial(_count_pairs, records, links)
    counts = workspace.engine.map([partial(task, chunk) for chunk in records.keys.chunks])
    pairs, linked = np.sum(counts, axis=0)
    repeats = linked >= _REPEATING_SHARE * np.maximum(pairs, 1)
    repeats[spare_type(links.relations.edge_schema) :] = True
    return [number for number in np.flatnonzero(repeats).tolist() if number not in links.edge_types]


def _count_pairs(records: Records, links: Links, number: int) -> np.ndarray:
    """Count the pairs that each type joins in a chunk, and those of them that are links too."""
    chunk = EdgeChunk(records.read(number), 0, records.keys.rows)
    is_link = chunk.any_in_pair(links.mask(chunk.edges))
    counts = np.zeros((2, len(links.relations.types)), np.int64)
    for edge_type in range(counts.shape[1]):
        joined = chunk.opens_pair & chunk.any_in_pair(chunk.edges.kind // 2 == edge_type)
        counts[:, edge_type] = joined.sum(), (joined & is_link).sum()
    return counts


def unlinked_arrays(
    chunk: EdgeChunk, unlinked: np.ndarray, links: Links, relation: int, now: float
) -> Iterator[np.ndarray]:
    """Yield a relation's lists of the `unlinked` edges, and the recency of each pair's latest."""
    edges = chunk.edges
    mask = unlinked & relation_mask(edges, links.relations, relation)
    mask &= _within(edges.row + chunk.first, links.sources) & _within(edges.other, links.targets)
    yield from chunk.adjacency(mask, merge=True)
    latest = chunk.reduce_pairs(np.maximum, np.where(mask, chunk.times(), -np.inf))
    latest = latest[chunk.opens_pair & chunk.any_in_pair(mask)]
    weights = np.zeros(len(latest), np.float32)
    if links.relations.windows:
        weights[:] = recency(now - latest, links.relations)
    yield weights


def _within(nodes: np.ndarray, rows: range) -> np.ndarray:
    return (rows.start <= nodes) & (nodes < rows.stop)


def is_linked(pairs: np.ndarray, view: View) -> np.ndarray:
    """Return a mask of the pairs that the view shows a link between, and of the self-loops."""
    linked = is_edge(pairs, view.graph)
    if view.unlinked:
        linked &= ~is_edge(pairs, *view.unlinked.values()) | (pairs[:, 0] == pairs[:, 1])
    return linked


def joining_values(pairs: np.ndarray, view: View) -> np.ndarray:
    """Return two columns for each other relation: whether it joins a pair, and how recently."""
    values = np.zeros((len(pairs), 2 * len(view.unlinked)), np.float32)
    for number, relation in enumerate(view.unlinked.values() if len(pairs) else ()):
        joined, weights = _joined_pairs(relation, np.unique(pairs[:, 0]))
        codes, joined_codes = pair_codes(pairs), pair_codes(joined)
        found = isin_sorted(codes, joined_codes)
        values[found, 2 * number] = 1
        values[found, 2 * number + 1] = weights[np.searchsorted(joined_codes, codes[found])]
    return values


def candidates_in(
    view: View, walker: CandidateWalker, sources: np.ndarray, targets: range, top: int
) -> np.ndarray:
    """Return the walker's candidates, and up to as many that only other types join, sorted.

    Where a source has more of those, the most recent are kept.
    """
    walked = walker.candidates(sources, targets, top)
    if not view.unlinked:
        return walked
    parts = [_joined_pairs(relation, sources) for relation in view.unlinked.values()]
    pairs, weights = map(np.concatenate, zip(*parts, strict=True))
    pairs = pairs[np.lexsort([uniform(pair_codes(pairs), "joined"), -weights, pairs[:, 0]])]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    pairs = np.vstack([walked, pairs[ranks < candidate_count(top)]])
    return pairs[np.unique(pair_codes(pairs), return_index=True)[1]]


def _joined_pairs(relation: Relation, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    neighbours, weights = relation.take(sources)
    return as_pairs(sources, neighbours), weights
