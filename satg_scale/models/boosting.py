"""Growing LightGBM's trees on a sample of the packed rows, for any task's loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from satg_scale.models.tree_bounds import MOST_COLUMNS, ROUNDS, Bounds
from satg_scale.models.values import labels_of, values_of
from satg_scale.store import Table
from satg_scale.tasks import Task
from satg_scale.tokens.layout import Layout

_PATIENCE = 3  # epochs
_UNVALIDATED = 10  # epochs, where no node validates
_OTHER_COLUMNS = 64  # at least, beside the numbers
_PARAMETERS = {
    "objective": "none",
    "metric": "none",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 10,
    "lambda_l2": 5,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "max_bin": 63,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Boosting:
    layout: Layout
    task: Task
    numeric: list[int]  # values that are always read
    train: Table
    valid: Table
    bounds: Bounds
    seed: int

    def run(self, threads: int) -> tuple[str, dict[str, Any]]:
        """The trees as LightGBM's text, and a record. Validation's loss says when to stop."""
        import lightgbm

        task, columns = self.task, self._columns()
        (inputs, labels), (valid, truth) = (
            self._sample(table, columns) for table in (self.train, self.valid)
        )
        inputs[0, 0] += np.ptp(inputs, axis=0).max() == 0  # LightGBM refuses constant inputs
        history: list[dict[str, float]] = []
        start, loss, best = np.zeros(task.outputs), 0.0, 0

        def slopes(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal loss
            leaf = torch.tensor(start + outputs.reshape(len(labels), -1), dtype=torch.float32)
            total = task.loss(leaf.requires_grad_(), labels, 0.0)
            loss, gradient = total.item() / len(labels), torch.autograd.grad(total, leaf)[0]
            return gradient.numpy(), task.curvature(leaf.detach().numpy(), labels.numpy())

        def objective(outputs: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            gradient, curvature = slopes(outputs)
            return gradient.reshape(outputs.shape), curvature.reshape(outputs.shape)

        for _ in range(ROUNDS):  # Newton's steps, to the best answer for all rows alike
            gradient, curvature = (each.sum(axis=0) for each in slopes(np.zeros(len(labels))))
            start -= np.clip(gradient / (curvature + 1), -1, 1)
        outputs = np.tile(start.astype(np.float32), (len(valid), 1))
        given = _PARAMETERS | {"num_class": task.outputs, "seed": self.seed, "num_threads": threads}
        booster = lightgbm.Booster(given, lightgbm.Dataset(inputs, params=given))
        most = self.bounds.epochs if len(valid) else min(self.bounds.epochs, _UNVALIDATED)
        while len(history) < min(most, best + _PATIENCE):
            done = booster.current_iteration()
            for _ in range(ROUNDS):
                booster.update(fobj=objective)
            history.append(entry := {"train_loss": loss})
            if len(valid):
                if booster.current_iteration() > done:
                    more = booster.predict(valid, done, raw_score=True, num_threads=threads)
                    outputs += np.reshape(more, outputs.shape)
                outcomes = task.judge(task.scores(outputs), truth.numpy())
                entry["valid_loss"] = float(outcomes.loss.mean(dtype=np.float64))
                entry["valid_score"] = task.merit(outcomes)
            if not (best and len(valid)) or entry["valid_loss"] < history[best - 1]["valid_loss"]:
                best, kept = len(history), outputs.copy()
        return booster.model_to_string(best * ROUNDS), {
            "columns": columns.tolist(),
            "start": start.tolist(),
            "calibration": task.calibrated(kept, truth.numpy()).fitted,
            "history": history,
            "best_epoch": best,
            "train_nodes": len(labels),
        }

    def _columns(self) -> np.ndarray:
        """The numbers, and the other values that correlate most with a label."""
        count = max(MOST_COLUMNS, len(self.numeric) + _OTHER_COLUMNS)
        rows, sums, squares, products, shares = 0, *(torch.zeros(()).double() for _ in range(4))
        for values, labels in self._chunks(self.train):
            if values.shape[1] <= count:
                return np.arange(values.shape[1])
            vectors = torch.from_numpy(self.task.label_vectors(labels.numpy())).float()
            rows, shares = rows + len(values), shares + vectors.sum(dim=0).double()
            sums = sums + values.sum(dim=0).double()
            squares = squares + values.square().sum(dim=0).double()
            products = products + (values.T @ vectors).double()
        covariances = products - sums[:, None] * shares / rows
        variances = (squares - sums**2 / rows + 1e-6 * rows).abs()[:, None] * (shares.abs() + 1)
        merit = (covariances**2 / variances).amax(dim=1).numpy()
        merit[self.numeric] = np.inf
        return np.sort(np.argsort(-merit, kind="stable")[:count])

    def _sample(self, table: Table, columns: np.ndarray) -> tuple[np.ndarray, torch.Tensor]:
        inputs = np.empty((min(table.rows, self.bounds.rows), len(columns)), np.float32)
        labels, done = [torch.from_numpy(np.empty(0, self.task.target))], 0
        for values, more in self._chunks(table):
            inputs[done : (done := done + len(values))] = values.numpy()[:, columns]
            labels.append(more)
        return inputs, torch.cat(labels)

    def _chunks(self, table: Table) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Packed rows are in random order, so the first are a sample."""
        for chunk in table.chunks:
            if (room := self.bounds.rows - chunk * table.chunk_rows) > 0 and table.rows:
                rows = torch.from_numpy(table.read(chunk)[:room])
                yield values_of(rows, self.layout), labels_of(rows, self.task)
