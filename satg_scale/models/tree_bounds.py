"""How much the trees are given to learn from, and what they cost. No torch is imported here."""

from typing import NamedTuple

from satg_scale.engine import Cost
from satg_scale.graph import ProblemSize
from satg_scale.settings import TrainSettings
from satg_scale.settings.groups import MOST_NUMERIC
from satg_scale.tokens import FAMILIES

MOST_COLUMNS = 256  # that the trees read, unless the numbers alone are nearly as many
MOST_OUTPUTS = 200  # beside a transformer; with more, a bounded sample would hold too few of each
ROUNDS = 10  # of boosting, in an epoch
_EPOCHS = 50
_CELLS, _WORK = 80_000_000, 1_000_000_000  # rows x columns x outputs; and that times epochs
_CELL, _TREE = 0.8, 30  # nanoseconds: of a round; for a row to pass a tree
_JUDGED_OUTPUTS = 2**20


class Bounds(NamedTuple):
    rows: int  # at most, of training and of validation
    epochs: int


def bounds(settings: TrainSettings, rows: int, outputs: int, memory: int) -> Bounds:
    """As the head, the trees get what `memory` holds. Otherwise their time is bounded."""
    if settings.head == "trees":
        return Bounds(max(memory // _row_bytes(outputs), 1), settings.epochs or 2 * _EPOCHS)
    cells = MOST_COLUMNS * outputs
    most = min(_CELLS // cells, 2**15)
    return Bounds(most, min(_WORK // (min(most, rows) * cells), _EPOCHS))


def sampled_rows(problem: ProblemSize) -> int | None:
    """Of training, under `--head trees`, where the memory does not hold them all."""
    rows = bounds(problem.settings.train, 1, max(problem.classes, 1), problem.engine.memory).rows
    return rows if problem.settings.train.head == "trees" and rows < problem.train else None


def judged_rows(outputs: int) -> int:
    """Of validation and of test, about, where the trees are only a baseline."""
    return _JUDGED_OUTPUTS // outputs


def grows_trees(problem: ProblemSize) -> bool:
    return not problem.later and (
        problem.settings.train.head == "trees" or problem.classes <= MOST_OUTPUTS
    )


def trees_cost(problem: ProblemSize) -> Cost:
    """Of growing them and of their scores. Validation mostly stops them after 15 epochs."""
    train, outputs = problem.settings.train, max(problem.classes, 1)
    rows, epochs = bounds(train, max(problem.train, 1), outputs, problem.engine.memory)
    values = sum(len(each.names(problem)) * each.width(problem) for each in FAMILIES.values())
    trees, columns = min(epochs, 15) * ROUNDS * outputs, min(values, MOST_COLUMNS)
    sample = min(rows, problem.train) + min(rows, problem.valid)
    scored = problem.examples
    if train.head != "trees" and not train.blend_trees:
        scored = min(scored, 2 * judged_rows(outputs))
    held = sample * _row_bytes(outputs, columns) // 2
    return Cost(
        stage="trees",
        seconds=min(rows, problem.train) * columns * trees * _CELL / 1e9
        + problem.seconds(scored * trees * _TREE),
        least=0,
        most=held,
        kept=1500 * trees * (train.head == "trees" or train.blend_trees),
        read=2 * values * (2 * sample + problem.padded),
    )


def _row_bytes(outputs: int, columns: int = MOST_NUMERIC + 64) -> int:
    """Of a training row and a validation row, with their bins and gradients."""
    return 2 * (6 * columns + 48 * outputs)
