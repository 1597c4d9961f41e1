"""The examples: the nodes, or nodes at times, that get tokens and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from satg_scale.data.base import UNLABELLED
from satg_scale.data.inputs import absolute, exists
from satg_scale.engine import SCRATCH, Budget, Stage
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.relation import Relation, adjacency_outputs, count_entries
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table, chunk_rows_for


@dataclass(frozen=True)
class Examples:
    """Tokens and scores have a row for each example, in the nodes' order."""

    nodes: Table  # every node's key
    listed: Table | None = None  # the examples' rows in it, unless all are examples
    firsts: tuple[int, ...] = ()  # the first of each chunk of those

    @classmethod
    def store(cls, stage: Stage, keys: Table, features: int, wanted: np.ndarray) -> "Examples":
        """`wanted` is a mask of the rows of `keys`."""
        if wanted.all():
            return cls(keys)
        rows = np.flatnonzero(wanted)
        chunk_rows = chunk_rows_for(len(rows), features)
        listed = stage.array("rows", len(rows), chunk_rows, np.int32)
        if not stage.complete:
            stage.put(listed, rows)
        return cls(keys, listed, tuple(rows[::chunk_rows].tolist()))

    @classmethod
    def open(cls, folder: Folder, nodes: Table) -> "Examples":
        if "rows/zarr.json" not in folder.checksums:
            return cls(nodes)
        listed = Table.open(folder, "rows")
        return cls(nodes, listed, tuple(int(listed.read(chunk)[0]) for chunk in listed.chunks))

    @property
    def like(self) -> Table:
        return self.listed or self.nodes

    @property
    def digest(self) -> list[str]:
        return [self.listed.digest] if self.listed else []

    def mask(self) -> np.ndarray:
        mask = np.full(self.nodes.rows, self.listed is None)
        for chunk in self.listed.chunks if self.listed else ():
            mask[self.rows(chunk)] = True
        return mask

    def rows(self, chunk: int) -> np.ndarray:
        return self.listed.read(chunk) if self.listed else np.r_[self.nodes.span(chunk)]

    def take(self, table: Table, chunk: int) -> np.ndarray:
        """One chunk's rows of what is stored for every node."""
        return table.take(self.rows(chunk)) if self.listed else table.read(chunk)

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Each node's place among the examples, or -1."""
        if self.listed is None:
            return rows
        places = np.full(len(rows), -1)
        chunks = np.maximum(np.searchsorted(self.firsts, rows, "right") - 1, 0)
        for chunk in np.unique(chunks).tolist():
            listed, here = self.listed.read(chunk), np.flatnonzero(chunks == chunk)
            at = np.minimum(np.searchsorted(listed, rows[here]), len(listed) - 1)
            places[here] = np.where(
                listed[at] == rows[here], at + self.listed.span(chunk).start, -1
            )
        return places

    def lists(self, stage: Stage, graph: Relation) -> Relation:
        """The examples' own neighbour lists, as scratch, so that a last hop reads no others."""
        if self.listed is None:
            return graph
        degree = stage.table(f"{SCRATCH}degree", self.listed, np.int32)
        outputs = adjacency_outputs(degree)
        stage.fill(outputs, partial(self._lists, graph), steps=0, per_worker=1)
        return Relation(self.listed, degree, count_entries(degree))

    def _lists(
        self, graph: Relation, chunks: Sequence[int], _: Budget
    ) -> Iterator[list[np.ndarray]]:
        for chunk in chunks:
            bags = graph.take(self.rows(chunk))[0]
            yield [bags.sizes, bags.members]


def labelled_in(labels: Table) -> np.ndarray:
    return np.concatenate([labels.read(chunk) != UNLABELLED for chunk in labels.chunks])


def wanted_cases(dataset: Dataset, settings: Settings, known: Table | None = None) -> np.ndarray:
    """A mask of the cases that --score names, and of the labelled ones, which training needs.

    A later graph needs none for training, and brings the labels that its model has `known`.
    """
    score = settings.train.score
    if score == "all":
        wanted = np.full(dataset.keys.rows, dataset.timeline is not None)
        every = settings.train.task in ("link", "cluster")
        wanted[dataset.metadata.rows_of(None if every else dataset.metadata.labelled_type)] = True
        return wanted
    wanted = labelled_in(dataset.labels)
    if known is not None:
        wanted = (wanted | labelled_in(known)) & (score == "labelled")
    if score != "labelled":
        named = np.zeros(dataset.graph.nodes, bool)
        named[rows := dataset.ids.find(listed_ids(settings), score)] = True
        if settings.train.task not in ("link", "cluster"):
            check_scored_type(dataset, rows)
        wanted |= named[dataset.timeline.nodes.load()] if dataset.timeline else named
    if not wanted.any():
        raise InputError(
            f"--score {score} names no node of {dataset.metadata.name}. Use --score all."
        )
    return wanted


def check_scored_type(dataset: Dataset, rows: np.ndarray) -> None:
    scored = dataset.metadata.rows_of(kind := dataset.metadata.labelled_type)
    if len(other := rows[(rows < scored.start) | (rows >= scored.stop)]):
        raise InputError(
            f"{dataset.ids.take(other[:1])[0]!r} has no score: the labels lie on the type {kind!r}."
        )


def listed_ids(settings: Settings) -> pa.Array:
    from satg_scale.data.id_list import read_ids

    return read_ids(settings.train.score, settings.tables)


def check_score(settings: Settings, stored: bool = False) -> None:
    if (score := settings.train.score) not in ("all", "labelled") and not exists(absolute(score)):
        kept = " It is kept from the command that made the store, unless you give another."
        raise InputError(
            f"--score {score} is not all, labelled, or a file of ids that exists." + kept * stored
        )
