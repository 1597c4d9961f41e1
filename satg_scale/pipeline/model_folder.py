"""The model folder: all that scoring a later graph needs, as safetensors, JSON and Zarr."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from satg_scale.data.base import Schema
from satg_scale.data.records import EdgeSchema
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.models.blend import Blend
from satg_scale.models.reader import Reader
from satg_scale.models.transformer.head import Transformer
from satg_scale.models.transformer.job import WEIGHTS
from satg_scale.models.transformer.network import Architecture
from satg_scale.models.trees import TREES, Trees
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings.chosen import of_model
from satg_scale.store import Checksums, Folder, Table, files
from satg_scale.store.sealed import read_sealed, write_sealed
from satg_scale.tasks import TASKS

RECORD, _TYPICAL = "model.json", "typical.bin"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How the model's inputs were made. Every field is plain JSON."""

    classes: list[Any]
    features: list[str]
    encoders: list[dict[str, Any]] | None
    statistics: dict[str, list[float]]  # of the raw features, to notice a shift
    scaler: dict[str, list[float]]
    exact_hops: int
    settings: dict[str, Any]  # all of them, so that new defaults change nothing
    numbered: bool
    graph: str  # a fingerprint of the training graph
    task: str | None = None  # unless it is to classify
    edge_schema: EdgeSchema | None = None
    labelled_type: str | None = None

    @property
    def saved(self) -> Schema:
        return Schema(self.encoders, self.edge_schema, self.labelled_type)

    @classmethod
    def of(cls, inputs: Prepared) -> "Recipe":
        dataset = inputs.dataset
        return cls(
            classes=dataset.classes,
            features=dataset.metadata.features,
            encoders=dataset.metadata.encoders,
            statistics=dataset.statistics,
            scaler=inputs.scaler,
            exact_hops=inputs.problem.exact,
            settings=of_model(inputs.settings.everything()),
            numbered=dataset.metadata.numbered,
            graph=files.fingerprint(dataset.graph.digest),
            task=None if dataset.task == "classify" else dataset.task,
            edge_schema=dataset.metadata.edge_schema,
            labelled_type=dataset.metadata.labelled_type,
        )


class Model(NamedTuple):
    url: str
    head: Reader
    recipe: Recipe


def save_model(
    workspace: Workspace, head: Reader, recipe: Recipe, *known: dict[str, Table]
) -> Checksums:
    record = head.record | {"calibration": head.task.fitted}
    held = head.held | ({_TYPICAL: head.typical} if head.typical else {})
    return write_model(workspace, record, held, recipe, *known)


def write_model(
    workspace: Workspace,
    record: dict[str, Any],
    held: dict[str, bytes],
    recipe: Recipe,
    *known: dict[str, Table],
) -> Checksums:
    """Write `model/`, whose record comes last. The tables in each of `known` have the same rows."""
    folder = Folder(f"{workspace.url}/model")
    for name in (RECORD, _TYPICAL, WEIGHTS, TREES):
        files.remove(f"{folder.url}/{name}")
    digests = {name: table.digest for each in known for name, table in each.items()}
    with workspace.stage("model/known", "model", **digests) as stage:
        for tables in filter(None, known):
            stage.copy(tables)
    written = {name: folder.write(name, data)[name] for name, data in held.items()}
    record = record | {"recipe": asdict(recipe), "checksums": written}
    write_sealed(f"{folder.url}/{RECORD}", record)
    return {f"model/{n}": str(files.checksum_of(f"{folder.url}/{n}")) for n in (RECORD, *written)}


def open_model(url: str) -> Model:
    held, record, recipe = read_model(url)
    task = TASKS[recipe.task or "classify"](recipe.classes).restored(record["calibration"])
    typical = held.read(_TYPICAL) if _TYPICAL in held.checksums else None
    trees = Trees.decode(record["trees"], held, task, typical) if "trees" in record else None
    if trees and "architecture" not in record:
        return Model(held.url, trees, recipe)
    architecture = Architecture.decode(record["architecture"])
    alone = Transformer(architecture, held.read(WEIGHTS), task, typical)
    head = Blend(alone, trees, record["trees_share"], task, typical) if trees else alone
    return Model(held.url, head, recipe)


def read_model(url: str) -> tuple[Folder, dict[str, Any], Recipe]:
    """The files, record and recipe of a model folder, or of that of a run."""
    for folder in (url, f"{url}/model"):
        if record := read_sealed(f"{folder}/{RECORD}"):
            recipe = Recipe(**record["recipe"])
            return Folder(folder, record["checksums"]), record, recipe
    raise InputError(f"{url} has no {RECORD}. Give the model folder of a finished run.")
