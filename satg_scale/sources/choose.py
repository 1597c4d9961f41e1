"""The source that a command's arguments name: one graph, or tables."""

from dataclasses import dataclass
from typing import Any

from satg_scale.errors import InputError
from satg_scale.settings import Settings
from satg_scale.sources.base import Source


@dataclass(frozen=True)
class Given:
    source: Any = None
    edges: Any = None
    nodes: Any = None
    labels: Any = None
    features: Any = None

    def choose(self, settings: Settings, encoders: list[dict[str, Any]] | None = None) -> Source:
        """`encoders` are those of a saved model."""
        if (self.source is None) == (self.edges is None):
            raise InputError("Give either a SOURCE, such as demo or a folder, or --edges FILE.")
        if self.source is None:
            if self.features is not None:
                raise InputError("With tables, the features are the columns of the node table.")
            from satg_scale.sources.tables.source import TableSource

            tables = self.edges, self.nodes, self.labels
            apart = settings.train.split is not None
            return TableSource(
                *tables, options=settings.tables, encoders=encoders, split_apart=apart
            )
        if self.nodes is not None:
            raise InputError("--nodes goes with --edges, not with a SOURCE.")
        from satg_scale.sources.locate import locate

        return locate(self.source, features=self.features, labels=self.labels)
