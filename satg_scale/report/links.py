"""What is said of links: the lines of each command, and the page."""

from typing import Any

from satg_scale.report import summary
from satg_scale.report.page import fill

_RANKINGS = {
    "common_neighbours": "common neighbours",
    "adamic_adar": "Adamic-Adar",
    "popularity": "popularity",
}
_HELD_OUT = {"random": "at random", "time": "by time", "given": "as the given split says"}
_REASONS = 3


def run(metrics: dict[str, Any], url: str) -> list[str]:
    training, lines = metrics["training"], [*summary.graph_lines(metrics["graph"]), _what(metrics)]
    lines.append(
        f"Trained on {training['pairs']:,} pairs with {training['workers']} "
        f"{training['device'].upper()} worker(s); kept epoch {training['best_epoch']} of "
        f"{len(training['history'])}"
    )
    for split in ("valid", "test"):
        if not (figures := metrics[split])["links"]:
            continue
        names = _names(figures)
        rows = [
            [title, *(f"{each[name]:.4f}" for name in names)]
            for title, each in _compared(metrics, split).items()
        ]
        rows.insert(1, ["  95% ±", *(f"{_half(figures, name):.4f}" for name in names)])
        if spread := metrics.get("repeats", {}).get(split):
            seeds = [f"{spread[name]['mean']:.4f} ± {spread[name]['std']:.4f}" for name in names]
            rows.insert(2, [f"  {len(metrics['repeats']['seeds'])} seeds", *seeds])
        lines += summary.table([f"{split}: {figures['links']:,} links", *names.values()], rows)
        if official := figures.get("ogb"):
            lines.append(f"  {official['name']} {official['metric']}: {official['value']:.4f}")
    lines += [_predictions(metrics), *(f"warning: {each}" for each in metrics["warnings"])]
    return [*lines, f"Results are in {url}: report.html, metrics.json, predictions.parquet, model/"]


def prediction(report: dict[str, Any], url: str) -> list[str]:
    what = f"Scored {report.get('pairs', 0):,} pairs of"
    what = f"Recommended up to {report['top']:,} targets for each of" if "top" in report else what
    nodes = f"{report['nodes']:,} nodes, {report['new_nodes']:,} new"
    return [*summary.prediction(report, url)[:-1], f"{what} {nodes}, into {url}"]


def describe(explanation: dict[str, Any]) -> list[str]:
    """Ids go through `repr`, which escapes them."""
    lines = [f"Node {explanation['id']!r} has {explanation['degree']:,} neighbour(s)."]
    if not explanation["pairs"]:
        return [*lines, "It is joined to every possible target already."]
    lines.append("Its best pairs, and what moves their log-odds most from a random pair's:")
    for pair in explanation["pairs"]:
        common, through = pair["common_neighbours"], list(map(repr, pair["through"]))
        shared = f", {common:,} in common: " + ", ".join(
            through + ["..."] * (common > len(through))
        )
        lines += [
            "",
            f"{pair['rank']}. {pair['target']!r} scores {pair['score']:.4g}. It has "
            f"{pair['degree']:,} neighbour(s){shared if common else ''}",
            *(
                f"  {each['strength']:+z6.2f}  {each['reason']}"
                for each in pair["reasons"][:_REASONS]
            ),
        ]
    return lines


def render(metrics: dict[str, Any]) -> str:
    split = next((name for name in ("test", "valid") if metrics[name]["links"]), None)
    figures = metrics[split] if split else {}
    return fill(
        "links.html",
        {"repeats": None, **metrics},
        split=split,
        figures=figures,
        listed=_names(figures),
        headline="recall_at_k" if "recall_at_k" in figures else "roc_auc",
        compared=_compared(metrics, split) if split else {},
        what=_what(metrics),
        predictions=_predictions(metrics),
    )


def _names(figures: dict[str, Any]) -> dict[str, str]:
    names = {"roc_auc": "ROC-AUC", "mrr": "MRR", "hits_at_20": "Hits@20", "hits_at_100": "Hits@100"}
    return names | ({"recall_at_k": f"recall@{figures['k']}"} if "k" in figures else {})


def _compared(metrics: dict[str, Any], split: str) -> dict[str, Any]:
    baselines = {title: metrics["baselines"][name][split] for name, title in _RANKINGS.items()}
    trees = {"trees on the same tokens": metrics["trees"][split]} if "trees" in metrics else {}
    return {"model": metrics[split], **trees, **baselines}


def _half(figures: dict[str, Any], name: str) -> float:
    return max(abs(end - figures[name]) for end in figures["intervals"][name])


def _what(metrics: dict[str, Any]) -> str:
    links, (source, target) = metrics["links"], metrics["links"]["types"]
    named = f" of {links['name']!r}" if links["name"] else ""
    ends = f" from {source!r} to {target!r}" if source else ""
    return f"Links{named}{ends} were held out {_HELD_OUT[metrics['held_out']]}"


def _predictions(metrics: dict[str, Any]) -> str:
    count, top = metrics["scored"], metrics["settings"].get("top")
    if top:
        return f"The predictions are up to {top:,} new targets for each of {count:,} nodes"
    if count:
        return f"The predictions are the scores of the {count:,} given pairs"
    return "The predictions are the test links and then their negatives; --top K recommends"
