"""The model folder of links: the head, how features are reduced, and the ids that it knew."""

from typing import NamedTuple, cast

from satg_scale.engine import Workspace
from satg_scale.graph import Dataset
from satg_scale.kernels.scaling import carry_scaler
from satg_scale.models.transformer.head import Transformer
from satg_scale.models.transformer.job import WEIGHTS
from satg_scale.models.transformer.network import Architecture
from satg_scale.pipeline.links.graphs import Graphs
from satg_scale.pipeline.model_folder import Recipe, read_model, save_model
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Table, files, stored
from satg_scale.tasks import Task
from satg_scale.tasks.link import Link
from satg_scale.tokens.ends import Reducer

_OF_SCORING = ("score", "pairs", "top")


class Model(NamedTuple):
    url: str
    head: Transformer
    recipe: Recipe


def recipe_of(graphs: Graphs, settings: Settings) -> Recipe:
    dataset = graphs.dataset
    return Recipe(
        classes=[],
        features=dataset.metadata.features,
        encoders=dataset.metadata.encoders,
        statistics=dataset.statistics,
        scaler=graphs.reducer.scaler,
        exact_hops=graphs.problem.exact,
        settings={k: v for k, v in settings.everything().items() if k not in _OF_SCORING},
        numbered=dataset.metadata.numbered,
        graph=files.fingerprint(dataset.graph.digest),
        task=Link.name,
        edge_schema=dataset.metadata.edge_schema,
        labelled_type=dataset.metadata.labelled_type,
    )


def save(workspace: Workspace, head: Transformer, recipe: Recipe, graphs: Graphs) -> Checksums:
    axes = {"axes": graphs.reducer.axes} if graphs.reducer.axes else {}
    return save_model(workspace, head, recipe, {"keys": graphs.dataset.graph.keys}, axes)


def open_model(url: str) -> Model:
    """A model folder, or that of a run."""
    held, record, recipe = read_model(url)
    task = cast(Task, Link().restored(record["calibration"]))
    architecture = Architecture.decode(record["architecture"])
    head = Transformer(architecture, held.read(WEIGHTS), task, held.read("typical.bin"))
    return Model(held.url, head, recipe)


def reducer_for(model: Model, dataset: Dataset) -> Reducer:
    """The model's, for a later graph."""
    recipe, folder = model.recipe, stored(model.url, "known")[0]
    scaler = carry_scaler(recipe.scaler, recipe.statistics, dataset.statistics)
    axes = Table.open(folder, "axes") if "axes/zarr.json" in folder.checksums else None
    return Reducer(scaler, recipe.statistics, axes)
