"""What moved one labelled node's score."""

from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import UNLABELLED
from satg_scale.data.temporal.times import parse_time
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, Relation
from satg_scale.graph.examples import check_scored_type
from satg_scale.models import Head, PredictOptions
from satg_scale.pipeline.examples import Inference
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.nodes.reasons import Reasoner
from satg_scale.pipeline.nodes.scoring import identifying_columns, score_examples, split_names
from satg_scale.pipeline.nodes.sequences import (
    VISIBLE_LABELS,
    inference_sequences,
    stored_sequences,
)
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.store import Table
from satg_scale.store.folder import damage_error
from satg_scale.store.manifest import recheck_on_damage
from satg_scale.store.ownership import PREDICTIONS
from satg_scale.store.parquet import read_row_group
from satg_scale.tokens.sequences import NodeSequences

_LISTED_IDS = 10  # So many neighbours of each class are named.
_REASONS = 5


def explain_run(run: StoredRun, node: str, as_of: str | None) -> dict[str, Any]:
    dataset, sequences = run.dataset, stored_sequences(run)
    example = _find_example(run, node, as_of)
    if (position := int(sequences.examples.find(example)[0])) < 0:
        raise InputError(
            f"{run.url} did not score the node {node!r}. Run the same command again with --score "
            "all or a file of ids: it computes only the missing tokens, but may train again."
        )
    predicted = _stored_prediction(
        run, example, *divmod(position, sequences.examples.like.chunk_rows)
    )
    visible: Table | None = Table.open(run.model.tables, "labels")
    neighbours = _neighbours(dataset, dataset.graph, example)
    if sequences.snapshot_times is not None:
        tag = f".s{sequences.snapshot_numbers(example)[0]}"
        folder, manifest = run.stage(f"relations{tag}")
        degree, entries = Table.open(folder, "degree"), manifest.facts["entries"][-1]
        neighbours = _neighbours(dataset, Relation(dataset.graph.keys, degree, entries), example)
        name = VISIBLE_LABELS + tag
        visible = Table.open(run.stage(name)[0], "codes") if name in run.record["stages"] else None
    elif dataset.timeline:
        neighbours, visible = _earlier_neighbours(dataset, example), None
    predicted["label"] = _label(dataset, example)
    return _explain(run.model, sequences, example, predicted, neighbours, visible)


def explain_inference(inference: Inference) -> dict[str, Any]:
    """Explain the one node of an inference graph that has tokens."""
    workspace, saved, head = inference.workspace, inference.saved, inference.model.head
    dataset, sequences = inference.prepared.dataset, inference_sequences(inference)
    example = sequences.examples.rows(0)
    check_scored_type(dataset, example)
    scores = score_examples(workspace, head, sequences, inference.prepared.settings)
    columns = identifying_columns(dataset, example) | head.task.columns(scores.values.read(0))
    until = inference.model.recipe.fitted_until
    columns["split"] = split_names(dataset, example, saved.split.take(example), until)
    columns["new"] = saved.new.take(example)
    predicted = pa.table(columns).to_pylist()[0] | {"label": None}
    visible: Table | None = saved.labels
    if dataset.metadata.timed:
        stage = workspace.used.get(VISIBLE_LABELS)
        visible = Table.open(stage.folder, "codes") if stage else None
    neighbours = _neighbours(dataset, dataset.graph, example)
    return _explain(inference.model, sequences, example, predicted, neighbours, visible)


def find_node(run: StoredRun, node: str, hint: str = "") -> np.ndarray:
    """Return the row of the node whose id has this text, as an array of one."""
    rows = run.dataset.ids.search(pa.array([node.encode(errors="backslashreplace")], pa.string()))
    if rows[0] < 0:
        raise InputError(
            f"{run.url} has no node {node!r}. Give an id as {PREDICTIONS} spells it{hint}."
        )
    return rows


def read_row(sequences: NodeSequences, example: np.ndarray) -> np.ndarray:
    with recheck_on_damage(part.folder.url for arrays in sequences.arrays for part in arrays.parts):
        return sequences.take(example)


def list_reasons(reasoner: Reasoner, row: np.ndarray) -> list[dict[str, Any]]:
    (reasons,) = reasoner.reasons(row, _REASONS)
    return [{"reason": text, "strength": strength} for text, strength in reasons]


