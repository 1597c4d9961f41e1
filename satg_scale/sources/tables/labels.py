"""Classes and splits, joined to the nodes by id."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.sources.base import MAX_CLASSES, NONE, TEST, TRAIN, UNLABELLED, VALID
from satg_scale.sources.tables.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.sources.tables.database import shown
from satg_scale.sources.tables.graph import IdColumn, refuse_blank, refuse_repeats
from satg_scale.sources.tables.layout import folded, listed
from satg_scale.sources.tables.summary import Summary

_WHOLE = re.compile(r"(-?[1-9][0-9]{0,17}|0)(\.0+)?")
_SPLIT_WORDS = {
    **dict.fromkeys(MISSING | MAYBE_MISSING, NONE),
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["valid", "val", "validation", "dev"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
}


def check_label_ids(ids: IdColumn, options: TableOptions, summary: Summary) -> None:
    """The ids of a separate label table are filled in, and are nodes."""
    refuse_blank(ids)
    count, examples = ids.view.db.sample(f"FROM ({ids.query}) ANTI JOIN node USING (id)")
    report = f"rows whose id is not a node: {count:,}, such as {examples}"
    if count and options.unknown_ids == "refuse":
        raise InputError(
            f"{ids.view.name} has {report}. Pass --unknown-ids drop to drop them, "
            "or --unknown-ids add to make those ids nodes."
        )
    if count:
        summary.warn(f"{ids.view.name}: dropped {report}")


def read_classes(
    ids: IdColumn, column: int, options: TableOptions, summary: Summary
) -> tuple[np.ndarray, list[Any]]:
    """Each node's class code, and the classes."""
    view = ids.view
    where = f"{view.name}: the label column {shown(view.names[column])}"
    if re.search(r"\]$|^STRUCT|^MAP|^BLOB", view.types[column]):
        raise InputError(f"{where} is of type {view.types[column]}. Give one class for each node.")
    texts = _gather(ids, column, most=2 * MAX_CLASSES)
    meanings = _classes(texts, view.types[column], options)
    classes = sorted(set(meanings.values()))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{where} has more than {MAX_CLASSES:,} classes, such as {listed(classes[:3])}. "
            "Check --label-column, or merge rare classes."
        )
    if re.match("FLOAT|DOUBLE", view.types[column]) and classes and isinstance(classes[0], str):
        raise InputError(
            f"{where} holds fractions, among {listed(classes)}. Labels are classes: "
            "group the values, and store them as integers or text."
        )
    _warn_of_doubtful(where, classes, summary)
    place = {name: code for code, name in enumerate(classes)}
    codes = {text: place[name] for text, name in meanings.items()}
    return _spread(ids, codes, np.int32(UNLABELLED), "with two labels"), classes


def read_splits(ids: IdColumn, column: int) -> np.ndarray:
    """Each node's split code."""
    texts = _gather(ids, column, most=MAX_CLASSES)
    return _spread(ids, split_codes(ids.view.name, texts), np.int8(NONE), "in two splits")


def split_codes(table: str, texts: list[str]) -> dict[str, int]:
    if unknown := [text for text in texts if folded(text) not in _SPLIT_WORDS]:
        raise InputError(
            f"{table}: the split column holds {listed(unknown)}. "
            "Write train, valid or test, or leave the cell blank."
        )
    return {text: _SPLIT_WORDS[folded(text)] for text in texts}


def _gather(ids: IdColumn, column: int, most: int) -> list[str]:
    """Make the table `answer` (id, row, value), and return its first distinct values."""
    view = ids.view
    given = f"SELECT {ids.key} AS id, {view.text(column)} AS value FROM {view.sql}"
    view.db.run(
        f"CREATE OR REPLACE TABLE answer AS SELECT id, row, value FROM ({given}) "
        "JOIN node USING (id) WHERE value IS NOT NULL"
    )
    values = view.db.run(f"SELECT DISTINCT value FROM answer ORDER BY value LIMIT {most}")
    return [value for (value,) in values]


def _spread(ids: IdColumn, codes: dict[str, int], blank: np.integer, clash: str) -> np.ndarray:
    """The code of each node's value in `answer`."""
    db = ids.view.db
    values, numbers = pa.array(list(codes), pa.string()), pa.array(codes.values(), pa.int32())
    db.connection.register("meaning", pa.table({"value": values, "code": numbers}))
    coded = "answer JOIN meaning USING (value)"
    refuse_repeats(ids.view, f"(SELECT DISTINCT id, code FROM {coded})", clash)
    spread = np.full(db.count("node"), blank)
    for batch in db.connection.sql(f"SELECT row, code FROM {coded}").to_arrow_reader(2**18):
        spread[batch["row"].to_numpy()] = batch["code"].to_numpy()
    return spread


def _classes(texts: list[str], kind: str, options: TableOptions) -> dict[str, Any]:
    """The class that each text stands for. Texts that mean "unlabelled" are left out."""
    missing = MISSING | {_plain(text) for text in options.missing_value}
    texts = [text for text in texts if _plain(text) not in missing]
    sure = [text for text in texts if folded(text) not in MAYBE_MISSING]
    if kind == "BOOLEAN":
        return {text: text == "true" for text in texts}
    if all(map(_WHOLE.fullmatch, sure)):
        return {text: int(_plain(text)) for text in sure}
    return {text: text for text in (sure if set(map(folded, sure)) <= BOOLEANS.keys() else texts)}


def _plain(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else folded(text)


def _warn_of_doubtful(where: str, classes: list[Any], summary: Summary) -> None:
    spellings = defaultdict(list)
    for name in classes:
        spellings[_plain(unicodedata.normalize("NFKC", str(name)).removesuffix("."))].append(name)
    for plain, names in spellings.items():
        if names[1:]:
            summary.warn(f"{where} has classes that differ only in spelling: {listed(names)}")
        if plain in MAYBE_MISSING | {"-1", "unknown", "unlabelled", "unlabeled"}:
            summary.warn(
                f"{where} has a class {shown(names[0])}. If it means unlabelled, "
                f"pass --missing-value={names[0]}"
            )
