"""A view: the graph that one cut shows, and the links that are to be predicted from it.

No pair is in both. So whatever is computed from a view cannot have seen its targets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.data.records import Edges
from satg_scale.engine import Budget, Workspace, once
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.holdout import Cut, Holdout
from satg_scale.graph.links import Links, pair_codes, pairs_of
from satg_scale.graph.relation import Relation, beside
from satg_scale.graph.relations import Relations
from satg_scale.graph.summaries import chosen, profile, profile_width, summary, summary_columns
from satg_scale.graph.view import View
from satg_scale.kernels.half import to_float16
from satg_scale.store import Folder, Manifest, Table, files

_STEMS = "targets", "graph"


def cut_views(
    workspace: Workspace, name: str, dataset: Dataset, links: Links, holdout: Holdout
) -> list[View]:
    """A view for each cut, in one pass over the edges."""
    relations, keys, cuts = links.relations, dataset.graph.keys, holdout.cuts
    if not relations.plain and dataset.records is None:
        raise InputError(
            "The stored edges have no direction. Give --directed to satg precompute or run."
        )
    edges = dataset.records.digest if dataset.records and not relations.plain else None
    recipe = [dataset.graph.digest, edges, repr(links), holdout.kind, cuts, holdout.seed]
    listed = [files.checksum(each.data) for each in holdout.listed]
    with workspace.stage(name, "held-out links", recipe=recipe, listed=listed) as stage:
        if not stage.complete:
            outputs, degrees, width = list[Any](), [], edge_profile_width(relations)
            for number in range(len(cuts)):
                hidden, shown = (stage.table(f"{n}{number}-degree", keys, "i4") for n in _STEMS)
                degrees.append((hidden, shown))
                outputs += [hidden, beside(hidden), shown, beside(shown)]
                outputs += [beside(shown, "weights")] * relations.directed
                outputs += [stage.table(f"profile{number}", keys, "f2", width)] if width else []
            stage.fill(outputs, partial(_cut, dataset, links, holdout), work=dataset.graph.work)
            stage.facts["directed"] = relations.directed
            stage.facts["entries"] = [
                [[int(degree.read(c).sum()) for c in keys.chunks] for degree in both]
                for both in degrees
            ]
    return stored_views(stage.folder, stage.manifest, keys)


def stored_views(folder: Folder, manifest: Manifest, keys: Table) -> list[View]:
    views = []
    for number, entries in enumerate(manifest.facts["entries"]):
        hidden, shown = (Table.open(folder, f"{stem}{number}-degree") for stem in _STEMS)
        profiled = f"profile{number}/zarr.json" in folder.checksums
        graph = Relation(keys, shown, entries[1], manifest.facts["directed"])
        table = Table.open(folder, f"profile{number}") if profiled else None
        views.append(View(graph, (graph,), table, held_out=Relation(keys, hidden, entries[0])))
    return views


def edge_profile_width(relations: Relations) -> int:
    summaries = len(relations.names) * len(summary_columns(_bare(relations)))
    return 0 if relations.plain else summaries + profile_width(relations)


def _bare(relations: Relations) -> Relations:
    """Without the edges' columns, of which the profile holds a bounded number."""
    if relations.edge_schema is None:
        return relations
    return replace(relations, edge_schema={**relations.edge_schema, "columns": [], "centres": []})


def _cut(
    dataset: Dataset, links: Links, holdout: Holdout, chunks: Sequence[int], _: Budget
) -> Iterator[Iterator[np.ndarray]]:
    keys = once("keys", dataset.graph.keys.load)
    for chunk in chunks:
        edges = _Chunk(dataset, links, chunk)
        moments = edges.moments(holdout, keys)
        period = dataset.metadata.period
        now = period["now"] if period else np.inf
        yield (
            values
            for cut in holdout.cuts
            for values in edges.cut(cut, moments, cut.before if holdout.kind == "time" else now)
        )


class _Chunk:
    """Some nodes' edges, and the distinct pairs that they join."""

    def __init__(self, dataset: Dataset, links: Links, chunk: int) -> None:
        self.relations = links.relations
        self.rows = range(dataset.graph.nodes)[dataset.graph.keys.span(chunk)]
        if dataset.records and not links.relations.plain:
            self.edges = edges = dataset.records.read(chunk)
            ends = np.column_stack([edges.row, edges.other])
            first = np.diff(pair_codes(ends), prepend=-1) != 0
            self.pairs, self.owner = ends[first], np.cumsum(first) - 1
            self.linked = np.isin(edges.kind >> 1, links.kinds)
            self.forward = self.linked & ((edges.kind % 2 == 0) | links.symmetric)
        else:
            self.pairs = pairs_of(dataset.graph, chunk)
            self.linked = self.forward = np.ones(len(self.pairs), bool)

    def moments(self, holdout: Holdout, keys: np.ndarray) -> np.ndarray:
        """Of each edge. At random, all edges between the ends of a link go with it."""
        if holdout.kind == "time":
            return self.edges.time
        drawn = np.where(self._any(self.linked), holdout.moments(self.pairs, keys), -np.inf)
        return drawn if self.relations.plain else drawn[self.owner]

    def cut(self, cut: Cut, moments: np.ndarray, now: float) -> Iterator[np.ndarray]:
        seen = (moments < cut.before) | ((cut.stop <= moments) & (moments < cut.until))
        due, shown = (cut.start <= moments) & (moments < cut.stop), self._any(seen)
        for mask in (self._any(due & self.forward) & ~shown, shown):
            rows, members = self.pairs.compress(mask, axis=0).T
            yield np.bincount(rows - self.rows.start, minlength=len(self.rows))
            yield members
        if self.relations.directed:
            out, inwards = (self._any(seen & (self.edges.kind % 2 == end)) for end in (0, 1))
            yield (out.astype(np.float32) - inwards)[shown]
        if not self.relations.plain:
            yield to_float16(np.hstack([*self._profiles(seen, now)]))

    def _profiles(self, seen: np.ndarray, now: float) -> Iterator[np.ndarray]:
        """Of the edges that are seen, which are all from before `now`."""
        edges = Edges(*(column[seen] if len(column) else column for column in self.edges))
        edges, nodes = edges._replace(row=edges.row - self.rows.start), len(self.rows)
        bare = edges._replace(values=np.empty((len(edges.row), 0), np.float32))
        for relation in range(len(self.relations.names)):
            mask = chosen(edges, self.relations, relation, now)
            yield summary(bare, _bare(self.relations), relation, nodes, now)
            yield profile(edges, self.relations, relation, mask, slice(0, nodes))

    def _any(self, mask: np.ndarray) -> np.ndarray:
        """From a mask of the edges to one of the pairs."""
        if self.relations.plain:
            return mask
        return np.bincount(self.owner[mask], minlength=len(self.pairs)) > 0
