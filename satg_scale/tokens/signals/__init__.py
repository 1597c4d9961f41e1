"""The signals that operators pool: root features, their components, labels and a head's outputs."""

from typing import Any, Protocol

from satg_scale.engine import Cost, MemoryModel, Stage
from satg_scale.graph import ProblemSize
from satg_scale.tokens.columns import ColumnRange
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.signals.components import Components
from satg_scale.tokens.signals.features import RootFeatures
from satg_scale.tokens.signals.outputs import Outputs


class DenseSignal(Protocol):
    """A float16 row for every node. Labels are sparse and masked, so they are not one of these."""

    def digest(self, inputs: TokenInputs) -> Any:
        """Return a value that changes whenever the signal does."""

    def columns(self, stage: Stage, inputs: TokenInputs) -> ColumnRange:
        """Return the signal, storing it in the stage's scratch if it lies nowhere else."""

    def cost(self, problem: ProblemSize, memory_model: MemoryModel) -> Cost:
        """Estimate what it takes to provide the signal to a job with this demand."""


DENSE_SIGNALS: dict[str, DenseSignal] = {
    "features": RootFeatures(),
    "components": Components(),
    "outputs": Outputs(),
}
