"""What the commands say at their end, as lines of text."""

from typing import Any

from satg_scale.report.terminal import duration, size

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
}
_ALSO_SHOWN = ("accuracy", "r2", "coverage")
_LISTED = 50
_SPLITS = ("train", "valid", "test")


def plan(plan: dict[str, Any]) -> list[str]:
    lines = [*graph_lines(plan["graph"]), *plan["notes"]]
    if plan["relations"] not in ([], [""]):
        lines.append("Relations: " + ", ".join(map(repr, plan["relations"])))
    if plan["snapshots"]:
        lines.append(f"The labels' times fall in {plan['snapshots']} snapshots")
    if hubs := plan["graph"]["hubs"]:
        lines.append("Hubs: " + ", ".join(f"{name!r} (degree {count:,})" for name, count in hubs))
    lines += [
        "",
        *_labels(plan["classes"]),
        "",
        *_hops(plan["hops"]),
        "",
        *costs(plan["projection"]),
    ]
    return lines + [f"warning: {each}" for each in plan["warnings"]]


def costs(projection: dict[str, Any]) -> list[str]:
    rows = [
        [
            each["stage"],
            duration(each["seconds"]),
            size(each["kept"]),
            size(each["read"]),
            f"{each['files']:,}",
        ]
        for each in projection["stages"]
    ]
    return [
        f"Projected for {projection['workers']} CPU worker(s) and --memory "
        f"{size(projection['budget'])}, on the engine {projection['engine']}:",
        *table(["stage", "time", "disk", "read", "files"], rows),
        f"In all: {duration(projection['seconds'])}, peak memory {size(projection['memory'])}, "
        f"peak disk {size(projection['disk'])}, {projection['files']:,} files "
        f"(token files of {size(projection['file_bytes'])})",
    ]


def store(record: dict[str, Any], url: str) -> list[str]:
    return [*graph_lines(record["graph"]), *_methods(record["methods"]), f"Tokens are in {url}"]


def run(metrics: dict[str, Any], url: str) -> list[str]:
    lines = [*graph_lines(metrics["graph"]), *_methods([hop["method"] for hop in metrics["hops"]])]
    training, selection = metrics["training"], metrics["selection"]
    trained = training.get("train_nodes", metrics["train"]["nodes"])
    lines.append(
        f"Trained on {trained:,} nodes with {training['workers']} "
        f"{training['device'].upper()} worker(s); kept epoch {training['best_epoch']} of "
        f"{len(training['history'])}"
    )
    for split in ("valid", "test"):
        figures = metrics[split]
        shown = [
            name for name in dict.fromkeys([selection["metric"], *_ALSO_SHOWN]) if name in figures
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
    if (metric := selection["metric"]) in (trees := metrics.get("trees", {}).get("test", {})):
        rows = metrics["trees"]["train_nodes"]
        sample = f", from a sample of {rows:,} training nodes" * (rows < trained)
        lines.append(f"  boosted trees on the same tokens get {trees[metric]:.4f} on test{sample}")
    lines += [timing(metrics)] if "time" in metrics else []
    if (
        metrics["settings"].get("score", "all") != "all"
        and metrics["scored"] < metrics["graph"]["nodes"]
    ):
        lines.append(f"Scored {metrics['scored']:,} nodes; --score all gives the others")
    lines += [f"warning: {warning}" for warning in metrics.get("warnings", ())]
    return [*lines, f"Results are in {url}: report.html, metrics.json, predictions.parquet, model/"]


def timing(metrics: dict[str, Any]) -> str:
    time = metrics.get("time", {})
    if not metrics.get("point_in_time"):
        if "snapshots" in time and metrics["settings"]["global_token"]:
            return "Not point-in-time: the global token counts nodes that come later."
        if "snapshots" in time:
            return "Not point-in-time: the labels have times, and the edges have none."
        edges = f"every edge from before {time['edges_before']}" if time else "every edge"
        return f"Not point-in-time: the labels have no times, and each sees {edges}."
    line = f"Point-in-time, in {time['snapshots']} snapshots: "
    line += "an example sees only earlier edges and labels"
    line += f", which are known {time['label_delay']} after their time" * bool(time["label_delay"])
    line += f". Labels known too late for their period: {time['left_out']:,}" * bool(
        time["left_out"]
    )
    return (
        line
        + f". Edge tables without times, seen whole: {time['undated_tables']}"
        * bool(time["undated_tables"])
        + "."
    )


def prediction(report: dict[str, Any], url: str) -> list[str]:
    lines = [f"warning: {warning}" for warning in report["warnings"]]
    if shifts := list(report["shifted_columns"].items()):
        worst = ", ".join(f"{name!r} ({shift:+.1f})" for name, shift in shifts[:5])
        lines.append(f"warning: {len(shifts)} column mean(s) have shifted, in deviations: {worst}")
    return [*lines, f"Scored {report['nodes']:,} nodes, {report['new_nodes']:,} new, into {url}"]


def graph_lines(graph: dict[str, Any]) -> list[str]:
    return [
        f"{graph['name']}{' (synthetic)' * graph['synthetic']}: {graph['nodes']:,} nodes, "
        f"{graph['edges']:,} edges, {graph['features']:,} features",
        *(
            f"  {count:,} of the type {name!r}"
            for name, count in graph.get("node_types", {}).items()
        ),
        f"Merged {graph['merged']:,} repeated or reversed edge(s), dropped "
        f"{graph['self_loops']:,} self-loop(s)"
        + ("" if graph["isolated"] is None else f"; {graph['isolated']:,} isolated node(s)"),
    ]


def _methods(methods: list[str]) -> list[str]:
    words = {"exact": "exact", "sketch": "estimated"}
    listed = ", ".join(f"hop {hop} {words[method]}" for hop, method in enumerate(methods, 1))
    return [f"Shells: {listed}"] if methods else []


def _labels(classes: list[dict[str, Any]]) -> list[str]:
    rows = [[repr(each["class"]), *(f"{each[s]:,}" for s in _SPLITS)] for each in classes[:_LISTED]]
    rows.append([f"all {len(classes):,}", *(f"{sum(c[s] for c in classes):,}" for s in _SPLITS)])
    return table(["class", *_SPLITS], rows) if classes else ["No labels"]


def _hops(hops: list[dict[str, Any]]) -> list[str]:
    row = "{hop}|{shell:,.1f}|{method}|{count_error:.0%}|{no_sample:.1%}"
    rows = [row.format(**hop).split("|") for hop in hops]
    return (
        [] if not rows else table(["hop", "mean shell", "method", "count error", "no sample"], rows)
    )


def table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in [header, *rows]
    ]
