"""Boosted trees on the same tokens: a head, and every report's strong baseline."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from satg_scale.engine import Budget, Workspace
from satg_scale.graph import Split
from satg_scale.models.base import Rows
from satg_scale.models.boosting import Boosting
from satg_scale.models.pack import pack
from satg_scale.models.reader import Answer, Answers, Reader
from satg_scale.models.tree_bounds import bounds
from satg_scale.models.values import numeric_values, places, typical_of, values_of
from satg_scale.settings import TrainSettings
from satg_scale.store import Checksums, Folder, Table
from satg_scale.tasks import Task
from satg_scale.tokens.layout import Layout

TREES, _RECORD = "trees.txt", "record.json"
_BATCH_VALUES, _SMALL = 2**21, 2**15


@dataclass(frozen=True)
class Trees(Reader):
    sections: Layout
    columns: list[int]  # the values that they read
    start: list[float]  # the outputs that they add to
    text: bytes  # LightGBM's own format
    task: Task
    typical: bytes | None

    @classmethod
    def fit(
        cls, workspace: Workspace, rows: Rows, split: Split, task: Task
    ) -> tuple["Trees", dict[str, Any]]:
        layout, settings = rows.sequences.layout, rows.settings.train
        packed = pack(workspace, rows.dataset, rows.sequences, split, settings.seed)
        numeric = numeric_values(layout, rows.dataset, rows.settings.tokens.pe_dim)
        return cls.grow(workspace, layout, numeric, packed, task, settings)

    @classmethod
    def grow(
        cls,
        workspace: Workspace,
        layout: Layout,
        numeric: list[int],
        packed: tuple[Table, Table],
        task: Task,
        settings: TrainSettings,
    ) -> tuple["Trees", dict[str, Any]]:
        """On the training and validation rows, of which they always read the `numeric` values."""
        (train, valid), engine = packed, workspace.engine
        most = bounds(settings, train.rows, task.outputs, engine.memory)
        most = most._replace(rows=min(most.rows, max(train.rows, valid.rows)))
        boosting = Boosting(layout, task, numeric, train, valid, most, settings.seed)
        recipe = [train.digest, valid.digest, repr(task), numeric, most, settings.seed]
        with workspace.stage("scratch/trees", "trees", recipe=recipe) as stage:
            if not stage.has(_RECORD):
                # On a small sample, more threads mostly wait for each other.
                threads = engine.threads if settings.head == "trees" and train.rows > _SMALL else 1
                call = partial(_grow, boosting, stage.folder, threads)
                engine.run([stage.shard(call, 1, threads=threads)])
        record = json.loads(stage.folder.read(_RECORD)) | {"workers": 1, "device": "cpu"}
        task, typical = task.restored(record.pop("calibration")), typical_of(train.read(0), layout)
        columns, start = record.pop("columns"), record.pop("start")
        return cls(layout, columns, start, stage.folder.read(TREES), task, typical), record

    @classmethod
    def decode(cls, record: dict[str, Any], held: Folder, task: Task, typical: Any) -> "Trees":
        layout = Layout.decode(record["layout"])
        return cls(layout, record["columns"], record["start"], held.read(TREES), task, typical)

    @property
    def layout(self) -> Layout:
        return self.sections

    @property
    def record(self) -> dict[str, Any]:
        return {
            "trees": {"layout": self.layout.encode(), "columns": self.columns, "start": self.start}
        }

    @property
    def held(self) -> dict[str, bytes]:
        return {TREES: self.text}

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        step = max(_BATCH_VALUES // self.layout.row_bytes, 1)
        parts = np.split(rows, range(step, len(rows), step))
        return np.concatenate([self.answer(values_of(each, self.layout)).outputs for each in parts])

    def answering(self, settings: TrainSettings, device: str, budget: Budget) -> Answer:
        return lambda rows: Answers(self.outputs(rows), len(rows) * self._gains)

    def answer(self, values: Tensor, keep: Tensor | None = None) -> Answers:
        """A blanked token is a typical one. A token's weight is its share of the splits' gain."""
        if keep is not None:
            values = values.where(keep[:, places(self.layout)[0]], self.usual)
        outputs = self._predict(values, raw_score=True).reshape(len(values), self.task.outputs)
        return Answers((outputs + self.start).astype(np.float32), len(values) * self._gains)

    def attribute(self, values: Tensor, emphasis: np.ndarray) -> Tensor:
        """Shapley values, which LightGBM computes exactly."""
        shares = torch.zeros_like(values)
        step = max(_BATCH_VALUES // (self.task.outputs * len(self.columns)), 1)
        for rows in (slice(start, start + step) for start in range(0, len(values), step)):
            each = self._predict(values[rows], pred_contrib=True).reshape(*emphasis[rows].shape, -1)
            summed = np.einsum("ro,roc->rc", emphasis[rows], each[..., :-1])
            shares[rows, self.columns] = torch.from_numpy(summed).float()
        return shares

    def _predict(self, values: Tensor, **kind: bool) -> np.ndarray:
        return self._booster.predict(values.numpy()[:, self.columns], num_threads=1, **kind)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text.decode())

    @cached_property
    def _gains(self) -> np.ndarray:
        tokens, gains = places(self.layout)[0], self._booster.feature_importance("gain")
        totals = np.bincount(tokens[self.columns], gains, len(self.layout.tokens))
        return totals[1:] / max(totals.sum(), 1e-30)


def _grow(boosting: Boosting, folder: Folder, threads: int) -> Checksums:
    text, record = boosting.run(threads)
    return folder.write(TREES, text.encode()) | folder.write(_RECORD, json.dumps(record).encode())
