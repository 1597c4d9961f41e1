"""Label rounds: depth without a deep model. Small networks' estimates are pooled, again and again.

A round's token holds a node's estimate, its neighbours' mean belief, and their mean message.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Demand, Put, Stage, fill_by_slices, in_threads
from satg_scale.graph import ProblemSize, Relation
from satg_scale.kernels.half import to_float16
from satg_scale.store import Folder, Table
from satg_scale.tokens.chains import SAMPLE_VALUES, Round, network_size, priors
from satg_scale.tokens.family import Inputs, TokenFamily, TokenPart, numbered
from satg_scale.tokens.hop import hops_demand, load_block, sliced_cost
from satg_scale.tokens.labels import TrainingLabels
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.words import Meaning, Words

_CHAIN_NODE, _CHAIN_VALUE = 500, 30  # nanoseconds of a round, for each chain and node
_TEACHING_SECONDS = 0.15  # of a round, for each chain


class LabelRounds(TokenFamily):
    name, title, of_labels = "label-rounds", "label rounds", True

    def names(self, problem: ProblemSize) -> list[str]:
        return numbered("label round", problem.settings.train.label_rounds)

    def width(self, problem: ProblemSize) -> int:
        return 3 * problem.classes

    def recipe(self, inputs: Inputs) -> dict[str, Any]:
        return {
            "labels": TrainingLabels.of(inputs).digest,
            "own": [inputs.scaler, inputs.own_digest[0]],
            "rounds": inputs.settings.train.label_rounds,
            "learnt": inputs.learnt and [each.digest for each in _learnt(inputs.learnt).values()],
        }

    def learnt(self, part: TokenPart) -> dict[str, Table]:
        return _learnt(part.mean.folder)

    def fill(self, stage: Stage, inputs: Inputs, part: TokenPart) -> None:
        labels, problem, given = TrainingLabels.of(inputs), inputs.problem, inputs.learnt
        graph, folds, classes, before = labels.graph, labels.folds, labels.classes, None
        size, stage.steps = network_size(problem.features, classes), 6 * part.tokens + 1

        def network(name: str, width: int) -> Table:
            name = f"round-{name}"
            return (
                Table.open(given, name) if given else stage.array(name, folds, folds, "f4", width)
            )

        def scratch(name: str, width: int) -> Table:
            return stage.table(f"{SCRATCH}{name}", graph.keys, np.float16, folds * width)

        def teach(table: Table, weights: Callable[[], np.ndarray]) -> None:
            if not given:
                stage.fill([table], partial(_once, weights))

        def pool(table: Table, read: Callable[[int], np.ndarray]) -> None:
            slicing, task = (
                _demand(problem, table.width).fit(stage.engine),
                partial(_mean, graph, read),
            )
            name = f"pieces-{table.name.removeprefix(SCRATCH)}"
            fill_by_slices(stage, name, [table], task, slicing, 1)

        teach(prior := network("prior", classes), partial(priors, labels))
        for number, plane in enumerate(part.planes, 1):
            step = Round(
                labels,
                inputs.dataset.features,
                inputs.scaler,
                prior,
                before,
                around=scratch(f"around-{number}", 3 * classes + 1),
                relay=network(f"relay-{number}", size),
                told=scratch(f"told-{number}", classes),
                judge=network(f"judge-{number}", size),
                after=(before := scratch(f"after-{number}", classes)),
            )
            pool(step.around, step.beliefs)
            teach(step.relay, step.teach_relay)
            pool(step.told, step.messages)
            teach(step.judge, step.teach_judge)
            stage.fill([step.after], partial(_each, step.estimates))
            stage.fill([plane], partial(_each, partial(step.tokens, part.examples)))

    def cost(self, problem: ProblemSize) -> Cost:
        train, entries = problem.settings.train, sum(problem.entries)
        rounds, folds, classes = train.label_rounds, train.label_folds, problem.classes
        widths, inputs = (
            (folds * (3 * classes + 1), folds * classes),
            problem.features + 3 * classes,
        )
        tables = 2 * problem.rows * folds * (5 * classes + 1)
        around, told = (
            sliced_cost(
                problem,
                _demand(problem, w),
                entries,
                problem.nodes,
                4 * entries,
                2 * problem.rows * w,
            )
            for w in widths
        )
        work = folds * problem.nodes * (_CHAIN_NODE + _CHAIN_VALUE * inputs)
        held = (_chunk_bytes(problem) + 4 * min(SAMPLE_VALUES, problem.rows * folds * inputs)) * 2
        networks = Cost(
            seconds=problem.seconds(work) + folds * _TEACHING_SECONDS,
            least=held,
            most=held * problem.engine.together,
            read=5 * tables + 16 * problem.rows * problem.features,
        )
        cost = around.then(told).then(networks).times(rounds)
        scratch = rounds * tables + around.scratch
        return replace(cost, scratch=scratch, fix="lower --label-rounds")

    def meanings(self, section: TokenGroup, words: Words) -> list[Meaning]:
        parts = "estimate from nearby labels", "neighbours' likely labels", "neighbours' hints"
        each = [Meaning((part, ""), f"{part}, {name}") for part in parts for name in words.labels]
        return each * len(section.tokens)


def _learnt(folder: Folder) -> dict[str, Table]:
    files = (name.partition("/") for name in sorted(folder.checksums))
    names = (name for name, _, file in files if name.startswith("round-") and file == "zarr.json")
    return {name: Table.open(folder, name) for name in names}


def _chunk_bytes(problem: ProblemSize) -> int:
    chains = problem.settings.train.label_folds * (10 * problem.classes + 4)
    return 4 * problem.chunk_rows * (3 * problem.features + chains + 64)


def _demand(problem: ProblemSize, width: int) -> Demand:
    return hops_demand(problem, width, 2, 1, _chunk_bytes(problem) // problem.chunk_rows)


def _mean(
    graph: Relation, read: Callable[[int], np.ndarray], columns: slice, put: Put, budget: Budget
) -> None:
    def pool(chunk: int) -> None:
        lists = graph.read(chunk)
        block.pool(lists, sums := np.zeros((len(lists.sizes), width), np.float32))
        put(0, chunk, to_float16(sums / np.maximum(lists.sizes, 1, dtype=np.float32)[:, None]))

    like, width = replace(graph.keys, dtype=np.dtype(np.float16)), columns.stop - columns.start
    block = load_block(like, width, lambda chunk: read(chunk)[:, columns], budget)
    in_threads(pool, like.chunks, budget.threads)


def _each(
    make: Callable[[int], np.ndarray], chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    return ([make(chunk)] for chunk in chunks)


def _once(make: Callable[[], np.ndarray], *_: Any) -> list[list[np.ndarray]]:
    return [[make()]]
