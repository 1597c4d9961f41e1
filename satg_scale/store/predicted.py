"""Recognising a file of predictions."""

import re
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

_PREDICTED = re.compile(r"id|prediction|split|new|p_.*|embedding(_\d+)?", re.DOTALL)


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
    if names[:3] != ["id", "prediction", "split"] or not all(map(_PREDICTED.fullmatch, names)):
        return False
    if b"pandas" in (schema.metadata or {}):  # so it was saved anew
        return False
    if (rows := next(batches, None)) is None:
        return True
    shares = [rows.column(i) for i, name in enumerate(names) if name.startswith("p_")]
    if not all(pa.types.is_floating(s.type) or pa.types.is_integer(s.type) for s in shares):
        return False
    total = sum(share.to_numpy(zero_copy_only=False) for share in shares)
    return not np.any(abs(total - 1) > 1e-3)  # a user's p_value is no class
