"""Labels that are not one class: a number to predict, or several labels."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from satg_scale.data.base import MAX_LABELS, Labels
from satg_scale.data.tables.cells import MISSING, CellError, Cells
from satg_scale.data.tables.columns import plain_cell
from satg_scale.data.tables.duck import literal, shown
from satg_scale.data.tables.graph import IdColumn, refuse_repeats
from satg_scale.data.tables.names import folded, listed
from satg_scale.data.tables.spellings import read_scalars
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_BRACKETED = literal(r"^\[.*\]$")


def is_listed(ids: IdColumn, column: int) -> bool:
    """Whether a column holds lists, or text such as ['a', 'b']."""
    view = ids.view
    if view.types[column] != "VARCHAR":
        return view.types[column].endswith("]")
    query = f"SELECT bool_and(regexp_matches({view.text(column)}, {_BRACKETED})) FROM {view.sql}"
    return bool(view.db.run(query)[0][0])


def read_numbers(ids: IdColumn, column: int, options: TableOptions) -> Labels:
    values = _matrix(ids, [column], "number", options)
    return Labels.of_values("regress", values, [ids.view.names[column]])


def read_flags(ids: IdColumn, columns: list[int], options: TableOptions) -> Labels:
    """A column for each label. A blank is unknown."""
    names = [ids.view.names[column] for column in columns]
    return Labels.of_values("multilabel", _matrix(ids, columns, "boolean", options), names)


def read_tags(ids: IdColumn, column: int, options: TableOptions) -> Labels:
    """From lists, cells such as a|b, or a row for each label. A node lacks all the others."""
    view, db = ids.view, ids.view.db
    where = f"{view.name}: the label column {shown(view.names[column])}"
    missing = ", ".join(map(literal, {*MISSING, *map(folded, options.missing_value)}))
    tags, given = f"c{column}[:]::VARCHAR[]", f"c{column} IS NOT NULL"
    if not view.types[column].endswith("]"):
        text = view.text(column)
        marks = db.run(
            f"SELECT bool_or(contains({text}, '|')), bool_or(contains({text}, ';')), "
            f"bool_or(contains({text}, ',')), "
            f"bool_and(regexp_matches({text}, {_BRACKETED})) FROM {view.sql}"
        )[0]
        mark = next((m for m, found in zip("|;, ", marks, strict=True) if found), "|")
        tags, given = (
            f"string_split(trim({text}, '[]'), '{mark}')",
            f"lower({text}) NOT IN ({missing})",
        )
    db.run(
        f"CREATE OR REPLACE TABLE answer AS SELECT row, tags FROM (SELECT {ids.key} AS id, {tags} "
        f"AS tags FROM {view.sql} WHERE {given}) JOIN {ids.cases} USING (id)"
    )
    tag = "regexp_replace(trim(tag, ' ''\"'), '^(-?\\d+)\\.0+$', '\\1')"
    each = "SELECT row, unnest(tags) AS tag, generate_subscripts(tags, 1) AS place FROM answer"
    listing = f"(SELECT row, {tag} AS tag, place FROM ({each}))"
    names = [
        n
        for (n,) in db.run(
            f"SELECT DISTINCT tag FROM {listing} WHERE tag != '' LIMIT {MAX_LABELS + 1}"
        )
    ]
    [(shortest, longest)] = db.run("SELECT min(len(tags)), max(len(tags)) FROM answer")
    flags = {*map(str.lower, names)} <= {"0", "1", "true", "false", "nan"} and (shortest or 0) > 2
    if max(len(names), longest if flags else 0) > MAX_LABELS:
        raise InputError(f"{where} has over {MAX_LABELS:,} labels, the limit. Leave out rare ones.")
    if flags and shortest != longest:
        raise InputError(
            f"{where} has lists of 0 and 1, from {shortest} to {longest} long. Make them equal."
        )
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names)
    classes = list(range(longest)) if flags else sorted(map(int, names) if whole else names)
    if not classes:
        raise InputError(f"{where} lists no label. Check --label-column.")
    values = np.full((db.count(ids.cases), len(classes)), np.nan, np.float16)
    values[db.connection.sql("SELECT row FROM answer").fetchnumpy()["row"]] = np.nan if flags else 0
    db.connection.register(
        "meaning", pa.table({"tag": [*map(str, classes)], "code": range(len(classes))})
    )
    query = f"SELECT row, code, 1 AS value FROM {listing} JOIN meaning USING (tag)"
    if flags:
        query = "SELECT row, place - 1 AS code, try_cast(tag AS BOOLEAN)::INT AS value"
        query += f" FROM {listing} WHERE value IS NOT NULL"
    for batch in db.connection.sql(query).to_arrow_reader(2**18):
        values[batch["row"].to_numpy(), batch["code"].to_numpy()] = batch["value"].to_numpy()
    return Labels.of_values("multilabel", values, classes)


def _matrix(ids: IdColumn, columns: list[int], kind: str, options: TableOptions) -> np.ndarray:
    """Each case's values of these columns, or NaN."""
    view, db = ids.view, ids.view.db
    if len(columns) > MAX_LABELS:
        raise InputError(
            f"{view.name}: {len(columns):,} label columns; the limit is {MAX_LABELS:,}."
        )
    cells = ", ".join(plain_cell(view, column) for column in columns)
    filled = " OR ".join(f"{view.text(column)} IS NOT NULL" for column in columns)
    db.run(
        f"CREATE OR REPLACE TABLE answer AS FROM (SELECT DISTINCT {ids.key} AS id, {cells} "
        f"FROM {view.sql} WHERE {filled}) JOIN {ids.cases} USING (id)"
    )
    hint = ", or pass --label-time-column" * (not options.label_time_column)
    refuse_repeats(view, "answer", "with two labels", f"Keep one row for each{hint}.")
    table, reading = db.connection.sql("FROM answer").to_arrow_table(), Cells(db, options)
    values = np.full(
        (db.count(ids.cases), len(columns)), np.nan, "f8" if kind == "number" else "f2"
    )
    for place, column in enumerate(columns):
        found = table[f"c{column}"].combine_chunks()
        try:
            values[table["row"].to_numpy(), place] = read_scalars(
                reading, partial(_one, found), kind
            )[0]
        except CellError as error:
            raise InputError(
                f"{view.name}: {shown(found[error.index].as_py())} in the label column "
                f"{listed([view.names[column]])}, at id {shown(table['id'][error.index].as_py())}, "
                f"{error.fault}. Mend it, list it with --missing-value, or choose another --task."
            ) from error
    return values


def _one(cells: pa.Array) -> Iterator[pa.Array]:
    yield cells
