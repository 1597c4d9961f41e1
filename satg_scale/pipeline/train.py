"""`train` and `run`: from tokens to a model, predictions, metrics and a report."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from typing import Any

from satg_scale import report
from satg_scale.data.base import Source
from satg_scale.engine import Progress, Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.graph.split import fractions_of
from satg_scale.models.boosting import lightgbm_import_error
from satg_scale.models.transformer.parallel import JOB_MODULE
from satg_scale.pipeline import results
from satg_scale.pipeline.command import Command, command
from satg_scale.pipeline.drift import reference_of, save_reference
from satg_scale.pipeline.estimate import tree_sample_size
from satg_scale.pipeline.examples import ExampleKind, Experiment
from satg_scale.pipeline.fit import with_search_result
from satg_scale.pipeline.model import Model, Recipe, open_model, remove_model, save_model
from satg_scale.pipeline.precompute import store_tokens
from satg_scale.pipeline.predictions import write_predictions
from satg_scale.pipeline.prepared import Prepared
from satg_scale.settings import Settings
from satg_scale.store import Checksums, files, read_index
from satg_scale.store.output import output_url, store_settings
from satg_scale.store.ownership import EVALUATED_MODEL, MODEL, PREDICTIONS
from satg_scale.tasks import Clustering

_REFIT_SCRATCH = "scratch/refit"
_SPLIT_FILE_OPTIONS = ("id_column", "split_column", "text_encoding", "quotes")


def run(source: Source, out: Any, settings: Settings, progress: Progress) -> dict[str, Any]:
    fractions_of(settings.train.split)  # This refuses a bad split before anything is read.
    with command(output_url(out), settings, progress) as job:
        return _train_seeds(job, job.read(source))


def train(store: Any, out: Any, settings: Settings, progress: Progress) -> dict[str, Any]:
    store = files.absolute(store)
    earlier = store_settings(store)
    settings = settings.over(earlier)
    _check_tables_unchanged(settings, Settings.of(**earlier))
    with command(output_url(out or store), settings, progress, store) as job:
        return _train_seeds(job, job.read_store())


def _train_seeds(job: Command, dataset: Dataset) -> dict[str, Any]:
    """The first seed's run lies in the folder itself, and further ones below `repeats/`."""
    workspace = job.workspace
    _check_trees(job)
    steps: list[Callable[[], Any]] = [partial(store_tokens, job, dataset, trains=True)]
    if workspace.engine.name == "ray":  # The driver would only wait for the tokens.
        steps.append(partial(_import_for_training, job))
    else:
        _warn_without_trees(job)
    prepared = workspace.engine.together(*steps)[0]
    first, others = prepared.settings.train.seed, []
    for seed in range(first + 1, first + prepared.settings.train.repeats):
        workspace.progress.say(f"Seed {seed}")
        below = workspace.subfolder(f"repeats/{seed}")
        others.append(_train_seed(job.kind, below, prepared.for_seed(seed), []))
    if others:
        workspace.progress.say(f"Seed {first}")
    return _train_seed(job.kind, workspace, prepared, others)


def _train_seed(
    kind: ExampleKind, workspace: Workspace, prepared: Prepared, others: list[dict[str, Any]]
) -> dict[str, Any]:
    """Make one seed's results, reusing the run or its model if the folder has them already."""
    settings, experiment = prepared.settings, kind.experiment(workspace, prepared)
    recipe = Recipe.of(prepared, experiment.task, experiment.fitted_until)
    fitted_on = [
        prepared.dataset.digest,
        prepared.dataset.records_digest,
        experiment.training_digest,
        tree_sample_size(prepared.problem),
    ]
    model_fingerprint = files.fingerprint([fitted_on, asdict(recipe)])
    asked = [experiment.sequences.digest, experiment.request_digest, settings.train.reasons]
    fingerprints = {
        "model": model_fingerprint,
        "run": files.fingerprint([model_fingerprint, asked]),
    }
    url = f"{workspace.url}/{EVALUATED_MODEL if settings.train.refit else MODEL}"
    if written := results.reusable_files(workspace, "run", fingerprints):
        # The run is recorded again, since its store may have moved.
        experiment.adopt(url)
        return results.record_run(workspace, prepared, experiment, fingerprints, written)

    kind.check_split(workspace, prepared.dataset, settings)
    workspace.remove_results()
    if results.reusable_files(workspace, "model", fingerprints):
        head = open_model(url).head
        training = read_index(workspace.url)["model"]["fit"]
        head = replace(head, task=experiment.task.restored(head.task.fitted))
    else:
        head, training = experiment.fit()
    model = Model(url, head, recipe)
    written = save_model(workspace, model, experiment.tables_to_save(head))
    experiment.adopt(url)

    predictions, measure = experiment.evaluate(model)
    write = partial(write_predictions, workspace, f"{workspace.url}/{PREDICTIONS}", predictions)
    describe = partial(reference_of, workspace, model, prepared, predictions)
    (metrics, diagnostics), checksums, reference = workspace.engine.together(
        measure, write, describe
    )
    written |= checksums
    if settings.train.refit:
        checksums, examples = _refit(workspace, experiment, model, training)
        written |= checksums
        metrics["refit"] = {"examples": examples}
    else:
        remove_model(f"{workspace.url}/{EVALUATED_MODEL}")
    written |= save_reference(workspace.url, reference)
    metrics |= {
        "task": experiment.task.name,
        "training": training | metrics.get("training", {}),
        "suited": settings.automatic(),
        **results.provenance(workspace, prepared, with_search_result(settings, training)),
    }
    if others:
        metrics["repeats"] = results.over_seeds([metrics, *others])
    written |= results.write_report(workspace, metrics, report.render(metrics, diagnostics))
    return results.record_run(workspace, prepared, experiment, fingerprints, written)


def _refit(
    workspace: Workspace, experiment: Experiment, model: Model, training: dict[str, Any]
) -> tuple[Checksums, int]:
    """Save a model that has learnt from every split. Return its files and its examples' count."""
    workspace.progress.say("Refitting on every label")
    below = workspace.subfolder(_REFIT_SCRATCH)
    head, tables, examples, fitted_until = experiment.refit(below, model.head, training)
    recipe = replace(model.recipe, fitted_until=fitted_until)
    written = save_model(workspace, Model(f"{workspace.url}/{MODEL}", head, recipe), tables)
    files.remove(below.url)
    return written, examples


def _import_for_training(job: Command) -> None:
    _warn_without_trees(job)
    for module in (JOB_MODULE, "satg_scale.report.charts", "tensorboardX"):
        import_module(module)


def _check_trees(job: Command) -> None:
    """Trees are grown last, so find out before any long stage whether they can be."""
    train = Settings.of(**job.settings.chosen).train  # An automatic default can do without them.
    needed = job.kind.reads_labels and (train.head == "trees" or train.blend_trees)
    if needed and (error := lightgbm_import_error()):
        raise InputError(error)


def _warn_without_trees(job: Command) -> None:
    train = job.settings.train
    if train.baselines and train.task != Clustering.name and (error := lightgbm_import_error()):
        job.workspace.progress.say(
            f"warning: the report will have no trees to compare with. {error}"
        )


def _check_tables_unchanged(settings: Settings, stored: Settings) -> None:
    """The tables are not read again. Only a split file is."""
    still_read = () if fractions_of(settings.train.custom_split) else _SPLIT_FILE_OPTIONS
    for name, value in vars(settings.tables).items():
        if name not in still_read and value != getattr(stored.tables, name):
            raise InputError(
                f"The setting {name} says how to read the tables, and that is done already. "
                "Give it to satg precompute or satg run."
            )
