"""Writes a synthetic graph with ogbn-products' sizes, in OGB's folder layout."""

import gzip
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from pyarrow import csv

from satg_scale.data.base import MAX_NODES
from satg_scale.data.inputs import absolute, file_system
from satg_scale.data.readers import ogb_layouts
from satg_scale.data.readers.split_files import ogb_split_files
from satg_scale.datasets.co_purchases import CLASSES, CoPurchases
from satg_scale.datasets.writing import chosen_size, start_ogb_folder

NODES, EDGES, OUTSIDE_GIANT = 2_449_029, 61_859_140, 63_127
TRAIN_END, VALID_END = 196_615, 235_938
FEWEST_NODES = 1_000

SIGNAL = 2.0  # the length of a class's mean features, against noise of 1 a column
BATCH_VALUES = 2**20
THREADS = min(4, os.cpu_count() or 1)


def generate(
    out: str, *, nodes: int | None = None, features: int = 100, seed: int = 0, far: bool = False
) -> None:
    """Write the graph into the new or empty folder `out`. Counts scale with `nodes`.

    With `far` it is products-far, whose scored nodes lie far from the training labels.
    """
    nodes = chosen_size(nodes, NODES, FEWEST_NODES, MAX_NODES)
    out = absolute(out)
    edges, outside, train_end, valid_end = (
        round(count * nodes / NODES) for count in (EDGES, OUTSIDE_GIANT, TRAIN_END, VALID_END)
    )
    graph_rng, feature_rng = np.random.default_rng(seed).spawn(2)
    name = "products-far" if far else "products-like"
    note = f"{name}: synthetic, not OGB data. {nodes} nodes, seed {seed}.\n"
    start_ogb_folder(out, "sales_ranking", note)
    raw, split = f"{out}/raw", f"{out}/split/sales_ranking"

    graph = CoPurchases(nodes, edges, outside, graph_rng, aisles=far)
    _write(f"{raw}/{ogb_layouts.EDGES}", graph.edges())
    _write(f"{raw}/{ogb_layouts.FEATURES}", _features(graph.labels, features, feature_rng))
    _write(f"{raw}/{ogb_layouts.LABELS}", _column(graph.labels))
    parts = np.split(np.arange(nodes, dtype=np.int32), [train_end, valid_end])
    for url, rows in zip(ogb_split_files(split), parts, strict=True):
        _write(url, _column(rows))
    _write(f"{raw}/{ogb_layouts.EDGE_COUNT}", _column(np.array([edges])))
    # The node count is written last: it marks the folder as whole.
    _write(f"{raw}/{ogb_layouts.NODE_COUNT}", _column(np.array([nodes])))


def _features(labels: np.ndarray, width: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    means = rng.standard_normal((CLASSES, width), np.float32)
    means *= SIGNAL / np.linalg.norm(means, axis=1, keepdims=True)
    step = BATCH_VALUES // width
    for start in range(0, len(labels), step):
        centres = means[labels[start : start + step]]
        yield (centres + rng.standard_normal(centres.shape, np.float32)).round(2)


def _column(values: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(values), BATCH_VALUES):
        yield values[start : start + BATCH_VALUES, None]


def _write(url: str, batches: Iterable[np.ndarray]) -> None:
    """Each batch becomes a gzip member of its own, packed while the next ones are drawn."""
    pending: deque[Future[bytes]] = deque()
    with (
        file_system(url) as (fs, path),
        fs.open(path, "wb") as file,
        ThreadPoolExecutor(THREADS) as pool,
    ):
        for batch in batches:
            pending.append(pool.submit(_packed, batch))
            if len(pending) > THREADS:
                file.write(pending.popleft().result())
        for packed in pending:
            file.write(packed.result())


def _packed(rows: np.ndarray) -> bytes:
    table = pa.table(list(np.ascontiguousarray(rows.T)), names=[""] * rows.shape[1])
    text = pa.BufferOutputStream()
    csv.write_csv(table, text, csv.WriteOptions(include_header=False))
    return gzip.compress(text.getvalue(), compresslevel=1, mtime=0)
