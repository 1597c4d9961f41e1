"""A large graph's sizes, estimated from its labels and its first edges."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from satg_scale.data.base import UNLABELLED, GraphStreams, Labels, Metadata
from satg_scale.graph.split import (
    FRACTIONS,
    count_labels,
    count_tags,
    follows_own_split,
    fractions_of,
    stratified,
)
from satg_scale.graph.survey import Hop, choose_hops
from satg_scale.graph.timeline import snapshot_cutoffs, snapshot_sizes, split_by_time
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
    snapshots: tuple[tuple[float, int], ...] = ()  # as a ProblemSize's
    tag_counts: np.ndarray | None = None  # with several labels: each one's nodes by split
    dated_examples: int = 0

    def at(self, metadata: Metadata, moments: np.ndarray, settings: Settings) -> "Sample":
        """Return the sample with the snapshots that examples of these times need."""
        cuts = snapshot_cutoffs(moments, settings.tokens.snapshots)
        snapshots = snapshot_sizes(metadata, moments, cuts)
        return replace(self, snapshots=snapshots, dated_examples=len(moments))

    @classmethod
    def of(cls, streams: GraphStreams, settings: Settings) -> "Sample":
        metadata = streams.metadata
        sources, targets = _first_edges(streams)
        scale = metadata.edge_rows / max(len(sources), 1)
        loops = sources == targets
        pairs = np.minimum(sources, targets) << 32 | np.maximum(sources, targets)
        edges = int(len(np.unique(pairs[~loops])) * scale)
        self_loops = int(loops.sum() * scale)
        description = {
            "name": metadata.name,
            "synthetic": metadata.synthetic,
            "nodes": metadata.nodes,
            "features": len(metadata.features),
            "edges": edges,
            "self_loops": self_loops,
            "merged": metadata.edge_rows - edges - self_loops,
            "isolated": None,
            "hubs": [],
        }
        chunks = -(-metadata.nodes // chunk_rows_for(metadata.nodes, len(metadata.features)))
        labels = streams.labels()
        codes, share = _split(metadata, labels, settings), streams.labels_read or 1
        classes = len(labels.classes) if labels.values is None else 1
        counts = count_labels(labels.codes, codes, classes) / share
        sample = cls(
            description,
            [2 * edges // chunks] * chunks,
            _estimate_hops(targets, scale, metadata.nodes, edges, settings),
            labels.classes,
            np.round(counts).astype(int),
            labels.task,
        )
        if labels.task == "multilabel" and labels.values is not None:
            tag_counts = count_tags(labels.values, codes) / share
            sample = replace(sample, tag_counts=np.round(tag_counts).astype(int))
        return sample if labels.times is None else sample.at(metadata, labels.times, settings)


def one_way_share(streams: GraphStreams) -> float:
    """Return the share of the first edges that have no reverse, where that would be among them."""
    sources, targets = _first_edges(streams)
    counted = sources != targets
    if len(sources) < streams.metadata.edge_rows:
        counted &= np.isin(targets, sources)
    pairs = np.unique(sources[counted] << 32 | targets[counted])
    reverses = (pairs & 0xFFFFFFFF) << 32 | pairs >> 32
    return float(1 - np.isin(reverses, pairs).mean()) if len(pairs) else 0.0


def _estimate_hops(
    targets: np.ndarray, scale: float, nodes: int, edges: int, settings: Settings
) -> list[Hop]:
    """Grow shells as in a random graph. `targets` are those of one edge in `scale`."""
    # The degree at the end of a random edge follows from how often the targets repeat.
    repeats = np.unique(targets, return_counts=True)[1]
    degree = 2 * edges / nodes
    branching = max(repeats @ (repeats - 1.0) * scale**2 / max(2 * edges, 1), degree)
    shells, followed, reached = [], [degree], 1.0
    for _ in range(settings.tokens.hops):
        shells.append((nodes - reached) * -np.expm1(-followed[-1] / nodes))
        reached += shells[-1]
        followed.append(min(shells[-1] * branching, 2 * edges))
    sizes = np.array([shells]), np.array([followed[:-1]])
    return choose_hops(*sizes, nodes, 2 * edges, settings.tokens)


def _first_edges(streams: GraphStreams) -> np.ndarray:
    batches = [np.empty((2, 0), np.int64)]
    for ends in streams.edges():
        batches.append(np.array(ends, np.int64))
        if sum(batch.shape[1] for batch in batches) >= SAMPLED_EDGES:
            break
    return np.hstack(batches)


def _split(metadata: Metadata, labels: Labels, settings: Settings) -> np.ndarray:
    """Return each example's split. A split file is not read, and gives the default fractions."""
    given = settings.train.split
    is_own = follows_own_split(settings, labels.splits is not None, labels.splits_on_request)
    rows = np.flatnonzero(labels.codes != UNLABELLED)
    codes = np.zeros(len(labels.codes), np.int8)
    if labels.times is not None and len(rows):
        codes[rows] = split_by_time(metadata, labels.times[rows], given)
    elif is_own and labels.splits is not None:
        codes[rows] = labels.splits[rows, settings.train.seed % labels.splits.shape[1]]
    else:
        codes[rows] = stratified(labels.codes[rows], rows, fractions_of(given) or FRACTIONS)
    return codes
