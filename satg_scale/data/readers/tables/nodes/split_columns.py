"""Finding the columns that hold a split: words such as train and test, or a mask for each part."""

import re
from collections.abc import Sequence

from satg_scale.data.base import NONE, TRAIN
from satg_scale.data.labels.splits import PART_OF_WORD
from satg_scale.data.readers.tables.names import places
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import folded

_FIRST_ROWS = 100  # Only a column that says train or test in these is read to its end.
_MOST_WORDS = 50
_USUAL_NAME = re.compile(r"(.*[_ ])?(split|set|subset|partition|fold)([_ ]?(\d+|name))?")
_FOLD_NAME = re.compile(r"(k|cv|k_|cv_)?fold(_id)?")
_MASK_WORDS = {"train": ("train",), "valid": ("val", "valid"), "test": ("test",)}


def mask_columns(names: Sequence[str]) -> dict[str, int]:
    """Return each part's column. Alone, a name such as is_test may be an ordinary feature."""
    found = places(names)
    for pattern, needed in (("{}_mask", 1), ("is_{}", 2), ("in_{}", 2)):
        masks = {
            part: found[pattern.format(word)]
            for part, words in _MASK_WORDS.items()
            for word in words
            if pattern.format(word) in found
        }
        if len(masks) >= needed and ("train" in masks or needed == 1):
            return masks
    return {"train": found["is_train"]} if "is_train" in found else {}


def split_like_columns(view: SqlTable, taken: set[int]) -> dict[int, list[str]]:
    """Return the columns that seem to hold a split, each with the values that name no part."""
    found = {}
    for column in _candidates(view, taken):
        query = f"SELECT DISTINCT {view.text(column)} FROM {view.sql} LIMIT {_MOST_WORDS}"
        values = sorted(value for (value,) in view.db.run(query) if value)
        parts = {PART_OF_WORD.get(folded(value), NONE) for value in values} - {NONE}
        others = [value for value in values if folded(value) not in PART_OF_WORD]
        name = folded(view.names[column])
        # The first rows of a large table may all lie in one part.
        if TRAIN in parts and (len(parts) > 1 or (view.share < 1 and not others)):
            found[column] = others
        elif values and (name == "split" or _numbers_folds(name, values)):
            found[column] = others or values
    return found


def _numbers_folds(name: str, values: list[str]) -> bool:
    numbered = all(re.fullmatch(r"(fold[ _]?)?-?\d+", folded(value)) for value in values)
    return bool(_FOLD_NAME.fullmatch(name)) and numbered and 1 < len(values) < _MOST_WORDS


def _candidates(view: SqlTable, taken: set[int]) -> list[int]:
    free = [i for i, name in enumerate(view.names) if name and i not in taken]
    names = {i: folded(view.names[i]) for i in free if not view.types[i].endswith("]")}
    found = {i for i in names if _USUAL_NAME.fullmatch(names[i]) or _FOLD_NAME.fullmatch(names[i])}
    if texts := [i for i in names if view.types[i].startswith(("VARCHAR", "ENUM"))]:
        cells = ", ".join(f"c{i}" for i in texts)
        for row in view.db.run(f"SELECT {cells} FROM {view.sql} LIMIT {_FIRST_ROWS}"):
            words = (folded(cell or "") for cell in row)
            found.update(i for i, word in zip(texts, words, strict=True) if PART_OF_WORD.get(word))
    return sorted(found)
