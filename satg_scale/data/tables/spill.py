"""Handing DuckDB more rows than fit in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from satg_scale.data.tables.duck import DuckDB


@contextmanager
def spilled(
    db: DuckDB, columns: dict[str, pa.DataType], batches: Iterable[list[Any]]
) -> Iterator[str]:
    """Yield the SQL name of these batches, which one query may read."""
    schema, path = pa.schema(columns), db.folder / "spilled.arrow"
    with pa.ipc.new_stream(str(path), schema) as file:
        for batch in batches:
            file.write(pa.record_batch(batch, schema))
    with pa.OSFile(str(path)) as file:
        db.connection.register("spilled", pa.ipc.open_stream(file))
        yield "spilled"
