"""A source, as stored: its nodes, graph, raw features and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.data.records import Packing
from satg_scale.graph.ids import Ids
from satg_scale.graph.records import Records
from satg_scale.graph.relation import Relation
from satg_scale.graph.statistics import column_statistics, owners_of
from satg_scale.kernels.scaling import UNLIMITED, groups
from satg_scale.store import Folder, Manifest, Table, files, stored

PARTS = {
    "nodes": "nodes",
    "graph": "edges",
    "features": "features",
    "labels": "labels",
}  # each stage's name, and its title


RECORDS = "records"  # a further stage, where edges have a direction or values


@dataclass(frozen=True)
class Timeline:
    """Where labels have times, the cases are pairs of a node and a time, in that order."""

    keys: Table
    nodes: Table
    times: Table


@dataclass(frozen=True)
class Dataset:
    """Labels and splits have a row for each *case*: a node, unless there is a timeline."""

    metadata: Metadata
    ids: Ids
    graph: Relation
    edges: dict[str, Any]  # how many were kept, merged and dropped; isolated nodes; hubs
    features: Table | None  # float32, as the source gave them, less `origin`
    moments: Table | None
    labels: Table
    classes: list[Any]
    splits: Table | None  # those that came with the data
    origin: list[float] | None = None  # where float32 could not have held some columns otherwise
    task: str = "classify"
    values: Table | None = None  # the labels of other tasks; `labels` then says who has any
    timeline: Timeline | None = None
    records: Records | None = None

    @classmethod
    def of(cls, stages: Mapping[str, tuple[Folder, Manifest]]) -> "Dataset":
        def table(stage: str, name: str) -> Table | None:
            folder = stages[stage][0]
            return Table.open(folder, name) if f"{name}/zarr.json" in folder.checksums else None

        metadata, edges = (
            Metadata(**stages["nodes"][1].facts),
            dict(stages["graph"][1].facts),
        )
        keys = Table.open(stages["nodes"][0], "keys")
        timeline = records = None
        if table("labels", "times"):
            timeline = Timeline(
                *(Table.open(stages["labels"][0], n) for n in ("keys", "nodes", "times"))
            )
        if RECORDS in stages:
            folder, manifest = stages[RECORDS]
            records = Records(
                folder, keys, Packing.of(metadata.edge_schema), manifest.facts["entries"]
            )
        return cls(
            metadata=metadata,
            task=stages["labels"][1].facts.get("task", "classify"),
            values=table("labels", "values"),
            timeline=timeline,
            records=records,
            ids=Ids.of(keys, metadata),
            graph=Relation(keys, Table.open(stages["graph"][0], "degree"), edges.pop("entries")),
            edges=edges,
            features=table("features", "values"),
            moments=table("features", "moments"),
            labels=Table.open(stages["labels"][0], "codes"),
            classes=stages["labels"][1].facts["classes"],
            splits=table("labels", "splits"),
            origin=stages["features"][1].facts.get("origin"),
        )

    @classmethod
    def open(cls, url: str) -> "Dataset":
        names = [*PARTS, *[RECORDS] * files.exists(f"{url}/{RECORDS}.zarr/zarr.json")]
        return cls.of({name: stored(url, name) for name in names})

    @property
    def keys(self) -> Table:
        """Of the cases."""
        return self.timeline.keys if self.timeline else self.graph.keys

    @property
    def targets(self) -> Table:
        return self.values or self.labels

    @property
    def now(self) -> float:
        """Every edge that was read is from before this time."""
        return self.metadata.period["now"] if self.metadata.period else np.inf

    def nodes_of(self, cases: np.ndarray) -> np.ndarray:
        return self.timeline.nodes.take(cases) if self.timeline else cases

    @property
    def digest(self) -> list[Any]:
        tables = [table and table.digest for table in (self.features, self.labels, self.splits)]
        timeline = [self.timeline.nodes, self.timeline.times] if self.timeline else []
        more = [each.digest for each in filter(None, [self.values, *timeline])]
        return [files.fingerprint([self.graph.digest, tables, self.classes, *more])]

    @property
    def description(self) -> dict[str, Any]:
        metadata = self.metadata
        sizes = {"nodes": metadata.nodes, "features": len(metadata.features)}
        types = {"node_types": metadata.node_types} if metadata.node_types else {}
        return types | {
            "name": metadata.name,
            "synthetic": metadata.synthetic,
            **sizes,
            **self.edges,
        }

    @cached_property
    def statistics(self) -> dict[str, list[float]]:
        """Each stored column's mean, deviation, density and largest magnitude, outliers aside."""
        if self.features is None or self.moments is None:
            return {"mean": [], "deviation": [], "density": [], "largest": []}
        origin = {"origin": self.origin} if self.origin else {}
        texts = [(each["first"], each["width"]) for each in self.metadata.texts or ()]
        found = column_statistics(self.features, self.moments, owners_of(self.metadata))
        return found | origin | groups(self.features.width, texts)

    @property
    def outlier_warnings(self) -> list[str]:
        limits = zip(self.metadata.features, self.statistics.get("high", ()), strict=False)
        if not (names := [repr(name) for name, high in limits if high < UNLIMITED]):
            return []
        return [
            f"{len(names):,} feature column(s), such as {', '.join(names[:3])}, have a few values "
            "far from all the others. Those are clipped; check whether they stand for 'missing'."
        ]
