"""Column names: how they are compared, what other tools call them, and naming one by position."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError

_NEO4J_KEY = re.compile(r"(.*):(id|start_id|end_id)(?:\((.*)\))?(?:\{.*\})?")
_TYPED = re.compile(r"(.+):(?:int|long|short|byte|float|double|bool|boolean|string|date)(?:\[\])?")
_SYNONYMS = {
    **dict.fromkeys(["id", "~id", "_id", "node_id", "nodeid"], "id"),
    **dict.fromkeys(["start_id", "~from", "_from", "_start"], "source"),
    **dict.fromkeys(["end_id", "~to", "_to", "_end"], "target"),
    **dict.fromkeys(["valid_mask", "validation_mask"], "val_mask"),
}


@dataclass(frozen=True)
class HeaderHints:
    """The id columns that a table should have, which tell its header from its data."""

    names: Sequence[Sequence[str]]  # A header holds every name of one of these groups.
    flags: str  # These options give other names.
    header: str = "yes"  # Only an edge list may have "auto" or "no".
    by_position: bool = False  # Under other names, the first two columns are the endpoints.
    is_node: Callable[[str], bool] | None = None
    headless: bool = False  # The options name columns by position, so a header may be absent.

    def missed(self, table: str, names: Sequence[str]) -> InputError:
        """Return the error for a table that has only these columns."""
        return InputError(
            f"{table} has no column {' and '.join(map(shown, self.names[0]))}; it has "
            f"{listed(names)}. Name the right one with {self.flags}."
        )


def places(names: Sequence[str]) -> dict[str, int]:
    """Return each column's index by its name, and by our name for what other tools call it."""
    written = {folded(name): i for i, name in enumerate(names) if name}
    usual: dict[str, int] = {}
    for name, i in written.items():
        if key := _NEO4J_KEY.fullmatch(name):
            usual[_SYNONYMS[key[2]]] = i
            if key[1]:
                usual[key[1]] = i
        elif typed := _TYPED.fullmatch(name):
            usual.setdefault(typed[1], i)
        elif name in _SYNONYMS:
            usual.setdefault(_SYNONYMS[name], i)
    return usual | written


def node_type(name: str) -> str | None:
    """Return the id space of a Neo4j column such as :START_ID(Person)."""
    key = _NEO4J_KEY.fullmatch(folded(name))
    return key[3] if key else None


def position(name: str | None) -> int | None:
    """Return the index of the column that a name such as 'column 1' stands for."""
    match = re.fullmatch(r"column ([1-9][0-9]*)", folded(name or ""))
    return int(match[1]) - 1 if match else None


def by_position(width: int) -> tuple[str, ...]:
    return tuple(f"column {i + 1}" for i in range(width))
