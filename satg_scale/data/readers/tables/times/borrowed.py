"""Each table's time: a column of its own, or one of a row that it refers to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.specs import TableSpec
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.wording import folded, listed, shown
from satg_scale.errors import InputError


@dataclass
class TableTimes:
    """A borrowed time becomes a last column of its table, which is then the time's `view`."""

    specs: Mapping[str | None, TableSpec]  # These can be referred to, and so can the `ids`.
    ids: Mapping[str | None, IdColumn | None]
    _found: dict[str, TimeColumn] = field(default_factory=dict)

    def of(
        self, spec: TableSpec, view: SqlTable, borrowers: tuple[str, ...] = ()
    ) -> TimeColumn | None:
        name = spec.options.time_column
        if not name or spec.section == "nodes":
            return None
        if spec.title in borrowers:
            raise InputError(
                f"These tables borrow their times in a cycle: {' from '.join(borrowers)} from "
                f"{spec.title}. Give one of them a time_column of its own."
            )
        if spec.title not in self._found:
            if spec.section == "edges":
                time = TimeColumn.of(view, name, "--time-column", spec.options)
            elif view.find(name) is not None or "." not in name:
                time = TimeColumn.of(view, name, f"time_column under {spec.title}", spec.options)
            else:
                time = self._borrowed(spec, view, name, (*borrowers, spec.title))
            self._found[spec.title] = time
        return self._found[spec.title]

    def _borrowed(
        self, spec: TableSpec, view: SqlTable, name: str, borrowers: tuple[str, ...]
    ) -> TimeColumn:
        prefix, _, column = name.partition(".")
        pairs = zip(spec.keys, spec.types, strict=True)
        matches = [pair for pair in pairs if folded(prefix) in map(folded, map(str, pair))]
        if not matches and prefix == spec.name:
            return TimeColumn.of(view, column, f"time_column under {spec.title}", spec.options)
        if len(matches) != 1 or not (lender := self.ids[matches[0][1]]):
            raise InputError(
                f"{spec.title} has the time_column {shown(name)}. That is no column of its own, so "
                "start it with a table that just one of its references names, and that has a "
                f"file; or with one of the columns {listed(spec.keys)}."
            )
        [(key, table)] = matches
        own = IdColumn(view, view.require(key, f"references under {spec.title}"))
        time = self._lent(self.specs[table], lender.view, column, borrowers)
        place, db = len(view.names), view.db
        extended = view.extended(f"{view.sql}_dated", name, "DOUBLE")
        lent = f"SELECT {lender.key} AS id, {time.sql} AS time FROM {time.view.sql}"
        db.run(
            f"CREATE VIEW {extended.sql} AS SELECT own.*, lent.time AS c{place} "
            f"FROM {view.sql} own LEFT JOIN ({lent}) lent ON {own.key} = lent.id"
        )
        found = TimeColumn(extended, place, f"c{place}", time.clock)
        if not found.has_gaps:
            return found
        undated = f"SELECT coalesce({own.key}, '') FROM {extended.sql} WHERE c{place} IS NULL"
        count, examples = db.count_and_examples(undated)
        if spec.options.unknown_ids != "drop":
            raise InputError(
                f"{view.name}: {count:,} row(s) have no time, since their {shown(key)} refers to "
                f"no row of {shown(table)} that has a {shown(column)}; such as {examples}. Mend "
                "them, or pass --unknown-ids drop to drop them."
            )
        dated = view.extended(f"{view.sql}_kept", name, "DOUBLE")
        db.run(f"CREATE VIEW {dated.sql} AS FROM {extended.sql} WHERE c{place} IS NOT NULL")
        dated.warnings.append(f"{view.name}: dropped {count:,} row(s) that refer to no time")
        return TimeColumn(dated, place, f"c{place}", time.clock)

    def _lent(
        self, lender: TableSpec, view: SqlTable, column: str, borrowers: tuple[str, ...]
    ) -> TimeColumn:
        time, own = self.of(lender, view, borrowers), folded(lender.options.time_column or "")
        is_borrowed = view.find(column) is None and own.endswith(f".{folded(column)}")
        if time and (own == folded(column) or is_borrowed):
            return time
        flag = f"time_column under {borrowers[-1]}"
        return TimeColumn.of(view, column, flag, lender.options, needed="false")
