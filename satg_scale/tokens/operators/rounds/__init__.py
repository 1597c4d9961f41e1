"""Label rounds: depth without a deep model, by pooling small networks' estimates again and again.

A round's token holds a node's estimate, its neighbours' mean belief, and their mean message.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, MemoryModel, Stage, fill_by_slices
from satg_scale.graph import Examples, ProblemSize
from satg_scale.store import Folder, Table
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import propagation_cost, propagation_memory
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup, numbered
from satg_scale.tokens.meanings import Meaning, Vocabulary
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.rounds.round import (
    SAMPLE_VALUES,
    Round,
    class_priors,
    weight_count,
)
from satg_scale.tokens.propagation import MeanStepper, Propagation
from satg_scale.tokens.signals import DENSE_SIGNALS
from satg_scale.tokens.signals.labels import MaskedLabels

_NODE_NS, _VALUE_NS = 500, 30  # A round takes these for each fold and node.
_FITTING_SECONDS = 0.15  # A round takes this for each fold.
_ONE_STEP = ((0,),)
# The stored arrays of the two networks' weights have these stems.
_MESSAGE_NETWORK, _UPDATE_NETWORK = "round-relay", "round-judge"


class Rounds(Operator):
    run_stages: ClassVar = {"label-rounds": "label rounds"}

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        group = TokenGroup(
            name="label-rounds",
            operator="rounds",
            signal="labels",
            tokens=numbered("label round", problem.settings.train.label_rounds),
            width=3 * problem.classes,
        )
        return [group]

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        saved = _networks_in(inputs.learned) if inputs.learned else {}
        return {
            "labels": MaskedLabels.of(inputs).digest,
            "features": DENSE_SIGNALS["features"].digest(inputs),
            "unread": np.flatnonzero(inputs.dataset.rare_values).tolist(),
            "rounds": len(group.tokens),
            "saved": [table.digest for table in saved.values()],
        }

    def learned(self, part: TokenPart) -> dict[str, Table]:
        return _networks_in(part.folder)

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        labels, steps = MaskedLabels.of(inputs), _Steps(stage, inputs)
        classes = labels.classes
        weights = weight_count(inputs.problem.features, labels.classes)
        stage.steps = 6 * len(group.tokens) + 1
        prior, previous = steps.parameters("round-prior", classes), None
        steps.fit(prior, partial(class_priors, labels))
        for number, token in enumerate(part.means, 1):
            current = Round(
                labels=labels,
                features=inputs.dataset.features,
                scaler=inputs.scaler,
                unread=np.flatnonzero(inputs.dataset.rare_values),
                prior=prior,
                previous=previous,
                mean_beliefs=steps.scratch(f"beliefs-{number}", 3 * classes + 1),
                message_network=steps.parameters(f"{_MESSAGE_NETWORK}-{number}", weights),
                mean_messages=steps.scratch(f"messages-{number}", classes),
                update_network=steps.parameters(f"{_UPDATE_NETWORK}-{number}", weights),
                updated=steps.scratch(f"estimates-{number}", classes),
            )
            steps.average_neighbours(current.mean_beliefs, current.beliefs)
            steps.fit(current.message_network, current.fit_message_network)
            steps.average_neighbours(current.mean_messages, current.messages)
            steps.fit(current.update_network, current.fit_update_network)
            stage.fill_each([current.updated], partial(_as_list, current.estimates))
            stage.fill_each([token], partial(_as_list, partial(current.tokens, part.examples)))
            previous = current.updated

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        rounds = len(group.tokens)
        folds = problem.settings.train.label_folds
        classes = problem.classes
        every_node = replace(problem, examples=problem.nodes)
        beliefs, messages = (
            propagation_cost(
                every_node, _memory_model(problem, width), _ONE_STEP, sum(problem.entries)
            )
            for width in (folds * (3 * classes + 1), folds * classes)
        )
        inputs = problem.features + 3 * classes
        table_bytes = 2 * problem.rows * folds * (5 * classes + 1)
        sample_bytes = 4 * min(SAMPLE_VALUES, problem.rows * folds * inputs)
        memory = 2 * (problem.chunk_rows * _row_bytes(problem) + sample_bytes)
        work = folds * problem.nodes * (_NODE_NS + _VALUE_NS * inputs)
        networks = Cost(
            seconds=problem.seconds(work) + folds * _FITTING_SECONDS,
            min_memory=memory,
            memory=memory * problem.engine.workers_per_machine,
            read=5 * table_bytes + 16 * problem.rows * problem.features,
        )
        return replace(
            beliefs.then(messages).then(networks).times(rounds),
            scratch=rounds * table_bytes + beliefs.scratch,
            advice="lower --label-rounds",
        )

    def meanings(self, group: TokenGroup, vocabulary: Vocabulary) -> list[Meaning]:
        parts = "estimate from nearby labels", "neighbours' likely labels", "neighbours' hints"
        return [
            Meaning((part, ""), f"{part}, {label}")
            for _token in group.tokens
            for part in parts
            for label in vocabulary.labels
        ]


@dataclass(frozen=True)
class _Steps:
    """The kinds of step in a round. On an inference graph the networks are the saved ones."""

    stage: Stage
    inputs: TokenInputs

    def parameters(self, name: str, width: int) -> Table:
        if self.inputs.learned:
            return Table.open(self.inputs.learned, name)
        folds = self.inputs.settings.train.label_folds
        return self.stage.array(name, folds, folds, np.float32, width)

    def scratch(self, name: str, width: int) -> Table:
        folds = self.inputs.settings.train.label_folds
        return self.stage.table(f"{SCRATCH}{name}", self.inputs.keys, np.float16, folds * width)

    def fit(self, parameters: Table, fit: Callable[[], np.ndarray]) -> None:
        if not self.inputs.learned:
            self.stage.fill([parameters], partial(_single_chunk, fit))

    def average_neighbours(self, output: Table, read: Callable[[int], np.ndarray]) -> None:
        propagation = Propagation((self.inputs.view.graph,), _ONE_STEP, Examples(self.inputs.keys))
        task = partial(propagation.run_dense, MeanStepper, np.float16, partial(_columns, read))
        slicing = _memory_model(self.inputs.problem, output.width).fit(
            self.stage.engine, pools=False
        )
        name = f"pieces-{output.name.removeprefix(SCRATCH)}"
        fill_by_slices(self.stage, name, [output], task, slicing, 1)


def _networks_in(folder: Folder) -> dict[str, Table]:
    arrays = (name.removesuffix("/zarr.json") for name in folder.checksums if "zarr.json" in name)
    return {name: Table.open(folder, name) for name in sorted(arrays) if name.startswith("round-")}


def _row_bytes(problem: ProblemSize) -> int:
    by_fold = problem.settings.train.label_folds * (10 * problem.classes + 4)
    return 4 * (3 * problem.features + by_fold + 64)


def _memory_model(problem: ProblemSize, width: int) -> MemoryModel:
    return propagation_memory(
        problem, _ONE_STEP, width=width, itemsize=2, source_bytes=_row_bytes(problem)
    )


def _columns(read: Callable[[int], np.ndarray], columns: slice, chunk: int) -> np.ndarray:
    return read(chunk)[:, columns]


def _as_list(make: Callable[[int], np.ndarray], chunk: int) -> list[np.ndarray]:
    return [make(chunk)]


def _single_chunk(make: Callable[[], np.ndarray], *_: Any) -> list[list[np.ndarray]]:
    return [[make()]]