def group_neighbours(
    dataset: Dataset, neighbours: np.ndarray, labels: Table, most: int | None = None
) -> list[tuple[int, dict[str, Any]]]:
    """Count and name the neighbours that have each label, with the commonest label first."""
    found = labels.take(neighbours)
    codes, counts = np.unique(found[found != UNLABELLED], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    listed = [neighbours[found == code][:_LISTED_IDS] for code in codes[order]]
    ids = iter(dataset.ids.take(np.concatenate([neighbours[:0], *listed])))
    return [
        (int(code), {"nodes": int(count), "ids": [next(ids) for _ in rows]})
        for code, count, rows in zip(codes[order], counts[order], listed, strict=True)
    ]


def _explain(
    model: Model,
    sequences: NodeSequences,
    example: np.ndarray,
    predicted: dict[str, Any],
    neighbours: np.ndarray,
    visible: Table | None,
) -> dict[str, Any]:
    dataset, row = sequences.dataset, read_row(sequences, example)
    task: Any = model.head.task
    score_column, prediction = task.explain(predicted)
    by_class = []
    if visible and task.label_format == "classify":
        by_class = group_neighbours(dataset, neighbours, visible)
    identity: dict[str, Any] = {
        name: predicted[name] for name in ("id", "type", "split", "new") if name in predicted
    }
    if "time" in predicted:
        identity["time"] = str(predicted["time"])
    return {
        **identity,
        "task": task.name,
        "label": predicted["label"],
        **prediction,
        "reasons": list_reasons(Reasoner(model), row),
        "tokens": _token_effects(model.head, row, score_column),
        "degree": len(neighbours),
        "neighbours": [{"class": task.classes[code], **group} for code, group in by_class],
    }


def _neighbours(dataset: Dataset, graph: Relation, example: np.ndarray) -> np.ndarray:
    return graph.take(dataset.nodes_of(example))[0].indices


def _earlier_neighbours(dataset: Dataset, example: np.ndarray) -> np.ndarray:
    """An event's own references share its time."""
    assert dataset.records is not None
    [(chunk, within)] = dataset.graph.keys.by_chunk(dataset.nodes_of(example))
    edges, (time,) = dataset.records.read_some(chunk, within), dataset.times_of(example)
    is_seen = edges.time <= time if dataset.metadata.has_dated_rows else edges.time < time
    return np.unique(edges.other[is_seen])


def _find_example(run: StoredRun, node: str, as_of: str | None) -> np.ndarray:
    dataset, rows = run.dataset, find_node(run, node)
    check_scored_type(dataset, rows)
    timeline, schema = dataset.timeline, dataset.metadata.edge_schema
    if not (timeline and schema):
        if as_of:
            raise InputError(
                f"The labels of {run.url} have no times. With --as-of, give the tables too."
            )
        return rows
    examples = np.flatnonzero(timeline.nodes.load() == rows[0])
    if as_of:
        until = parse_time(as_of, str(schema["clock"]), "--as-of", dataset.now)
        examples = examples[timeline.times.take(examples) <= until]
    if not len(examples):
        raise InputError(
            f"{run.url} has no row for the node {node!r}{' by then' if as_of else ''}. To explain "
            "it at any time, give the tables too, as for satg predict."
        )
    return examples[-1:]


def _label(dataset: Dataset, example: np.ndarray) -> Any:
    if (code := dataset.labels.take(example)[0]) == UNLABELLED:
        return None
    if dataset.values is None:
        return dataset.classes[code]
    (values,) = dataset.values.take(example).tolist()
    if dataset.task == "regress":
        return values[0]
    return [name for name, value in zip(dataset.classes, values, strict=True) if value == 1]


def _stored_prediction(run: StoredRun, example: np.ndarray, chunk: int, row: int) -> dict[str, Any]:
    """Read one row of the predictions, which have a row group for each chunk."""
    url = f"{run.url}/{PREDICTIONS}"
    try:
        predicted = read_row_group(url, chunk).slice(row, 1).to_pylist()[0]
    except FileNotFoundError:
        raise damage_error(url, "missing") from None
    except (pa.ArrowException, IndexError):
        raise damage_error(url, "damaged") from None
    if predicted.get("id") != identifying_columns(run.dataset, example)["id"][0].as_py():
        raise damage_error(url, "damaged")
    return predicted


def _token_effects(head: Head, row: np.ndarray, score_column: int) -> list[dict[str, Any]]:
    """Return each token's weight, and how the score changes when it is blanked."""
    prediction = head.predict(row, PredictOptions())
    scores = head.task.scores(np.vstack([prediction.outputs, head.ablate(row)]))
    whole, *blanked = head.task.in_units(scores)[:, score_column].tolist()
    weights = prediction.token_weights.tolist()
    return [
        {"token": name, "weight": weight, "change": without - whole}
        for name, weight, without in zip(head.layout.tokens, weights, blanked, strict=True)
    ]
