"""The SQL aggregate of a [target]: checking it, and giving it typed columns to read."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import duckdb

from satg_scale.data.duck import DuckDB, identifier, literal
from satg_scale.data.encoders.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.wording import listed, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_EXAMPLE = "Write an aggregate of the rows' own columns, such as count(*) or sum(amount) > 100."
_REFUSED_CLASSES = {
    "SUBQUERY": "has a query of its own, which could read other tables or files",
    "WINDOW": "has a window function",
    **dict.fromkeys(["STAR", "PARAMETER", "POSITIONAL_REFERENCE"], "must name its columns"),
}
_UNREPEATABLE = (
    r"now|today|current_\w+|get_?(current\w+|env|variable)|transaction_timestamp"
    r"|json_\w*(serialize|execute)\w*"
)
_NEED_AN_ORDER = ("first", "last", "any_value", "arbitrary", "string_agg", "group_concat")
_DATED = literal(r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})($|[T ])")


def checked_value(db: DuckDB, value: str) -> tuple[str, set[str]]:
    """Return an expression in brackets that is safe to put into a query, and its columns."""
    expression = f"(\n{value}\n)"
    [(text,)] = db.run(f"SELECT json_serialize_sql({literal(f'SELECT {expression}')})")
    parsed = json.loads(text)
    if parsed["error"]:
        raise refusal(value, f"is not SQL ({parsed['error_message'].splitlines()[0]})")
    select = parsed["statements"][0]["node"]
    clauses = [
        select.get(key) for key in ("where_clause", "group_expressions", "having", "qualify")
    ]
    is_bare = select.get("from_table", {}).get("type") == "EMPTY" and not select["modifiers"]
    if len(parsed["statements"]) > 1 or any(clauses) or not is_bare or select["select_list"][1:]:
        raise refusal(value, "is more than one expression")
    unsafe = db.run(
        "SELECT function_name FROM duckdb_functions() GROUP BY ALL HAVING "
        "bool_and(function_type LIKE 'table%') OR bool_or(stability = 'VOLATILE')"
    )
    columns = set()
    for node in _nodes(select["select_list"]):
        name = str(node.get("function_name")).lower()
        if node["class"] in _REFUSED_CLASSES:
            raise refusal(value, _REFUSED_CLASSES[node["class"]])
        if (name,) in unsafe or re.fullmatch(_UNREPEATABLE, name):
            raise refusal(
                value, f"calls {name}, which reads a file or depends on more than the rows"
            )
        if name in _NEED_AN_ORDER and not node["order_bys"]["orders"]:
            raise refusal(
                value, f"calls {name} with no ORDER BY, so the rows' order would decide it"
            )
        if node["class"] == "COLUMN_REF":
            columns.add(node["column_names"][-1])
    return expression, columns


def label_sql(db: DuckDB, value: str, expression: str, rows: str) -> str:
    """Return the SQL for the label of some `rows`, in a type that the labels' reader takes."""
    try:
        result = db.connection.sql(f"SELECT {expression} FROM {rows} WHERE false")
        kind, is_aggregate = str(result.types[0]), len(result.fetchall()) == 1
    except duckdb.Error as error:
        raise refusal(value, f"cannot be computed ({str(error).splitlines()[0]})") from None
    if not is_aggregate:
        raise refusal(value, "is no aggregate: it gives a value for each row, not one for them all")
    if kind == "HUGEINT":
        return f"{expression}::BIGINT"
    if re.match("DOUBLE$|FLOAT$|DECIMAL", kind):  # The order of a sum decides its last digits.
        return f"printf('%.12g', {expression}::DOUBLE)::DOUBLE"
    return expression


def typed_columns(view: SqlTable, names: set[str], options: TableOptions, value: str) -> list[str]:
    """Return the SQL for these columns under their own names. Text is read for what it holds."""
    cells = {}
    for name in sorted(names):
        if (column := view.find(name)) is None:
            raise refusal(
                value, f"reads {shown(name)}, and {view.name} has only {listed(view.names, 30)}"
            )
        is_text = view.types[column] == "VARCHAR"
        cell = _typed_text(view, column, options) if is_text else f"c{column}"
        if not is_text and options.missing_value:
            cell = f"if({_is_among(f'{cell}::VARCHAR', options.missing_value)}, NULL, {cell})"
        cells[name.lower()] = f"{cell} AS {identifier(name)}"
    return list(cells.values())


def refusal(value: str, fault: str) -> InputError:
    return InputError(f"[target]: the value {shown(value)} {fault}. {_EXAMPLE}")


def _nodes(parsed: Any) -> Iterator[dict[str, Any]]:
    if isinstance(parsed, dict) and "class" in parsed:
        yield parsed
    if isinstance(parsed, dict | list):
        for child in parsed.values() if isinstance(parsed, dict) else parsed:
            yield from _nodes(child)


def _is_among(text: str, words: Any) -> str:
    return f"lower({text}) IN ({', '.join(literal(word.lower()) for word in sorted(words))})"


def _typed_text(view: SqlTable, column: int, options: TableOptions) -> str:
    given = view.text(column)
    text = f"if({_is_among(given, {*MISSING, *options.missing_value})}, NULL, {given})"
    filled = f"if({_is_among(text, MAYBE_MISSING)}, NULL, {text})"
    plain = {
        "plain": filled,
        "point": f"replace({filled}, ',', '')",
        "comma": f"replace(replace({filled}, '.', ''), ',', '.')",
    }[options.decimal]
    number = f"try_cast({plain} AS DOUBLE)"
    tests = (
        f"{filled} IS NOT NULL",
        f"{number} IS NOT NULL",
        f"regexp_full_match({filled}, '[-+$€£(]*[0-9][0-9,. ]*[%)]?')",
        f"regexp_full_match({plain}, '-?[0-9]{{1,18}}')",
        _is_among(filled, BOOLEANS),
        f"regexp_matches({filled}, {_DATED})",
    )
    counts = ", ".join(f"count(*) FILTER ({test})" for test in tests)
    [(cells, numbers, resembling, whole, booleans, dates)] = view.db.run(
        f"SELECT {counts} FROM {view.sql}"
    )
    name = view.names[column]
    stated = {choice.lower() for choice in options.column_type}
    if not cells or {f"{name.lower()}=category", f"{name.lower()}=text"} & stated:
        return text
    if numbers == cells:
        return f"try_cast({plain} AS BIGINT)" if whole == cells else number
    if booleans == cells:
        return _is_among(filled, [word for word, meaning in BOOLEANS.items() if meaning])
    if dates == cells:
        cleaned = replace(view, sql=f"(SELECT {filled} AS c{column} FROM {view.sql})")
        time = TimeColumn.of(cleaned, name, "value under [target]", options, needed="false")
        return f"make_timestamp(({time.sql})::BIGINT)"
    if 2 * max(numbers, resembling) >= cells:
        _, examples = view.db.count_and_examples(
            f"SELECT DISTINCT {filled} FROM {view.sql} WHERE {tests[0]} AND {number} IS NULL"
        )
        raise InputError(
            f"{view.name}: [target] reads the column {shown(name)}, which has numbers and also "
            f"cells such as {examples}. Mend those, list them with --missing-value, or say how "
            f"numbers are written with --decimal. To read it as text, set column_type = "
            f'"{name}=category".'
        )
    return text
