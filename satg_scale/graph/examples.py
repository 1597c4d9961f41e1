"""The examples: the nodes, or nodes at times, that get tokens and scores."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from satg_scale.data.base import UNLABELLED
from satg_scale.data.inputs import absolute, exists
from satg_scale.engine import SCRATCH, Stage
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.graph.relation import Relation, adjacency_outputs, count_entries
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table, chunk_rows_for


@dataclass(frozen=True)
class Examples:
    """Tokens and scores have a row for each example, in the nodes' order."""

    nodes: Table  # The keys of all the nodes, or of all the rows of a timeline.
    listed: Table | None = None  # The rows of `nodes` that are examples, unless all are.
    chunk_starts: tuple[int, ...] = ()  # The first value in each chunk of `listed`.

    @classmethod
    def store(cls, stage: Stage, keys: Table, features: int, wanted: np.ndarray) -> "Examples":
        """Store the examples that `wanted`, a mask of the rows of `keys`, selects."""
        if wanted.all():
            return cls(keys)
        rows = np.flatnonzero(wanted)
        chunk_rows = chunk_rows_for(len(rows), features)
        listed = stage.array("rows", len(rows), chunk_rows, np.int32)
        if not stage.complete:
            stage.put(listed, rows)
        return cls(keys, listed, tuple(rows[:: listed.chunk_rows].tolist()))

    @classmethod
    def open(cls, folder: Folder, nodes: Table) -> "Examples":
        if "rows/zarr.json" not in folder.checksums:
            return cls(nodes)
        listed = Table.open(folder, "rows")
        return cls(nodes, listed, tuple(int(listed.read(chunk)[0]) for chunk in listed.chunks))

    @property
    def like(self) -> Table:
        """A table with a row for each example, whose chunks other such tables copy."""
        return self.listed or self.nodes

    @property
    def digest(self) -> list[str]:
        return [self.listed.digest] if self.listed else []

    def mask(self) -> np.ndarray:
        if self.listed is None:
            return np.ones(self.nodes.rows, bool)
        mask = np.zeros(self.nodes.rows, bool)
        for chunk in self.listed.chunks:
            mask[self.rows(chunk)] = True
        return mask

    def rows(self, chunk: int) -> np.ndarray:
        return self.listed.read(chunk) if self.listed else np.r_[self.nodes.span(chunk)]

    def take(self, table: Table, chunk: int) -> np.ndarray:
        """Return the values for one chunk of examples, from a table with a row for every node."""
        return table.take(self.rows(chunk)) if self.listed else table.read(chunk)

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Return each node's position among the examples, or -1 if it is not one."""
        if self.listed is None:
            return rows
        positions = np.full(len(rows), -1)
        chunks = np.maximum(np.searchsorted(self.chunk_starts, rows, "right") - 1, 0)
        for chunk in np.unique(chunks).tolist():
            listed = self.listed.read(chunk)
            here = np.flatnonzero(chunks == chunk)
            within = np.minimum(np.searchsorted(listed, rows[here]), len(listed) - 1)
            found = listed[within] == rows[here]
            positions[here[found]] = self.listed.span(chunk).start + within[found]
        return positions

    def adjacency(self, stage: Stage, graph: Relation) -> Relation:
        """Copy the examples' neighbour lists to scratch, so that a last hop reads no others."""
        if self.listed is None:
            return graph
        degree = stage.table(f"{SCRATCH}degree", self.listed, np.int32)
        outputs = adjacency_outputs(degree)
        stage.fill_each(outputs, partial(self._lists, graph), steps=0, per_worker=1)
        return Relation(self.listed, degree, count_entries(degree))

    def _lists(self, graph: Relation, chunk: int) -> list[np.ndarray]:
        neighbours, _weights = graph.take(self.rows(chunk))
        return [neighbours.sizes, neighbours.indices]


def labelled_in(labels: Table) -> np.ndarray:
    """Return a mask of the rows that have a label."""
    return np.concatenate([labels.read(chunk) != UNLABELLED for chunk in labels.chunks])


def wanted_examples(
    dataset: Dataset, settings: Settings, visible: Table | None = None
) -> np.ndarray:
    """Return a mask of the examples that --score names, and of those that training needs.

    An inference graph needs none for training. `visible` are the labels that its model brings.
    """
    score = settings.train.score
    scores_every_type = settings.train.task in ("link", "cluster")
    if score == "all":
        wanted = np.full(dataset.keys.rows, dataset.timeline is not None)
        node_type = None if scores_every_type else dataset.metadata.labelled_type
        wanted[dataset.metadata.rows_of(node_type)] = True
        return wanted if scores_every_type else _present(dataset, wanted)
    wanted = labelled_in(dataset.labels)
    if visible is not None and score == "labelled":
        wanted |= labelled_in(visible)
    elif visible is not None:
        wanted[:] = False
    if score != "labelled":
        rows = dataset.ids.find(listed_ids(settings), score)
        if not scores_every_type:
            check_scored_type(dataset, rows)
        named = np.zeros(dataset.graph.nodes, bool)
        named[rows] = True
        wanted |= named[dataset.timeline.nodes.load()] if dataset.timeline else named
    if not wanted.any():
        raise InputError(
            f"--score {score} names no node of {dataset.metadata.name}. Use --score all."
        )
    return wanted


def _present(dataset: Dataset, wanted: np.ndarray) -> np.ndarray:
    """Of nodes that are scored as of now, keep those that exist by then and are active."""
    events, metadata = dataset.events, dataset.metadata
    if not events or dataset.timeline or not metadata.timed or metadata.has_dated_rows:
        return wanted
    if events.times:
        wanted &= events.times.load() < dataset.now
    if events.active:
        wanted &= events.active.load()
    if not wanted.any():
        raise InputError(
            f"No row of {metadata.labelled_type!r} is there, and active, at the time to score. "
            "Check --as-of."
        )
    return wanted


def check_scored_type(dataset: Dataset, rows: np.ndarray) -> None:
    """Refuse nodes of another type than the one that has the labels."""
    node_type = dataset.metadata.labelled_type
    scored = dataset.metadata.rows_of(node_type)
    others = rows[(rows < scored.start) | (rows >= scored.stop)]
    if len(others):
        (name,) = dataset.ids.take(others[:1])
        raise InputError(f"{name!r} has no score: the labels lie on the type {node_type!r}.")


def listed_ids(settings: Settings) -> pa.Array:
    from satg_scale.data.readers.tables.nodes.id_list import read_ids

    return read_ids(settings.train.score, settings.tables)


def check_score(settings: Settings, stored: bool = False) -> None:
    """Refuse a --score that names no file. `stored` says that it may come from a store."""
    score = settings.train.score
    if score in ("all", "labelled") or exists(absolute(score)):
        return
    message = f"--score {score} is not all, labelled, or a file of ids that exists."
    if stored:
        message += " It is kept from the command that made the store, unless you give another."
    raise InputError(message)
