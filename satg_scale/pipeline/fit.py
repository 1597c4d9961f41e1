"""Fitting a head, after any search for its settings."""

from dataclasses import replace
from typing import Any

from satg_scale.engine import Workspace
from satg_scale.models import Head, TrainingSet, head_class
from satg_scale.pipeline.defaults import search_candidates, with_training_sizes
from satg_scale.settings import Settings


def fit_head(
    workspace: Workspace, kind: str, data: TrainingSet, settings: Settings
) -> tuple[Head, dict[str, Any]]:
    """Return the head, and the record of its training for metrics.json."""
    searched = {"search": _search(workspace, data, settings)} if settings.train.search else {}
    settings = with_training_sizes(with_search_result(settings, searched), data.train.rows)
    head, training = head_class(kind).fit(workspace, data, settings)
    return head, training | searched


def with_search_result(settings: Settings, training: dict[str, Any]) -> Settings:
    """Apply the changes that won a search, so that the settings give the same model without one."""
    if not (trials := training.get("search")):
        return settings
    return _changed(settings, trials[0]["changes"] | {"search": False})


def _search(workspace: Workspace, data: TrainingSet, settings: Settings) -> list[dict[str, Any]]:
    """Return each candidate's changes and validation results, with the best first."""
    from satg_scale.models.transformer.search import run_trials  # torch takes seconds to import.

    candidates = search_candidates(settings, data.train.rows)
    if len(candidates) < 2 or not data.valid.rows:
        return []
    tried = [with_training_sizes(_changed(settings, c), data.train.rows).train for c in candidates]
    trials = [
        {"changes": changes, **result}
        for changes, result in zip(candidates, run_trials(workspace, data, tried), strict=True)
    ]
    return sorted(trials, key=data.task.rank, reverse=True)


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    train = replace(settings.train, **changes)
    return replace(settings, train=train, chosen=settings.chosen | changes)
