"""Embedding a text column, in two stages: its cells, and then their vectors.

The second depends on the checksums of the first and on the model, and so outlasts any other change
to the tables. It has the rows of one type of node, in chunks that no other column affects.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import CellStream, GraphStreams, Metadata
from satg_scale.data.encoders.text_model import BATCH_TOKENS, TextModel, embed, load_same
from satg_scale.engine import Budget, Cost, Workspace, load_once
from satg_scale.graph.problem_size import ProblemSize
from satg_scale.store import Table, chunk_rows_for, files
from satg_scale.store.parquet import ParquetColumn

TEXT_STAGES = ("text", "embedded")
_MOST_ROWS = 4096  # in a chunk
_SHARDS_A_WORKER = 32  # so that an interruption loses a chunk or two of each
_NANOSECONDS = 1 / 30  # of one core, for each weight that a token passes through
_IMPORT_SECONDS, _LIBRARY_BYTES = 8, 600 * 2**20


@dataclass(frozen=True)
class Embedded:
    """A text column's vectors, and their place among all nodes' features."""

    vectors: Table
    first_row: int
    first_column: int

    def copy_into(self, values: np.ndarray, span: slice) -> None:
        """Copy the vectors into `values`, which are the features of the nodes in `span`."""
        start = max(span.start, self.first_row)
        rows = np.arange(start, min(span.stop, self.first_row + self.vectors.rows))
        columns = slice(self.first_column, self.first_column + self.vectors.width)
        values[rows - span.start, columns] = self.vectors.take(rows - self.first_row)


def embed_texts(
    workspace: Workspace, metadata: Metadata, opened: Callable[[], GraphStreams], source: str
) -> list[Embedded]:
    """Embed each column that has a model. `source` is the fingerprint of the features."""
    found = []
    for text in metadata.texts or ():
        if model := text["model"]:
            rows, title = metadata.rows_of(text["node_type"]), text["column"]
            shape = rows.stop - rows.start, _chunk_rows(rows.stop - rows.start)
            number = int(files.fingerprint([text["node_type"], title])[:8], 16)
            recipe = {"source": source, "shape": shape, "tokens": model["most_tokens"]}
            with workspace.stage(f"text-{number}", f"text of {title}", **recipe) as stage:
                like = Table(stage.folder, "cells", *shape, np.dtype(object))
                cells = ParquetColumn(stage.folder, "cells", "text", like)
                if not stage.complete:
                    task = partial(
                        _read_texts, opened().texts[text["node_type"], title], cells.like
                    )
                    stage.fill([cells], task, per_worker=0, pinned=True)
            vectors = _embed(workspace, f"embedded-{number}", f"embedding {title}", cells, model)
            found.append(Embedded(vectors, rows.start, text["first"]))
    return found


def embedding_costs(problem: ProblemSize) -> list[Cost]:
    """Return the cost of each column that is embedded, at the speed of CPUs."""
    costs, engine = [], problem.engine
    for text, nodes in problem.texts:
        if model := text["model"]:
            chunks = -(-nodes // _chunk_rows(nodes))
            tokens = nodes * text["tokens"]
            seconds = tokens * model["multiplied"] * _NANOSECONDS / 1e9
            task = 4 * model["parameters"] + 48 * BATCH_TOKENS * model["width"]
            vectors = 2 * chunks * _chunk_rows(nodes) * text["width"]
            cells = 5 * tokens
            costs.append(
                Cost(
                    stage=f"embedding {text['column']}",
                    seconds=_IMPORT_SECONDS + seconds / min(engine.workers, chunks),
                    min_memory=task * engine.workers_per_machine,
                    memory=task * engine.workers_per_machine,
                    training_memory=(task + _LIBRARY_BYTES) * engine.workers_per_machine
                    + _LIBRARY_BYTES,
                    kept=vectors + cells,
                    read=vectors + cells,
                    files=2 * chunks,
                    advice="lower --workers"
                    if engine.workers_per_machine > 1
                    else "use a smaller --text-model",
                )
            )
    return costs


def _chunk_rows(nodes: int) -> int:
    return min(chunk_rows_for(nodes, 0), _MOST_ROWS)


def _embed(
    workspace: Workspace, name: str, title: str, cells: ParquetColumn, model: TextModel
) -> Table:
    same = [model["weights"], model["most_tokens"], [round(x, 2) + 0.0 for x in model["probe"]]]
    with workspace.stage(name, title, cells=cells.digest, model=same) as stage:
        vectors = stage.table("vectors", cells.like, np.float16, model["width"])
        if not stage.complete:
            from satg_scale.engine.session import one_thread  # torch takes seconds to import

            task = partial(_vectors, cells, model, workspace.engine.device)
            with one_thread():
                stage.fill([vectors], task, per_worker=_SHARDS_A_WORKER, uses_model=True)
    return vectors


def _read_texts(
    read: CellStream, like: Table, chunks: Sequence[int], _: Budget
) -> Iterator[list[Any]]:
    for chunk, pieces in enumerate(like.rechunk(read())):
        if chunk in chunks:
            yield [pa.concat_arrays(pieces)]


def _vectors(
    cells: ParquetColumn, model: TextModel, device: str, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    """A missing text gets zeros, and one that a chunk repeats is embedded once."""
    loaded, in_use = load_once("model", lambda: (load_same(model), threading.Lock()))
    for chunk in chunks:
        texts = cells.read(chunk).to_pylist()
        places = {text: i for i, text in enumerate(sorted({text for text in texts if text}))}
        vectors = np.zeros((len(places) + 1, model["width"]), np.float16)
        if places:
            with in_use:  # A shard's threads share one copy, since a GPU may have room for no more.
                vectors[:-1] = embed(loaded, list(places), device)
        yield [vectors[[places[text] if text else -1 for text in texts]]]
