"""Scoring every example, and the rows that the scores become under the user's own ids."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from satg_scale.data.base import NONE, SPLITS, TRAIN
from satg_scale.data.events.layout import takes_dated_labels
from satg_scale.engine import Budget, Engine, LocalEngine, Workspace
from satg_scale.graph import Dataset, Examples
from satg_scale.models import Head, Prediction, PredictOptions
from satg_scale.pipeline.examples import Batches
from satg_scale.pipeline.nodes.reasons import Reasoner, store_reasons
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.settings import Resources, Settings
from satg_scale.store import Table
from satg_scale.store.parquet import ParquetColumn
from satg_scale.tasks import Task
from satg_scale.tokens.sequences import NodeSequences

_DRIVER_BYTES = 64 * 2**20  # So few tokens are scored before a new worker could import torch.
_BATCH_ROWS = {"cpu": 2048, "cuda": 2**16}


class Scores(NamedTuple):
    values: Table
    token_weights: Table  # It has a row for each chunk, summed over the chunk's examples.
    embeddings: Table | None = None


def score_examples(
    workspace: Workspace,
    head: Head,
    sequences: NodeSequences,
    settings: Settings,
    name: str = "scores",
) -> Scores:
    train, like = settings.train, sequences.examples.like
    recipe = [sequences.digest, head.digest, train.precision, train.embeddings]
    with workspace.stage(f"scratch/{name}", name, recipe=recipe) as stage:
        tables = [
            stage.table("values", like, np.float32, head.task.outputs),
            stage.array("token-weights", len(like.chunks), 1, np.float64, len(head.layout.tokens)),
        ]
        if train.embeddings:
            tables.append(stage.table("embeddings", like, np.float32, head.embedding_width))
        if like.rows * sequences.layout.row_bytes < _DRIVER_BYTES:
            stage.engine = LocalEngine(Resources(workers=1, device="cpu"))
        options = PredictOptions(device_for(head, stage.engine), train.precision, train.embeddings)
        stored = partial(_scores, head.task, train.embeddings)
        task = partial(predict_chunks, head, sequences, options, stored)
        with torch_on_one_thread(head):
            stage.fill(tables, task, per_worker=4, uses_model=head.uses_device)
    return Scores(*tables)


def node_predictions(
    workspace: Workspace,
    reasoner: Reasoner,
    sequences: NodeSequences,
    settings: Settings,
    split: Table | None = None,
    new: Table | None = None,
) -> tuple[Batches, Scores]:
    """Score the examples with the reasoner's model, and find any reasons that were asked for."""
    head = reasoner.model.head
    scores = score_examples(workspace, head, sequences, settings)
    count = settings.train.reasons
    reasons = store_reasons(workspace, reasoner, sequences, count) if count else None
    rows = _PredictionRows(
        head.task,
        sequences.dataset,
        sequences.examples,
        scores,
        split,
        new,
        reasons,
        reasoner.model.recipe.fitted_until,
    )
    return [partial(rows.batch, chunk) for chunk in sequences.examples.like.chunks], scores


def count_new_nodes(examples: Examples, saved: SavedNodes) -> dict[str, int]:
    new = sum(int(examples.take(saved.new, chunk).sum()) for chunk in examples.like.chunks)
    return {"nodes": examples.like.rows, "new_nodes": new}


def identifying_columns(dataset: Dataset, examples: np.ndarray) -> dict[str, pa.Array]:
    """Return the `id` of some ascending examples, and any `type`, `time` and references."""
    nodes, schema = dataset.nodes_of(examples), dataset.metadata.edge_schema
    columns = {"id": dataset.ids.take_sorted(nodes)}
    events = dataset.metadata.event_schema
    if events and events["numbered_rows"]:
        columns["id"] = columns["id"].cast(pa.int64())
    if dataset.ids.types:
        columns["type"] = dataset.ids.types_of(nodes)
    if schema and (dataset.timeline or _are_forecast(dataset)):
        times = dataset.times_of(examples)
        if schema["clock"] == "number":
            columns["time"] = pa.array(times)
        else:
            zone = "UTC" if schema["clock"] == "zoned" else None
            columns["time"] = pa.array(times.astype(np.int64), pa.timestamp("us", zone))
    if events and events["labels_on_rows"] and dataset.events and dataset.events.parents:
        for parent, rows in zip(
            events["parents"], dataset.events.parents.take(nodes).T, strict=True
        ):
            columns[f"ref_{parent['column']}"] = dataset.ids.take_any(rows)
    return columns


