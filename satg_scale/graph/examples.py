"""The examples: the rows that get tokens and scores."""

from dataclasses import dataclass
from typing import Any

from satg_scale.graph.ids import Ids
from satg_scale.store import Table


@dataclass(frozen=True)
class Examples:
    """Every node. Tokens and scores have a row for each example, in these chunks."""

    like: Table

    def take(self, table: Table | Ids, chunk: int) -> Any:
        """One chunk's rows of what is stored for every node."""
        return table.read(chunk)
