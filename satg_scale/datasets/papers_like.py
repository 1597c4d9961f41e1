"""A synthetic citation graph with ogbn-papers100M's sizes, drawn as it is read or written out.

Node i has the topic i mod TOPICS, and each topic belongs to a class. Most citations stay within
their topic, and a few papers of each topic receive many. Neighbours are nowhere near in id order.
"""

import gzip
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from satg_scale.data.base import BATCH_BYTES, MAX_NODES, Pairs, Part
from satg_scale.data.database import Database
from satg_scale.data.inputs import absolute, file_system
from satg_scale.data.readers import ogb_layouts
from satg_scale.data.readers.arrays import (
    EdgeArray,
    NodeArray,
    listed_labels,
    node_table,
    split_table,
)
from satg_scale.data.readers.split_files import ogb_split_files
from satg_scale.data.source import DatabaseSource
from satg_scale.datasets.writing import start_ogb_folder
from satg_scale.errors import InputError

NAME = "papers-like"
NODES, EDGES, FEATURES, CLASSES = 111_059_956, 1_615_685_872, 128, 172
SPLIT_SIZES = 1_207_179, 125_265, 214_338
FEWEST_NODES = 10_000

TOPICS = 1024
WITHIN_TOPIC = 0.6  # the share of citations drawn from the citing paper's topic
SIGNAL = 2.0  # the length of a class's mean features, against noise of 1 a column
_BATCH_EDGES, _STREAM_BATCHES = 2**20, 16
_SCRAMBLE = 2_654_435_761  # a prime above any node count, so that multiplying by it permutes
_CLASS_OF = (CLASSES * np.linspace(0, 1, TOPICS, endpoint=False) ** 2).astype(np.int32)  # a topic


@dataclass
class PapersLike(DatabaseSource):
    """Each batch has a seed of its own, so any machine can draw any of them."""

    nodes: int = NODES

    def __post_init__(self) -> None:
        if not FEWEST_NODES <= self.nodes <= MAX_NODES:
            raise InputError(
                f"{NAME} cannot have {self.nodes:,} nodes. Give {FEWEST_NODES:,} to {MAX_NODES:,}."
            )
        self.edge_rows = round(EDGES * self.nodes / NODES)
        self._starts = range(0, self.edge_rows, _BATCH_EDGES)

    @classmethod
    def named(cls, name: str) -> "PapersLike":
        """Read the name `papers-like` or `papers-like:NODES`."""
        nodes = re.sub("[-,]", "", name.partition(":")[2]) or str(NODES)
        if not nodes.isdecimal():
            raise InputError(f"Cannot read the size in {name}. Write it as {NAME}:1000000.")
        return cls(int(nodes))

    def contents(self, part: Part) -> Any:
        return [NAME, self.nodes, part]

    def read(self, scratch: Path, memory: int) -> Database:
        features = NodeArray(
            NAME, (self.nodes, FEATURES), np.dtype(np.float32), self.features, self.features
        )
        count = -(-len(self._starts) // _STREAM_BATCHES)
        streams = [
            partial(self.edges, part.tolist()) for part in np.array_split(self._starts, count)
        ]
        split = self.split()
        labelled = np.concatenate(split)
        return Database(
            name=NAME,
            tables=[
                node_table(self.nodes, features),
                EdgeArray(NAME, self.edge_rows, streams).table(),
            ],
            labels=listed_labels(labelled, _CLASS_OF[labelled % TOPICS], NAME),
            splits=[split_table(split, NAME)],
            files=(),
            synthetic=True,
            binary=True,
        )

    def edges(self, starts: Iterable[int] | None = None) -> Pairs:
        """Draw the batches that start at these edges, or all of them."""
        nodes, edges = self.nodes, self.edge_rows
        papers = nodes // TOPICS  # of each topic, that can be cited
        for start in starts or self._starts:
            count, random = min(_BATCH_EDGES, edges - start), np.random.default_rng([0, start])
            low = start * nodes // edges
            sources = random.integers(low, max((start + count) * nodes // edges, low + 1), count)
            stray = random.random(count, np.float32) >= WITHIN_TOPIC
            topics = np.where(stray, random.integers(TOPICS, size=count), sources & (TOPICS - 1))
            fame = random.random(count)
            ranks = (papers * fame * fame * fame).astype(np.int64)
            yield sources, (ranks + 7919 * topics) * _SCRAMBLE % papers * TOPICS + topics

    def features(self, wanted: range = range(MAX_NODES)) -> Iterator[np.ndarray]:
        means = np.random.default_rng(1).standard_normal((CLASSES, FEATURES), np.float32)
        means *= SIGNAL / np.linalg.norm(means, axis=1, keepdims=True)
        span = np.float32(12**0.5)  # of uniform noise whose deviation is 1
        step = BATCH_BYTES // (4 * FEATURES)
        lowest = np.tile(means[_CLASS_OF] - span / 2, (step // TOPICS, 1))
        for start in range(wanted.start // step * step, min(wanted.stop, self.nodes), step):
            rows = min(step, self.nodes - start)
            values = np.random.default_rng([2, start]).random((rows, FEATURES), np.float32)
            values *= span
            values += lowest[:rows]
            yield values[max(wanted.start - start, 0) : wanted.stop - start]

    def split(self) -> list[np.ndarray]:
        sizes = [round(size * self.nodes / NODES) for size in SPLIT_SIZES]
        rows = np.random.default_rng(3).choice(self.nodes, sum(sizes), replace=False)
        return list(map(np.sort, np.split(rows, np.cumsum(sizes[:2]))))


def generate(out: str, *, nodes: int | None = None) -> None:
    """Write the graph into the new or empty folder `out`, in OGB's binary layout."""
    graph = PapersLike(NODES if nodes is None else nodes)
    out = absolute(out)
    nodes, edges = graph.nodes, graph.edge_rows
    start_ogb_folder(out, "time", f"{NAME}: synthetic, not OGB data. {nodes} nodes.\n")
    labelled = np.concatenate(graph.split())
    labels = np.full((nodes, 1), np.nan, np.float32)
    labels[labelled, 0] = _CLASS_OF[labelled % TOPICS]
    ends = (batch[end] for end in (0, 1) for batch in graph.edges())
    with file_system(out) as (fs, root):
        with (
            fs.open(f"{root}/raw/{ogb_layouts.BINARY}", "wb") as file,
            ZipFile(file, "w") as archive,
        ):
            _save(archive, "edge_index", "<i8", (2, edges), ends)
            _save(archive, "node_feat", "<f4", (nodes, FEATURES), graph.features())
            _save(archive, "num_nodes_list", "<i8", (1,), [np.array(nodes)])
            _save(archive, "num_edges_list", "<i8", (1,), [np.array(edges)])
        with fs.open(f"{root}/raw/{ogb_layouts.BINARY_LABELS}", "wb") as file:
            np.savez(file, node_label=labels)
        lists = dict(zip(ogb_split_files(f"{root}/split/time"), graph.split(), strict=True))
        # The node count is written last: it marks the folder as whole.
        lists[f"{root}/raw/{ogb_layouts.NODE_COUNT}"] = np.array([nodes])
        for path, rows in lists.items():
            text = "".join(f"{row}\n" for row in rows.tolist())
            fs.pipe_file(path, gzip.compress(text.encode(), 1, mtime=0))


def _save(
    archive: ZipFile, name: str, dtype: str, shape: tuple[int, ...], batches: Iterable[np.ndarray]
) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        npy.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
        for batch in batches:
            member.write(np.ascontiguousarray(batch, dtype).data.cast("B"))
