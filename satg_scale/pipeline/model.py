"""The model folder: all that scoring an inference graph needs, as safetensors, JSON and Zarr."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from satg_scale.data.base import KeyColumns, Schema
from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.events.layout import EventSchema
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Relations
from satg_scale.models import Head, head_class
from satg_scale.pipeline.likeness import Likeness, likeness_of
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Folder, Table, files, open_stage
from satg_scale.store.migrations import upgrade_model_files
from satg_scale.store.sealed import read_sealed, write_sealed
from satg_scale.tasks import TASKS
from satg_scale.tokens import Layout, TokenGroup
from satg_scale.tokens.meanings import Vocabulary
from satg_scale.tokens.operators.diffusion import SMOOTHING

RECORD, DRIFT_REFERENCE, _TYPICAL = "model.json", "drift-reference.json", "typical.bin"
_HEAD_FILES = ("weights.safetensors", "trees.txt", "linear.safetensors")
_FILES = (RECORD, DRIFT_REFERENCE, _TYPICAL, *_HEAD_FILES)

SavedTables = list[dict[str, Table | None]]
"""What a model keeps of its training graph. The tables in each dict have the same rows."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How the model's inputs were made. Every field is plain JSON."""

    task: str
    classes: list[Any]
    features: list[str]
    encoders: list[dict[str, Any]] | None
    edge_schema: EdgeSchema | None
    labelled_type: str | None
    key_columns: KeyColumns | None
    statistics: dict[str, list[float]]  # They describe the raw features, so that a shift shows.
    scaler: dict[str, list[float]]
    tokens: list[dict[str, Any]]  # Each node gets these groups.
    exact_hops: int
    other_relations: list[int]  # A pair that only these join may yet become a link.
    settings: dict[str, Any]  # They are all here, so that new defaults change nothing.
    numbered: bool
    graph: str  # This is a fingerprint of the training graph.
    likeness: Likeness | None  # An inference graph is compared with this.
    event_schema: EventSchema | None = None
    fitted_until: float | None = None  # The last label that it trained or validated on is so dated.
    link_histories: bool = False  # Whether a pair's row has its ends' latest links.

    @classmethod
    def of(cls, prepared: Prepared, task: Any, fitted_until: float | None) -> "Recipe":
        dataset, metadata = prepared.dataset, prepared.dataset.metadata
        return cls(
            task=task.name,
            classes=task.classes,
            features=metadata.features,
            encoders=metadata.encoders,
            edge_schema=metadata.edge_schema,
            labelled_type=metadata.labelled_type,
            key_columns=metadata.key_columns,
            statistics=dataset.statistics,
            scaler=prepared.first_inputs.scaler,
            tokens=list(map(asdict, prepared.groups)),
            exact_hops=prepared.problem.exact_hops,
            other_relations=list(prepared.first_inputs.view.unlinked),
            settings=prepared.settings.model_settings(),
            numbered=metadata.numbered,
            graph=files.fingerprint(dataset.graph.digest),
            likeness=likeness_of(dataset),
            event_schema=metadata.event_schema,
            fitted_until=fitted_until,
            link_histories=prepared.first_inputs.view.history is not None,
        )

    @property
    def schema(self) -> Schema:
        return Schema(
            self.encoders, self.edge_schema, self.labelled_type, self.key_columns, self.event_schema
        )


@dataclass(frozen=True)
class Model:
    url: str
    head: Head
    recipe: Recipe

    @property
    def groups(self) -> tuple[TokenGroup, ...]:
        return tuple(map(TokenGroup.decode, self.recipe.tokens))

    @property
    def settings(self) -> Settings:
        return Settings.of(**self.recipe.settings)

    @property
    def vocabulary(self) -> Vocabulary:
        recipe, settings, task = self.recipe, self.settings, self.head.task
        relations = Relations.of(recipe, settings.tokens)
        are_shares = task.label_format != "regress"
        schemas = recipe.edge_schema, recipe.event_schema
        return Vocabulary(
            recipe.features, task.label_columns, are_shares, relations, settings, *schemas
        )

    @property
    def smooths(self) -> bool:
        return self.head.layout.groups[-1].name == SMOOTHING

    @property
    def all_groups(self) -> tuple[TokenGroup, ...]:
        """The groups, followed by any that the head makes of its own outputs."""
        return self.head.layout.groups if self.smooths else self.groups

    @property
    def uses_ids(self) -> bool:
        """Whether it holds encodings or labels, which only the ids tie to a graph's nodes."""
        signals = {group.signal for group in self.groups}
        return "labels" in signals or ("features" in signals and self.recipe.settings["pe_dim"] > 0)

    @property
    def tables(self) -> Folder:
        """The stage that holds what the model keeps of its training graph."""
        return open_stage(self.url, "known")[0]

    def table(self, name: str) -> Table | None:
        folder = self.tables
        return Table.open(folder, name) if f"{name}/zarr.json" in folder.checksums else None


def save_model(workspace: Workspace, model: Model, tables: SavedTables) -> Checksums:
    """Write the model's folder, with its record last."""
    folder, head, place = Folder(model.url), model.head, model.url.rpartition("/")[2]
    for name in _FILES:
        files.remove(f"{folder.url}/{name}")
    present = [{name: table for name, table in alike.items() if table} for alike in tables]
    digests = {name: table.digest for alike in present for name, table in alike.items()}
    with workspace.stage(f"{place}/known", "model", **digests) as stage:
        for alike in filter(None, present):
            stage.copy(alike)
    head_record, contents = head.save()
    written: Checksums = {}
    for name, data in (contents | {_TYPICAL: head.typical.tobytes()}).items():
        written |= folder.write(name, data)
    record = {
        "head": head_record,
        "layout": list(map(asdict, head.layout.groups)),
        "calibration": head.task.fitted,
        "recipe": asdict(model.recipe),
        "checksums": written,
    }
    write_sealed(f"{folder.url}/{RECORD}", record)
    written[RECORD] = str(files.checksum_of(f"{folder.url}/{RECORD}"))
    return {f"{place}/{name}": checksum for name, checksum in written.items()}


def remove_model(url: str) -> None:
    """Remove a model's own files, and its folder unless that holds others."""
    if files.exists(url):
        for name in (*_FILES, "known.zarr"):
            files.remove(f"{url}/{name}")
        if not files.names_under(url):
            files.remove(url)


def open_model(url: str) -> Model:
    """Open a model folder, or the model of a run."""
    for folder in (url, f"{url}/model"):
        if record := read_sealed(f"{folder}/{RECORD}"):
            return _load(Folder(folder, record["checksums"]), record)
    raise InputError(f"{url} has no {RECORD}. Give the model folder of a finished run.")


def _load(folder: Folder, record: dict[str, Any]) -> Model:
    recipe = Recipe(**record["recipe"])
    saved = upgrade_model_files(record, {name: folder.read(name) for name in folder.checksums})
    head = head_class(record["head"]["kind"]).load(
        record["head"],
        saved,
        layout=Layout(tuple(map(TokenGroup.decode, record["layout"]))),
        task=TASKS[recipe.task](recipe.classes).restored(record["calibration"]),
        typical=np.frombuffer(saved[_TYPICAL], np.float32),
    )
    return Model(folder.url, head, recipe)
