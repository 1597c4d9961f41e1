"""The kinds of example, and the checks and lists of stages that span all of them."""

from dataclasses import replace

from satg_scale.data.base import Schema, Source
from satg_scale.datasets.choose import GraphArguments
from satg_scale.errors import InputError
from satg_scale.graph.dataset import OPTIONAL_STAGE_TITLES, STAGE_TITLES
from satg_scale.graph.label_events import LABEL_EVENTS
from satg_scale.graph.targets import TARGETS
from satg_scale.graph.texts import TEXT_STAGES
from satg_scale.pipeline.clusters import UnlabelledNodes
from satg_scale.pipeline.examples import ExampleKind
from satg_scale.pipeline.links import Pairs
from satg_scale.pipeline.nodes import LabelledNodes
from satg_scale.pipeline.nodes.sequences import VISIBLE_LABELS
from satg_scale.pipeline.prepared import label_format
from satg_scale.pipeline.stored_run import READ_PREFIX
from satg_scale.settings import Settings
from satg_scale.settings.chosen import FIELDS, NEED_TRANSFORMER, TASK_OF_SETTING
from satg_scale.tasks import TASKS
from satg_scale.tokens import OPERATORS, Operator

KINDS: dict[str, ExampleKind] = {
    "labelled nodes": LabelledNodes(),
    "unlabelled nodes": UnlabelledNodes(),
    "pairs": Pairs(),
}


def kind_of(task: str) -> ExampleKind:
    return KINDS["labelled nodes" if task == "auto" else TASKS[task].examples]


def choose_source(graph: GraphArguments, settings: Settings, saved: Schema | None = None) -> Source:
    """Return the source that the arguments name, which reads its labels as the task needs them."""
    check_task(settings)
    train = replace(settings.train, task=label_format(settings))
    return graph.choose(replace(settings, train=train), saved)


def check_task(settings: Settings) -> None:
    """Refuse an unknown task, and settings that the task or the head has no use for."""
    train = settings.train
    if train.task != "auto" and train.task not in TASKS:
        raise InputError(
            f"The setting task should be {', '.join(TASKS)} or auto, not {train.task!r}."
        )
    for name, task in TASK_OF_SETTING.items():
        if getattr(train, name) and train.task != task:
            raise InputError(f"{_spelled(name)} goes with --task {task}.")
    kind = kind_of(train.task)
    if train.head == "trees" and not kind.reads_labels:
        raise InputError(f"--head trees does not serve --task {train.task}. Leave it out.")
    kind.check_settings(settings)
    for name in kind.refused_settings:
        if getattr(train, name):
            raise InputError(f"{_spelled(name)} does not serve --task {train.task}. Leave it out.")
    if train.head == "trees" and any(getattr(train, name) for name in NEED_TRANSFORMER):
        raise InputError("--search and prune_tokens are the transformer's. Leave out --head trees.")
    if train.head == "trees" and train.embeddings:
        raise InputError("--head trees makes no embeddings. For those, give --head transformer.")


def token_stages() -> tuple[str, ...]:
    """Name the stages of views, signals and tokens that every run on a store shares."""
    owners: tuple[ExampleKind | Operator, ...] = (*KINDS.values(), *OPERATORS.values())
    return tuple(name for owner in owners for name in owner.store_stages)


def store_stages() -> tuple[str, ...]:
    return (*STAGE_TITLES, *TEXT_STAGES, *OPTIONAL_STAGE_TITLES, "survey", *token_stages())


def run_stages() -> tuple[str, ...]:
    """Name the lasting stages that depend on a run's task or split."""
    tokens = (name for operator in OPERATORS.values() for name in operator.run_stages)
    read = (READ_PREFIX + name for operator in OPERATORS.values() for name in operator.store_stages)
    return (TARGETS, "split", "examples", VISIBLE_LABELS, LABEL_EVENTS, *tokens, *read)


def _spelled(name: str) -> str:
    """Write a setting as its flag, if it has one."""
    return f"--{name.replace('_', '-')}" if FIELDS[name].metadata.get("help") else name
