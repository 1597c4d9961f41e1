"""Classes, joined to the nodes by id."""

import re
import shlex
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import MAX_CLASSES, UNLABELLED, Labels
from satg_scale.data.tables.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.tables.duck import literal, shown
from satg_scale.data.tables.graph import IdColumn, refuse_blank, refuse_repeats
from satg_scale.data.tables.names import folded, listed
from satg_scale.data.tables.summary import Summary
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_WHOLE = re.compile(r"(-?[1-9][0-9]{0,17}|0)(\.0+)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[.,]\d*[1-9]|[eE]-")
_FEW_FRACTIONS = 20  # such as ratings by half stars
_MANY_WHOLE = 30  # classes that are whole numbers, from which they may be counts
_TAGGED = 0.2  # the share of classes with a separator in them, from which they may be lists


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
    ids: IdColumn, column: int, options: TableOptions, stated: bool, summary: Summary
) -> Labels | None:
    """Unless it is `stated` that they are classes, None if they are numbers to predict."""
    view = ids.view
    where = f"{view.name}: the label column {shown(view.names[column])}"
    if re.search(r"\]$|^STRUCT|^MAP|^BLOB", view.types[column]):
        raise InputError(f"{where} is of type {view.types[column]}. Give one class for each node.")
    texts = gather(ids, view.text(column), most=2 * MAX_CLASSES)
    meanings = _classes(texts, view.types[column], options)
    classes = sorted(set(meanings.values()))
    if not stated and _are_amounts(where, classes, view.types[column], summary):
        return None
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{where} has more than {MAX_CLASSES:,} classes, such as {listed(classes[:3])}. "
            "Check --label-column, merge rare classes, or pass --task regress or multilabel."
        )
    if view.types[column] == "VARCHAR" or view.types[column].startswith("ENUM"):
        named = set(map(_plain, options.missing_value))
        for word in [text for text in texts if text not in meanings and _plain(text) not in named]:
            count = view.db.count(f"answer WHERE value = {literal(word)}")
            summary.warn(
                f"{where} has {shown(word)} on {count:,} rows, which count as unlabelled. If it is "
                f"a class, pass --keep-class={shlex.quote(word)}"
            )
    _warn_of_doubtful(where, classes, options, summary)
    if not stated:
        _warn_of_other_tasks(where, classes, summary)
    place = {name: code for code, name in enumerate(classes)}
    codes = {text: place[name] for text, name in meanings.items()}
    timed = " or --label-time-column" * (not options.label_time_column)
    clash = "with two labels", f"Keep one row for each, or pass --task multilabel{timed}."
    return Labels(spread(ids, codes, np.int32(UNLABELLED), *clash), classes)


def is_category(options: TableOptions) -> bool:
    """Whether the user has stated that the labels are classes, whatever they look like."""
    return folded(f"{options.label_column or 'label'}=category") in map(folded, options.column_type)


def gather(ids: IdColumn, value: str, most: int) -> list[str]:
    """Make the table `answer` (id, row, value), and return its first distinct values."""
    view = ids.view
    given = f"SELECT {ids.key} AS id, {value} AS value FROM {view.sql}"
    view.db.run(
        f"CREATE OR REPLACE TABLE answer AS SELECT id, row, value FROM ({given}) "
        f"JOIN {ids.cases} USING (id) WHERE value IS NOT NULL"
    )
    values = view.db.run(f"SELECT DISTINCT value FROM answer ORDER BY value LIMIT {most}")
    return [value for (value,) in values]


def spread(ids: IdColumn, codes: dict[str, int], blank: np.integer, *clash: str) -> np.ndarray:
    """The code of each node's value in `answer`."""
    db = ids.view.db
    values, numbers = pa.array(list(codes), pa.string()), pa.array(codes.values(), pa.int32())
    db.connection.register("meaning", pa.table({"value": values, "code": numbers}))
    coded = "answer JOIN meaning USING (value)"
    refuse_repeats(ids.view, f"(SELECT DISTINCT id, code FROM {coded})", *clash)
    found = np.full(db.count(ids.cases), blank)
    for batch in db.connection.sql(f"SELECT row, code FROM {coded}").to_arrow_reader(2**18):
        found[batch["row"].to_numpy()] = batch["code"].to_numpy()
    return found


def _classes(texts: list[str], kind: str, options: TableOptions) -> dict[str, Any]:
    """The class that each text stands for. Texts that mean "unlabelled" are left out."""
    kept = set(map(folded, options.keep_class))
    missing = (MISSING - kept) | {_plain(text) for text in options.missing_value}
    texts = [text for text in texts if _plain(text) not in missing]
    sure = [text for text in texts if folded(text) not in MAYBE_MISSING - kept]
    if kind == "BOOLEAN":
        return {text: text == "true" for text in texts}
    if all(map(_WHOLE.fullmatch, sure)):
        return {text: int(_plain(text)) for text in sure}
    return {text: text for text in (sure if set(map(folded, sure)) <= BOOLEANS.keys() else texts)}


def _are_amounts(where: str, classes: list[Any], kind: str, summary: Summary) -> bool:
    texts = [c for c in classes if isinstance(c, str) and folded(c) not in MAYBE_MISSING]
    if texts and re.match("FLOAT|DOUBLE", kind):
        return True
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    if len(numbers) < 0.9 * len(texts) or not any(map(_FRACTION.search, numbers)):
        return False
    if len(numbers) <= _FEW_FRACTIONS:
        summary.warn(
            f"{where} holds fractions, among {listed(texts)}, like a number to predict. Each value "
            "was taken for a class. Say which is meant with --task regress or --task classify."
        )
    return len(numbers) > _FEW_FRACTIONS


def _warn_of_other_tasks(where: str, classes: list[Any], summary: Summary) -> None:
    if len(classes) >= _MANY_WHOLE and all(isinstance(name, int) for name in classes):
        summary.warn(
            f"{where} has {len(classes):,} distinct whole numbers, and each was taken for a class. "
            "If they are counts or amounts, pass --task regress; if not, --task classify."
        )
    tagged = [name for name in map(str, classes) if re.search(r"\S ?[|;,] ?\S", name)]
    if len(tagged) > max(_TAGGED * len(classes), 1):
        summary.warn(
            f"{where} has cells such as {listed(tagged[:3])}, and each was taken for one class. If "
            "they list several labels, pass --task multilabel; if not, --task classify."
        )


def _plain(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else folded(text)


def _warn_of_doubtful(
    where: str, classes: list[Any], options: TableOptions, summary: Summary
) -> None:
    spellings = defaultdict(list)
    for name in classes:
        spellings[_plain(unicodedata.normalize("NFKC", str(name)).removesuffix("."))].append(name)
    for plain, names in spellings.items():
        if names[1:]:
            summary.warn(f"{where} has classes that differ only in spelling: {listed(names)}")
        if plain in map(folded, options.keep_class):
            continue
        if plain in MAYBE_MISSING | {"-1", "unknown", "unlabelled", "unlabeled"}:
            summary.warn(
                f"{where} has a class {shown(names[0])}. If it means unlabelled, "
                f"pass --missing-value={names[0]}"
            )
