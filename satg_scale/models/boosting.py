"""Growing LightGBM's trees on a sample of the training rows, for any task's loss."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from satg_scale.models.head import TrainingSet
from satg_scale.models.values import as_values
from satg_scale.settings import TrainSettings
from satg_scale.settings.groups import MOST_NUMERIC
from satg_scale.store import Table

MOST_COLUMNS = 256  # The trees read so many values, unless the quantities alone are nearly as many.
MOST_OUTPUTS = 200  # Beside a transformer, a sample for more would hold too few of each class.
ROUNDS = 10  # An epoch is so many rounds of boosting.
_OTHER_COLUMNS = 64  # At least so many values are read beside the quantities.
_EPOCHS, _UNVALIDATED_EPOCHS, _PATIENCE = 50, 10, 3
_MOST_CELLS = 80_000_000  # Beside a transformer, this bounds rows x columns x outputs.
_MOST_WORK = 500_000_000  # This bounds those cells times the epochs.
_RATE, _EPOCHS_AT_RATE = 0.1, 20  # Where the work allows fewer epochs, the rate is up to doubled.
_EVALUATED_OUTPUTS = 2**20
_PARAMETERS = {
    "objective": "none",
    "metric": "none",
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


@cache
def lightgbm_import_error() -> str | None:
    """Load LightGBM. If that fails, return why and how to mend it."""
    import torch  # noqa: F401 (On Linux, its OpenMP runtime then serves LightGBM too.)

    try:
        import_module("lightgbm")
    except (ImportError, OSError) as error:
        return f"LightGBM cannot be loaded ({error}). On macOS, run: brew install libomp"
    return None


class BoostingLimits(NamedTuple):
    rows: int  # Training and validation each get at most so many.
    epochs: int
    rate: float = _RATE


def boosting_limits(
    settings: TrainSettings, rows: int, outputs: int, memory: int
) -> BoostingLimits:
    """As the head, the trees get what the memory holds. Otherwise their time is bounded."""
    if settings.head == "trees":
        return BoostingLimits(max(memory // row_bytes(outputs), 1), settings.epochs or 2 * _EPOCHS)
    cells = MOST_COLUMNS * outputs
    most = min(_MOST_CELLS // cells, 2**15)
    affordable = _MOST_WORK // (min(most, rows) * cells)
    rate = _RATE * min(max(_EPOCHS_AT_RATE / affordable, 1), 2)
    return BoostingLimits(most, min(affordable, _EPOCHS), rate)


def evaluated_rows(outputs: int) -> int:
    """Return about how many rows of a split the trees score, where they are only a baseline."""
    return _EVALUATED_OUTPUTS // outputs


def row_bytes(outputs: int, columns: int = MOST_NUMERIC + _OTHER_COLUMNS) -> int:
    """Return the memory for a training row and a validation row, with bins and gradients."""
    return 2 * (6 * columns + 48 * outputs)


@dataclass(frozen=True)
class Boosting:
    data: TrainingSet
    limits: BoostingLimits
    seed: int
    threads: int

    def run(self) -> tuple[str, dict[str, Any]]:
        """Return the trees as LightGBM's text, and a record. Validation says when to stop."""
        import lightgbm

        task, columns = self.data.task, self._choose_columns()
        inputs, targets = self._sample(self.data.train, columns)
        valid_inputs, valid_targets = self._sample(self.data.valid, columns)
        if np.ptp(inputs, axis=0).max() == 0:
            inputs[0, 0] += 1  # LightGBM refuses inputs that are all constant.
        start, losses = self._constant_outputs(targets), []

        def objective(added: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            outputs = (start + added.reshape(len(targets), -1)).astype(np.float32)
            loss, gradient = task.loss_and_gradient(outputs, targets)
            losses.append(loss / len(targets))
            curvature = task.curvature(outputs, targets)
            return gradient.reshape(added.shape), curvature.reshape(added.shape)

        of_run = {"num_class": task.outputs, "seed": self.seed, "num_threads": self.threads}
        parameters = _PARAMETERS | of_run | {"learning_rate": self.limits.rate}
        booster = lightgbm.Booster(parameters, lightgbm.Dataset(inputs, params=parameters))
        validates = len(valid_inputs) > 0
        epochs = self.limits.epochs
        if not validates:
            epochs = self.data.last_epoch or min(epochs, _UNVALIDATED_EPOCHS)
        valid_outputs = np.tile(start.astype(np.float32), (len(valid_inputs), 1))
        history: list[dict[str, float]] = []
        best = 0
        while len(history) < min(epochs, best + _PATIENCE):
            done = booster.current_iteration()
            for _ in range(ROUNDS):
                booster.update(fobj=objective)
            entry = {"train_loss": losses[-1]}
            if validates:
                if booster.current_iteration() > done:
                    added = booster.predict(
                        valid_inputs, done, raw_score=True, num_threads=self.threads
                    )
                    valid_outputs += np.reshape(added, valid_outputs.shape)
                entry |= task.validation(task.evaluate(task.scores(valid_outputs), valid_targets))
            history.append(entry)
            if not (best and validates) or entry["valid_loss"] < history[best - 1]["valid_loss"]:
                best, best_outputs = len(history), valid_outputs.copy()
        return booster.model_to_string(best * ROUNDS), {
            "columns": columns.tolist(),
            "start": start.tolist(),
            "calibration": task.calibrated(best_outputs, valid_targets).fitted,
            "history": history,
            "best_epoch": best,
            "train_nodes": len(targets),
        }

    def _constant_outputs(self, targets: np.ndarray) -> np.ndarray:
        """Find the best outputs for all rows alike, by Newton's method."""
        task = self.data.task
        constant = np.zeros(task.outputs)
        for _ in range(ROUNDS):
            outputs = np.tile(np.float32(constant), (len(targets), 1))
            gradient = task.loss_and_gradient(outputs, targets)[1].sum(axis=0)
            curvature = task.curvature(outputs, targets).sum(axis=0)
            constant -= np.clip(gradient / (curvature + 1), -1, 1)
        return constant

    def _choose_columns(self) -> np.ndarray:
        """Choose the quantities, and the other values that correlate most with a label."""
        data, width = self.data, len(self.data.typical)
        count = max(MOST_COLUMNS, len(data.numeric) + _OTHER_COLUMNS)
        if width <= count:
            return np.arange(width)
        relevance = data.relevance(self.limits.rows)
        relevance[data.numeric] = np.inf
        return np.sort(np.argsort(-relevance, kind="stable")[:count])

    def _sample(self, table: Table, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.empty((min(table.rows, self.limits.rows), len(columns)), np.float32)
        targets, done = [self.data.task.no_targets], 0
        for rows, labels in self.data.sample(table, self.limits.rows):
            inputs[done : done + len(rows)] = as_values(rows, self.data.layout)[:, columns]
            targets.append(labels)
            done += len(rows)
        return inputs, np.concatenate(targets)
