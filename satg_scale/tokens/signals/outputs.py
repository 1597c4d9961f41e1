"""A fitted head's outputs for every node, which smoothing diffuses."""

from typing import Any

import numpy as np

from satg_scale.engine import SCRATCH, Cost, MemoryModel, Stage
from satg_scale.graph import ProblemSize
from satg_scale.tokens.columns import ColumnRange
from satg_scale.tokens.inputs import TokenInputs


class Outputs:
    def digest(self, inputs: TokenInputs) -> Any:
        return inputs.outputs and inputs.outputs.digest

    def columns(self, stage: Stage, inputs: TokenInputs) -> ColumnRange:
        assert inputs.outputs is not None
        table = stage.table(f"{SCRATCH}outputs", inputs.keys, np.float16, inputs.outputs.width)
        stage.fill(
            [table], inputs.outputs.task, per_worker=4, uses_model=inputs.outputs.uses_device
        )
        return ColumnRange.of(table)

    def cost(self, problem: ProblemSize, memory_model: MemoryModel) -> Cost:
        """The head's own work is estimated with its scoring."""
        size = 2 * problem.rows * memory_model.width
        return Cost(seconds=0, min_memory=0, memory=0, scratch=size, read=size)
