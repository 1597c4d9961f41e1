"""A split in a table: one column of words, or a mask column for each part."""

import numpy as np

from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.sources.base import NONE, TEST, TRAIN, VALID
from satg_scale.sources.tables.cells import BOOLEANS, MAYBE_MISSING, MISSING
from satg_scale.sources.tables.database import literal, shown
from satg_scale.sources.tables.graph import IdColumn
from satg_scale.sources.tables.labels import gather, spread
from satg_scale.sources.tables.names import folded, listed
from satg_scale.sources.tables.view import View

MASKS = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}
_MOST_WORDS = 10_000
_WORDS = {
    **dict.fromkeys(MISSING | MAYBE_MISSING, NONE),
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["valid", "val", "validation", "dev"], VALID),
    **dict.fromkeys(["test", "testing"], TEST),
}


def follows_masks(options: TableOptions) -> bool:
    return not options.split_column and "train_mask" not in map(folded, options.exclude)


def mask_words(view: View) -> str:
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
