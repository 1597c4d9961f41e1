"""Tables in memory, in types that Arrow and DuckDB can read."""

from typing import Any

import pyarrow as pa


def as_table(given: Any) -> pa.Table:
    """Convert a frame. Of pandas' indexes, a named one is a column, and another is not."""
    if not hasattr(given, "reset_index"):
        return pa.table(given)
    given = given.reset_index(drop=not any(given.index.names)).rename(columns=str)
    for name, dtype in given.dtypes.items():
        if dtype.name.startswith("Sparse"):
            given[name] = given[name].sparse.to_dense()
        elif dtype.name == "category" and dtype.categories.dtype.name.startswith("interval"):
            given[name] = given[name].cat.rename_categories(str)  # pandas.cut makes these.
    return pa.table(given)


def without_half_floats(table: pa.Table) -> pa.Table:
    """Widen float16, in lists too."""
    for place, column in enumerate(table.schema):
        if column.type == pa.float16():
            wider = pa.float32()
        elif getattr(column.type, "value_type", None) == pa.float16():
            wider = pa.list_(pa.float32())
        else:
            continue
        table = table.set_column(place, column.name, table[place].cast(wider))
    return table
