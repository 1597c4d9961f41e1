"""Fitting the transformer to pairs, and the trees that it is compared with."""

from dataclasses import replace
from typing import Any

from satg_scale.engine import Workspace
from satg_scale.models.transformer.head import Transformer
from satg_scale.models.transformer.job import train_model
from satg_scale.models.transformer.network import Architecture
from satg_scale.models.transformer.schedule import sized
from satg_scale.models.trees import Trees
from satg_scale.models.values import typical_of
from satg_scale.pipeline.links.packing import pack
from satg_scale.settings import Settings
from satg_scale.tasks.link import Link
from satg_scale.tokens.pairs import PairTokens


def fit(
    workspace: Workspace, folds: list[PairTokens], valid: PairTokens, settings: Settings
) -> tuple[Transformer, dict[str, Any]]:
    """The head, and a plain record of its training."""
    tables, drawn = pack(workspace, folds, valid, settings.train.seed)
    task: Any = replace(Link.of(settings.train.metric), prior=drawn["prior"])
    train = sized(settings.train, tables[0].rows)
    architecture = Architecture.of(valid.layout, task.outputs, train)
    weights, record = train_model(
        workspace, architecture, task, replace(settings, train=train), tables
    )
    del record["calibration"]
    rows = tables[0].read(0)
    at_random = ~rows[:, -Link.target.itemsize :].any(axis=1)
    typical = typical_of(rows[at_random] if at_random.any() else rows, valid.layout)
    counts = {"links": drawn["links"], "pairs": tables[0].rows, "folds": len(folds)}
    return Transformer(architecture, weights, task, typical), record | counts


def fit_trees(
    workspace: Workspace, folds: list[PairTokens], valid: PairTokens, settings: Settings
) -> tuple[Trees, dict[str, Any]]:
    """On the transformer's rows. They read all that a pair's ends share."""
    tables, _ = pack(workspace, folds, valid, settings.train.seed)
    task: Any = Link.of(settings.train.metric)
    shared = [*range(valid.layout.groups[0].width)]
    trees, record = Trees.grow(workspace, valid.layout, shared, tables, task, settings.train)
    return trees, {"train_pairs": record["train_nodes"], "values": len(trees.columns)}
