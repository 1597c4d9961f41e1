"""Casting features to float32 without losing a small spread around a large value."""

import numpy as np

HEAD_VALUES, HEAD_ROWS = 2**21, 1024
_FAR = 2**14  # spreads from zero, where float32 has under a thousand steps left for one


def head_rows(columns: int, dtype: np.dtype) -> int:
    """How many of a matrix's first rows decide its origin. Narrow types need none."""
    wide = dtype.kind in "iuf" and not np.can_cast(dtype, np.float32)
    return min(HEAD_VALUES // columns, HEAD_ROWS) if wide and columns else 0


def find_origin(head: np.ndarray) -> list[float] | None:
    """What to subtract from each column, or None if the plain cast suits them all."""
    if not head.size:
        return None
    ordered, tenth = np.sort(head, axis=0), len(head) // 10
    with np.errstate(all="ignore"):  # what is not finite is refused later, by column and row
        low, middle, high = ordered[[tenth, len(head) // 2, -1 - tenth]].astype(np.longdouble)
        rounded = (head.astype(np.float32) != head.astype(np.longdouble)).any(axis=0)
        far = rounded & (abs(middle) > _FAR * (high - low)) & (ordered[0] < ordered[-1])
    return np.where(far, middle, 0).astype(np.float64).tolist() if far.any() else None


def to_float32(values: np.ndarray, origin: list[float] | None) -> np.ndarray:
    """Rows less their origin, in C order."""
    result = np.array(values, np.float32, order="C")
    if origin:
        columns = np.flatnonzero(origin)
        exact = np.float64 if values.dtype == np.float64 else np.longdouble  # it holds any int64
        result[:, columns] = values[:, columns] - np.array(origin, exact)[columns]
    return result
