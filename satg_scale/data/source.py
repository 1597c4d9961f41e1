"""The base of every reader: it yields a database, and `settle` does the rest."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from satg_scale.data.base import GraphStreams, Part, Schema, Source
from satg_scale.data.database import Database
from satg_scale.settings import Settings
from satg_scale.store import files

LABEL_TASKS = ("classify", "regress", "multilabel")  # links and clusters take labels as they come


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

    def fingerprint(self, part: Part) -> str:
        task = self.settings.train.task
        label_task = task if part == "labels" and task in LABEL_TASKS else None
        return files.fingerprint([self.contents(part), label_task, self.saved and vars(self.saved)])

    def open(self, scratch: Path, memory: int) -> GraphStreams:
        from satg_scale.data.settle import settle  # tasks that stream the tables need no DuckDB

        scratch.mkdir(parents=True, exist_ok=True)
        return settle(self.read(scratch, memory), self.settings, self.saved, scratch, memory)
