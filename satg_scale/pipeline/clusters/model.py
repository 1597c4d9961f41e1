"""A clustering as it is saved, and what its columns mean."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.graph import Relations
from satg_scale.models.centroids import Centroids
from satg_scale.models.transformer.job import WEIGHTS
from satg_scale.pipeline.model_folder import Recipe, read_model, write_model
from satg_scale.pipeline.prepared import Prepared, store_examples
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Table
from satg_scale.tokens.layout import Layout, TokenGroup
from satg_scale.tokens.sequences import NodeSequences, layout_of
from satg_scale.tokens.smoothed import Nodes
from satg_scale.tokens.words import Meaning, Words, level

_PLACE = "place in the graph: near the cluster's other nodes"


class Clusters(NamedTuple):
    url: str
    head: Centroids
    recipe: Recipe
    layout: Layout

    @classmethod
    def open(cls, url: str) -> "Clusters":
        held, record, recipe = read_model(url)
        layout = Layout(tuple(TokenGroup(**each) for each in record["layout"]))
        return cls(held.url, Centroids.restored(held.read(WEIGHTS)), recipe, layout)

    def save(self, workspace: Workspace, known: dict[str, Table]) -> Checksums:
        record = {"layout": list(map(asdict, self.layout.groups))}
        return write_model(workspace, record, {WEIGHTS: self.head.weights}, self.recipe, known)

    def reasons(
        self, nodes: Nodes, clusters: np.ndarray, count: int
    ) -> Iterator[list[tuple[str, float]]]:
        """For each node, up to `count` reasons for its cluster, and their strengths."""
        meanings, places = meanings_of(self.recipe, "nearby nodes"), encoding_columns(self.recipe)
        topics = np.unique([each.topic[0] for each in meanings], return_inverse=True)[1]

        def say(row: np.ndarray, shares: np.ndarray, topic: int) -> str:
            lead = int(np.where(topics == topic, shares, -np.inf).argmax())
            return _PLACE if lead in places else f"{meanings[lead].text}: {level(row[lead], 0)}"

        for row, shares in self.head.attribute(nodes, clusters):
            totals = np.bincount(topics, shares)
            strongest = np.argsort(-totals, kind="stable")[:count]
            yield [(say(row, shares, t), float(totals[t])) for t in strongest if totals[t] > 0]


def meanings_of(recipe: Recipe, whom: str) -> list[Meaning]:
    settings = Settings.of(**recipe.settings)
    relations = Relations(recipe.edge_schema, settings.tokens.directed, recipe.labelled_type)
    return Words(recipe.features, [], False, relations, settings).of_own(whom)


def encoding_columns(recipe: Recipe) -> range:
    return range(len(recipe.features), len(recipe.features) + recipe.settings["pe_dim"])


def sequences_of(workspace: Workspace, prepared: Prepared) -> NodeSequences:
    (inputs,) = prepared.snapshots.values()
    layout = layout_of(inputs.arrays, prepared.problem)
    return NodeSequences(inputs.arrays, layout, store_examples(workspace, prepared))
