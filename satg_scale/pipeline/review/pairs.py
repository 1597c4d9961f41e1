"""`evaluate` for links: scored pairs against the links that have since been made."""

from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.readers.tables.edges.ends import SavedEnds
from satg_scale.data.readers.tables.edges.pair_list import read_pairs
from satg_scale.errors import InputError
from satg_scale.graph.ids import id_keys
from satg_scale.graph.links import isin_sorted
from satg_scale.kernels.hashing import draws
from satg_scale.pipeline.review.scores import WrittenScores
from satg_scale.settings import Settings
from satg_scale.tasks.link import mean_metrics, ranking_metrics

_FULL_LISTS = 0.9  # Scores are recommendations if this share of their sources have K of them.


def evaluate_pairs(scores: WrittenScores, given: Any, settings: Settings) -> dict[str, Any]:
    """A scored pair that `given` does not list is no link. Each costs about 25 bytes."""
    first, warnings = scores.first, list[str]()
    types: Any = (None, None)
    if "source_type" in first.column_names:
        types = first["source_type"][0].as_py(), first["target_type"][0].as_py()
    directed = settings.tokens.directed or bool(
        scores.model and scores.model.settings.tokens.directed
    )
    is_ordered = directed or types[0] != types[1]
    known = {str(name) for end in ("source", "target") for name in first[end].to_pylist()[:4096]}
    if scores.model and (columns := scores.model.recipe.key_columns) and len(columns["ends"]) == 1:
        saved = SavedEnds(next(iter(columns["ends"].values())), is_ordered)
    else:
        saved = SavedEnds(None, is_ordered)
    batches = read_pairs(given, settings.tables, types, saved, known.__contains__, warnings.append)
    links = np.vstack([_keys(*ends) for ends in batches])
    links = np.unique(links if is_ordered else np.vstack([links, links[:, ::-1]]), axis=0)
    links = links[np.argsort(_codes(links))]
    codes, is_scored = _codes(links), np.zeros(len(links), bool)

    parts = []
    for batch in scores.batches():
        pairs = _keys(batch["source"], batch["target"])
        is_link = isin_sorted(_codes(pairs), codes)
        is_scored[np.searchsorted(codes, _codes(pairs[is_link]))] = True
        parts.append((pairs[:, 0], batch["score"].to_numpy(), is_link))
    sources, values, is_link = map(np.concatenate, zip(*parts, strict=True))
    sources, lengths = np.unique(sources, return_counts=True)
    has_list = isin_sorted(links[:, 0], sources)
    if not has_list.any():
        raise InputError(
            f"No link of the labels has a source that {scores.name} scores, such as "
            f"{first['source'][0].as_py()!r}. Check --source-column and --target-column."
        )
    metrics: dict[str, Any] = {"intervals": {}, "links": 0, "negatives": len(values)}
    if is_link.any() and not is_link.all():
        metrics = ranking_metrics(values[is_link], values[~is_link])
    if np.mean(lengths == lengths.max()) >= _FULL_LISTS:
        owners = np.unique(links[has_list, 0], return_inverse=True)[1]
        recall = np.bincount(owners, is_scored[has_list]) / np.bincount(owners)
        mean = mean_metrics({"recall_at_k": recall})
        metrics["intervals"] |= mean.pop("intervals")
        metrics |= mean | {"k": int(lengths.max()), "sources": len(recall)}
    undirected = codes if is_ordered else _codes(np.sort(links, axis=1))
    return metrics | {
        "labels_without_score": len(np.setdiff1d(undirected, undirected[is_scored])),
        "scores_without_label": int(np.count_nonzero(~is_link)),
        "warnings": warnings,
    }


def _keys(*ends: pa.Array | pa.ChunkedArray) -> np.ndarray:
    arrays = (end.combine_chunks() if isinstance(end, pa.ChunkedArray) else end for end in ends)
    return np.column_stack([id_keys(end) for end in arrays])


def _codes(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, 0] ^ draws(np.ascontiguousarray(pairs[:, 1]), "target")
