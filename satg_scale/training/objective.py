"""The training choices that follow from the training labels when the settings leave them open."""

from dataclasses import dataclass

import numpy as np

from satg_scale.config import NARROW, TrainSettings
from satg_scale.errors import InputError

RARE = 0.1  # a positive class below this share is selected on average precision


def default_epochs(rows: int) -> int:
    """25, or what makes 100,000 to 5 million rows in all, within 10 to 60."""
    seen = min(max(25 * rows, 100_000), 5_000_000)
    return min(max(seen // rows, 10), 60)


def default_width(rows: int) -> int:
    """With few labels a narrow model is as accurate as a wide one, and quicker."""
    return NARROW if rows < 50_000 else 2 * NARROW


def default_batch(rows: int) -> int:
    """A power of two for 32 to 64 steps an epoch, within 256 to 2,048."""
    return 2 ** min(max(rows.bit_length() - 6, 8), 11)


@dataclass(frozen=True, kw_only=True)
class Objective:
    metric: str
    positive: int | None  # with two classes: the one that scores rank
    class_weights: list[float]
    width: int
    epochs: int
    batch_size: int

    @classmethod
    def of(cls, settings: TrainSettings, counts: np.ndarray) -> "Objective":
        """`counts` are the training nodes of each class."""
        rows = int(counts.sum())
        positive = int(counts[0] >= rows / 3) if len(counts) == 2 else None
        metric: str = settings.metric
        if metric == "auto":
            rare = positive is not None and counts[positive] < RARE * rows
            metric = "average_precision" if rare else "accuracy"
        elif metric in ("roc_auc", "average_precision") and positive is None:
            raise InputError(
                f"--metric {metric} needs two classes, and there are {len(counts)}. "
                "Use accuracy or macro_f1."
            )
        balanced = rows / np.count_nonzero(counts) / np.maximum(counts, 1)
        return cls(
            metric=metric,
            positive=positive,
            class_weights=balanced.tolist() if settings.class_weights else [1.0] * len(counts),
            width=settings.width or default_width(rows),
            epochs=settings.epochs or default_epochs(rows),
            batch_size=settings.batch_size or default_batch(rows),
        )
