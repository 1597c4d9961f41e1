"""What moved one node's score, from the few stored chunks that hold the node."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from satg_scale.data.base import SPLITS, UNLABELLED
from satg_scale.data.times import parse_time
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.graph.examples import check_scored_type
from satg_scale.graph.timeline import snapshot_of
from satg_scale.models.reader import Reader
from satg_scale.models.trees import Trees
from satg_scale.models.values import values_of
from satg_scale.pipeline.model_folder import RECORD, Model, open_model
from satg_scale.pipeline.own import workflow_of_model
from satg_scale.pipeline.predict import later_graph
from satg_scale.pipeline.predictions import case_columns
from satg_scale.pipeline.prepared import KNOWN_LABELS
from satg_scale.pipeline.reasons import Reasoner
from satg_scale.pipeline.stored_run import stored_run, stored_union
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table, files, read_index, stored
from satg_scale.store.folder import damage
from satg_scale.store.manifest import distrusting
from satg_scale.store.output import resolved
from satg_scale.store.ownership import INDEX, PREDICTIONS
from satg_scale.tokens.sequences import TimedSequences

_LISTED_IDS = 10  # of a class
_REASONS = 5


def explain(url: str, node: str, as_of: str | None = None) -> dict[str, Any]:
    """The explanation, as plain JSON, of the node whose id has the text `node`.

    Where labels have times, it is of the node's last row, or its last up to `as_of`.
    """
    if not files.exists(f"{url}/{INDEX}") and files.exists(f"{url}/{RECORD}"):
        raise InputError(f"{url} is a model. Give the graph too, as for satg predict.")
    if not (run := read_index(url).get("run")):
        raise InputError(f"{url} holds no finished run. Give the --out of satg run or satg train.")
    Folder(url, run["checksums"]).read(f"model/{RECORD}")  # refuses another run's model
    if own := workflow_of_model(url):
        return own.explain(url, run, node)
    model = open_model(url)
    dataset, sequences = stored_run(url, run, model)
    case = _case(url, dataset, node, as_of)
    if (place := int(sequences.examples.find(case)[0])) < 0:
        raise InputError(
            f"{url} did not score the node {node!r}. Run the same command again with --score all "
            "or a file of ids: it computes only what is missing."
        )
    chunk, within = divmod(place, sequences.examples.like.chunk_rows)
    told = _told(
        f"{url}/{PREDICTIONS}", chunk, within, case_columns(dataset, case)["id"][0].as_py()
    )
    with distrusting(part.mean.folder.url for each in sequences.arrays for part in each.parts):
        row = sequences.read(chunk, np.array([within]))
    graph, known = dataset.graph, Table.open(stored(url, "model/known")[0], "labels")
    if isinstance(sequences, TimedSequences):
        tag = f".s{snapshot_of(sequences.timeline.times.take(case), sequences.cuts)[0]}"
        graph = stored_union(resolved(url, run["store"]), tag, graph.keys, url)
        known = Table.open(stored(url, KNOWN_LABELS + tag)[0], "codes")
    label = _label(dataset, case)
    return _explanation(
        model, dataset, told, label, row, graph.take(dataset.nodes_of(case))[0].members, known
    )


def explain_later(
    url: str,
    node: str,
    given: GraphArguments,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Of a node of another graph, as `predict` would score it. Only its own tokens are made."""
    if own := workflow_of_model(url):
        return own.explain_later(url, node, given, settings, match_ids, progress)
    model = open_model(url)
    here = Settings.of(**{"engine": "local", **settings.chosen})  # no cluster sees this folder
    with (
        TemporaryDirectory(prefix="satg-explain-") as folder,
        later_graph(model, given, f"{folder}/work", here, match_ids, progress, node) as later,
    ):
        dataset, examples, known = later.rows.dataset, later.rows.examples, later.known
        check_scored_type(dataset, examples.rows(0))
        case, scores = (
            examples.rows(0),
            model.head.score(later.workspace, later.rows).read(0, slice(None)),
        )
        told = pa.table(case_columns(dataset, case) | model.head.task.columns(scores)).to_pylist()[
            0
        ]
        told |= {
            "split": SPLITS[known["split"].take(case)[0] * (not dataset.metadata.timed)],
            "new": bool(known["new"].take(case)[0]),
        }
        labels = known["labels"]
        if dataset.metadata.timed:
            labels = Table.open(later.workspace.used[KNOWN_LABELS].folder, "codes")
        neighbours, row = dataset.graph.take(case)[0].members, later.rows.sequences.read(0)
        return _explanation(model, dataset, told, None, row, neighbours, labels)


