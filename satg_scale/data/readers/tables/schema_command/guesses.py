"""Likely keys, references and times, from the tables' names and values."""

import re

from satg_scale.data.readers.tables.schema_command.finding import FoundTable
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.readers.tables.times.unnamed import dated_columns
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_KEY_WORDS = ("id", "key", "code", "no", "number", "uuid")
_MOSTLY_FOUND = 0.9  # So many of a column's ids must be in a table that it is named for.
_NO_EVENT = re.compile(r"birth|dob|expir|due|valid|update|modif|last")
_BEGINNING = re.compile(r"sign|join|regist|open|since|launch|found")  # Others' rows come later.
_EXACT_TYPES = re.compile(r"U?(TINY|SMALL|BIG)INT$|U?INTEGER$|VARCHAR$|UUID$|DECIMAL\(\d+,0\)$")


def guess_keys(tables: list[FoundTable]) -> None:
    """Add to whatever keys are declared."""
    for table in tables:
        if not table.key and (key := _likely_key(table, tables)):
            table.key = key
            table.remarks["id_column"] = "a guess: it is named like a key, and no value repeats"
    for table in tables:
        guesses = []
        for column, name in enumerate(table.view.names):
            is_free = name and name != table.key and name not in table.references
            if is_free and (found := _likely_table(table, column, tables)):
                table.references[name] = found[0].name
                lacking = f", though {found[1]:,} of its ids are no row's" if found[1] else ""
                guesses.append(shown(name) + lacking)
        if guesses:
            table.remarks["references"] = f"a guess, by names and values: {'; '.join(guesses)}"


def guess_times(tables: list[FoundTable], options: TableOptions) -> None:
    by_name = {table.name: table for table in tables}
    referred = {name for table in tables for name in table.references.values()}
    for table in tables:
        _guess_own_time(table, options)
    for _ in tables:  # A time may be borrowed through several tables.
        for table in (each for each in tables if not each.time):
            _borrow_time(table, by_name)
    for table in (each for each in tables if not each.time):
        if table.name in referred:
            table.extras["static"] = True
            table.remarks["static"] = "a guess: true only if none of its columns has ever changed"
        else:
            table.remarks[""] = "No time was found. Name its time_column, or set static = true."


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _stems(table: FoundTable) -> set[str]:
    """Return a table's name, and what may be its singular."""
    name = _letters(table.name)
    return {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)} - {""}


def _is_named_for(column: str, table: FoundTable) -> bool:
    name, key = _letters(column), _letters(table.key or "")
    endings = tuple(stem + word for stem in _stems(table) for word in _KEY_WORDS)
    return (
        name in _stems(table) or name.endswith(endings) or (name == key and key not in _KEY_WORDS)
    )


def _likely_key(table: FoundTable, tables: list[FoundTable]) -> str | None:
    view = table.view
    own = {stem + word for stem in (*_stems(table), "") for word in _KEY_WORDS[:3]} - {
        "key",
        "code",
    }
    candidates = [i for i, name in enumerate(view.names) if _letters(name) in own]
    first = _letters(view.names[0])
    is_anothers = any(_is_named_for(first, other) for other in tables if other is not table)
    if first.endswith((*_KEY_WORDS, "sku")) and not is_anothers:
        candidates.append(0)
    for column in (each for each in candidates if _EXACT_TYPES.match(view.types[each])):
        [(distinct,)] = view.db.run(f"SELECT count(DISTINCT {view.text(column)}) FROM {view.sql}")
        if distinct == table.rows:
            return view.names[column]
    return None


def _likely_table(
    table: FoundTable, column: int, tables: list[FoundTable]
) -> tuple[FoundTable, int] | None:
    """Return the table that a column refers to, and how many of its ids that lacks.

    Without a likeness of names, only text can tell, as small numbers are in every table.
    """
    view, found = table.view, []
    if not _EXACT_TYPES.match(view.types[column]):
        return None
    cells = f"(SELECT {view.text(column)} AS id FROM {view.sql})"
    values = f"(SELECT DISTINCT id FROM {cells} WHERE id NOT IN ('\\N', 'NULL'))"
    first = f"(FROM {cells} WHERE id IS NOT NULL LIMIT 20)"
    is_text = not view.db.count(f"{first} WHERE try_cast(id AS DOUBLE) IS NOT NULL")
    for other in (each for each in tables if each.key):
        is_named = _is_named_for(view.names[column], other)
        key = other.view.text(other.view.require(str(other.key), ""))
        keys = f"(SELECT {key} AS id FROM {other.view.sql})"
        if not (is_named or (is_text and view.db.count(f"{first} SEMI JOIN {keys} USING (id)"))):
            continue
        total, lacking = (
            view.db.count(values),
            view.db.count(f"{values} ANTI JOIN {keys} USING (id)"),
        )
        if total and lacking <= (total * (1 - _MOSTLY_FOUND) if is_named else 0):
            found.append((not is_named, lacking, -len(other.name), other))
    best = min(found, key=lambda each: each[:3], default=None)
    return best and (best[3], best[1])


def _guess_own_time(table: FoundTable, options: TableOptions) -> None:
    """Take the earliest column of dates that every row has. Others were filled in afterwards."""
    view, times, others = table.view, {}, []
    taken = {view.find(name) for name in (table.key or "", *table.references)}
    for name in dated_columns(view, taken):
        try:
            time = TimeColumn.of(view, name, "", options, needed="false")
        except InputError:
            continue
        if not (time.day and time.histogram):
            continue
        if time.has_gaps or _NO_EVENT.search(name.casefold()):
            others += [] if re.search("birth|dob", name.casefold()) else [name]
        else:
            times[name] = view.db.run(f"SELECT avg({time.sql}) / {time.day} FROM {view.sql}")[0][0]
    if times:
        table.time = min(times, key=times.__getitem__)
        among = (
            f"the earliest of {listed(list(times))}"
            if len(times) > 1
            else "every row has this date"
        )
        table.remarks["time_column"] = f"a guess: {among}"
    if later := [name for name in (*times, *others) if name != table.time]:
        table.extras["exclude"] = later
        table.remarks["exclude"] = "a guess: these dates may have been filled in later"


def _borrow_time(table: FoundTable, tables: dict[str, FoundTable]) -> None:
    """Borrow from an event, such as an order, and never from the day that a customer joined."""
    lenders = [
        (column, other)
        for column, name in table.references.items()
        if (other := tables[name]).time and other.references and other is not table
        if not _BEGINNING.search(str(other.time).casefold())
    ]
    if lenders:
        column, lender = max(lenders, key=lambda each: each[1].rows)
        is_only = list(table.references.values()).count(lender.name) == 1
        table.time = f"{lender.name if is_only else column}.{str(lender.time).rpartition('.')[2]}"
        table.remarks["time_column"] = (
            f"a guess: it has no date, and refers to {shown(lender.name)}"
        )
