"""The base of every reader: it yields a database, and `settle` does the rest."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from satg_scale.data.base import GraphStreams, Part, Schema, Source
from satg_scale.data.database import Database
from satg_scale.data.temporal.times import BY_TIME
from satg_scale.settings import Settings
from satg_scale.store import files

LABEL_TASKS = ("classify", "regress", "multilabel")  # The others take labels as they come.


def wants_latest_links(settings: Settings) -> bool:
    """Return whether the latest links are to be held out, provided that edges have times."""
    train = settings.train
    return train.task == "link" and (train.split is None or train.split.startswith(BY_TIME))


@dataclass(kw_only=True, eq=False)
class DatabaseSource(Source):
    """With the schema that a model has `saved`, labels and splits are not read."""

    settings: Settings = field(default_factory=Settings.of)
    saved: Schema | None = None

    @abstractmethod
    def read(self, scratch: Path, memory: int) -> Database:
        """Find the tables, using the local folder `scratch` and about `memory` bytes."""

    @abstractmethod
    def contents(self, part: Part) -> Any:
        """Return plain JSON that changes whenever what `read` gives of that part may change."""

    @property
    def dated(self) -> bool:
        """Whether any edges are read with times."""
        return False

    def fingerprint(self, part: Part) -> str:
        train, tables = self.settings.train, self.settings.tables
        found = [self.contents(part), tables.bipartite, self.saved and vars(self.saved)]
        if part == "edges" and self.dated and wants_latest_links(self.settings):
            found.append([train.split, train.link_type])  # they decide which edges are fitted on
        if part == "labels":
            task = train.task if train.task in LABEL_TASKS else None
            found.append([task, tables.static, tables.missing_value, tables.keep_class])
        return files.fingerprint(found)

    def open(self, scratch: Path, memory: int) -> GraphStreams:
        from satg_scale.data.settle import settle  # tasks that stream the tables need no DuckDB

        scratch.mkdir(parents=True, exist_ok=True)
        return settle(self.read(scratch, memory), self.settings, self.saved, scratch, memory)
