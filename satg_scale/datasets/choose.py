"""The source that a command's arguments name: one graph, or tables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from satg_scale.data.base import Schema, Source
from satg_scale.errors import InputError
from satg_scale.settings import Settings, TableOptions

_OF_TABLES = (
    *("edge_column", "weight_column", "edge_type_column", "time_column"),
    *("as_of", "label_time_column", "label_delay", "text_model"),
    *("edge_label_column", "outcome_column"),
)


@dataclass(frozen=True)
class GraphArguments:
    source: Any = None
    edges: Any = None
    nodes: Any = None
    labels: Any = None
    features: Any = None

    def choose(self, settings: Settings, saved: Schema | None = None) -> Source:
        """Return the source, to be read by the schema that a model has `saved` if there is one."""
        if (self.source is None) == (self.edges is None):
            raise InputError("Give either a SOURCE, such as demo or a folder, or --edges FILE.")
        if self.source is not None and self.nodes is not None:
            raise InputError("--nodes goes with --edges, not with a SOURCE.")
        labels = None if saved else self.labels
        if self.source is None or lists_tables(self.source):
            return self._tables(labels, settings, saved)
        for name in _OF_TABLES if saved else (*_OF_TABLES, "exclude", "column_type"):
            if getattr(settings.tables, name) != getattr(TableOptions, name):
                raise InputError(
                    f"--{name.replace('_', '-')} goes with tables: give --edges FILE, or a TOML "
                    "file of tables as SOURCE."
                )
        from satg_scale.datasets.locate import locate

        source = locate(self.source, features=self.features, labels=labels)
        return replace(source, settings=settings, saved=saved)

    def _tables(self, labels: Any, settings: Settings, saved: Schema | None) -> Source:
        from satg_scale.data.readers.tables.source import TableSource
        from satg_scale.data.readers.tables.specs import TableSpecs
        from satg_scale.data.readers.tables.toml_source import OF_NODES, read_specs

        if self.features is not None:
            raise InputError("With tables, the features are the columns of the node table.")
        if self.source is None:
            specs = TableSpecs.of_tables(self.edges, self.nodes, labels, settings.tables)
        elif labels is not None:
            raise InputError("Name the labels' table in SOURCE, as `labels` of their node type.")
        else:
            unread: Any = {name: getattr(TableOptions, name) for name in OF_NODES} if saved else {}
            specs = read_specs(self.source, replace(settings.tables, **unread))
        if settings.tokens.directed:
            specs = specs.directed()
        return TableSource(specs, settings=settings, saved=saved)


def lists_tables(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith(".toml")
    return isinstance(source, dict) or (
        isinstance(source, Mapping) and ("edges" in source or "tables" in source)
    )
