"""Boosted trees on the same tokens. They are a head, and every report's strong baseline."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.models.boosting import ROUNDS, Boosting, boosting_limits
from satg_scale.models.head import Head, Prediction, PredictOptions, TrainingSet
from satg_scale.models.values import as_values, value_tokens
from satg_scale.settings import Settings
from satg_scale.store import Checksums, Folder

_TREES, _RECORD = "trees.txt", "record.json"
_BATCH_VALUES = 2**21
_FEW_ROWS = 2**15  # On fewer, more threads mostly wait for each other.


@dataclass(frozen=True, kw_only=True)
class Trees(Head):
    kind = "trees"

    columns: list[int]  # The trees read these values.
    start: list[float]  # They add to these outputs.
    text: bytes  # This is LightGBM's own format.

    @classmethod
    def fit(
        cls, workspace: Workspace, data: TrainingSet, settings: Settings
    ) -> tuple["Trees", dict[str, Any]]:
        engine, train = workspace.engine, settings.train
        limits = boosting_limits(train, data.train.rows, data.task.outputs, engine.memory)
        limits = limits._replace(rows=min(limits.rows, max(data.train.rows, data.valid.rows)))
        recipe = [data.digest, limits, train.seed]
        with workspace.stage(f"scratch/trees{data.tag}", "trees", recipe=recipe) as stage:
            if not stage.has(_RECORD):
                large = train.head == "trees" and data.train.rows > _FEW_ROWS
                threads = engine.threads if large else 1
                call = partial(_grow, Boosting(data, limits, train.seed, threads), stage.folder)
                # Beside a transformer their sample is small, and they need no whole machine.
                engine.run([stage.shard(call, 1, threads=threads if train.head == "trees" else 0)])
        record = json.loads(stage.folder.read(_RECORD))
        head = cls(
            layout=data.layout,
            task=data.task.restored(record.pop("calibration")),
            typical=data.typical,
            columns=record.pop("columns"),
            start=record.pop("start"),
            text=stage.folder.read(_TREES),
        )
        return head, record | {"workers": 1, "device": "cpu"}

    def refit(self, workspace: Workspace, data: TrainingSet, settings: Settings) -> Head:
        epochs = max(-(-self._booster.current_iteration() // ROUNDS), 1)
        return super().refit(workspace, replace(data, last_epoch=epochs), settings)

    def predict(self, rows: np.ndarray, options: PredictOptions) -> Prediction:
        """A token's weight is its share of the splits' gain."""
        step = max(_BATCH_VALUES // self.layout.row_bytes, 1)
        batches = np.split(rows, range(step, len(rows), step))
        outputs = [self.outputs_of(as_values(batch, self.layout)) for batch in batches]
        return Prediction(np.concatenate(outputs), len(rows) * self._gain_shares)

    def save(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"kind": self.kind, "columns": self.columns, "start": self.start}, {
            _TREES: self.text
        }

    @classmethod
    def load(cls, record: dict[str, Any], saved: Mapping[str, bytes], **common: Any) -> Head:
        return cls(columns=record["columns"], start=record["start"], text=saved[_TREES], **common)

    def attribute(self, rows: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        """Use Shapley values, which LightGBM computes exactly."""
        values = as_values(rows, self.layout)
        shares = np.zeros_like(values)
        step = max(_BATCH_VALUES // (self.task.outputs * len(self.columns)), 1)
        for start in range(0, len(values), step):
            batch = slice(start, start + step)
            by_output = self._run_booster(values[batch], pred_contrib=True)
            by_output = by_output.reshape(*emphasis[batch].shape, -1)[..., :-1]
            shares[batch, self.columns] = np.einsum("ro,roc->rc", emphasis[batch], by_output)
        return shares

    def outputs_of(self, values: np.ndarray) -> np.ndarray:
        outputs = self._run_booster(values, raw_score=True).reshape(len(values), self.task.outputs)
        return (outputs + self.start).astype(np.float32)

    def _run_booster(self, values: np.ndarray, **result: bool) -> np.ndarray:
        return self._booster.predict(values[:, self.columns], num_threads=1, **result)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text.decode())

    @cached_property
    def _gain_shares(self) -> np.ndarray:
        tokens, gains = value_tokens(self.layout), self._booster.feature_importance("gain")
        totals = np.bincount(tokens[self.columns], gains, len(self.layout.tokens))
        return totals / totals.sum() if totals.any() else np.eye(len(totals))[0]


def _grow(boosting: Boosting, folder: Folder) -> Checksums:
    text, record = boosting.run()
    return folder.write(_TREES, text.encode()) | folder.write(_RECORD, json.dumps(record).encode())
