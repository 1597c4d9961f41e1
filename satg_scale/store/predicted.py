"""Recognising a file of predictions."""

import re
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

_UNLABELLED = re.compile(  # of the tasks that need no labels
    r"id\0(type\0)?cluster\0(new\0)?(reasons\0)?(embedding(_\d+)?\0)*"
    r"|source\0target\0(source_type\0target_type\0)?score\0rank\0(reasons\0)?"
)
_PREDICTED = re.compile(
    r"id\0(type\0)?(time\0)?prediction\0(lower\0upper\0)?split\0(new\0)?"
    r"(p_[^\0]*\0)*(reasons\0)?(embedding(_\d+)?\0)*"
)


def holds_predictions(file: IO[bytes], as_csv: bool) -> bool:
    """Whether a table has the columns of predictions, and nothing that a user has added."""
    if as_csv:
        options = pyarrow.csv.ParseOptions(newlines_in_values=True)
        reader = pyarrow.csv.open_csv(file, parse_options=options)
        schema, batches = reader.schema, iter(reader)
    else:
        table = pq.ParquetFile(file)
        schema, batches = table.schema_arrow, table.iter_batches(256)
    names = schema.names
    if b"pandas" in (schema.metadata or {}):  # so it was saved anew
        return False
    if not _PREDICTED.fullmatch(header := "".join(f"{name}\0" for name in names)):
        return bool(_UNLABELLED.fullmatch(header))
    if (rows := next(batches, None)) is None:
        return True
    shares = [rows.column(i) for i, name in enumerate(names) if name.startswith("p_")]
    if not all(pa.types.is_floating(s.type) or pa.types.is_integer(s.type) for s in shares):
        return False
    chances = np.array([share.to_numpy(zero_copy_only=False) for share in shares]).reshape(
        -1, len(rows)
    )
    if "lower" in names:
        return not shares
    adds_up = not np.any(abs(chances.sum(axis=0) - 1) > 1e-3)  # a user's p_value is no class
    return adds_up or _lists_labels(rows, names)


def _lists_labels(rows: pa.RecordBatch, names: list[str]) -> bool:
    """Whether these are the predictions of several labels. A CSV shows it by a list or a blank."""
    called = rows.column("prediction")
    if pa.types.is_list(called.type):
        return True
    cells = ["" if cell is None else str(cell).removeprefix("'") for cell in called.to_pylist()]
    return any(not cell or ("|" in cell and f"p_{cell}" not in names) for cell in cells)
