"""MinHash signatures of the nodes within each number of hops.

Two nodes' signatures agree in about the share of slots by which their neighbourhoods overlap.
Links compare them; they are not fed to a model themselves.
"""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from satg_scale.engine import Cost, MemoryModel, Stage, fill_by_slices
from satg_scale.graph import ProblemSize
from satg_scale.kernels.hashing import draws, further_draws
from satg_scale.store import Table
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.costs import propagation_cost, propagation_memory
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.propagation import MinimumStepper, Propagation


class MinHash(Operator):
    store_stages: ClassVar = {"link-balls": "sketches"}
    dtype = np.uint16  # The low half of a 32-bit minimum is enough to tell whether two agree.

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        return {
            "graph": inputs.view.graph.digest,
            "paths": group.paths,
            "hashes": [group.width, inputs.settings.tokens.token_seed],
        }

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        propagation = Propagation.of(stage, (inputs.view.graph,), group.paths, part.examples)
        hashes = partial(_hashes, inputs.keys, inputs.settings.tokens.token_seed)
        task = partial(propagation.run_dense, MinimumStepper, np.uint32, hashes)
        slicing = _memory_model(group, inputs.problem).fit(stage.engine)
        fill_by_slices(stage, "pieces", part.means, task, slicing, 1)

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        return propagation_cost(
            problem, _memory_model(group, problem), group.paths, sum(problem.entries)
        )


def _memory_model(group: TokenGroup, problem: ProblemSize) -> MemoryModel:
    return propagation_memory(
        problem, group.paths, width=group.width, itemsize=4, source_bytes=16 * group.width
    )


def _hashes(keys: Table, seed: int, slots: slice, chunk: int) -> np.ndarray:
    first = draws(keys.read(chunk), "ball", seed)
    return further_draws(first, slots.stop)[:, slots].astype(np.uint32)
