"""A split in a table: one column of words, or a mask column for each part."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import NONE, TEST, TRAIN, VALID
from satg_scale.data.tables import graph
from satg_scale.data.tables.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.data.tables.duck import literal, open_duckdb, shown
from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.input_table import InputTable
from satg_scale.data.tables.labels import gather, spread
from satg_scale.data.tables.names import by_position, folded, listed
from satg_scale.data.tables.sql_table import SqlTable
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

MASKS = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}
_MEMORY = 2**30
_MOST_WORDS = 10_000
_WORDS = {
    **dict.fromkeys(MISSING | MAYBE_MISSING, NONE),
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["valid", "val", "validation", "dev"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
}


def follows_masks(options: TableOptions) -> bool:
    return not options.split_column and "train_mask" not in map(folded, options.exclude)


def mask_words(view: SqlTable) -> str:
    """The SQL that turns a table's masks into train, valid or test."""
    true = ", ".join(literal(word) for word, value in BOOLEANS.items() if value)
    known = ", ".join(map(literal, [*BOOLEANS, *MISSING, *MAYBE_MISSING]))
    parts = []
    for name, word in MASKS.items():
        if (column := view.find(name)) is not None:
            cell = f"lower({view.text(column)})"
            count, examples = view.db.sample(
                f"SELECT DISTINCT {cell} FROM {view.sql} WHERE {cell} NOT IN ({known})"
            )
            if count:
                raise InputError(
                    f"{view.name}: the mask {shown(view.names[column])} holds {examples}. "
                    "Write true or false, or 1 or 0."
                )
            parts.append(f"if({cell} IN ({true}), '{word}', NULL)")
    words = f"nullif(concat_ws('+', {', '.join(parts)}), '')"
    if count := view.db.count(f"{view.sql} WHERE contains({words}, '+')"):
        raise InputError(f"{view.name}: rows in two masks: {count:,}. Put each in one at most.")
    return words


def read_splits(ids: IdColumn, words: str) -> np.ndarray:
    """Each node's split code, from the SQL for its word."""
    texts = gather(ids, words, _MOST_WORDS)
    return spread(ids, split_codes(ids.view.name, texts), np.int8(NONE), "in two splits")


def split_codes(table: str, texts: list[str]) -> dict[str, int]:
    if unknown := [text for text in texts if folded(text) not in _WORDS]:
        raise InputError(
            f"{table}: the split column holds {listed(unknown)}. "
            "Write train, valid or test, or leave the cell blank."
        )
    return {text: _WORDS[folded(text)] for text in texts}


def read_split_table(url: Any, options: TableOptions) -> tuple[pa.Array, np.ndarray]:
    """The ids of a split table as text, in id order, and their int8 indices into SPLITS."""
    table = InputTable.of("splits", url)
    with open_duckdb(None, _MEMORY, table.name) as db:
        view = table.attach(db, graph.expected_ids(options), options)
        ids = graph.id_column(view, options)
        name = options.split_column or "split"
        if view.find(name) is None and view.find("train_mask") is not None:
            split = mask_words(view)
        elif view.find(name) is None and list(view.names) == [*by_position(2)]:
            split = view.text(1 - ids.column)
        else:
            split = view.text(view.require(name, "--split-column"))
        graph.refuse_blank(ids)
        graph.refuse_repeats(view, f"({ids.query})")
        rows = db.connection.sql(
            f"FROM (SELECT {ids.key} AS id, coalesce({split}, '') AS split "
            f"FROM {view.sql}) ORDER BY {graph.ID_ORDER}"
        ).to_arrow_table()
    words = rows["split"].unique()
    codes = np.array([*split_codes(table.name, words.to_pylist()).values()], np.int8)
    return rows["id"].combine_chunks(), codes[pc.index_in(rows["split"], words).to_numpy()]
