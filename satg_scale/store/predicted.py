"""Recognise a file of predictions that satg wrote, and so may replace."""

import re
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from satg_scale.store import files
from satg_scale.store.parquet import PART, RowGroups, owned_copy

_CSV_BYTES = 2**23  # Arrow parses only the first block of 1 MiB, so a row may be cut off here.
# These match a header in which a zero byte ends each column's name.
_CLUSTERS_OR_LINKS = re.compile(
    r"id\0(type\0)?cluster\0(new\0)?(reasons\0)?(embedding(_\d+)?\0)*"
    r"|source\0target\0(source_type\0target_type\0)?score\0rank\0(reasons\0)?"
)
_NODE_PREDICTIONS = re.compile(
    r"id\0(type\0)?(time\0)?(ref_[^\0]*\0)*prediction\0(lower\0upper\0)?split\0(new\0)?"
    r"(p_[^\0]*\0)*(reasons\0)?(embedding(_\d+)?\0)*"
)


def holds_predictions(file: IO[bytes], as_csv: bool) -> bool:
    """Return whether a table has the columns of predictions, and none that a user has added."""
    if as_csv:
        options = pyarrow.csv.ParseOptions(newlines_in_values=True)
        reader = pyarrow.csv.open_csv(owned_copy(file.read(_CSV_BYTES)), parse_options=options)
        schema = reader.schema
        batches = iter(reader)
    else:
        row_groups = RowGroups(file)
        schema = row_groups.schema
        batches = row_groups.batches(256)
    names = schema.names
    if b"pandas" in (schema.metadata or {}):  # A user has saved it again.
        return False
    header = "".join(f"{name}\0" for name in names)
    if not _NODE_PREDICTIONS.fullmatch(header):
        return bool(_CLUSTERS_OR_LINKS.fullmatch(header))
    rows = next(batches, None)
    if rows is None:
        return True
    probabilities = [rows.column(i) for i, name in enumerate(names) if name.startswith("p_")]
    if "lower" in names:  # A regression has no probabilities.
        return not probabilities
    if not all(pa.types.is_floating(c.type) or pa.types.is_integer(c.type) for c in probabilities):
        return False
    totals = np.sum([column.to_numpy(zero_copy_only=False) for column in probabilities], axis=0)
    adds_up = not np.any(abs(totals - 1) > 1e-3)  # A user's p_value column would break the sum.
    return adds_up or _is_multilabel(rows, names)


def holds_parts(url: str) -> bool:
    """Return whether a folder holds parts of predictions, and nothing else."""
    names = files.names_under(url)
    if not names or not all(map(PART.fullmatch, names)):
        return False
    with (
        suppress(ValueError, OSError, NotImplementedError),
        files.reading(f"{url}/{names[0]}") as file,
    ):
        return holds_predictions(file, as_csv=False)
    return False


def _is_multilabel(rows: pa.RecordBatch, names: list[str]) -> bool:
    """Return whether these are multi-label predictions. A CSV shows that by a "|" or a blank."""
    column = rows.column("prediction")
    if pa.types.is_list(column.type):
        return True
    cells = ["" if cell is None else str(cell).removeprefix("'") for cell in column.to_pylist()]
    return any(not cell or ("|" in cell and f"p_{cell}" not in names) for cell in cells)
