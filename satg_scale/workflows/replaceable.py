"""Which files `predict` may write over."""

from contextlib import suppress

import pyarrow.csv
import pyarrow.parquet as pq

from satg_scale.errors import InputError, StoreError
from satg_scale.store import files


def check_replaceable(url: str) -> None:
    """Only earlier predictions may be replaced: a slip must not cost the user an input."""
    if not url.lower().endswith((".parquet", ".csv")):
        raise InputError(f"--out {url} must end in .parquet or .csv.")
    if not files.exists(url):
        return
    with suppress(ValueError, StoreError), files.reading(url) as file:
        as_csv = url.lower().endswith(".csv")
        schema = pyarrow.csv.open_csv(file).schema if as_csv else pq.read_schema(file)
        if schema.names[:3] == ["id", "prediction", "split"]:
            return
    raise InputError(f"{url} exists and does not hold predictions. Choose another --out.")
