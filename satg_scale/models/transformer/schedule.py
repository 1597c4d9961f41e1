"""The sizes of training where the settings leave them open, and what it costs."""

from dataclasses import replace

from numba.core.codegen import get_host_cpu_features

from satg_scale.engine import Cost
from satg_scale.engine.base import MAX_CPU_TRAINERS
from satg_scale.graph import ProblemSize
from satg_scale.models.pack import CHUNK_BYTES
from satg_scale.models.transformer.order import BUFFER_CHUNKS
from satg_scale.settings import TrainSettings
from satg_scale.settings.groups import MOST_NUMERIC, NARROW
from satg_scale.tokens import FAMILIES

_FLOP = 0.016 if "+avx512bf16" in get_host_cpu_features() else 0.032  # nanoseconds
_READ_BYTE = 1.0
_START_SECONDS = {"local": 3, "ray": 20}
TRIAL_ROWS = 4096  # that a trial of a search trains on, and validates on
_TRIAL_SEEN, _TRIALS = 20_000, 3  # rows in all its epochs; the usual number of trials
_HELPER_BYTES, _TRAINER_BYTES = 1000 * 2**20, 480 * 2**20  # Ray Train's; each worker's libraries


def panel_sizes(width: int | None) -> tuple[int, int]:
    """A panel's ramps for each number, and the width of its network on them."""
    return min((width := width or 256) // 5, 24), width


def sized(settings: TrainSettings, rows: int) -> TrainSettings:
    """The settings for so many training rows."""
    seen = min(max(25 * rows, 100_000), 1_000_000 if settings.panel else 5_000_000)
    return replace(
        settings,
        epochs=settings.epochs or min(max(seen // max(rows, 1), 10), 60),
        # With few labels a narrow model is as accurate as a wide one, and quicker. A panel's
        # longer sequence keeps it narrow.
        width=settings.width or (NARROW if rows < 50_000 or settings.panel else 2 * NARROW),
        # 32 to 64 steps an epoch, where that gives 256 (for a panel, 64) to 2,048 rows.
        batch_size=settings.batch_size
        or 2 ** min(max(rows.bit_length() - 6, 6 if settings.panel else 8), 11),
    )


def for_trial(settings: TrainSettings, rows: int) -> TrainSettings:
    """From `sized` settings, those of one short-lived model on a sample of so many rows."""
    assert settings.epochs and settings.batch_size
    epochs, batch = min(settings.epochs, max(_TRIAL_SEEN // rows, 1)), min(settings.batch_size, 128)
    return replace(settings, epochs=epochs, batch_size=batch, members=1, prune_tokens=False)


def model_costs(problem: ProblemSize) -> list[Cost]:
    """Of training and of scoring."""
    train, engine = (
        sized(problem.settings.train, problem.train),
        problem.engine,
    )
    assert train.width and train.epochs and train.batch_size
    tokens = [(len(each.names(problem)), each.width(problem)) for each in FAMILIES.values()]
    values, length = sum(n * width for n, width in tokens), sum(n for n, _ in tokens)
    flops = 2 * train.members * train.width * (values + length * train.layers * 8 * train.width)
    ramps, hidden = panel_sizes(train.panel_width)
    ramps *= bool(train.panel or train.search) * min(values // 2, MOST_NUMERIC)
    flops += 2 * ramps * hidden + bool(train.panel) * 2 * values * problem.classes
    row = 2 * values + 4 * length + 12
    packed = row * (problem.train + problem.valid)
    buffers = min(4 * BUFFER_CHUNKS * CHUNK_BYTES, 2 * packed)
    trainers = min(engine.workers, MAX_CPU_TRAINERS)
    steps = train.epochs * (3 * problem.train + problem.valid) * flops * _FLOP / 1e9 / trainers
    seen = min(train.epochs * problem.train, _TRIAL_SEEN)
    steps += train.search * _TRIALS * 4 * seen * flops / train.members * _FLOP / 1e9
    outputs = 4 * (problem.classes + train.embeddings * train.members * train.width)
    scoring = problem.example_rows * (row + 4 * problem.width + 4 * outputs)
    activations = (
        train.members
        * train.batch_size
        * (10 * values + 24 * ramps + 60 * length * train.layers * train.width)
    )
    training = Cost(
        stage="training",
        seconds=_START_SECONDS[engine.name] + steps,
        least=max(buffers, scoring) * engine.together,
        most=(scoring + min(packed // 8, engine.budget.memory // 4)) * engine.together,
        held=_HELPER_BYTES
        + min(trainers, engine.together) * (_TRAINER_BYTES + buffers)
        + activations,
        scratch=2 * (packed + min(packed, CHUNK_BYTES)),
        read=problem.padded * row
        + packed * (1 + (train.epochs if packed > buffers // 4 else trainers)),
    )
    baseline = (
        8 * problem.rows * problem.features * (not problem.later)
    )  # to fit it, and to judge it
    scores = Cost(
        stage="scores",
        seconds=problem.seconds(problem.examples * flops * _FLOP + baseline * _READ_BYTE) + 10,
        least=scoring * engine.together,
        most=2 * scoring * engine.together,
        kept=problem.padded * (outputs + 32)
        + problem.rows * (2 * problem.settings.tokens.pe_dim + 17)
        + 4 * flops,
        scratch=problem.padded * outputs + training.scratch // 2 + 16 * flops,
        read=problem.padded * (row + 2 * outputs)
        + baseline
        + problem.rows * (2 * problem.settings.tokens.pe_dim + 48),
        files=5 * problem.chunks + 12,
    )
    if train.head == "trees":  # which count their own time
        packing = Cost(
            stage="training rows",
            seconds=problem.seconds(3 * problem.padded * row * _READ_BYTE),
            least=scoring * engine.together,
            most=training.most,
            scratch=training.scratch,
            read=problem.padded * row + packed,
        )
        training, scores = packing, replace(scores, seconds=packing.seconds + 10)
    return [scores] if problem.later else [training, scores]