def _are_forecast(dataset: Dataset) -> bool:
    """Return whether an inference graph's examples say their time: events do, and a target's."""
    return dataset.metadata.timed and not takes_dated_labels(dataset.metadata.event_schema)


def predict_chunks(
    head: Head,
    sequences: NodeSequences,
    options: PredictOptions,
    stored: Callable[[Prediction], list[Any]],
    chunks: Sequence[int],
    budget: Budget,
) -> Iterator[list[Any]]:
    """Predict for each chunk of examples, and yield what is to be `stored` of that."""
    options = options._replace(gpu_bytes=budget.per_thread.gpu_bytes)
    for chunk in chunks:
        yield stored(predict_chunk(head, sequences, options, chunk))


def predict_chunk(
    head: Head,
    sequences: NodeSequences,
    options: PredictOptions,
    chunk: int,
    wanted: np.ndarray | slice = slice(None),
) -> Prediction:
    batches = sequences.batches(chunk, wanted, head.ignored, _BATCH_ROWS[options.device])
    outputs, weights, embeddings = zip(*(head.predict(b, options) for b in batches), strict=True)
    joined = None if embeddings[0] is None else np.concatenate(embeddings)
    return Prediction(np.concatenate(outputs), np.sum(weights, axis=0), joined)


def device_for(head: Head, engine: Engine) -> str:
    return engine.device if head.uses_device else "cpu"


def torch_on_one_thread(head: Head) -> AbstractContextManager[None]:
    """Shards that are threads of this process would otherwise each start a thread for each CPU."""
    if not head.uses_device:
        return nullcontext()
    from satg_scale.engine.session import one_thread

    return one_thread()


def _scores(task: Task, embeds: bool, prediction: Prediction) -> list[Any]:
    values = [task.scores(prediction.outputs), prediction.token_weights[None]]
    return [*values, prediction.embeddings] if embeds else values


@dataclass(frozen=True)
class _PredictionRows:
    task: Any
    dataset: Dataset
    examples: Examples
    scores: Scores
    split: Table | None
    new: Table | None
    reasons: ParquetColumn | None
    fitted_until: float | None

    def batch(self, chunk: int) -> pa.Table:
        """The probabilities may be many, so they follow the columns that a reader looks for."""
        predicted = self.task.columns(self.scores.values.read(chunk))
        rows = self.examples.rows(chunk)
        columns = identifying_columns(self.dataset, rows)
        columns |= {name: values for name, values in predicted.items() if not name.startswith("p_")}
        if self.split:
            codes = self.examples.take(self.split, chunk)
            columns["split"] = split_names(self.dataset, rows, codes, self.fitted_until)
        if self.new:
            columns["new"] = self.examples.take(self.new, chunk)
        columns |= predicted
        if self.reasons:
            columns["reasons"] = self.reasons.read(chunk)
        if embeddings := self.scores.embeddings:
            values = embeddings.read(chunk).ravel()
            columns["embedding"] = pa.FixedSizeListArray.from_arrays(values, embeddings.width)
        return pa.table(columns)


def split_names(
    dataset: Dataset, examples: np.ndarray, codes: np.ndarray, fitted_until: float | None
) -> pa.Array:
    """Where training labels had times, an inference graph's rows go by their own times."""
    if dataset.metadata.timed and not dataset.timeline:
        until = -np.inf if fitted_until is None else fitted_until
        codes = np.where(dataset.times_of(examples) <= until, TRAIN, NONE)
    return pa.array(SPLITS).take(codes)
