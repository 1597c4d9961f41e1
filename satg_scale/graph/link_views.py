"""The views that links are predicted from. Each has a graph, and the links that it holds out.

No link is in both, so whatever is computed from a view cannot have seen its targets.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Stage, Workspace, load_once
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.holdout import ALL_EDGES, Holdout
from satg_scale.graph.link_history import (
    LinkHistory,
    history_arrays,
    history_columns,
    history_width,
)
from satg_scale.graph.links import Links
from satg_scale.graph.other_edges import other_relations, repeating_types, unlinked_arrays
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

_SPLIT_VIEWS = "scratch/link-views"


def cut_views(
    workspace: Workspace,
    name: str,
    dataset: Dataset,
    links: Links,
    holdout: Holdout,
    others: list[int],
    has_history: bool,
) -> list[View]:
    """Store and return a view for each of the holdout's filters.

    A pair that only the relations in `others` join counts as unlinked.
    """
    graph = dataset.graph
    records = records_for(dataset, links.relations)
    with workspace.stage(
        name,
        "held-out links",
        edges=[graph.digest, records and records.digest],
        links=[repr(links), others, has_history],
        holdout=holdout.digest,
    ) as stage:
        if not stage.complete:
            outputs: list[Any] = []
            degrees, latest = [], []
            for number in range(len(holdout.filters)):
                names = _relation_names(number, others)
                tables = [stage.table(name, graph.keys, np.int32) for name in names]
                degrees.append(tables)
                outputs += _outputs(stage, number, tables, links.relations)
                if has_history:
                    latest.append(stage.table(f"latest{number}-degree", graph.keys, np.int32))
                    outputs += _history_outputs(stage, number, latest[-1], links)
            repeats = []
            if records and others and holdout.filters != (ALL_EDGES,):
                repeats = repeating_types(workspace, records, links)
            positions = partial(_split_positions, graph.keys, links, holdout, repeats)
            now = None if holdout.kind == "time" else dataset.now
            arrays = partial(_arrays, links, others, has_history, now)
            fill_views(stage, outputs, graph, records, holdout.filters, positions, arrays)
            stage.facts["directed"] = links.relations.directed
            stage.facts["entries"] = [list(map(count_entries, tables)) for tables in degrees]
            stage.facts["latest"] = list(map(count_entries, latest))
    return stored_views(stage.folder, stage.manifest, graph.keys, others)


def split_views(
    workspace: Workspace, dataset: Dataset, links: Links, holdout: Holdout
) -> list[View]:
    """Return the views of a split: some training folds, then validation, then test.

    By time, even a node table is no sign that a node was there yet, since it was written later.
    """
    metadata = dataset.metadata
    types = [None] if holdout.kind == "time" else metadata.unlisted_types
    unlisted = tuple(range(metadata.nodes)[metadata.rows_of(name)] for name in types)
    others = other_relations(links)
    views = cut_views(workspace, _SPLIT_VIEWS, dataset, links, holdout, others, links.dated)
    return [replace(view, unlisted=unlisted) for view in views]


def stored_views(folder: Folder, manifest: Manifest, keys: Table, others: list[int]) -> list[View]:
    views = []
    for number, entries in enumerate(manifest.facts["entries"]):
        held_out, graph, *unlinked = (
            Relation(keys, Table.open(folder, name), sizes)
            for name, sizes in zip(_relation_names(number, others), entries, strict=True)
        )
        graph = replace(graph, weighted=manifest.facts["directed"])
        unlinked = [replace(relation, weighted=True) for relation in unlinked]
        has_profile = f"profile{number}/zarr.json" in folder.checksums
        profiles = Table.open(folder, f"profile{number}") if has_profile else None
        by_relation = dict(zip(others, unlinked, strict=True))
        view = View(graph, (graph,), profiles, held_out=held_out, unlinked=by_relation)
        if sizes := manifest.facts.get("latest"):
            latest = Relation(keys, Table.open(folder, f"latest{number}-degree"), sizes[number])
            tables = (Table.open(folder, f"{name}{number}") for name in ("recent", "history"))
            view = replace(view, history=LinkHistory(latest, *tables))
        views.append(view)
    return views


def _relation_names(number: int, others: list[int]) -> list[str]:
    """Name the degrees of one view's held-out links, of its graph and of its unlinked pairs."""
    unlinked = [f"unlinked{number}-{relation}" for relation in others]
    return [f"{stem}-degree" for stem in (f"targets{number}", f"graph{number}", *unlinked)]


