"""The token stages, in order."""

from dataclasses import dataclass

from satg_scale.config import TokenSettings, TrainSettings
from satg_scale.kernels.scaling import fit_scaler
from satg_scale.store.graph import Graph
from satg_scale.store.table import Table
from satg_scale.store.workspace import Workspace
from satg_scale.tokens.dataset import Dataset
from satg_scale.tokens.encodings import encodings
from satg_scale.tokens.family import TokenArrays
from satg_scale.tokens.labels import TrainingLabels, label_shells, label_walks
from satg_scale.tokens.shells import Scaler, shell_tokens
from satg_scale.tokens.walks import walk_tokens


@dataclass(frozen=True)
class Tokens:
    """The tokens that no label or split has touched, and how they were made."""

    graph: Graph
    settings: TokenSettings
    exact_hops: int
    scaler: Scaler
    encodings: Table | None
    arrays: list[TokenArrays]


def feature_tokens(
    space: Workspace,
    dataset: Dataset,
    settings: TokenSettings,
    exact_hops: int,
    scaler: Scaler | None = None,
    known: Table | None = None,
) -> Tokens:
    """A later graph brings its model's `scaler` and `known` encodings."""
    graph = dataset.graph
    scaler = scaler or fit_scaler(dataset.statistics, settings.scale_features)
    positions = encodings(space, graph, settings, known)
    arrays = [shell_tokens(space, dataset, scaler, positions, settings, exact_hops)]
    if settings.walk_hops:
        arrays.append(walk_tokens(space, graph, arrays[0].mean, settings.walk_hops))
    return Tokens(graph, settings, exact_hops, scaler, positions, arrays)


def label_tokens(
    space: Workspace, tokens: Tokens, codes: Table, classes: int, settings: TrainSettings
) -> list[TokenArrays]:
    """`codes` holds the training labels alone."""
    seed = tokens.settings.token_seed
    labels, arrays = TrainingLabels(tokens.graph, codes, classes, settings.label_folds, seed), []
    if settings.label_shells and tokens.settings.hops:
        arrays.append(label_shells(space, labels, tokens.settings, tokens.exact_hops))
    if settings.label_walk_hops:
        arrays.append(label_walks(space, labels, settings.label_walk_hops))
    return arrays
