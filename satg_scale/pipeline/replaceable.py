"""Which files `predict` may write over."""

from contextlib import suppress

import pyarrow as pa

from satg_scale.errors import InputError, StoreError
from satg_scale.store import files
from satg_scale.store.ownership import INDEX, PREDICTIONS
from satg_scale.store.predicted import holds_predictions


def check_replaceable(url: str) -> None:
    """Only earlier predictions may be replaced: a slip must not cost the user an input."""
    if not url.lower().endswith((".parquet", ".csv")):
        raise InputError(f"--out {url} must end in .parquet or .csv.")
    folder, _, name = url.rpartition("/")
    if name.lower() == PREDICTIONS and files.exists(f"{folder}/{INDEX}"):
        raise InputError(
            f"{url} is where the run in {folder} keeps its own predictions. Choose another --out."
        )
    if not files.exists(url):
        return
    with suppress(ValueError, pa.ArrowException, StoreError), files.reading(url) as file:
        if holds_predictions(file, as_csv=url.lower().endswith(".csv")):
            return
    raise InputError(
        f"{url} exists and does not hold predictions as satg wrote them, with nothing added. "
        "Choose another --out."
    )
