"""The views that links are predicted from. Each has a graph, and the links that it holds out.

No pair is in both, so whatever is computed from a view cannot have seen its targets.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Workspace, load_once
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.holdout import Holdout
from satg_scale.graph.links import Links
from satg_scale.graph.relation import Relation, adjacency_outputs, count_entries
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import (
    profile,
    profile_width,
    relation_mask,
    summary,
    summary_columns,
)
from satg_scale.graph.view import EdgeChunk, EdgeFilter, View, fill_views, records_for
from satg_scale.kernels.half import to_float16
from satg_scale.store import Folder, Manifest, Table


def cut_views(
    workspace: Workspace, name: str, dataset: Dataset, links: Links, holdout: Holdout
) -> list[View]:
    """Store and return a view for each of the holdout's filters."""
    graph = dataset.graph
    records = records_for(dataset, links.relations)
    width = edge_profile_width(links.relations)
    with workspace.stage(
        name,
        "held-out links",
        edges=[graph.digest, records and records.digest],
        links=repr(links),
        holdout=holdout.digest,
    ) as stage:
        if not stage.complete:
            outputs: list[Any] = []
            degrees = []
            for number in range(len(holdout.filters)):
                held_out = stage.table(f"targets{number}-degree", graph.keys, np.int32)
                visible = stage.table(f"graph{number}-degree", graph.keys, np.int32)
                degrees.append((held_out, visible))
                outputs += adjacency_outputs(held_out)
                outputs += adjacency_outputs(visible, weighted=links.relations.directed)
                if width:
                    outputs.append(stage.table(f"profile{number}", graph.keys, np.float16, width))
            by_time = holdout.kind == "time"
            positions = partial(_split_positions, graph.keys, links, holdout)
            arrays = partial(_arrays, links, None if by_time else dataset.now)
            fill_views(stage, outputs, graph, records, holdout.filters, positions, arrays)
            stage.facts["directed"] = links.relations.directed
            stage.facts["entries"] = [[count_entries(each) for each in pair] for pair in degrees]
    return stored_views(stage.folder, stage.manifest, graph.keys)


def stored_views(folder: Folder, manifest: Manifest, keys: Table) -> list[View]:
    views = []
    for number, (held_out_entries, entries) in enumerate(manifest.facts["entries"]):
        held_out = Relation(keys, Table.open(folder, f"targets{number}-degree"), held_out_entries)
        degree = Table.open(folder, f"graph{number}-degree")
        graph = Relation(keys, degree, entries, weighted=manifest.facts["directed"])
        has_profile = f"profile{number}/zarr.json" in folder.checksums
        profiles = Table.open(folder, f"profile{number}") if has_profile else None
        views.append(View(graph, (graph,), profiles, held_out=held_out))
    return views


def edge_profile_width(relations: Relations) -> int:
    """Return the width of a link view's profile, which also summarises each relation."""
    width = profile_width(relations)
    if not width:
        return 0
    return width + len(relations.names) * len(summary_columns(_without_columns(relations)))


def _split_positions(keys: Table, links: Links, holdout: Holdout, chunk: EdgeChunk) -> np.ndarray:
    """Return each edge's position. Unless by time, all edges between a link's ends go with it."""
    if holdout.kind == "time":
        return chunk.times()
    pairs = np.column_stack([chunk.edges.row + chunk.first, chunk.edges.other])
    drawn = holdout.positions(pairs, load_once("keys", keys.load))
    return np.where(chunk.any_in_pair(links.mask(chunk.edges)), drawn, -np.inf)


def _arrays(
    links: Links,
    now: float | None,
    chunk: EdgeChunk,
    positions: np.ndarray,
    edge_filter: EdgeFilter,
) -> Iterator[np.ndarray]:
    """The profile's ages count back from `now`, or else from the time at which the view ends."""
    visible = edge_filter.visible(positions)
    pair_is_visible = chunk.any_in_pair(visible)
    targets = edge_filter.held_out(positions) & ~pair_is_visible
    targets &= links.mask(chunk.edges, outgoing=not links.symmetric)
    yield from chunk.adjacency(targets, merge=True)
    yield from chunk.adjacency(visible, merge=True)
    if links.relations.directed:
        # A pair's weight is 1 if its edges only lead out, -1 if they only lead in, and else 0.
        is_incoming = chunk.edges.kind % 2 == 1
        outgoing = chunk.any_in_pair(visible & ~is_incoming)
        incoming = chunk.any_in_pair(visible & is_incoming)
        yield (outgoing.astype(np.float32) - incoming)[chunk.opens_pair & pair_is_visible]
    if edge_profile_width(links.relations):
        now = edge_filter.before if now is None else now
        yield _profiles(chunk.where(visible), links.relations, now)


def _profiles(chunk: EdgeChunk, relations: Relations, now: float) -> np.ndarray:
    edges = chunk.edges
    bare_edges = edges._replace(values=np.empty((len(edges.row), 0), np.float32))
    parts = []
    for relation in range(len(relations.names)):
        mask = relation_mask(edges, relations, relation)
        parts.append(summary(bare_edges, _without_columns(relations), relation, chunk.nodes, now))
        parts.append(profile(edges, relations, relation, chunk.nodes, mask))
    return to_float16(np.hstack(parts))


def _without_columns(relations: Relations) -> Relations:
    """Drop the edges' columns, whose summaries would be too wide. The profile has a few of them."""
    if relations.edge_schema is None:
        return relations
    return replace(relations, edge_schema={**relations.edge_schema, "columns": [], "centres": []})
