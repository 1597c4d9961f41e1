"""What drift is measured on: samples of each column, of the degrees, and of the scores."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.encoders.encode import decoded
from satg_scale.data.temporal.times import show_length
from satg_scale.engine import Engine
from satg_scale.graph import Dataset
from satg_scale.pipeline.column_samples import Column, chunks_across, rows_within, sample_columns
from satg_scale.pipeline.drift.histograms import BLANK, UNSEEN, Sample
from satg_scale.pipeline.examples import Batches
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.review.scores import times_in

_MOST_FEATURES = 1024  # A longer vector, or a text, is measured by its distance from the mean.
_SCORED_BATCHES, _SCORED_ROWS = 4, 2**14


def draw_samples(
    engine: Engine, model: Model, dataset: Dataset, predictions: Batches, since: float
) -> list[Sample]:
    """Edges, events and the scores of events are those from the time `since`, if there are any."""
    chosen = np.unique(np.linspace(0, len(predictions) - 1, _SCORED_BATCHES).astype(int))
    calls: list[Callable[[], list[Sample]]] = [
        partial(_of_columns, model, dataset, since),
        partial(_of_degrees, dataset),
        partial(_of_scores, model, [predictions[number] for number in chosen], since),
    ]
    return [sample for samples in engine.map(calls) for sample in samples]


def _of_columns(model: Model, dataset: Dataset, since: float) -> list[Sample]:
    columns = sample_columns(model.recipe, dataset, since=since)
    return [sample for column in columns for sample in _of_column(column)]


def _of_column(column: Column) -> Iterator[Sample]:
    encoder, values, kind = column.encoder, column.values, column.encoder["type"]
    blanks = column.blanks
    if encoder["missing_flag"]:
        is_blank = values[:, -1] > 0.5
        values, blanks = values[~is_blank, :-1], blanks + int(is_blank.sum())

    def numbers(name: str, known: np.ndarray) -> Sample:
        return Sample(column.kind, name, np.r_[known, np.full(blanks, np.nan)], kind == "date")

    if "values" in encoder:
        names, is_set = [*map(repr, encoder["values"]), UNSEEN], values > 0.5
        counts = dict(zip(names, is_set.sum(axis=0).tolist(), strict=True))
        yield Sample(
            column.kind, column.name, counts | {BLANK: blanks + int((~is_set.any(axis=1)).sum())}
        )
    elif kind == "text" or values.shape[1] > _MOST_FEATURES:
        means = [each.mean if each else 0.0 for each in column.trained[: values.shape[1]]]
        yield numbers(
            f"{column.name} (distance from the mean)", np.linalg.norm(values - means, axis=1)
        )
    elif kind in ("list", "matrix"):
        yield from map(numbers, column.features, values.T)
    else:
        yield numbers(column.name, decoded(encoder, values[:, 0].astype(float)))


def _of_degrees(dataset: Dataset) -> list[Sample]:
    """Dated edges pile up as time passes, so only those of a recent period count."""
    metadata, degree, samples = dataset.metadata, dataset.graph.degree, []
    schema, records, title = metadata.edge_schema, dataset.records, "neighbours"
    window = schema["windows"][1] if schema and records and metadata.period else None
    if schema and window:
        title = f"edges in the last {show_length(window, str(schema['clock']), dataset.now)}"
    for node_type in metadata.node_types or [None]:
        rows, parts = metadata.rows_of(node_type), [np.empty(0)]
        for chunk in chunks_across(degree, rows):
            counts = degree.read(chunk)
            if records and window:
                edges = records.read(chunk)
                recent = edges.row[edges.time >= dataset.now - window] - degree.span(chunk).start
                counts = np.bincount(recent, minlength=len(counts))
            parts.append(counts[rows_within(degree, chunk, rows)][:_SCORED_ROWS])
        name = f"{node_type}: {title}" if node_type else title
        samples.append(Sample("degree", name, np.concatenate(parts)))
    return samples


def _of_scores(model: Model, batches: Batches, since: float) -> list[Sample]:
    """Rows that trained are too sure. A backtest's last are the most like the weeks to come."""
    rows = pa.concat_tables(make() for make in batches)
    if "split" in rows.column_names:
        wanted = pc.not_equal(rows["split"], "train").to_numpy()
        if "time" in rows.column_names:
            is_test = pc.equal(rows["split"], "test").to_numpy()
            wanted = times_in(rows) >= since if since > -np.inf else is_test
        rows = rows.filter(wanted) if wanted.any() else rows
    rows = rows.take(np.arange(0, len(rows), len(rows) // (_SCORED_BATCHES * _SCORED_ROWS) + 1))
    task = model.head.task
    name = {"link": "score", "cluster": "cluster"}.get(task.name, "prediction")
    if task.name == "classify" and len(task.classes) == 2:
        name = f"p_{task.classes[task.fitted.get('positive') or 0]}"
    column = rows[name].combine_chunks()
    if pa.types.is_floating(column.type) and not (name == "prediction" and task.name == "classify"):
        return [Sample("score", name, column.to_numpy().astype(float))]
    called = column.flatten() if pa.types.is_list(column.type) else column
    return [Sample("score", name, dict(Counter(map(repr, called.to_pylist()))))]
