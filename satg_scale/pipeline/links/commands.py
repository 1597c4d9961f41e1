"""`precompute`, `train`, `predict`, `explain` and `plan`, for links."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from satg_scale.data.base import Metadata
from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress
from satg_scale.graph import Dataset, ProblemSize
from satg_scale.graph.holdout import choose_holdout
from satg_scale.graph.links import Links, among
from satg_scale.pipeline.command import RUN_STAGES, STORE_STAGES, Command, command
from satg_scale.pipeline.links import explanation
from satg_scale.pipeline.links.answers import Question
from satg_scale.pipeline.links.graphs import Graphs, inputs_digest
from satg_scale.pipeline.links.projection import LinkProjection, suited
from satg_scale.pipeline.links.results import train_runs
from satg_scale.pipeline.links.saved import Model, open_model, reducer_for
from satg_scale.pipeline.links.scoring import Scorer
from satg_scale.pipeline.model_folder import RECORD
from satg_scale.pipeline.precompute import withdraw_if_stale
from satg_scale.pipeline.predict import check_alike, shifted_columns
from satg_scale.settings import Settings
from satg_scale.store import Folder, Table, read_index, stored
from satg_scale.store.output import store_settings, temporary
from satg_scale.store.ownership import METRICS, stage_kind
from satg_scale.tasks.link import Link
from satg_scale.tokens import FAMILIES
from satg_scale.tokens.pairs import PairTokens


def planned(problem: ProblemSize) -> LinkProjection:
    return LinkProjection(replace(problem, settings=suited(problem.settings)))


def precompute(job: Command, dataset: Dataset) -> tuple[Graphs, PairTokens]:
    """The tokens of the whole graph. Unless they are borrowed, this folder then is a store."""
    if (workspace := job.workspace).store is None:
        withdraw_if_stale(workspace, dataset.digest)  # before anything else can stop the command
    graphs = Graphs.of(workspace, dataset, job.settings)
    whole = graphs.whole(workspace)
    if workspace.store is None:
        withdraw_if_stale(workspace, inputs_digest(dataset, whole))
        earlier = (read_index(workspace.url).get("store") or {}).get(
            "stages", []
        )  # of the same source
        of_nodes = [
            name for name in earlier if stage_kind(name) in (*FAMILIES, "encodings", "relations")
        ]
        workspace.note(
            store={"settings": job.settings.kept(), "stages": [*workspace.used, *of_nodes]}
        )
        workspace.remove_unlisted(STORE_STAGES + RUN_STAGES)
    return graphs, whole


def train(job: Command, dataset: Dataset) -> dict[str, Any]:
    job.settings = _latest_question(job)
    question = Question.of(
        dataset, links := Links.of(dataset.metadata, job.settings), suited(job.settings)
    )
    choose_holdout(
        job.workspace, dataset, links, job.settings
    )  # refuses before anything is replaced
    return train_runs(job.workspace, *precompute(job, dataset), question)


def predict(
    url: str,
    given: GraphArguments,
    out: str,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    """The model holds nothing of any one node, so it needs no ids to match."""
    model = open_model(url)
    if not (settings.train.pairs or settings.train.top):
        settings = Settings.of(**settings.chosen, top=explanation.DEFAULT_TOP)
    with _later_graph(model, given, f"{out}.work", settings, progress) as (job, dataset):
        question = Question.of(dataset, Links.of(dataset.metadata, job.settings), job.settings)
        question.answer(job.workspace, out, _scorer(job, model, dataset), dataset.ids)
        nodes = np.unique(question.rows)
        known = Table.open(stored(model.url, "known")[0], "keys")
        (new,) = job.workspace.engine.map([partial(_count_new, known, dataset.graph.keys, nodes)])
        return {
            "task": Link.name,
            "nodes": len(nodes),
            "new_nodes": new,
            **({"top": question.top} if question.top else {"pairs": len(question.rows)}),
            "shifted_columns": shifted_columns(model.recipe, dataset),
            "warnings": dataset.metadata.warnings + dataset.outlier_warnings + question.warnings,
        }


def explain(url: str, run: dict[str, Any], node: str) -> dict[str, Any]:
    """The node's best pairs among those that the run was asked for, or else its best candidates."""
    model, asked = (
        open_model(url),
        json.loads(Folder(url, run["checksums"]).read(METRICS))["settings"],
    )
    dataset, tokens = explanation.stored_tokens(url, run, Settings.of(**model.recipe.settings))
    source = explanation.source_named(dataset, tokens.links, node)
    listed = (
        explanation.listed_targets(url, dataset, tokens.links, source)
        if asked.get("pairs")
        else None
    )
    scorer, top = Scorer(model.head, tokens, asked["precision"]), asked.get("top")
    return explanation.explain_pairs(
        scorer, dataset, source, top or explanation.DEFAULT_TOP, listed
    )


def explain_later(
    url: str,
    node: str,
    given: GraphArguments,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    model = open_model(url)
    here = Settings.of(**{"engine": "local", **settings.chosen})  # no cluster sees this folder
    with (
        TemporaryDirectory(prefix="satg-explain-") as folder,
        _later_graph(model, given, f"{folder}/work", here, progress) as (job, dataset),
    ):
        source = explanation.source_named(dataset, Links.of(dataset.metadata, job.settings), node)
        scorer = _scorer(job, model, dataset)
        return explanation.explain_pairs(scorer, dataset, source, explanation.DEFAULT_TOP)


def _latest_question(job: Command) -> Settings:
    """A new --pairs takes the place of the --top that a store has kept, and the other way round."""
    chosen, kept = (
        job.settings.chosen,
        store_settings(job.workspace.store) if job.workspace.store else {},
    )
    if "pairs" not in chosen or "top" not in chosen:
        return job.settings
    earlier = {n for n in ("pairs", "top", "score") if n in kept and kept[n] == chosen[n]}
    return Settings.of(**{name: value for name, value in chosen.items() if name not in earlier})


@contextmanager
def _later_graph(
    model: Model, given: GraphArguments, work: str, settings: Settings, progress: Progress
) -> Iterator[tuple[Command, Dataset]]:
    settings = suited(settings.for_scoring(model.recipe.settings))
    source = given.choose(settings, model.recipe.saved)
    with temporary(work), command(work, settings, progress) as job:

        def check(metadata: Metadata) -> None:
            job.workspace.engine.check_sees(f"{model.url}/{RECORD}")
            check_alike(metadata, model.recipe)

        yield job, job.read(source, check)


def _scorer(job: Command, model: Model, dataset: Dataset) -> Scorer:
    graphs = Graphs.of(job.workspace, dataset, job.settings, reducer_for(model, dataset))
    return Scorer(model.head, graphs.whole(job.workspace), job.settings.train.precision)


def _count_new(known: Table, keys: Table, nodes: np.ndarray) -> int:
    return int(np.count_nonzero(~among(keys.take(nodes), np.sort(known.load()))))
