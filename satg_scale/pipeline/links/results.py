"""One seed's run: hold out links, train, judge, and write the results."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from satg_scale.data.readers.ogbl import LinkTestSet, read_link_split
from satg_scale.data.times import show_time
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.graph.holdout import Holdout, choose_holdout
from satg_scale.graph.plausibility import warnings
from satg_scale.graph.views import View, cut_views
from satg_scale.pipeline.command import RUN_STAGES, STORE_STAGES
from satg_scale.pipeline.links.answers import Question, write_pairs
from satg_scale.pipeline.links.evaluation import judge
from satg_scale.pipeline.links.fitting import fit, fit_trees
from satg_scale.pipeline.links.graphs import Graphs, inputs_digest
from satg_scale.pipeline.links.saved import open_model, recipe_of, save
from satg_scale.pipeline.links.scoring import Scorer
from satg_scale.pipeline.results import SCRATCH_STAGES, write_figures
from satg_scale.pipeline.run_record import circumstances, finished, over_seeds, stored_metrics
from satg_scale.report import render
from satg_scale.settings import Settings
from satg_scale.store import Checksums, files, read_index
from satg_scale.store.ownership import PREDICTIONS, stage_kind
from satg_scale.tasks.link import Link
from satg_scale.tokens.pairs import BASELINES, PairTokens

_HELD_OUT = ("valid", "test")
_FEW_NEGATIVES = 500


def train_runs(
    workspace: Workspace, graphs: Graphs, whole: PairTokens, question: Question
) -> dict[str, Any]:
    """The first seed's run, in the workspace itself. Further seeds go below `repeats/`."""
    settings, others = graphs.problem.settings, []
    for seed in range(settings.train.seed + 1, settings.train.seed + settings.train.repeats):
        workspace.progress.say(f"Seed {seed}")
        alone = replace(settings, train=replace(settings.train, seed=seed, repeats=1))
        others.append(_run(workspace.below(f"repeats/{seed}"), graphs, whole, question, alone, []))
    if others:
        workspace.progress.say(f"Seed {settings.train.seed}")
    return _run(workspace, graphs, whole, question, settings, others)


def _run(
    workspace: Workspace,
    graphs: Graphs,
    whole: PairTokens,
    question: Question,
    settings: Settings,
    others: list[dict[str, Any]],
) -> dict[str, Any]:
    dataset, links, recipe = graphs.dataset, graphs.links, recipe_of(graphs, settings)
    holdout = choose_holdout(workspace, dataset, links, settings)
    trials: Sequence[LinkTestSet | None] = [None, None]
    if holdout.folder:
        trials = read_link_split(holdout.folder, dataset.graph.nodes)
    given = [files.checksum(pairs.tobytes()) for trial in trials if trial for pairs in trial[:2]]
    edges = dataset.records and dataset.records.digest
    trained = files.fingerprint([dataset.digest, edges, given, asdict(recipe)])
    fingerprint = files.fingerprint([trained, question.digest])

    def finish(results: Checksums) -> dict[str, Any]:
        metrics = stored_metrics(workspace)
        saved = {name: each for name, each in results.items() if name.startswith("model/")}
        workspace.note(
            run={
                "fingerprint": fingerprint,
                "checksums": results,
                **_origins(workspace, dataset, whole),
            },
            model={"fingerprint": trained, "checksums": saved, "fit": metrics["training"]},
        )
        scratch = (f"scratch/{name[:-5]}" for name in files.names_in(f"{workspace.url}/scratch"))
        ours = [name for name in scratch if name.startswith("scratch/link-")]
        workspace.remove_unlisted((*STORE_STAGES, *RUN_STAGES, *SCRATCH_STAGES, *ours))
        return metrics

    if results := finished(workspace, "run", fingerprint):
        return finish(results)  # the store may have moved since
    views = cut_views(workspace, "scratch/link-views", dataset, links, holdout)
    _check_periods(dataset, holdout, views)
    workspace.withdraw_results()
    *folds, valid, test = graphs.held_out(workspace, views)
    if finished(workspace, "model", trained):
        head, training = open_model(workspace.url).head, read_index(workspace.url)["model"]["fit"]
    else:
        head, training = fit(workspace, folds, valid, settings)
    results = save(workspace, head, recipe, graphs)
    trees, grown = fit_trees(workspace, folds, valid, settings)

    scorer, ogb_name = Scorer(head, whole, settings.train.precision), dataset.metadata.ogb_name
    judged = {
        split: judge(
            workspace,
            split,
            replace(scorer, tokens=tokens, trees=trees),
            trial,
            settings.train,
            ogb_name if holdout.folder == dataset.metadata.link_split else None,
        )
        for split, tokens, trial in zip(_HELD_OUT, (valid, test), trials, strict=True)
    }
    url = f"{workspace.url}/{PREDICTIONS}"
    if len(question.rows):
        results[PREDICTIONS] = question.answer(workspace, url, scorer, dataset.ids)
    else:
        results[PREDICTIONS] = write_pairs(
            workspace, url, dataset.ids, head.task, *judged["test"][1:]
        )

    model, boosted, *baselines = (
        {split: each.figures[ranking] for split, each in judged.items()}
        for ranking in range(2 + len(BASELINES))
    )
    metrics = {
        **model,
        "task": Link.name,
        "trees": grown | boosted,
        "baselines": dict(zip(BASELINES, baselines, strict=True)),
        "links": {"name": links.name, "types": links.types, "symmetric": links.symmetric},
        "held_out": holdout.kind,
        "point_in_time": holdout.kind == "time",
        "scored": len(question.rows),
        "warnings": _warnings(dataset, holdout, model) + question.warnings,
        "selection": {"metric": Link.of(settings.train.metric).metric},
        "training": training,
        **circumstances(workspace, dataset, graphs.problem, settings),
    }
    if others:
        metrics["repeats"] = over_seeds([metrics, *others])
    return finish(results | write_figures(workspace, metrics, render(metrics)))


