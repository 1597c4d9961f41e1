"""The Python interface. Keyword `settings` are those of docs/settings.md."""

import os
from typing import Any

from satg_scale.config import Settings
from satg_scale.pipeline import Pipeline
from satg_scale.report.terminal import Terminal
from satg_scale.sources.choose import Given
from satg_scale.store import files
from satg_scale.tokens.reader import StoredTokens

Location = str | os.PathLike[str]


def precompute(
    source: Any = None,
    out: Location | None = None,
    *,
    edges: Any = None,
    nodes: Any = None,
    labels: Any = None,
    features: Any = None,
    **settings: Any,
) -> StoredTokens:
    """Store a graph, its encodings and its tokens in the folder `out`.

    `source` is a name, a path or a graph in memory: PyG `Data`, or an edge array, SciPy matrix or
    torch-sparse tensor with `features` and `labels` arrays. Or leave it out and give the tables
    `edges`, `nodes` and `labels`, each a path, a pandas frame or an Arrow table.
    """
    chosen = Settings.of(**settings)
    graph = Given(source, edges, nodes, labels, features).choose(chosen)
    Pipeline(Terminal()).precompute(graph, _required(out), chosen)
    return open_tokens(_required(out))


def train(store: Location, out: Location | None = None, **settings: Any) -> dict[str, Any]:
    """Train on a precomputed folder and score every node, into `out` or the folder itself.

    Returns what metrics.json holds.
    """
    return Pipeline(Terminal()).train(store, out, Settings.of(**settings))


def predict(
    model: Location,
    source: Any = None,
    out: Location | None = None,
    *,
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    match_ids: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Score a graph with a saved model, into the Parquet or CSV file `out`.

    Returns the counts `nodes` and `new_nodes`, the `shifted_columns` and any `warnings`.
    """
    given, chosen = Given(source, edges, nodes, features=features), Settings.of(**settings)
    return Pipeline(Terminal()).predict(model, given.choose, _required(out), chosen, match_ids)


def open_tokens(store: Location) -> StoredTokens:
    """The tokens of a precomputed folder, to be read by id."""
    return StoredTokens(files.absolute(store))


def _required(out: Location | None) -> Location:
    if out is None:
        raise TypeError("missing the argument 'out'")
    return out
