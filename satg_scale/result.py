"""What `run` and `predict` give back."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from satg_scale.report import describe_prediction
from satg_scale.store import files
from satg_scale.store.ownership import PREDICTIONS, REPORT
from satg_scale.store.parquet import each_row_group

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    """A run's result stands for its folder wherever a path does, as in `predict(result, ...)`."""

    metrics: dict[str, Any] = field(repr=False)  # what `train`, or `predict` with `out`, returns
    folder: str  # if no `out` was given, it lasts as long as this object
    _temporary: TemporaryDirectory[str] | None = field(default=None, repr=False)

    @cached_property
    def predictions(self) -> "pd.DataFrame":
        return pa.concat_tables(each_row_group(f"{self.folder}/{PREDICTIONS}")).to_pandas()

    def __fspath__(self) -> str:
        return self.folder

    def _repr_html_(self) -> str:
        if "new_nodes" in self.metrics:
            said = "\n".join(describe_prediction(self.metrics, ".predictions"))
            return f"<pre>{html.escape(said)}</pre>{self.predictions.head(10).to_html()}"
        page = html.escape(files.read(f"{self.folder}/{REPORT}").decode())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:80vh;border:0"></iframe>'
