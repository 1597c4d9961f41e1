"""How many workers train, and the batch and the learning rate that follow from that."""

from dataclasses import replace

from satg_scale.engine import Engine
from satg_scale.settings import Settings, TrainSettings

JOB_MODULE = "satg_scale.models.transformer.job"
# With fewer rows of each batch, a worker's step is mostly overhead and the exchange of gradients.
_LEAST_SLICE = {"cpu": 128, "cuda": 2048}
# A worker that sees fewer rows in all takes longer to start than it saves.
_LEAST_ROWS_SEEN = {"cpu": 80_000, "cuda": 10_000_000}
_LEAST_STEPS = 512  # A batch grows only while training keeps so many steps.


def trainer_count(settings: Settings, rows: int, engine: Engine) -> int:
    """Return as many workers as --workers names, or else as many as help. Sizes must be set."""
    if settings.resources.workers:
        return engine.most_trainers
    train = settings.train
    assert train.epochs
    by_batch = _largest_batch(settings, rows) // _LEAST_SLICE[engine.device]
    by_work = rows * train.epochs * train.members * train.layers // _LEAST_ROWS_SEEN[engine.device]
    return max(min(engine.most_trainers, by_batch, by_work), 1)


def for_workers(settings: Settings, rows: int, workers: int, device: str) -> TrainSettings:
    """Double the batch until every worker has enough of it. The rate grows as its square root."""
    train, largest = settings.train, _largest_batch(settings, rows)
    assert train.batch_size
    batch = train.batch_size
    while workers > 1 and batch < min(workers * _LEAST_SLICE[device], largest):
        batch *= 2
    growth = 1 if "learning_rate" in settings.chosen else (batch / train.batch_size) ** 0.5
    return replace(train, batch_size=batch, learning_rate=train.learning_rate * growth)


def _largest_batch(settings: Settings, rows: int) -> int:
    batch, epochs = settings.train.batch_size, settings.train.epochs
    assert batch and epochs
    while "batch_size" not in settings.chosen and 2 * batch * _LEAST_STEPS <= rows * epochs:
        batch *= 2
    return batch
