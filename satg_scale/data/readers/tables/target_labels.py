"""The labels that a source's [target] gives at some times, against which scores are evaluated."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.duck import open_duckdb
from satg_scale.data.readers.tables.loading import Loader
from satg_scale.data.readers.tables.toml_source import read_specs
from satg_scale.engine import LocalEngine
from satg_scale.errors import InputError
from satg_scale.settings import Settings


def read_target_labels(source: Any, settings: Settings, times: np.ndarray, clock: str) -> pa.Table:
    """Return the columns `id`, `label` and `time`, which is a number on the `clock`."""
    specs, memory = read_specs(source, settings.tables), LocalEngine(settings.resources).memory
    with TemporaryDirectory() as folder, open_duckdb(Path(folder), memory, specs.name) as db:
        windows = Loader(db, Path(folder), specs, settings, None).target_windows()
        if not windows:
            raise InputError(f"{specs.name} has no [target]. Give --labels a table of labels.")
        if windows.time.clock != clock:
            raise InputError(f"The times in {specs.name} are not written as the scores' were.")
        labels = windows.labels_at(times)
        query = f"SELECT c0 AS id, c2 AS label, c1 AS time FROM {labels.sql}"
        return db.connection.sql(query).to_arrow_table()
