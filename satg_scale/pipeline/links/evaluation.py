"""The model and the baselines, each judged on the same held-out links and negatives."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.readers.ogbl import LinkTestSet
from satg_scale.engine import Workspace
from satg_scale.graph.link_samples import draw_test_set, links_from, sample_sources
from satg_scale.graph.links import among, pair_codes
from satg_scale.pipeline.links.scoring import Scorer
from satg_scale.settings import TrainSettings
from satg_scale.tasks.link import mean_figures, ogb_figures, ranking_figures


class Judged(NamedTuple):
    figures: list[dict[str, Any]]  # of each ranking
    pairs: np.ndarray  # the links, and then the negatives
    lifts: np.ndarray


def judge(
    workspace: Workspace,
    split: str,
    scorer: Scorer,
    trial: LinkTestSet | None,
    settings: TrainSettings,
    ogb_name: str | None,
) -> Judged:
    """One split's entries in metrics.json. Without a given `trial`, one is drawn."""
    view, seed = scorer.tokens.view, [settings.seed, *split.encode()]
    trial = (
        trial or workspace.engine.map([partial(draw_test_set, view, scorer.tokens.links, seed)])[0]
    )
    if not (count := len(trial.links)) or not len(trial.negatives):
        return Judged([{"links": 0}] * scorer.rankings, trial.links[:0], np.empty(0))
    pairs = np.vstack([trial.links, trial.negatives])
    scores, figures = scorer.pairs(workspace, f"{split}-pairs", pairs), []
    for column in scores.T:
        true, false = column[:count], column[count:].reshape((count, -1) if trial.grouped else -1)
        official = ogb_figures(ogb_name, true, false) if ogb_name else {}
        figures.append(ranking_figures(true, false) | official)
    if settings.top and len(sources := sample_sources(view.targets.degree.load(), settings.seed)):
        recalls = _recalls(workspace, split, scorer, sources, settings.top)
        for entry, recall in zip(figures, recalls, strict=True):
            more = mean_figures({"recall_at_k": recall})
            entry["intervals"] |= more.pop("intervals")
            entry |= more | {"k": settings.top, "sources": len(sources)}
    return Judged(figures, pairs, scores[:, 0])


def _recalls(
    workspace: Workspace, split: str, scorer: Scorer, sources: np.ndarray, top: int
) -> np.ndarray:
    """By ranking: the share of each source's held-out links that are among its best."""
    ranked = scorer.recommend(workspace, f"{split}-rankings", sources, top, scorer.rankings)
    best, true = ranked.targets.load(), links_from(scorer.tokens.view, sources)
    codes = pair_codes(np.column_stack([sources.repeat(best.shape[1]), best.ravel()]))
    found = among(codes, pair_codes(true)).reshape(len(sources), scorer.rankings, top).sum(axis=2)
    return found.T / np.unique(true[:, 0], return_counts=True)[1]
