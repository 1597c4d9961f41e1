"""What finding clusters is projected to take, beside the tokens."""

from dataclasses import replace

from satg_scale.engine import Cost
from satg_scale.errors import InputError
from satg_scale.graph import ProblemSize
from satg_scale.kernels.kmeans import BATCH_ROWS
from satg_scale.models.centroids import axes_for, sample_rows, starts_for
from satg_scale.pipeline.projection import CostEstimate
from satg_scale.tokens.hop import MOVE_VALUE, READ_BYTE
from satg_scale.tokens.paths import feature_paths

TIMED = (
    "Clusters are of one graph, and these labels have times. Leave out the labels and "
    "--label-time-column; --as-of chooses the moment."
)
_TASK_BYTES = 480 * 2**20  # a task's libraries
_VALUE_BYTES = 12  # while tokens are added up: the sum, and the next as read, taken and widened
_PRODUCT, _ENTRY, _STEPS = 0.1, 20, 40  # nanoseconds; and the steps that k-means tends to take


def planned(problem: ProblemSize) -> CostEstimate:
    return _Planned(replace(problem, train=0, valid=0))


class _Planned(CostEstimate):
    def __init__(self, problem: ProblemSize) -> None:
        super().__init__(problem)
        count = problem.settings.train.clusters or 2
        runs = problem.settings.train.repeats * (1 + bool(problem.features))  # with their baselines
        self.costs += [cost.times(runs) for cost in _costs(problem, count)]

    def check(self, out: str | None = None) -> None:
        if self.problem.timed:
            raise InputError(TIMED)
        _check_count(self.problem)
        super().check(out)


def _check_count(problem: ProblemSize) -> None:
    if (count := problem.settings.train.clusters) is None:
        raise InputError("--task cluster needs --clusters K, the number of clusters to find.")
    if count > problem.examples:
        more = ", or use --score all" * (problem.share < 1)
        raise InputError(
            f"--clusters {count} is more than the {problem.examples:,} node(s) to cluster. "
            f"Lower it{more}."
        )


def _costs(problem: ProblemSize, count: int) -> list[Cost]:
    width, axes, together = problem.width, axes_for(count), problem.engine.together
    sample = min(sample_rows(width, count), problem.examples)
    read = 2 * (1 + len(feature_paths(problem))) * problem.padded * width
    batch = 16 * min(BATCH_ROWS, problem.examples) * (width + count) + 16 * width * (axes + count)
    fitting = (
        (_VALUE_BYTES * sample + 2 * problem.example_rows) * width + 24 * sample * axes + batch
    )
    steps = sample * axes * (16 * width + _STEPS * starts_for(count) * (count + 32))
    assigning = problem.example_rows * (_VALUE_BYTES * width + 8 * axes) + batch
    counting = 2 * problem.rows + 8 * max(problem.entries) + 24 * count * (count + problem.classes)
    each, values = max(assigning, counting) * together, problem.examples * width
    embeddings = 4 * axes * problem.examples * problem.settings.train.embeddings
    return [
        Cost(
            stage="k-means",
            seconds=(2 * read * READ_BYTE + steps * _PRODUCT) / 1e9,
            least=fitting,
            most=fitting,
            read=2 * read,
            fix="lower --clusters",
        ),
        Cost(
            stage="clusters",
            seconds=problem.seconds(
                read * READ_BYTE + 4 * values * MOVE_VALUE + _ENTRY * sum(problem.entries)
            ),
            least=each,
            most=each,
            held=each + together * _TASK_BYTES,
            kept=problem.rows * (12 + problem.settings.tokens.pe_dim) + embeddings,
            scratch=4 * problem.rows,
            read=read + 4 * sum(problem.entries),
            files=2 * problem.chunks,
            fix="lower --workers" * (together > 1),
        ),
    ]