def _check_periods(dataset: Dataset, holdout: Holdout, views: list[View]) -> None:
    edge_schema, period = dataset.metadata.edge_schema, dataset.metadata.period
    if holdout.kind != "time" or not (edge_schema and period):
        return
    for name, some in (
        ("training", views[:-2]),
        ("validation", views[-2:-1]),
        ("test", views[-1:]),
    ):
        if not any(sum(view.targets.entries) for view in some):
            first, last = (
                show_time(t, str(edge_schema["clock"])) for t in (period["first"], period["now"])
            )
            raise InputError(
                f"The {name} period of --split has no link between nodes that were not joined "
                f"before. The edges run from {first} to {last}: choose times between those, and "
                "check that the predicted edges have a time column."
            )


def _warnings(dataset: Dataset, holdout: Holdout, figures: dict[str, Any]) -> list[str]:
    lines = warnings(replace(dataset, classes=[]), None)
    if dataset.metadata.period and holdout.kind == "random":
        lines.append(
            "The edges have times, and were held out at random: a link is predicted from later "
            "ones too, which flatters the results. Use --split time:T1,T2."
        )
    if not figures["valid"]["links"]:
        lines.append("Validation has no link, or no pair without one, so the last epoch is kept.")
    if not figures["test"]["links"]:
        lines.append(
            "Test has no link, or no pair without one, so it has no figures. Unless --top or "
            "--pairs is given, the predictions are then empty."
        )
    if (count := figures["test"].get("negatives", _FEW_NEGATIVES)) < _FEW_NEGATIVES:
        lines.append(f"Test has only {count:,} negatives, so Hits@100 says little.")
    return lines


def _origins(workspace: Workspace, dataset: Dataset, whole: PairTokens) -> dict[str, Any]:
    """Where the run's inputs lie, and what they were."""
    lasting = [name for name in workspace.used if stage_kind(name) in STORE_STAGES + RUN_STAGES]
    return {
        "store": workspace.relative(dataset.graph.keys.folder.url).rpartition("/")[0],
        "stages": [name for name in lasting if workspace.holds(name)],
        "inputs": inputs_digest(dataset, whole),
        "tokens": {
            n: workspace.relative(workspace.used[n].url) for n in lasting if n.startswith("link-")
        },
    }
