"""What --pairs and --top ask for, and the file of predictions that answers it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.pair_list import read_pairs
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, Ids
from satg_scale.graph.examples import listed_ids
from satg_scale.graph.links import Links, joined
from satg_scale.pipeline.links.scoring import Ranked, Scorer, ranks_within
from satg_scale.pipeline.predictions import write_table
from satg_scale.settings import Settings, TableOptions
from satg_scale.store import files
from satg_scale.tasks import Task

_BATCH_PAIRS = 2**20
Scored = tuple[np.ndarray, np.ndarray, np.ndarray]  # pairs, their lifts, and their ranks from 0


@dataclass(frozen=True)
class Question:
    """Pairs to score, or else sources to recommend `top` targets for; or neither."""

    rows: np.ndarray
    top: int | None = None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, dataset: Dataset, links: Links, settings: Settings) -> "Question":
        train, ids = settings.train, dataset.ids
        if train.score != "all" and not train.top:
            raise InputError("--score names the nodes to recommend for, so it goes with --top.")
        if train.score == "labelled":
            raise InputError("--task link reads no labels. Give --score a file of ids.")
        if train.pairs:
            return cls._of_pairs(dataset, links, train.pairs, settings.tables)
        if train.score != "all":
            named = rows_named(ids, train.score, listed_ids(settings), links.types[0])
            return cls(np.unique(named), train.top)
        sources = links.sources if train.top else range(0)
        return cls(np.arange(sources.start, sources.stop, dtype=np.int32), train.top)

    @classmethod
    def _of_pairs(
        cls, dataset: Dataset, links: Links, url: str, options: TableOptions
    ) -> "Question":
        rows, is_node = partial(rows_named, dataset.ids, url), partial(_is_node, dataset.ids, links)
        said: list[str] = []
        batches = read_pairs(url, options, links.types, is_node, said.append)
        pairs = np.vstack([np.column_stack([*map(rows, ends, links.types)]) for ends in batches])
        if known := int(joined(pairs, dataset.graph).sum()):
            said.append(
                f"{known:,} of the pairs are joined by an edge already, or name one node twice. "
                "The model has learned from no such pair, so their scores mean little."
            )
        return cls(pairs, None, said)

    @property
    def digest(self) -> list[Any]:
        return [files.checksum(self.rows.tobytes()), self.top]

    def answer(self, workspace: Workspace, url: str, scorer: Scorer, ids: Ids) -> str:
        """Write the predictions, and return the file's checksum."""
        if not self.top:
            lifts = scorer.pairs(workspace, "scores", self.rows)[:, 0]
            return write_pairs(workspace, url, ids, scorer.head.task, self.rows, lifts)
        ranked = scorer.recommend(workspace, "recommendations", self.rows, self.top)
        return _write(workspace, url, ids, scorer.head.task, partial(_recommended, ranked))


def rows_named(ids: Ids, where: str, names: pa.Array, kind: str | None) -> np.ndarray:
    """The rows of some ids of one type, each given with or without it."""
    if len(unknown := np.flatnonzero((rows := _search(ids, names, kind)) < 0)):
        examples = ", ".join(map(repr, names.take(unknown[:3]).to_pylist()))
        among = f"among the nodes of the type {kind!r}" if kind else "in the graph"
        raise InputError(f"{where}: {len(unknown):,} id(s) not {among}: {examples}.")
    return rows.astype(np.int32)


def write_pairs(
    workspace: Workspace, url: str, ids: Ids, task: Task, pairs: np.ndarray, lifts: np.ndarray
) -> str:
    return _write(workspace, url, ids, task, partial(_listed, pairs, lifts))


def _search(ids: Ids, names: pa.Array, kind: str | None) -> np.ndarray:
    names = names.cast(pa.string())
    if not (ids.types and kind):
        return ids.search(names)
    plain = replace(ids, usual=None)
    rows = plain.search(pc.binary_join_element_wise(kind, names, ":"))
    typed = (rows < 0) & np.asarray(pc.starts_with(names, f"{kind}:"))
    return np.where(typed, plain.search(names), rows) if typed.any() else rows


def _is_node(ids: Ids, links: Links, name: str) -> bool:
    return any(_search(ids, pa.array([name]), kind)[0] >= 0 for kind in links.types)


def _listed(pairs: np.ndarray, lifts: np.ndarray) -> Iterator[Scored]:
    ranks = ranks_within(pairs[:, 0], lifts)
    for start in range(0, max(len(pairs), 1), _BATCH_PAIRS):
        batch = slice(start, start + _BATCH_PAIRS)
        yield pairs[batch], lifts[batch], ranks[batch]


def _recommended(ranked: Ranked) -> Iterator[Scored]:
    size = max(_BATCH_PAIRS // (ranked.lifts.chunk_rows * ranked.lifts.width), 1)
    for start in ranked.sources.chunks[::size]:
        chunks = ranked.sources.chunks[start : start + size]
        sources, targets, lifts = (table.read_many(chunks) for table in ranked)
        rows, ranks = np.nonzero(targets >= 0)
        yield np.column_stack([sources[rows], targets[rows, ranks]]), lifts[rows, ranks], ranks


def _write(
    workspace: Workspace, url: str, ids: Ids, task: Task, batches: Callable[[], Iterator[Scored]]
) -> str:
    return workspace.engine.map([partial(write_table, url, partial(_tables, ids, task, batches))])[
        0
    ]


def _tables(ids: Ids, task: Task, batches: Callable[[], Iterator[Scored]]) -> Iterator[pa.Table]:
    for pairs, lifts, ranks in batches():
        nodes, places = np.unique(np.append(pairs, 0), return_inverse=True)
        names, ends = ids.ascending(nodes), places[:-1].reshape(-1, 2)
        columns = {"source": names.take(ends[:, 0]), "target": names.take(ends[:, 1])}
        if ids.types:
            columns["source_type"], columns["target_type"] = map(ids.types_of, pairs.T)
        yield pa.table(columns | {"score": task.in_units(lifts), "rank": np.int32(ranks + 1)})
