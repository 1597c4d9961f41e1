"""A small synthetic graph of papers that cite each other, for trying the product offline."""

from pathlib import Path
from typing import Any

import numpy as np

from satg_scale.data.base import Part
from satg_scale.data.database import Database
from satg_scale.data.readers.arrays import EdgeArray, NodeArray, label_table, node_table
from satg_scale.data.source import DatabaseSource

NODES, FEATURES, EDGE_ROWS = 3_000, 32, 12_000
TOPICS = ["astronomy", "biology", "chemistry", "geology", "physics"]
WITHIN_TOPIC = 0.75  # the share of edges whose target is drawn from the source's topic
SIGNAL = 0.24  # the spread of the topics' mean features, against noise of 1


class Demo(DatabaseSource):
    def contents(self, part: Part) -> Any:
        return ["demo", part]

    def read(self, scratch: Path, memory: int) -> Database:
        rng = np.random.default_rng(0)
        topics = rng.integers(len(TOPICS), size=NODES).astype(np.int32)
        means = SIGNAL * rng.normal(size=(len(TOPICS), FEATURES))
        features = (means[topics] + rng.normal(size=(NODES, FEATURES))).astype(np.float32)

        fame = 1 + rng.pareto(2.0, NODES)
        sources = rng.integers(NODES, size=EDGE_ROWS)
        strays = rng.integers(len(TOPICS), size=EDGE_ROWS)
        wanted = np.where(rng.random(EDGE_ROWS) < WITHIN_TOPIC, topics[sources], strays)
        targets = np.empty_like(sources)
        for topic in range(len(TOPICS)):
            weights, citing = fame * (topics == topic), wanted == topic
            targets[citing] = rng.choice(NODES, citing.sum(), p=weights / weights.sum())

        nodes = node_table(NODES, NodeArray.held(features, "demo"))
        edges = EdgeArray.held(np.stack([sources, targets]), "demo").table()
        labels = label_table(NodeArray.held(np.array(TOPICS)[topics], "demo"), NODES)
        return Database(name="demo", tables=[nodes, edges], labels=labels, synthetic=True)
