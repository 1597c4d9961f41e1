"""What the commands say at their end, as lines of text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from satg_scale.report.terminal import duration, size
from satg_scale.sources.base import SPLITS, TEST, TRAIN, VALID

if TYPE_CHECKING:
    from satg_scale.projection import Projection
    from satg_scale.tokens.dataset import Dataset
    from satg_scale.tokens.survey import Hop

METRIC_NAMES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
}
_POOR_COUNTS, _POOR_SAMPLES = 0.35, 0.1
_LONG_SECONDS = 600
_LISTED = 50


def plan(
    dataset: "Dataset", hops: list["Hop"], counts: np.ndarray, projection: "Projection"
) -> list[str]:
    lines = [*_graph(dataset.description), *dataset.facts.notes]
    if hubs := dataset.edges["hubs"]:
        lines.append("Hubs: " + ", ".join(f"{name!r} (degree {count:,})" for name, count in hubs))
    lines += ["", *_labels(dataset.classes, counts), "", *_hops(hops), "", *costs(projection)]
    return lines + [f"warning: {each}" for each in warnings(dataset, hops, counts, projection)]


def costs(projection: "Projection") -> list[str]:
    cluster = projection.cluster
    rows = [
        [cost.stage, duration(cost.seconds), size(cost.kept), size(cost.read), f"{cost.files:,}"]
        for cost in projection.costs
    ]
    return [
        f"Projected for {cluster.workers} CPU worker(s) and --memory {size(cluster.memory)}:",
        *_table(["stage", "time", "disk", "read", "files"], rows),
        f"In all: {duration(projection.seconds)}, peak memory {size(projection.memory)}, "
        f"peak disk {size(projection.disk)}, {sum(cost.files for cost in projection.costs):,} "
        f"files (token files of {size(2 * projection.chunk_rows * projection.width)})",
    ]


def warnings(
    dataset: "Dataset", hops: list["Hop"], counts: np.ndarray | None, projection: "Projection"
) -> list[str]:
    lines = dataset.facts.warnings.copy()
    if not dataset.edges["edges"]:
        lines.append("The graph has no edges, so each node is scored by its own features.")
    lines += [
        f"Sketches of hop {hop.hop} will be poor: counts {hop.count_error:.0%} off, and no sample "
        f"of {hop.no_sample:.0%} of shells. Raise --sketch-size or lower --hops."
        for hop in hops
        if hop.count_error > _POOR_COUNTS or hop.no_sample > _POOR_SAMPLES
    ]
    lines += slow_shells(projection)
    if counts is not None and counts[TRAIN].any():
        if not counts[VALID].any():
            lines.append("No node validates, so the last epoch is kept and nothing is calibrated.")
        if len(absent := np.flatnonzero(counts[TRAIN] == 0)):
            examples = ", ".join(repr(dataset.classes[code]) for code in absent[:3])
            lines.append(f"{len(absent)} class(es) have no training node: {examples}.")
    return lines


def slow_shells(projection: "Projection") -> list[str]:
    seconds = next(cost.seconds for cost in projection.costs if cost.stage == "shell tokens")
    if projection.exact < 2 or seconds < _LONG_SECONDS:
        return []
    return [f"Exact shells will take about {duration(seconds)}. Train with --shells sketch."]


def store(dataset: "Dataset", hops: list["Hop"], url: str) -> list[str]:
    methods = _methods([hop.method for hop in hops])
    return [*_graph(dataset.description), *methods, f"Tokens are in {url}"]


def run(metrics: dict[str, Any], url: str) -> list[str]:
    lines = [*_graph(metrics["graph"]), *_methods([hop["method"] for hop in metrics["hops"]])]
    training, selection = metrics["training"], metrics["selection"]
    lines.append(
        f"Trained on {metrics['train']['nodes']:,} nodes with {training['workers']} "
        f"{training['device'].upper()} worker(s); kept epoch {training['best_epoch']} of "
        f"{len(training['history'])}"
    )
    for split in ("valid", "test"):
        figures = metrics[split]
        shown = [
            name for name in dict.fromkeys([selection["metric"], "accuracy"]) if name in figures
        ]
        for name in shown:
            low, high = figures["intervals"][name]
            line = f"  {split:<5} {METRIC_NAMES[name]} {figures[name]:.4f}"
            line += f" (95%: {low:.4f} to {high:.4f}; {figures['nodes']:,} nodes)"
            if spread := metrics.get("repeats", {}).get(split, {}).get(name):
                line += (
                    f"; {len(spread['values'])} seeds: {spread['mean']:.4f} ± {spread['std']:.4f}"
                )
            lines.append(line)
    return [*lines, f"Results are in {url}: report.html, metrics.json, predictions.parquet, model/"]


def prediction(report: dict[str, Any], url: str) -> list[str]:
    lines = [f"warning: {warning}" for warning in report["warnings"]]
    if shifts := list(report["shifted_columns"].items()):
        worst = ", ".join(f"{name!r} ({shift:+.1f})" for name, shift in shifts[:5])
        lines.append(f"warning: {len(shifts)} column mean(s) have shifted, in deviations: {worst}")
    return [*lines, f"Scored {report['nodes']:,} nodes, {report['new_nodes']:,} new, into {url}"]


def _graph(graph: dict[str, Any]) -> list[str]:
    return [
        f"{graph['name']}{' (synthetic)' * graph['synthetic']}: {graph['nodes']:,} nodes, "
        f"{graph['edges']:,} edges, {graph['features']:,} features",
        f"Merged {graph['merged']:,} repeated or reversed edge(s), dropped "
        f"{graph['self_loops']:,} self-loop(s); {graph['isolated']:,} isolated node(s)",
    ]


def _methods(methods: list[str]) -> list[str]:
    words = {"exact": "exact", "sketch": "estimated"}
    listed = ", ".join(f"hop {hop} {words[method]}" for hop, method in enumerate(methods, 1))
    return [f"Shells: {listed}"] if methods else []


def _labels(classes: list[Any], counts: np.ndarray) -> list[str]:
    if not classes:
        return ["No labels"]
    used = [TRAIN, VALID, TEST]
    rows = [[repr(name), *counts[used, code]] for code, name in enumerate(classes[:_LISTED])]
    rows.append([f"all {len(classes):,}", *counts[used].sum(axis=1)])
    cells = [[row[0], *(f"{count:,}" for count in row[1:])] for row in rows]
    return _table(["class", *(SPLITS[code] for code in used)], cells)


def _hops(hops: list["Hop"]) -> list[str]:
    rows = [
        [str(h.hop), f"{h.shell:,.1f}", h.method, f"{h.count_error:.0%}", f"{h.no_sample:.1%}"]
        for h in hops
    ]
    return _table(["hop", "mean shell", "method", "count error", "no sample"], rows)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in [header, *rows]
    ]