def _explanation(
    model: Model,
    dataset: Dataset,
    told: dict[str, Any],
    label: Any,
    row: np.ndarray,
    neighbours: np.ndarray,
    known: Table,
) -> dict[str, Any]:
    head = model.head
    column, said = head.task.explain(told)
    (reasons,) = Reasoner(head, model.recipe).reasons(row, _REASONS)
    classes = model.recipe.classes if head.task.name == "classify" else None
    return {
        **{name: told[name] for name in ("id", "type", "split", "new") if name in told},
        **({"time": str(told["time"])} if "time" in told else {}),
        "task": head.task.name,
        "label": label,
        **said,
        "reasons": [{"reason": text, "strength": strength} for text, strength in reasons],
        "tokens": _tokens(head, row, column),
        "degree": len(neighbours),
        "neighbours": _by_class(dataset, classes, neighbours, known.take(neighbours))
        if classes
        else [],
    }


def _case(url: str, dataset: Dataset, node: str, as_of: str | None) -> np.ndarray:
    rows = dataset.ids.search(pa.array([node.encode(errors="backslashreplace")], pa.string()))
    if rows[0] < 0:
        raise InputError(f"{url} has no node {node!r}. Give an id as {PREDICTIONS} spells it.")
    check_scored_type(dataset, rows)
    if not (dataset.timeline and dataset.metadata.edge_schema):
        if as_of:
            raise InputError(
                f"The labels of {url} have no times. With --as-of, give the tables too."
            )
        return rows
    cases = np.flatnonzero(dataset.timeline.nodes.load() == rows[0])
    if as_of:
        until = parse_time(as_of, str(dataset.metadata.edge_schema["clock"]), "--as-of")
        cases = cases[dataset.timeline.times.take(cases) <= until]
    if not len(cases):
        raise InputError(
            f"{url} has no row for the node {node!r}{' by then' * bool(as_of)}. To explain it at "
            "any time, give the tables too, as for satg predict."
        )
    return cases[-1:]


def _label(dataset: Dataset, case: np.ndarray) -> Any:
    if (code := dataset.labels.take(case)[0]) == UNLABELLED:
        return None
    if dataset.values is None:
        return dataset.classes[code]
    (values,) = dataset.values.take(case).tolist()
    listed = [name for name, value in zip(dataset.classes, values, strict=True) if value == 1]
    return values[0] if dataset.task == "regress" else listed


def _told(url: str, chunk: int, within: int, node: Any) -> dict[str, Any]:
    """The node's row of the predictions, which have a row group a chunk."""
    try:
        with files.reading(url) as file:
            row = pq.ParquetFile(file).read_row_group(chunk).slice(within, 1).to_pylist()[0]
    except FileNotFoundError:
        raise damage(url, "missing") from None
    except (pa.ArrowException, IndexError):
        raise damage(url, "damaged") from None
    if row.get("id") != node:
        raise damage(url, "damaged")
    return row


def _tokens(head: Reader, row: np.ndarray, predicted: int) -> list[dict[str, Any]]:
    """One batch, in float32: the whole sequence, then the sequence with each token blanked."""
    names, values = head.layout.tokens, values_of(row, head.layout)
    keep = torch.arange(-1, len(names))[:, None] != torch.arange(len(names))
    outputs = head.answer(values.expand(len(keep), -1), keep).outputs
    whole, *blanked = head.task.in_units(head.task.scores(outputs))[:, predicted].tolist()
    weights = head.answer(values).weights.tolist()
    own = 1 - sum(weights) if isinstance(head, Trees) else 1.0
    return [
        {"token": name, "weight": weight, "change": without - whole}
        for name, weight, without in zip(names, [own, *weights], blanked, strict=True)
    ]


def _by_class(
    dataset: Dataset, classes: list[Any], neighbours: np.ndarray, labels: np.ndarray
) -> list[dict[str, Any]]:
    """The neighbours that have a training label, the commonest class first."""
    codes, counts = np.unique(labels[labels != UNLABELLED], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    listed = [neighbours[labels == code][:_LISTED_IDS] for code in codes[order]]
    ids = iter(dataset.ids.take(np.concatenate([neighbours[:0], *listed])))
    return [
        {"class": classes[code], "nodes": int(count), "ids": [next(ids) for _ in rows]}
        for code, count, rows in zip(codes[order], counts[order], listed, strict=True)
    ]
