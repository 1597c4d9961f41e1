"""What moved one node's score, from the few stored chunks that hold the node."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from satg_scale.errors import InputError, StoreError
from satg_scale.graph import Dataset, Examples
from satg_scale.heads.transformer.head import Transformer
from satg_scale.sources.base import UNLABELLED
from satg_scale.store import Folder, Table, files, read_index, stored
from satg_scale.store.folder import damage
from satg_scale.store.manifest import distrusting
from satg_scale.store.output import resolved
from satg_scale.store.ownership import PREDICTIONS
from satg_scale.tokens import TokenArrays, TokenPart
from satg_scale.tokens.layout import Layout
from satg_scale.tokens.parts import family_of
from satg_scale.tokens.sequences import Sequences
from satg_scale.workflows.model_folder import RECORD, open_model

_LISTED_IDS = 10  # of a class


def explain(url: str, node: str) -> dict[str, Any]:
    """The explanation, as plain JSON, of the node whose id has the text `node`."""
    if not (run := read_index(url).get("run")):
        raise InputError(f"{url} holds no finished run. Give the --out of satg run or satg train.")
    Folder(url, run["checksums"]).read(f"model/{RECORD}")  # refuses another run's model
    head = open_model(url).head
    dataset, sequences = _inputs(url, run, head.architecture.layout)
    text = pa.array([node.encode(errors="backslashreplace")], pa.string())
    try:
        rows = dataset.ids.find(text, url)
    except InputError:
        raise InputError(
            f"{url} has no node {node!r}. Give an id as {PREDICTIONS} spells it."
        ) from None
    if (place := int(sequences.examples.find(rows)[0])) < 0:
        raise InputError(
            f"{url} did not score the node {node!r}. Run the same command again with --score all "
            "or a file of ids: it computes only what is missing."
        )
    chunk, within = divmod(place, sequences.examples.like.chunk_rows)
    told = _told(f"{url}/{PREDICTIONS}", chunk, within, node)
    classes, label = dataset.classes, dataset.labels.take(rows)[0]
    with distrusting(part.mean.folder.url for each in sequences.arrays for part in each.parts):
        row = sequences.read(chunk, np.array([within]))
    ((chunk, places),) = dataset.labels.by_chunk(rows)
    neighbours = dataset.graph.read(chunk).take(places).members
    known = Table.open(stored(url, "model/known")[0], "labels").take(neighbours)
    column, said = head.task.explain(told)
    return {
        "id": told["id"],
        "split": told["split"],
        "label": None if label == UNLABELLED else classes[label],
        **said,
        "tokens": _tokens(head, row, column),
        "degree": len(neighbours),
        "neighbours": _by_class(dataset, neighbours, known),
    }


def _inputs(url: str, run: dict[str, Any], layout: Layout) -> tuple[Dataset, Sequences]:
    """The graph and the tokens, provided that they are those that the run was trained on."""

    def part(place: str) -> TokenPart:
        parent, _, stage = resolved(url, place).rpartition("/")
        return TokenPart.open(stored(parent, stage.removesuffix(".zarr"))[0], dataset.graph.keys)

    def family(name: str) -> TokenArrays:
        places = (place for stage, place in run["tokens"].items() if family_of(stage) == name)
        return TokenArrays(name, tuple(map(part, places)))

    store = resolved(url, run["store"])
    if not files.exists(store):
        raise StoreError(
            f"{url} was trained on {store}, which is gone. If it has moved, run the same satg "
            "train command with its new place; nothing is trained again."
        )
    dataset = Dataset.open(store)
    examples = Examples(dataset.graph.keys)
    if "examples" in run["stages"]:
        examples = Examples.open(stored(url, "examples")[0], examples.nodes)
    sequences = Sequences(tuple(family(each.name) for each in layout.sections), layout, examples)
    found = [*dataset.digest, files.fingerprint(sequences.digest)]
    if found != [run["inputs"][0], run["sequences"]]:
        raise StoreError(
            f"The graph or tokens in {store} have changed since {url} was trained on them. "
            "Run satg train again."
        )
    return dataset, sequences


def _told(url: str, chunk: int, within: int, node: str) -> dict[str, Any]:
    """The node's row of the predictions, which have a row group a chunk."""
    try:
        with files.reading(url) as file:
            row = pq.ParquetFile(file).read_row_group(chunk).slice(within, 1).to_pylist()[0]
    except FileNotFoundError:
        raise damage(url, "missing") from None
    except (pa.ArrowException, IndexError):
        raise damage(url, "damaged") from None
    if str(row.get("id")) != node:
        raise damage(url, "damaged")
    return row


def _tokens(head: Transformer, row: np.ndarray, predicted: int) -> list[dict[str, Any]]:
    """One batch, in float32: the whole sequence, then the sequence with each token blanked."""
    names = head.architecture.layout.tokens
    keep = torch.arange(-1, len(names))[:, None] != torch.arange(len(names))
    output = head.module()(torch.from_numpy(row.repeat(len(keep), axis=0)), keep)
    whole, *blanked = head.task.scores(output.logits.numpy())[:, predicted].tolist()
    return [
        {"token": name, "weight": weight, "change": without - whole}
        for name, weight, without in zip(
            names, [1.0, *output.attention[0].tolist()], blanked, strict=True
        )
    ]


def _by_class(dataset: Dataset, neighbours: np.ndarray, labels: np.ndarray) -> list[dict[str, Any]]:
    """The neighbours that have a training label, the commonest class first."""
    codes, counts = np.unique(labels[labels != UNLABELLED], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    listed = [neighbours[labels == code][:_LISTED_IDS] for code in codes[order]]
    ids = iter(dataset.ids.take(np.concatenate([neighbours[:0], *listed])))
    return [
        {"class": dataset.classes[code], "nodes": int(count), "ids": [next(ids) for _ in rows]}
        for code, count, rows in zip(codes[order], counts[order], listed, strict=True)
    ]
