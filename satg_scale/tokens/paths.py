"""Path tokens: the mean of H at the end of a random walk along given relations.

A step takes each of a node's edges with a chance in proportion to its weight. They take the place
of walk tokens wherever edges have a direction, a type or values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from satg_scale.engine import Budget, Cost, Demand, Put, Stage, fill_by_slices, in_threads
from satg_scale.graph import Examples, Path, ProblemSize, Relation
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.records import weighted_means
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart
from satg_scale.tokens.hop import sliced_cost
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.own import ColumnRange, own_cost, reading_own_cost, store_own
from satg_scale.tokens.walks import whole_own
from satg_scale.tokens.words import Words

T = TypeVar("T")


class Paths(TokenFamily):
    name, title = "paths", "path tokens"

    def names(self, problem: ProblemSize) -> list[str]:
        return [problem.relations.name(path, "walk") for path in feature_paths(problem)]

    def whom(self, section: TokenGroup, words: Words) -> list[str]:
        return list(map(words.along, words.relations.paths(words.settings.tokens.walk_hops)))

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        return {
            "relations": [each.digest for each in inputs.view.relations],
            "own": [inputs.scaler, *inputs.own_digest],
            "paths": feature_paths(inputs.problem),
        }

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        if stage.lacks(*part.planes):
            whole, stage.steps = whole_own(inputs), 3
            own = ColumnRange.of(whole) if whole else store_own(stage, inputs)[0]
            means = _Means(inputs.view.relations, feature_paths(inputs.problem), part.examples, own)
            slicing = _demand(inputs.problem).fit(stage.engine, "numba")
            fill_by_slices(stage, "pieces", part.planes, means.run, slicing, 3 if whole else 2)

    def cost(self, problem: ProblemSize) -> Cost:
        demand, paths = _demand(problem), feature_paths(problem)
        held, each = len(tails(paths)), 2 * problem.edge_rows / len(problem.relations.names)
        each *= sum(problem.entries) / max(2 * problem.edge_rows, 1) if problem.timed else 1
        members = each * (held + (len(paths) - held) * problem.share)
        values, outputs = (
            (1 + held) * problem.nodes + len(paths) * problem.examples,
            len(paths) * problem.padded,
        )
        cost = sliced_cost(
            problem,
            demand,
            members,
            values,
            int(4 * each * len(paths)),
            2 * outputs * problem.width,
        )
        cost = cost.then(reading_own_cost(problem, demand))
        return replace(
            cost.then(own_cost(problem)) if problem.share < 1 else cost, fix="use --walk-hops 0"
        )


def feature_paths(problem: ProblemSize) -> list[Path]:
    return (
        []
        if problem.relations.plain
        else problem.relations.paths(problem.settings.tokens.walk_hops)
    )


def tails(paths: list[Path]) -> set[Path]:
    """What is left of the paths after a step or more. Those are needed for every node."""
    return {path[start:] for path in paths for start in range(1, len(path))}


def follow(
    paths: list[Path],
    table: T,
    extend: Callable[[T, int], T],
    tell: Callable[[int, T, int | None], None],
    tail: Path = (),
) -> None:
    """Depth first, so that one table is held for each step.

    `extend` takes a step for every node. `tell` gets a path's number, a table, and the step that
    the examples have yet to take, if any.
    """
    if tail in paths:
        tell(paths.index(tail), table, None)
    for path in sorted({*paths, *tails(paths)}):
        if path and path[1:] == tail:
            if path in tails(paths):
                follow(paths, extend(table, path[0]), extend, tell, path)
            else:
                tell(paths.index(path), table, path[0])


def _demand(problem: ProblemSize) -> Demand:
    held = max(map(len, feature_paths(problem)))
    each = 16 * max(problem.entries) + problem.chunk_rows * (2 * problem.width + 32)
    return Demand(
        width=problem.width,
        itemsize=2,
        nodes=problem.nodes,
        resident=held * problem.nodes,
        each=each,
        each_column=8 * problem.chunk_rows,
    )


@dataclass(frozen=True)
class _Means:
    relations: tuple[Relation, ...]
    paths: list[Path]
    examples: Examples
    own: ColumnRange

    def run(self, columns: slice, put: Put, budget: Budget) -> None:
        keys = self.relations[0].keys

        def for_all(rows_of: Callable[[int], np.ndarray]) -> np.ndarray:
            def fill(chunk: int) -> None:
                table[keys.span(chunk)] = rows_of(chunk)

            table = np.empty((keys.rows, columns.stop - columns.start), np.float16)
            in_threads(fill, keys.chunks, budget.threads)
            return table

        def step(table: np.ndarray, relation: int, rows: np.ndarray) -> np.ndarray:
            lists, weights = self.relations[relation].take(rows)
            return to_float16(weighted_means(*lists, weights, table.view(np.uint16)))

        def extend(table: np.ndarray, relation: int) -> np.ndarray:
            return for_all(lambda chunk: step(table, relation, np.r_[keys.span(chunk)]))

        def tell(index: int, table: np.ndarray, relation: int | None, chunk: int) -> None:
            rows = self.examples.rows(chunk)
            put(index, chunk, table[rows] if relation is None else step(table, relation, rows))

        def tell_all(*given: Any) -> None:
            in_threads(partial(tell, *given), self.examples.like.chunks, budget.threads)

        follow(self.paths, for_all(self.own.part(columns).read), extend, tell_all)
