"""A large graph's sizes, estimated from its labels and its first edges."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from satg_scale.data.base import UNLABELLED, Labels, Metadata, Reader
from satg_scale.graph.split import FRACTIONS, count_labels, fractions_of, stratified
from satg_scale.graph.survey import Hop, choose_hops
from satg_scale.graph.timeline import cut_offs, snapshot_sizes, split_by_time
from satg_scale.settings import Settings
from satg_scale.store import chunk_rows_for

SAMPLED_EDGES = 2**22


@dataclass(frozen=True)
class Sample:
    description: dict[str, Any]  # as a Dataset's
    entries: list[int]
    hops: list[Hop]
    classes: list[Any]
    counts: np.ndarray  # labelled nodes by split and class
    task: str = "classify"
    snapshots: tuple[tuple[float, int], ...] = ()  # as a Workload's

    def at(self, metadata: Metadata, moments: np.ndarray, settings: Settings) -> "Sample":
        """For cases of these times."""
        cuts = cut_offs(moments, settings.tokens.snapshots)
        return replace(self, snapshots=snapshot_sizes(metadata, moments, cuts))

    @classmethod
    def of(cls, reader: Reader, settings: Settings) -> "Sample":
        metadata, (one, other) = reader.metadata, _first_edges(reader)
        scale, loops = metadata.edge_rows / max(len(one), 1), one == other
        pairs = np.unique(np.minimum(one, other)[~loops] << 32 | np.maximum(one, other)[~loops])
        edges, self_loops = int(len(pairs) * scale), int(loops.sum() * scale)
        chunks = -(-metadata.nodes // chunk_rows_for(metadata.nodes, len(metadata.features)))

        # The degree at the end of a random edge, from how often the second ends repeat.
        repeats, degree = np.unique(other, return_counts=True)[1], 2 * edges / metadata.nodes
        branching = max(repeats @ (repeats - 1.0) * scale**2 / max(2 * edges, 1), degree)
        shells, followed, reached = [], [degree], 1.0
        for _ in range(settings.tokens.hops):
            shells.append((metadata.nodes - reached) * -np.expm1(-followed[-1] / metadata.nodes))
            reached += shells[-1]
            followed.append(min(shells[-1] * branching, 2 * edges))
        sizes = np.array([shells]), np.array([followed[:-1]])
        hops = choose_hops(*sizes, metadata.nodes, 2 * edges, settings.tokens)

        description = {
            "name": metadata.name,
            "synthetic": metadata.synthetic,
            "nodes": metadata.nodes,
        }
        description |= {
            "features": len(metadata.features),
            "edges": edges,
            "self_loops": self_loops,
        }
        description |= {
            "merged": metadata.edge_rows - edges - self_loops,
            "isolated": None,
            "hubs": [],
        }
        labels, entries = reader.labels(), [2 * edges // chunks] * chunks
        sample = cls(
            description,
            entries,
            hops,
            labels.classes,
            np.round(_counts(metadata, labels, settings) / (reader.labels_read or 1)).astype(int),
            labels.task,
        )
        return sample if labels.times is None else sample.at(metadata, labels.times, settings)


def one_way_share(reader: Reader) -> float:
    """Of the first edges, between the nodes that those start from, the share without a reverse."""
    one, other = _first_edges(reader)
    within = (one != other) & (np.isin(other, one) | (len(one) == reader.metadata.edge_rows))
    pairs = np.unique(one[within] << 32 | other[within])
    return (
        float(1 - np.isin(pairs << 32 >> 32 << 32 | pairs >> 32, pairs).mean())
        if len(pairs)
        else 0.0
    )


def _first_edges(reader: Reader) -> np.ndarray:
    batches = [np.empty((2, 0), np.int64)]
    for ends in reader.edges():
        batches.append(np.array(ends, np.int64))
        if sum(batch.shape[1] for batch in batches) >= SAMPLED_EDGES:
            break
    return np.hstack(batches)


def _counts(metadata: Metadata, labels: Labels, settings: Settings) -> np.ndarray:
    """A split file is not read, and counts as the default fractions."""
    given = settings.train.split
    rows = np.flatnonzero(labels.codes != UNLABELLED)
    if labels.times is not None and len(rows):
        codes = split_by_time(metadata, labels.times[rows], given)
    elif given is None and labels.splits is not None:
        codes = labels.splits[rows, settings.train.seed % labels.splits.shape[1]]
    else:
        codes = stratified(labels.codes[rows], rows, fractions_of(given) or FRACTIONS)
    return count_labels(
        labels.codes[rows], codes, len(labels.classes) if labels.values is None else 1
    )
