"""The words and number formats that all summaries and pages share."""

from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]

METRIC_NAMES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "micro_f1": "micro-F1",
    "mae": "mean absolute error",
    "rmse": "RMSE",
    "r2": "R²",
    "coverage": "90% interval's coverage",
    "mrr": "MRR",
    "hits_at_20": "Hits@20",
    "hits_at_100": "Hits@100",
    "modularity": "modularity",
    "nmi": "NMI",
    "ari": "ARI",
}
_METHOD_NAMES = {"exact": "exact", "sketch": "estimated"}


def metric_name(key: str) -> str:
    return METRIC_NAMES.get(key, key)


def metric_title(key: str, record: Record) -> str:
    """Return a metric's name, with the `record`'s positive class if the figure depends on it."""
    if key == "average_precision" and "positive_class" in record:
        return f"{metric_name(key)} of class {record['positive_class']!r}"
    return metric_name(key)


def size(count: float) -> str:
    """Return a number of bytes in a readable unit."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit != "GiB" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"


def printable(text: str) -> str:
    """Escape text that holds control characters, which a terminal would obey."""
    return text if text.isprintable() else repr(text)


def some_ids(ids: Sequence[Any], total: int) -> str:
    """List the ids, with an ellipsis if they are fewer than `total`."""
    listed = [repr(each) for each in ids]
    if total > len(ids):
        listed.append("...")
    return ", ".join(listed)


def mean_and_deviation(over_seeds: Record) -> str:
    return f"{over_seeds['mean']:.4f} ± {over_seeds['std']:.4f}"


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Align the first column on the left, and the others on the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in [header, *rows]
    ]


def warning_lines(record: Record) -> list[str]:
    return [f"warning: {warning}" for warning in record.get("warnings", ())]


def refit_line(metrics: Record) -> str:
    examples = "links" if metrics["task"] == "link" else "labels"
    return (
        f"model/ was then refitted on {metrics['refit']['examples']:,} {examples} of every split. "
        "The figures and predictions are those of evaluated-model/, which saw no held-out one."
    )


def graph_lines(graph: Record) -> list[str]:
    name = f"{graph['name']} (synthetic)" if graph["synthetic"] else graph["name"]
    lines = [
        f"{name}: {graph['nodes']:,} nodes, {graph['edges']:,} edges, "
        f"{graph['features']:,} features"
    ]
    for node_type, count in graph.get("node_types", {}).items():
        lines.append(f"  {count:,} of the type {node_type!r}")
    cleaning = (
        f"Merged {graph['merged']:,} repeated or reversed edge(s), dropped "
        f"{graph['self_loops']:,} self-loop(s)"
    )
    if graph["isolated"] is not None:
        cleaning += f"; {graph['isolated']:,} isolated node(s)"
    return [*lines, cleaning]


def shell_lines(methods: list[str]) -> list[str]:
    """Say how the shell of each hop was computed."""
    hops = [f"hop {hop} {_METHOD_NAMES[method]}" for hop, method in enumerate(methods, 1)]
    return ["Shells: " + ", ".join(hops)] if hops else []


def example_word(metrics: Record) -> str:
    """Say what a run's examples are. A node may have many labels if they have times."""
    return "labels" if "time" in metrics else "nodes"


def training_line(training: Record, examples: str) -> str:
    return (
        f"Trained on {examples} with {training['workers']} {training['device'].upper()} "
        f"worker(s); kept epoch {training['best_epoch']} of {len(training['history'])}"
    )


def metric_line(
    title: str,
    metrics: Record,
    key: str,
    over_seeds: Record,
    comparison: str = "",
    examples: str = "nodes",
) -> str:
    """Give one metric with its interval, any `comparison`, and its spread over any seeds."""
    low, high = metrics["intervals"][key]
    count = f"; {metrics['nodes']:,} {examples}" if "nodes" in metrics else ""
    line = f"  {title} {metrics[key]:.4f} (95%: {low:.4f} to {high:.4f}{count}){comparison}"
    if key in over_seeds:
        line += f"; {len(over_seeds[key]['values'])} seeds: {mean_and_deviation(over_seeds[key])}"
    return line


def reason_lines(reasons: list[Record], strength_format: str = "6.2f") -> list[str]:
    return [
        f"  {each['strength']:{strength_format}}  {printable(each['reason'])}" for each in reasons
    ]


def novelty_line(explanation: Record) -> str:
    return "  new to the model" if explanation["new"] else "  known to the model"
