"""`explain`: what moved one node's score, as plain JSON."""

from tempfile import TemporaryDirectory
from typing import Any

from satg_scale.datasets.choose import GraphArguments
from satg_scale.engine import Progress
from satg_scale.pipeline.kinds import kind_of
from satg_scale.pipeline.model import open_model
from satg_scale.pipeline.predict import inference_graph
from satg_scale.pipeline.stored_run import StoredRun
from satg_scale.settings import Settings


def explain(url: str, node: str, as_of: str | None = None) -> dict[str, Any]:
    """Explain a node of a finished run, from the few stored chunks that hold it.

    Where labels have times, the node's last row is explained, or its last up to `as_of`.
    """
    run = StoredRun.open(url)
    return kind_of(run.model.recipe.task).explain_run(run, node, as_of)


def explain_inference(
    url: str,
    node: str,
    graph: GraphArguments,
    settings: Settings,
    match_ids: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Explain a node of an inference graph, as `predict` would score it."""
    model = open_model(url)
    local = Settings.of(**{"engine": "local", **settings.chosen})  # No cluster sees the folder.
    with (
        TemporaryDirectory(prefix="satg-explain-") as folder,
        inference_graph(model, graph, f"{folder}/work", local, match_ids, progress, node) as opened,
    ):
        return kind_of(model.recipe.task).explain_inference(opened.inference, node)
