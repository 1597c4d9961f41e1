"""The Python interface. Keyword `settings` are those of docs/settings.md."""

import os
from tempfile import TemporaryDirectory
from typing import Any

from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import LocalEngine
from satg_scale.pipeline import explain as explaining
from satg_scale.pipeline import plan as planning
from satg_scale.pipeline import precompute as storing
from satg_scale.pipeline import predict as predicting
from satg_scale.pipeline import train as training
from satg_scale.pipeline.export import StoredTokens
from satg_scale.pipeline.kinds import choose_source
from satg_scale.report.terminal import Terminal
from satg_scale.result import Result
from satg_scale.settings import Settings
from satg_scale.store import files
from satg_scale.store.ownership import PREDICTIONS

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

    `source` is a name, a path, a dict of tables as in a TOML file, or a graph in memory: PyG's, or
    an edge array, SciPy matrix or torch-sparse tensor with `features` and `labels` arrays. Or leave
    it out and give the tables `edges`, `nodes` and `labels`, each a path, a pandas frame or an
    Arrow table.
    """
    if out is None:
        raise TypeError("missing the argument 'out'")
    chosen = Settings.of(**settings)
    graph = choose_source(GraphArguments(source, edges, nodes, labels, features), chosen)
    storing.precompute(graph, out, chosen, Terminal())
    return open_tokens(out)


def train(store: Location, out: Location | None = None, **settings: Any) -> dict[str, Any]:
    """Train on a precomputed folder and score every node, into `out` or the folder itself.

    Returns what metrics.json holds.
    """
    return training.train(store, out, Settings.of(**settings), Terminal())


def run(
    source: Any = None,
    out: Location | None = None,
    *,
    edges: Any = None,
    nodes: Any = None,
    labels: Any = None,
    features: Any = None,
    **settings: Any,
) -> Result:
    """Precompute, then train. Without `out`, the results lie in a temporary folder."""
    chosen = Settings.of(**settings)
    graph = choose_source(GraphArguments(source, edges, nodes, labels, features), chosen)
    temporary = None
    if not out:
        temporary = TemporaryDirectory(prefix="satg-run-")
        out = temporary.name
    return Result(training.run(graph, out, chosen, Terminal()), files.absolute(out), temporary)


def plan(
    source: Any = None,
    *,
    edges: Any = None,
    nodes: Any = None,
    labels: Any = None,
    features: Any = None,
    **settings: Any,
) -> dict[str, Any]:
    """Check a graph, and estimate the time, memory and disk of a `run` on it."""
    chosen = Settings.of(**settings)
    graph = choose_source(GraphArguments(source, edges, nodes, labels, features), chosen)
    return planning.plan(graph, chosen, Terminal())


def predict(
    model: Location,
    source: Any = None,
    out: Location | None = None,
    *,
    edges: Any = None,
    nodes: Any = None,
    labels: Any = None,
    features: Any = None,
    match_ids: bool = False,
    **settings: Any,
) -> Any:
    """Score a graph with a saved model, into the Parquet or CSV file `out`.

    `labels` is a table of labels that have been learned since training.
    Returns the counts `nodes` and `new_nodes`, `shifted_columns`, `drift` and any `warnings`.
    Without `out`, returns a `Result` that holds those and the predictions.
    """
    given = GraphArguments(source, edges, nodes, labels, features)
    chosen = Settings.of(**settings)
    if out is not None:
        return predicting.predict(model, given, out, chosen, match_ids, Terminal())
    temporary = TemporaryDirectory(prefix="satg-predict-")
    report = predicting.predict(
        model, given, f"{temporary.name}/{PREDICTIONS}", chosen, match_ids, Terminal()
    )
    return Result(report, temporary.name, temporary)


def explain(
    run: Location,
    node: Any,
    source: Any = None,
    *,
    edges: Any = None,
    nodes: Any = None,
    labels: Any = None,
    features: Any = None,
    match_ids: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """What moved one node's score, as `satg explain --json` prints it.

    Given a graph as for `predict`, the node is one of that graph, and `run` may be a model.
    """
    given = GraphArguments(source, edges, nodes, labels, features)
    chosen = Settings.of(**settings)
    if all(each is None for each in vars(given).values()):
        return explaining.explain(files.absolute(run), str(node), chosen.tables.as_of)
    return explaining.explain_inference(
        files.absolute(run), str(node), given, chosen, match_ids, Terminal()
    )


def evaluate(predictions: Any, labels: Any, **settings: Any) -> dict[str, Any]:
    """The task's metrics, as under `test` in metrics.json, for scores whose labels have since come.

    `predictions` is what `predict` wrote or returned, a run, or a frame of either's predictions.
    """
    from satg_scale.pipeline.review.evaluate import evaluate as evaluated

    return evaluated(predictions, labels, Settings.of(**settings))


def compare(first: Location, second: Location, metric: str | None = None) -> dict[str, Any]:
    """The settings in which two runs differ, and the second's test metric less the first's."""
    from satg_scale.pipeline.review.compare import compare as compared

    return compared(files.absolute(first), files.absolute(second), metric or "auto")


def schema(path: Location, **settings: Any) -> str:
    """Return the text of a TOML file for a folder of tables, or for a SQLite or DuckDB file."""
    from satg_scale.data.readers.tables.schema_command import describe_tables

    chosen = Settings.of(**settings)
    return describe_tables(path, chosen.tables, LocalEngine(chosen.resources).memory)


def open_tokens(store: Location) -> StoredTokens:
    """The tokens of a precomputed folder, to be read by id or as a data set."""
    return StoredTokens(files.absolute(store))
