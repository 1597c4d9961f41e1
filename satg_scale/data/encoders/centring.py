"""Casting a matrix to float32 without losing a small spread around a large value."""

from collections.abc import Iterator

import numpy as np

from satg_scale.data.database import DataColumn, DataTable

_HEAD_VALUES, _HEAD_ROWS = 2**21, 1024  # the first rows, which decide the origin
_FAR = 2**14  # spreads from zero, where float32 has under a thousand steps left for one


def find_origin(table: DataTable, column: DataColumn) -> list[float] | None:
    """Return what to subtract from each column, or None if the plain cast suits them all."""
    width, dtype = column.type.list_size, column.type.value_type.to_pandas_dtype()
    if not (width and table.rows) or np.can_cast(dtype, np.float32):
        return None
    wanted = min(_HEAD_VALUES // width, _HEAD_ROWS)
    head = np.empty((0, width), dtype)
    for rows in _rows(table, column):
        head = np.vstack([head, rows[: wanted - len(head)]])
        if len(head) == wanted:
            break
    ordered, tenth = np.sort(head, axis=0), len(head) // 10
    with np.errstate(all="ignore"):  # what is not finite is refused later, by column and row
        low, middle, high = ordered[[tenth, len(head) // 2, -1 - tenth]].astype(np.longdouble)
        rounded = (head.astype(np.float32) != head.astype(np.longdouble)).any(axis=0)
        far = rounded & (abs(middle) > _FAR * (high - low)) & (ordered[0] < ordered[-1])
    return np.where(far, middle, 0).astype(np.float64).tolist() if far.any() else None


def centred_rows(
    table: DataTable, column: DataColumn, origin: list[float] | None, span: range | None = None
) -> Iterator[np.ndarray]:
    """Yield the rows less their origin. Rows that are float32 already are not copied."""
    for rows in table.matrix_rows(span) if span and table.matrix_rows else _rows(table, column):
        result = rows.astype(np.float32, copy=origin is not None)
        if origin:
            moved = np.flatnonzero(origin)
            exact = np.float64 if rows.dtype == np.float64 else np.longdouble  # it holds any int64
            result[:, moved] = rows[:, moved] - np.array(origin, exact)[moved]
        yield result


def _rows(table: DataTable, column: DataColumn) -> Iterator[np.ndarray]:
    for cells in table.cells(column.key):
        yield cells.flatten().to_numpy().reshape(len(cells), -1)