def _outputs(stage: Stage, number: int, degrees: list[Table], relations: Relations) -> list[Any]:
    """Declare what `_arrays` yields for one view."""
    held_out, visible, *unlinked = degrees
    outputs = adjacency_outputs(held_out) + adjacency_outputs(visible, relations.directed)
    for degree in unlinked:
        outputs += adjacency_outputs(degree, weighted=True)
    if width := edge_profile_width(relations):
        outputs.append(stage.table(f"profile{number}", visible, np.float16, width))
    return outputs


def _history_outputs(stage: Stage, number: int, degree: Table, links: Links) -> list[Any]:
    width = history_width(links.relations, history_columns(links.relations, links.edge_types[0]))
    return [
        *adjacency_outputs(degree),
        stage.table(f"recent{number}", degree, np.int32),
        stage.table(f"history{number}", degree, np.float16, width),
    ]


def edge_profile_width(relations: Relations) -> int:
    """Return the width of a link view's profile, which also summarises each relation."""
    width = profile_width(relations)
    if not width:
        return 0
    return width + len(relations.names) * len(summary_columns(_without_columns(relations)))


def _split_positions(
    keys: Table, links: Links, holdout: Holdout, repeats: list[int], chunk: EdgeChunk
) -> np.ndarray:
    """Return each edge's position. One that `repeats` a link goes with it, unless it has a time."""
    edges = chunk.edges
    is_link = links.mask(edges)
    is_repeat = np.isin(edges.kind // 2, repeats) & chunk.any_in_pair(is_link)
    if holdout.kind == "time":
        times = chunk.times()
        if not (is_undated := is_repeat & np.isneginf(times)).any():
            return times
        first_links = chunk.reduce_pairs(np.minimum, np.where(is_link, times, np.inf))
        return np.where(is_undated, first_links, times)
    pairs = np.column_stack([edges.row + chunk.first, edges.other])
    if links.relations.directed:
        pairs = np.where(edges.kind[:, None] % 2, pairs[:, ::-1], pairs)
    drawn = holdout.positions(pairs, load_once("keys", keys.load))
    return np.where(is_link | is_repeat, drawn, -np.inf)


def _arrays(
    links: Links,
    others: list[int],
    has_history: bool,
    now: float | None,
    chunk: EdgeChunk,
    positions: np.ndarray,
    edge_filter: EdgeFilter,
) -> Iterator[np.ndarray]:
    """Ages count back from `now`, or else from the time at which the view ends."""
    now = edge_filter.before if now is None else now
    visible = edge_filter.visible(positions)
    pair_is_visible = chunk.any_in_pair(visible)
    is_linked = chunk.any_in_pair(visible & links.mask(chunk.edges))
    targets = edge_filter.held_out(positions) & ~is_linked
    targets &= links.mask(chunk.edges, outgoing=not links.symmetric)
    yield from chunk.adjacency(targets, merge=True)
    yield from chunk.adjacency(visible, merge=True)
    if links.relations.directed:
        # A pair's weight is 1 if its edges only lead out, -1 if they only lead in, and else 0.
        is_incoming = chunk.edges.kind % 2 == 1
        outgoing = chunk.any_in_pair(visible & ~is_incoming)
        incoming = chunk.any_in_pair(visible & is_incoming)
        yield (outgoing.astype(np.float32) - incoming)[chunk.opens_pair & pair_is_visible]
    for relation in others:
        yield from unlinked_arrays(chunk, visible & ~is_linked, links, relation, now)
    if edge_profile_width(links.relations):
        yield _profiles(chunk.where(visible), links.relations, now)
    if has_history:
        dated = chunk.where(visible & links.mask(chunk.edges) & np.isfinite(chunk.times()))
        columns = history_columns(links.relations, links.edge_types[0])
        yield from history_arrays(dated.edges, chunk.nodes, links.relations, columns, now)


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
