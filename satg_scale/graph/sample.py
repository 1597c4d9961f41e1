"""A large graph's sizes, estimated from its labels and its first edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from satg_scale.graph.split import FRACTIONS, count_labels, fractions_of, stratified
from satg_scale.graph.survey import Hop, choose_hops
from satg_scale.settings import Settings
from satg_scale.sources.base import UNLABELLED, Reader
from satg_scale.store import chunk_rows_for

SAMPLED_EDGES = 2**22


@dataclass(frozen=True)
class Sample:
    description: dict[str, Any]  # as a Dataset's
    entries: list[int]
    hops: list[Hop]
    classes: list[Any]
    counts: np.ndarray  # labelled nodes by split and class

    @classmethod
    def of(cls, reader: Reader, settings: Settings) -> "Sample":
        facts, (one, other) = reader.facts, _first_edges(reader)
        scale, loops = facts.edge_rows / max(len(one), 1), one == other
        pairs = np.unique(np.minimum(one, other)[~loops] << 32 | np.maximum(one, other)[~loops])
        edges, self_loops = int(len(pairs) * scale), int(loops.sum() * scale)
        chunks = -(-facts.nodes // chunk_rows_for(facts.nodes, len(facts.features)))

        # The degree at the end of a random edge, from how often the second ends repeat.
        repeats, degree = np.unique(other, return_counts=True)[1], 2 * edges / facts.nodes
        branching = max(repeats @ (repeats - 1.0) * scale**2 / max(2 * edges, 1), degree)
        shells, followed, reached = [], [degree], 1.0
        for _ in range(settings.tokens.hops):
            shells.append((facts.nodes - reached) * -np.expm1(-followed[-1] / facts.nodes))
            reached += shells[-1]
            followed.append(min(shells[-1] * branching, 2 * edges))
        sizes = np.array([shells]), np.array([followed[:-1]])
        hops = choose_hops(*sizes, facts.nodes, 2 * edges, settings.tokens)

        description = {"name": facts.name, "synthetic": facts.synthetic, "nodes": facts.nodes}
        description |= {"features": len(facts.features), "edges": edges, "self_loops": self_loops}
        description |= {
            "merged": facts.edge_rows - edges - self_loops,
            "isolated": None,
            "hubs": [],
        }
        return cls(description, [2 * edges // chunks] * chunks, hops, *_labels(reader, settings))


def _first_edges(reader: Reader) -> np.ndarray:
    batches = [np.empty((2, 0), np.int64)]
    for ends in reader.edges():
        batches.append(np.array(ends, np.int64))
        if sum(batch.shape[1] for batch in batches) >= SAMPLED_EDGES:
            break
    return np.hstack(batches)


def _labels(reader: Reader, settings: Settings) -> tuple[list[Any], np.ndarray]:
    """A split file is not read, and counts as the default fractions."""
    labels, given = reader.labels(), settings.train.split
    rows = np.flatnonzero(labels.codes != UNLABELLED)
    if given is None and labels.splits is not None:
        codes = labels.splits[rows, settings.train.seed % labels.splits.shape[1]]
    else:
        codes = stratified(labels.codes[rows], rows, fractions_of(given) or FRACTIONS)
    return labels.classes, count_labels(labels.codes[rows], codes, len(labels.classes))
