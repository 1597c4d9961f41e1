"""What --pairs and --top ask for, and the rows of predictions that answer it."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.readers.tables.edges.ends import SavedEnds
from satg_scale.data.readers.tables.edges.pair_list import read_pairs
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, Ids, View
from satg_scale.graph.examples import listed_ids
from satg_scale.graph.links import Links
from satg_scale.graph.other_edges import is_linked
from satg_scale.pipeline.examples import Batches
from satg_scale.pipeline.links.scoring import PairScorer, Recommendations, ranks_within
from satg_scale.settings import Settings, TableOptions
from satg_scale.store import files
from satg_scale.tasks import Task

_BATCH_PAIRS = 2**20


@dataclass(frozen=True)
class PredictionRequest:
    """Pairs to score, or sources to recommend `top` targets for, or neither."""

    rows: np.ndarray
    top: int | None = None
    read_warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, dataset: Dataset, links: Links, settings: Settings) -> "PredictionRequest":
        train = settings.train
        if train.score != "all" and not train.top:
            raise InputError("--score names the nodes to recommend for, so it goes with --top.")
        if train.score == "labelled":
            raise InputError("--task link reads no labels. Give --score a file of ids.")
        if train.pairs:
            return cls._of_pairs(dataset, links, train.pairs, settings.tables)
        if train.score != "all":
            listed = find_rows(dataset.ids, train.score, listed_ids(settings), links.types[0])
            return cls(np.unique(listed), train.top)
        sources = links.sources if train.top else range(0)
        return cls(np.arange(sources.start, sources.stop, dtype=np.int32), train.top)

    @classmethod
    def _of_pairs(
        cls, dataset: Dataset, links: Links, url: str, options: TableOptions
    ) -> "PredictionRequest":
        ids, read_warnings = dataset.ids, list[str]()
        saved = SavedEnds.of(dataset.metadata.key_columns, links.table, not links.symmetric)
        is_node = partial(_is_node, ids, links)
        batches = read_pairs(url, options, links.types, saved, is_node, read_warnings.append)
        rows_of = partial(find_rows, ids, url)
        pairs = np.vstack([np.column_stack([*map(rows_of, ends, links.types)]) for ends in batches])
        return cls(pairs, None, read_warnings)

    def warnings(self, view: View) -> list[str]:
        linked = 0 if self.rows.ndim == 1 else int(is_linked(self.rows, view).sum())
        if not linked:
            return self.read_warnings
        return [
            *self.read_warnings,
            f"{linked:,} of the pairs are linked already, or name one node twice. Only new links "
            "are predicted, so their scores say how alike the ends are, and no more.",
        ]

    @property
    def digest(self) -> list[Any]:
        return [files.checksum(self.rows.tobytes()), self.top]

    def predictions(self, workspace: Workspace, scorer: PairScorer, ids: Ids) -> Batches:
        if not self.top:
            lifts = scorer.score_pairs(workspace, "scores", self.rows)[:, 0]
            return pair_predictions(ids, scorer.head.task, self.rows, lifts)
        best = scorer.recommend(workspace, "recommendations", self.rows, self.top)
        size = max(_BATCH_PAIRS // (best.lifts.chunk_rows * best.lifts.width), 1)
        chunks, batch = best.sources.chunks, partial(_recommended, ids, scorer.head.task, best)
        return [partial(batch, chunks[start : start + size]) for start in chunks[::size]]


def pair_predictions(ids: Ids, task: Task, pairs: np.ndarray, lifts: np.ndarray) -> Batches:
    ranks = ranks_within(pairs[:, 0], lifts)
    spans = (slice(at, at + _BATCH_PAIRS) for at in range(0, max(len(pairs), 1), _BATCH_PAIRS))
    return [partial(_table, ids, task, pairs[span], lifts[span], ranks[span]) for span in spans]


def find_rows(ids: Ids, where: str, names: pa.Array, node_type: str | None) -> np.ndarray:
    """Return the rows of some ids of one type, each given with or without that type."""
    rows = _search(ids, names, node_type)
    if len(unknown := np.flatnonzero(rows < 0)):
        examples = ", ".join(map(repr, names.take(unknown[:3]).to_pylist()))
        among = f"among the nodes of the type {node_type!r}" if node_type else "in the graph"
        raise InputError(f"{where}: {len(unknown):,} id(s) not {among}: {examples}.")
    return rows.astype(np.int32)


def _search(ids: Ids, names: pa.Array, node_type: str | None) -> np.ndarray:
    names = names.cast(pa.string())
    if not (ids.types and node_type):
        return ids.search(names)
    exact = replace(ids, default_type=None)
    rows = exact.search(pc.binary_join_element_wise(node_type, names, ":"))
    typed = (rows < 0) & np.asarray(pc.starts_with(names, f"{node_type}:"))
    return np.where(typed, exact.search(names), rows) if typed.any() else rows


def _is_node(ids: Ids, links: Links, name: str) -> bool:
    return any(_search(ids, pa.array([name]), node_type)[0] >= 0 for node_type in links.types)


def _recommended(ids: Ids, task: Task, best: Recommendations, chunks: range) -> pa.Table:
    sources, targets, lifts = (table.read_many(chunks) for table in best)
    rows, ranks = np.nonzero(targets >= 0)
    pairs = np.column_stack([sources[rows], targets[rows, ranks]])
    return _table(ids, task, pairs, lifts[rows, ranks], ranks)


def _table(
    ids: Ids, task: Task, pairs: np.ndarray, lifts: np.ndarray, ranks: np.ndarray
) -> pa.Table:
    return pa.table(pair_columns(ids, pairs) | task.columns(lifts) | {"rank": np.int32(ranks + 1)})


def pair_columns(ids: Ids, pairs: np.ndarray) -> dict[str, pa.Array]:
    # Node 0 is added so that even an empty batch has ids of the right type.
    nodes, places = np.unique(np.append(pairs, 0), return_inverse=True)
    names, ends = ids.take_sorted(nodes), places[:-1].reshape(-1, 2)
    columns = {"source": names.take(ends[:, 0]), "target": names.take(ends[:, 1])}
    if ids.types:
        columns["source_type"], columns["target_type"] = map(ids.types_of, pairs.T)
    return columns
