"""Setting the rows of a query aside in files, to be streamed once DuckDB is closed."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa

from satg_scale.data.database import BatchStream
from satg_scale.data.streams import stored_batches

STREAM_ROWS = 2**23  # about, in each of the files that tasks read beside each other


def store_batches(batches: Iterable[pa.RecordBatch], stem: Path) -> tuple[list[BatchStream], int]:
    """Return a stream for each file, and the number of rows."""
    streams: list[BatchStream] = []
    left = (batch for batch in batches if len(batch))
    total = 0
    for first in left:
        path = stem.with_suffix(f".{len(streams)}.arrow")
        rows = 0
        with pa.ipc.new_file(str(path), first.schema) as file:
            for batch in chain([first], left):
                file.write(batch)
                rows += len(batch)
                if rows >= STREAM_ROWS:
                    break
        streams.append(partial(stored_batches, path))
        total += rows
    return streams, total
