"""A dataset is a source as it is stored: its nodes, graph, raw features and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.data.edges.records import Packing
from satg_scale.data.encoders.encode import width
from satg_scale.graph.events import EVENTS, EventStore
from satg_scale.graph.ids import Ids
from satg_scale.graph.records import Records
from satg_scale.graph.relation import Relation
from satg_scale.graph.statistics import column_statistics, type_indicators
from satg_scale.kernels.scaling import UNLIMITED, column_groups
from satg_scale.store import Folder, Manifest, Table, files, open_stage

# Every dataset has these stages. Each name maps to the title that progress bars show.
STAGE_TITLES = {"nodes": "nodes", "graph": "edges", "features": "features", "labels": "labels"}
RECORDS = "records"  # This stage exists only where edges have a direction, a type or values.
OPTIONAL_STAGE_TITLES = {RECORDS: "edge records", EVENTS: "events"}
_RARE = 0.05  # This is a share of the nodes.


@dataclass(frozen=True)
class Timeline:
    """Where labels have times, an example is a node at a time. They are sorted in that order."""

    keys: Table
    nodes: Table
    times: Table


@dataclass(frozen=True)
class Dataset:
    """Labels and splits have a row for each node, or for each example of the timeline."""

    metadata: Metadata
    ids: Ids
    graph: Relation
    edges: dict[str, Any]  # The counts of kept, merged and dropped edges; isolated nodes; hubs.
    features: Table | None  # The source's values less `origin`, as float32.
    moments: Table | None  # Each chunk's sums, from which `statistics` are computed.
    labels: Table
    classes: list[Any]
    splits: Table | None  # These came with the data.
    splits_on_request: bool = False  # Only --split public selects them.
    origin: list[float] | None = None  # It is subtracted where float32 would lose precision.
    task: str = "classify"
    values: Table | None = None  # Labels that are not classes. `labels` then says who has one.
    timeline: Timeline | None = None
    records: Records | None = None
    events: EventStore | None = None

    @classmethod
    def of(cls, stages: Mapping[str, tuple[Folder, Manifest]]) -> "Dataset":
        folders = {name: folder for name, (folder, _) in stages.items()}
        facts = {name: manifest.facts for name, (_, manifest) in stages.items()}

        def optional_table(stage: str, name: str) -> Table | None:
            exists = f"{name}/zarr.json" in folders[stage].checksums
            return Table.open(folders[stage], name) if exists else None

        metadata = Metadata(**facts["nodes"])
        keys = Table.open(folders["nodes"], "keys")
        edges = dict(facts["graph"])
        graph = Relation(keys, Table.open(folders["graph"], "degree"), edges.pop("entries"))
        timeline = None
        if optional_table("labels", "times"):
            columns = (Table.open(folders["labels"], name) for name in ("keys", "nodes", "times"))
            timeline = Timeline(*columns)
        records = None
        if RECORDS in stages:
            packing = Packing.of(metadata.edge_schema)
            records = Records(folders[RECORDS], keys, packing, facts[RECORDS]["entries"])
        return cls(
            metadata=metadata,
            task=facts["labels"].get("task", "classify"),
            values=optional_table("labels", "values"),
            timeline=timeline,
            records=records,
            events=EventStore.of(folders[EVENTS], metadata) if EVENTS in stages else None,
            ids=Ids.of(keys, metadata),
            graph=graph,
            edges=edges,
            features=optional_table("features", "values"),
            moments=optional_table("features", "moments"),
            labels=Table.open(folders["labels"], "codes"),
            classes=facts["labels"]["classes"],
            splits=optional_table("labels", "splits"),
            splits_on_request=facts["labels"].get("splits_on_request", False),
            origin=facts["features"].get("origin"),
        )

    @classmethod
    def open(cls, url: str) -> "Dataset":
        names = list(STAGE_TITLES)
        if files.exists(f"{url}/{RECORDS}.zarr/zarr.json"):
            names.append(RECORDS)
        stages = {name: open_stage(url, name) for name in names}
        if stages["nodes"][1].facts.get("event_schema"):
            stages[EVENTS] = open_stage(url, EVENTS)
        return cls.of(stages)

    @property
    def keys(self) -> Table:
        """The key of each row of the labels."""
        return self.timeline.keys if self.timeline else self.graph.keys

    @property
    def targets(self) -> Table:
        return self.values or self.labels

    @property
    def now(self) -> float:
        """Every edge that was read is from before this time."""
        return self.metadata.period["now"] if self.metadata.period else np.inf

    def nodes_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the node of each of these rows of the labels."""
        return self.timeline.nodes.take(rows) if self.timeline else rows

    def times_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the time of each example: its label's, its own row's, or else the present."""
        if self.timeline:
            return self.timeline.times.take(rows)
        if self.events and self.events.times and self.metadata.has_dated_rows:
            return self.events.times.take(rows)
        return np.full(len(rows), self.now)

    @property
    def digest(self) -> list[Any]:
        tables = [table and table.digest for table in (self.features, self.labels, self.splits)]
        timeline = [self.timeline.nodes, self.timeline.times] if self.timeline else []
        more = [each.digest for each in filter(None, [self.values, *timeline])]
        return [files.fingerprint([self.graph.digest, tables, self.classes, *more])]

    @property
    def records_digest(self) -> str | None:
        """This covers the edges' directions, times and values, which `digest` omits."""
        if self.records and self.events:
            return files.fingerprint([self.records.digest, self.events.digest])
        return files.fingerprint(self.records.digest) if self.records else None

    @property
    def description(self) -> dict[str, Any]:
        types = {"node_types": self.metadata.node_types} if self.metadata.node_types else {}
        return {
            **types,
            "name": self.metadata.name,
            "synthetic": self.metadata.synthetic,
            "nodes": self.metadata.nodes,
            "features": len(self.metadata.features),
            **self.edges,
        }

    @cached_property
    def statistics(self) -> dict[str, list[float]]:
        """Each stored column's mean, deviation, density and largest magnitude, outliers aside."""
        if self.features is None or self.moments is None:
            return {"mean": [], "deviation": [], "density": [], "largest": []}
        origin = {"origin": self.origin} if self.origin else {}
        texts = [(each["first"], each["width"]) for each in self.metadata.texts or ()]
        # A sample of the nodes would hold some from after training, where nodes have times.
        samples = not (self.events and self.events.times)
        indicators = type_indicators(self.metadata)
        statistics = column_statistics(self.features, self.moments, indicators, samples)
        return statistics | origin | column_groups(self.features.width, texts)

    @cached_property
    def rare_values(self) -> np.ndarray:
        """A mask of the features that stand for a rare value of a category, or for a rare tag."""
        density, first = np.array(self.statistics["density"]), 0
        rare = np.zeros(len(density), bool)
        for encoder in self.metadata.encoders or ():
            if "values" in encoder:
                span = slice(first, first + width(encoder) - encoder["missing_flag"])
                rare[span] = density[span] < _RARE
            first += width(encoder)
        return rare

    @property
    def outlier_warnings(self) -> list[str]:
        limits = zip(self.metadata.features, self.statistics.get("high", ()), strict=False)
        names = [repr(name) for name, high in limits if high < UNLIMITED]
        if not names:
            return []
        return [
            f"{len(names):,} feature column(s), such as {', '.join(names[:3])}, have a few values "
            "far from all the others. Those are clipped; check whether they stand for 'missing'."
        ]
