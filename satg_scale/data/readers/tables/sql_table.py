"""A table inside DuckDB. Its columns are c0, c1 and so on: no name of the user's enters SQL."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables.names import HeaderHints, places
from satg_scale.data.wording import folded, shown
from satg_scale.errors import InputError

_SPACES = " \t\u00a0"


@dataclass(frozen=True)
class SqlTable:
    db: DuckDB
    name: str  # for messages
    sql: str
    names: Sequence[str]  # empty for an index that pandas stored
    types: Sequence[str]
    from_text: bool = False
    headed: bool = True
    categories: Collection[str] = ()  # columns stored as categorical
    share: float = 1.0  # of the table's rows, if it holds only the first
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)

    @cached_property
    def _places(self) -> dict[str, int]:
        return places(self.names)

    def find(self, name: str) -> int | None:
        return self._places.get(folded(name))

    def require(self, name: str, flag: str) -> int:
        column = self.find(name)
        if column is None:
            raise HeaderHints([[name]], flag).missed(self.name, self.names)
        return column

    def text(self, column: int) -> str:
        """Return the SQL for a column as text, null where it is blank."""
        cell = f"c{column}"
        if self.from_text and self.types[column] == "VARCHAR":
            padded = " OR ".join(f"contains({cell}, '{space}')" for space in _SPACES)
            cell = f"if({padded}, trim({cell}, '{_SPACES}'), {cell})"  # trim is slow
        return f"nullif({cell}::VARCHAR, '')"

    def key(self, column: int) -> str:
        """Return the SQL for a column of ids, as the text by which they match."""
        kind = self.types[column]
        exact = self.is_integer(column) or re.match(r"VARCHAR$|UUID$|ENUM|DECIMAL\(\d+,0\)$", kind)
        if not exact and self.db.count(f"{self.sql} WHERE c{column} IS NOT NULL"):
            raise InputError(
                f"{self.name}: the ids in {shown(self.names[column])} are of type "
                f"{'float' if kind in ('FLOAT', 'DOUBLE') else kind}, which cannot be matched "
                "exactly. Store them as integers or text (in pandas, as Int64 if some are null)."
            )
        return self.text(column)

    def extended(self, sql: str, name: str, kind: str) -> "SqlTable":
        """Return the table that `sql` names, which has these columns and then one more."""
        return replace(self, sql=sql, names=[*self.names, name], types=[*self.types, kind])

    def with_row_numbers(self) -> "SqlTable":
        """Add a column without a name, which counts the rows from 0 as the files have them."""
        numbers = f"row_number() OVER () - 1 AS c{len(self.names)}"
        copy = f"{self.sql}_numbered"
        self.db.run(f"CREATE TABLE {copy} AS SELECT *, {numbers} FROM {self.sql}", in_order=True)
        return self.extended(copy, "", "BIGINT")

    def is_integer(self, column: int) -> bool:
        return bool(re.fullmatch("U?(TINYINT|SMALLINT|INTEGER|BIGINT)", self.types[column]))
