"""What finding clusters is projected to take, beside the tokens."""

from dataclasses import replace

from satg_scale.engine import Cost
from satg_scale.errors import InputError
from satg_scale.graph import Workload
from satg_scale.heads.centroids import axes_for, sample_rows, starts_for
from satg_scale.kernels.kmeans import BATCH_ROWS
from satg_scale.tokens.hop import MOVE_VALUE, READ_BYTE
from satg_scale.tokens.paths import feature_paths
from satg_scale.workflows.projection import Projection

TIMED = (
    "Clusters are of one graph, and these labels have times. Leave out the labels and "
    "--label-time-column; --as-of chooses the moment."
)
_TASK_BYTES = 480 * 2**20  # a task's libraries
_VALUE_BYTES = 12  # while tokens are added up: the sum, and the next as read, taken and widened
_PRODUCT, _ENTRY, _STEPS = 0.1, 20, 40  # nanoseconds; and the steps that k-means tends to take


def planned(load: Workload) -> Projection:
    return _Planned(replace(load, train=0, valid=0))


class _Planned(Projection):
    def __init__(self, load: Workload) -> None:
        super().__init__(load)
        count = load.settings.train.clusters or 2
        runs = load.settings.train.repeats * (1 + bool(load.features))  # with their baselines
        self.costs += [cost.times(runs) for cost in _costs(load, count)]

    def check(self, out: str | None = None) -> None:
        if self.load.timed:
            raise InputError(TIMED)
        _check_count(self.load)
        super().check(out)


def _check_count(load: Workload) -> None:
    if (count := load.settings.train.clusters) is None:
        raise InputError("--task cluster needs --clusters K, the number of clusters to find.")
    if count > load.examples:
        more = ", or use --score all" * (load.share < 1)
        raise InputError(
            f"--clusters {count} is more than the {load.examples:,} node(s) to cluster. "
            f"Lower it{more}."
        )


def _costs(load: Workload, count: int) -> list[Cost]:
    width, axes, together = load.width, axes_for(count), load.engine.together
    sample = min(sample_rows(width, count), load.examples)
    read = 2 * (1 + len(feature_paths(load))) * load.padded * width
    batch = 16 * min(BATCH_ROWS, load.examples) * (width + count) + 16 * width * (axes + count)
    fitting = (_VALUE_BYTES * sample + 2 * load.example_rows) * width + 24 * sample * axes + batch
    steps = sample * axes * (16 * width + _STEPS * starts_for(count) * (count + 32))
    assigning = load.example_rows * (_VALUE_BYTES * width + 8 * axes) + batch
    counting = 2 * load.rows + 8 * max(load.entries) + 24 * count * (count + load.classes)
    each, values = max(assigning, counting) * together, load.examples * width
    embeddings = 4 * axes * load.examples * load.settings.train.embeddings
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
            seconds=load.seconds(
                read * READ_BYTE + 4 * values * MOVE_VALUE + _ENTRY * sum(load.entries)
            ),
            least=each,
            most=each,
            held=each + together * _TASK_BYTES,
            kept=load.rows * (12 + load.settings.tokens.pe_dim) + embeddings,
            scratch=4 * load.rows,
            read=read + 4 * sum(load.entries),
            files=2 * load.chunks,
            fix="lower --workers" * (together > 1),
        ),
    ]
