"""What a kind of example supplies to the commands, which are otherwise the same for every task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from satg_scale.engine import Cost, Workspace
from satg_scale.graph import Dataset, LabelHistory, ProblemSize, Relation, VisibleLabels
from satg_scale.models import Head
from satg_scale.pipeline.model import Model, SavedTables
from satg_scale.pipeline.prepared import Prepared
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tokens import Layout, TokenGroup, TokenInputs

Batches = Sequence[Callable[[], pa.Table]]
"""Each makes the next rows of the predictions. They run in tasks, so the driver holds none."""


class Measures(NamedTuple):
    metrics: dict[str, Any]
    diagnostics: dict[str, Any] | None = None  # The report's charts are drawn from these.


class Evaluation(NamedTuple):
    predictions: Batches
    measure: Callable[[], Measures]  # It runs while the predictions are written.


class Trainable(NamedTuple):
    dataset: Dataset  # Its labels are as the task reads them.
    counts: np.ndarray | None = None  # These are any labels, by split and class.
    distances: np.ndarray | None = None  # These count the scored nodes by hops from a label.


class Refitted(NamedTuple):
    head: Head
    tables: SavedTables
    examples: int  # It was trained on so many.
    fitted_until: float | None = None


class ExportedRows(NamedTuple):
    rows: Table
    layout: Layout
    task: Any  # It is None where the rows have no targets.
    identify: Callable[[], pa.Table]  # It says which example each row is.


class Experiment(ABC):
    """One seed's split of the examples: what a head is fitted on, and what it is evaluated on."""

    task: Any
    sequences: Any  # These are the tokens of the whole graph, which the predictions are made from.
    training_digest: Any  # It changes whenever the head must be fitted again.
    request_digest: Any = None  # It changes when other predictions are asked of the same head.
    fitted_until: float | None = None  # This is the time of the last label outside the test.

    @abstractmethod
    def fit(self) -> tuple[Head, dict[str, Any]]:
        """Return the head, and the record of its training for metrics.json."""

    def refit(self, below: Workspace, head: Head, record: dict[str, Any]) -> Refitted:
        """Fit the head again on every split, with any stages of its own in the folder `below`.

        A kind that has no labels to fit lists `refit` among its refused settings instead.
        """
        raise NotImplementedError

    def adopt(self, url: str) -> None:  # noqa: B027
        """Complete `sequences` with any tokens that the model at this URL makes itself."""

    @abstractmethod
    def tables_to_save(self, head: Head) -> SavedTables:
        """Return what inference needs beside the head."""

    @abstractmethod
    def export(self, split: str) -> ExportedRows:
        """Store one split's rows in random order, for a model of the user's own."""

    @abstractmethod
    def evaluate(self, model: Model) -> Evaluation: ...


@dataclass(frozen=True)
class Inference:
    """An inference graph, which is any graph that a saved model scores, with its tokens."""

    workspace: Workspace
    model: Model
    prepared: Prepared
    saved: SavedNodes
    labels: VisibleLabels | LabelHistory | None


class ExampleKind(ABC):
    reads_labels: ClassVar[bool] = False
    refused_settings: ClassVar[tuple[str, ...]] = ()
    store_stages: ClassVar[tuple[str, ...]] = ()  # It adds these to those of the operators.
    uses_node_sequences: ClassVar[bool] = True

    # These come before any long stage.

    def check_settings(self, settings: Settings) -> None:  # noqa: B027
        """Refuse settings that contradict each other."""

    def check_problem(self, problem: ProblemSize) -> None:  # noqa: B027
        """Refuse a problem that these examples do not suit, whatever the machine."""

    def check_training(
        self, workspace: Workspace, dataset: Dataset, settings: Settings
    ) -> Trainable:
        """Refuse what training would."""
        return Trainable(dataset)

    def check_split(self, workspace: Workspace, dataset: Dataset, settings: Settings) -> None:  # noqa: B027
        """Refuse a split that cannot be trained on, where finding out takes a stage of work."""

    def visible_labels(
        self,
        workspace: Workspace,
        model: Model,
        dataset: Dataset,
        saved: SavedNodes,
        new_labels: Any,
        settings: Settings,
    ) -> tuple[VisibleLabels | LabelHistory | None, list[str]]:
        """Return the labels that an inference graph's tokens see, and any warnings."""
        return None, []

    @abstractmethod
    def wanted(self, dataset: Dataset, settings: Settings, visible: Table | None) -> np.ndarray:
        """Return a mask of the examples that need tokens. Only inference has `visible` labels."""

    def surveyed_graph(
        self, workspace: Workspace, dataset: Dataset, settings: Settings
    ) -> Relation:
        """Return the graph whose shells decide which hops are exact."""
        return dataset.graph

    @abstractmethod
    def plan_tokens(self, problem: ProblemSize) -> tuple[TokenGroup, ...]: ...

    @abstractmethod
    def costs(self, problem: ProblemSize, groups: tuple[TokenGroup, ...]) -> list[Cost]:
        """Estimate every stage that follows reading."""

    # These do the work.

    def prepare_training(
        self, workspace: Workspace, inputs: TokenInputs, groups: tuple[TokenGroup, ...]
    ) -> TokenInputs:
        """Return the inputs for tokens that will be trained on at once."""
        return inputs

    def work_ahead(  # noqa: B027
        self, workspace: Workspace, inputs: TokenInputs, groups: tuple[TokenGroup, ...]
    ) -> None:
        """Make any of the experiment's stages that need not wait for `compute_views`."""

    def trainers(self, problem: ProblemSize) -> int:
        """Return how many workers the first head will train on, if that is known by now."""
        return 1

    @abstractmethod
    def compute_views(
        self,
        workspace: Workspace,
        inputs: TokenInputs,
        groups: list[TokenGroup],
        model: Model | None,
        saved: SavedNodes | None,
    ) -> dict[int, TokenInputs]:
        """Compute these groups in each view that predictions are made from."""

    @abstractmethod
    def experiment(self, workspace: Workspace, prepared: Prepared) -> Experiment: ...

    @abstractmethod
    def predict(self, inference: Inference) -> tuple[Batches, dict[str, Any]]:
        """Return the predictions, and what the command reports of them."""

    @abstractmethod
    def explain_run(self, run: StoredRun, node: str, as_of: str | None) -> dict[str, Any]: ...

    @abstractmethod
    def explain_inference(self, inference: Inference, node: str) -> dict[str, Any]: ...
