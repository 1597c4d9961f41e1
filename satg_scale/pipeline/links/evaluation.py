"""Evaluating the model and the baselines on the same held-out links and negatives."""

from typing import Any, NamedTuple

import numpy as np

from satg_scale.data.readers.ogbl import LinkTestSet
from satg_scale.engine import Workspace
from satg_scale.graph import View
from satg_scale.graph.link_samples import links_from, sample_sources
from satg_scale.graph.links import isin_sorted, pair_codes
from satg_scale.graph.other_edges import is_linked
from satg_scale.pipeline.links.scoring import PairScorer
from satg_scale.settings import TrainSettings
from satg_scale.tasks.link import mean_metrics, ogb_metrics, ranking_metrics


class SplitResult(NamedTuple):
    metrics: list[dict[str, Any]]  # Each of the scorer's rankings has an entry.
    pairs: np.ndarray  # The links come first, and then the negatives.
    lifts: np.ndarray


def evaluate_split(
    workspace: Workspace,
    split: str,
    scorer: PairScorer,
    test_set: LinkTestSet,
    settings: TrainSettings,
    ogb_name: str | None,
) -> SplitResult:
    """Evaluate every ranking on one split's test set."""
    view = scorer.sequences.view
    count = len(test_set.links)
    if not (count and len(test_set.negatives)):
        return SplitResult([{"links": 0}] * scorer.rankings, test_set.links[:0], np.empty(0))
    pairs = np.vstack([test_set.links, test_set.negatives])
    scores, metrics = scorer.score_pairs(workspace, f"{split}-pairs", pairs), []
    for ranking in scores.T:
        true = ranking[:count]
        false = ranking[count:].reshape((count, -1) if test_set.grouped else -1)
        official = ogb_metrics(ogb_name, true, false) if ogb_name else {}
        metrics.append(ranking_metrics(true, false) | official)
    if settings.top and len(sources := sample_sources(view, settings.seed)):
        recalls = _recalls(workspace, split, scorer, sources, settings.top)
        for entry, recall in zip(metrics, recalls, strict=True):
            mean = mean_metrics({"recall_at_k": recall})
            entry["intervals"] |= mean.pop("intervals")
            entry |= mean | {"k": settings.top, "sources": len(sources)}
    return SplitResult(metrics, pairs, scores[:, 0])


def lift_of_repeats(valid: LinkTestSet, view: View) -> float:
    """Return the log of how much likelier a link is than a negative to repeat a visible link.

    Only a given split lists such pairs. Training has none, so validation says what they are worth.
    """
    of_links = is_linked(valid.links, view).mean()
    if not of_links:
        return 0.0
    of_negatives = is_linked(valid.negatives, view).mean()
    one_link = 1 / len(valid.links)
    return float(np.log((of_links + one_link) / (of_negatives + one_link)))


def _recalls(
    workspace: Workspace, split: str, scorer: PairScorer, sources: np.ndarray, top: int
) -> np.ndarray:
    """For each ranking, return the share of each source's held-out links among its best."""
    ranked = scorer.recommend(workspace, f"{split}-rankings", sources, top, scorer.rankings)
    best, true = ranked.targets.load(), links_from(scorer.sequences.view, sources)
    codes = pair_codes(np.column_stack([sources.repeat(best.shape[1]), best.ravel()]))
    found = (
        isin_sorted(codes, pair_codes(true)).reshape(len(sources), scorer.rankings, top).sum(axis=2)
    )
    return found.T / np.unique(true[:, 0], return_counts=True)[1]
