"""Clusters on the terminal and on the page."""

from typing import Any

from satg_scale.report import summary
from satg_scale.report.page import fill

_FIGURES = {"modularity": "modularity", "nmi": "NMI", "ari": "ARI"}
_ON_TERMINAL, _ON_PAGE, _COLUMNS = 12, 100, 3


def render(metrics: dict[str, Any]) -> str:
    figures = {name: title for name, title in _FIGURES.items() if name in metrics["intervals"]}
    values = {"baseline": None, "repeats": None, **metrics}
    return fill("clusters.html", values, figures=figures, shown=metrics["clusters"][:_ON_PAGE])


def run(metrics: dict[str, Any], url: str) -> list[str]:
    clusters = metrics["clusters"]
    lines = summary.graph_lines(metrics["graph"])
    lines.append(f"Put {metrics['scored']:,} nodes into {len(clusters):,} clusters")
    for name, (low, high) in metrics["intervals"].items():
        line = f"  {_FIGURES[name]:<10} {metrics[name]:.4f} (95%: {low:.4f} to {high:.4f})"
        if "baseline" in metrics:
            line += f"; by features alone {metrics['baseline'][name]:.4f}"
        if spread := metrics.get("repeats", {}).get(name):
            line += f"; {len(spread['values'])} seeds: {spread['mean']:.4f} ± {spread['std']:.4f}"
        lines.append(line)
    for each in clusters[:_ON_TERMINAL]:
        told = [
            f"; {'high' if column['difference'] > 0 else 'low'} {_printable(column['column'])}"
            for column in each["columns"][:_COLUMNS]
        ]
        lines.append(f"  cluster {each['cluster']}: {each['nodes']:,} nodes{''.join(told)}")
    if rest := clusters[_ON_TERMINAL:]:
        lines.append(f"  and {len(rest):,} more")
    lines += [f"warning: {warning}" for warning in metrics["warnings"]]
    return [*lines, f"Results are in {url}: report.html, metrics.json, predictions.parquet, model/"]


def prediction(report: dict[str, Any], url: str) -> list[str]:
    moved = f"{report['moved_nodes']:,} of the model's own nodes are now in another cluster"
    return [*summary.prediction(report, url), moved]


def describe(told: dict[str, Any]) -> list[str]:
    node = f"Node {told['id']!r}" + (f" of the type {told['type']!r}" if "type" in told else "")
    others = ", ".join(f"{each['cluster']} at {each['distance']:.3f}" for each in told["others"])
    lines = [
        f"{node} is in cluster {told['cluster']}, at {told['distance']:.3f} from its centroid",
        f"  next nearest: {others}",
    ]
    if "new" in told:
        lines.append("  new to the model" if told["new"] else "  known to the model")
    lines += ["", "What draws it there, against a typical node:"]
    lines += [
        f"  {each['strength']:6.2f}  {_printable(each['reason'])}" for each in told["reasons"]
    ]
    lines += ["", f"Neighbours: {told['degree']:,}"]
    for each in told["neighbours"]:
        ids = [*map(repr, each["ids"]), *["..."] * (each["nodes"] > len(each["ids"]))]
        lines.append(f"  {each['nodes']:,} in cluster {each['cluster']}: {', '.join(ids)}")
    return lines


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
