"""What drift is measured on: samples of each column, of the degrees, and of the scores."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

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
_BATCH_ROWS, _SCORED_ROWS = 2**14, 2**15  # A sample takes so many of one chunk, and of all scores.


def draw_samples(
    engine: Engine, model: Model, dataset: Dataset, predictions: Batches, since: float
) -> list[Sample]:
    """Edges, events and the scores of events are those from the time `since`, if there are any."""
    calls: list[Callable[[], list[Sample]]] = [
        partial(_of_columns, model, dataset, since),
        partial(_of_degrees, dataset),
        partial(_of_scores, model, predictions, since),
    ]
    by_name: dict[tuple[str, str], Sample] = {}  # A table's outcomes repeat its references.
    for sample in chain.from_iterable(engine.map(calls)):
        by_name.setdefault((sample.kind, sample.name), sample)
    return list(by_name.values())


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
            parts.append(counts[rows_within(degree, chunk, rows)][:_BATCH_ROWS])
        name = f"{node_type}: {title}" if node_type else title
        samples.append(Sample("degree", name, np.concatenate(parts)))
    return samples


def _scored_rows(batches: Batches, wanted: Callable[[pa.Table], np.ndarray]) -> pa.Table:
    """Take batches in random order, until enough of their rows are wanted."""
    parts, count = [], 0
    for number in np.random.default_rng(0).permutation(len(batches)).tolist():
        batch = batches[number]()
        rows = np.flatnonzero(wanted(batch))
        parts.append(batch.take(rows[:: len(rows) // _BATCH_ROWS + 1]))
        if (count := count + len(parts[-1])) >= _SCORED_ROWS:
            break
    return pa.concat_tables(parts)


def _is_fresh(since: float, batch: pa.Table) -> np.ndarray:
    """Rows that trained are too sure. A backtest's last are the most like the weeks to come."""
    if "split" not in batch.column_names:
        return np.ones(len(batch), bool)
    if "time" not in batch.column_names:
        return pc.not_equal(batch["split"], "train").to_numpy()
    if since > -np.inf:
        return times_in(batch) >= np.floor(since)
    return pc.equal(batch["split"], "test").to_numpy()


def _of_scores(model: Model, batches: Batches, since: float) -> list[Sample]:
    if not len(rows := _scored_rows(batches, partial(_is_fresh, since))):
        return []
    if "time" in rows.column_names and len(rows["id"].unique()) < len(rows):
        rows = rows.filter(times_in(rows) == times_in(rows).max())  # A node counts once.
    task = model.head.task
    name = {"link": "score", "cluster": "cluster"}.get(task.name, "prediction")
    if task.name == "classify" and len(task.classes) == 2:
        name = f"p_{task.classes[task.fitted.get('positive') or 0]}"
    column = rows[name].combine_chunks()
    if pa.types.is_floating(column.type) and not (name == "prediction" and task.name == "classify"):
        return [Sample("score", name, column.to_numpy().astype(float))]
    called = column.flatten() if pa.types.is_list(column.type) else column
    return [Sample("score", name, dict(Counter(map(repr, called.to_pylist()))))]
