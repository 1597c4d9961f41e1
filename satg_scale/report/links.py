"""The report of link prediction."""

from satg_scale.report import text
from satg_scale.report.backtest import time_line
from satg_scale.report.base import Report
from satg_scale.report.text import Record

_BASELINES = {
    "common_neighbours": "common neighbours",
    "adamic_adar": "Adamic-Adar",
    "item_to_item": "item-to-item",
    "recent_popularity": "recent popularity",
    "popularity": "popularity",
}
_METRICS = ("roc_auc", "mrr", "hits_at_20", "hits_at_100")
_HELD_OUT = {"random": "at random", "time": "by time", "given": "as the given split says"}
_MOST_REASONS = 3


class LinkReport(Report):
    template = "links.html"

    def page_values(self, metrics: Record, diagnostics: Record | None) -> Record:
        values = super().page_values(metrics, diagnostics)
        return values | {
            "headline": "recall_at_k" if "recall_at_k" in values["titles"] else "roc_auc",
            "methods": _by_method(metrics, values["split"]) if values["split"] else {},
            "holdout_line": _holdout_line(metrics),
            "time_line": time_line(metrics),
            "predictions_line": _predictions_line(metrics),
        }

    def metric_titles(self, split_metrics: Record) -> dict[str, str]:
        titles = {key: text.metric_name(key) for key in _METRICS}
        if "k" in split_metrics:
            titles["recall_at_k"] = f"recall@{split_metrics['k']}"
        return titles

    def result_lines(self, metrics: Record) -> list[str]:
        training = metrics["training"]
        lines = [
            _holdout_line(metrics),
            text.training_line(training, f"{training['pairs']:,} pairs"),
        ]
        if "backtest" in metrics:
            lines.append(time_line(metrics))
        for split in ("valid", "test"):
            if metrics[split]["links"]:
                lines += self._split_table(metrics, split)
        return [*lines, _predictions_line(metrics)]

    def _split_table(self, metrics: Record, split: str) -> list[str]:
        """Give the model's metrics and how sure they are, above those of the baselines."""
        model = metrics[split]
        titles = self.metric_titles(model)
        model_row, *baseline_rows = (
            [method, *(f"{scores[key]:.4f}" for key in titles)]
            for method, scores in _by_method(metrics, split).items()
        )
        rows = [model_row, ["  95% ±", *(f"{_margin(model, key):.4f}" for key in titles)]]
        over_seeds = metrics.get("repeats", {}).get(split)
        if over_seeds:
            spreads = [text.mean_and_deviation(over_seeds[key]) for key in titles]
            rows.append([f"  {len(metrics['repeats']['seeds'])} seeds", *spreads])
        header = [f"{split}: {model['links']:,} links", *titles.values()]
        lines = text.table(header, rows + baseline_rows)
        if model.get("ogb"):
            lines.append("  {name} {metric}: {value:.4f}".format(**model["ogb"]))
        return lines

    def prediction_verb(self, report: Record) -> str:
        if "top" in report:
            return f"Recommended up to {report['top']:,} targets for each of"
        return f"Scored {report.get('pairs', 0):,} pairs of"

    def describe_explanation(self, explanation: Record) -> list[str]:
        """Ids go through `repr`, which escapes them."""
        lines = [f"Node {explanation['id']!r} has {explanation['degree']:,} neighbour(s)."]
        if not explanation["pairs"]:
            return [*lines, "It is joined to every possible target already."]
        lines.append("Its best pairs, and what moves their log-odds most from a random pair's:")
        for pair in explanation["pairs"]:
            line = (
                f"{pair['rank']}. {pair['target']!r} scores {pair['score']:.4g}. It has "
                f"{pair['degree']:,} neighbour(s)"
            )
            common = pair["common_neighbours"]
            if common:
                line += f", {common:,} in common: {text.some_ids(pair['through'], common)}"
            lines += ["", line, *text.reason_lines(pair["reasons"][:_MOST_REASONS], "+z6.2f")]
        return lines


def _by_method(metrics: Record, split: str) -> dict[str, Record]:
    """Return one split's metrics for the model and then for each baseline, by title."""
    methods = {"model": metrics[split]}
    if "trees" in metrics:
        methods["trees on the same tokens"] = metrics["trees"][split]
    for name, by_split in metrics["baselines"].items():
        methods[_BASELINES[name]] = by_split[split]
    return methods


def _margin(split_metrics: Record, key: str) -> float:
    """Return the distance from a metric to the further end of its interval."""
    return max(abs(end - split_metrics[key]) for end in split_metrics["intervals"][key])


def _holdout_line(metrics: Record) -> str:
    name = metrics["links"]["name"]
    source, target = metrics["links"]["types"]
    links = f"Links of {name!r}" if name else "Links"
    if source:
        links += f" from {source!r} to {target!r}"
    line = f"{links} were held out {_HELD_OUT[metrics['held_out']]}"
    if starts := metrics.get("held_out_from"):
        line += f", from {starts[0]} to validate and from {starts[1]} to test"
    if metrics.get("seen_nodes_only"):
        line += ", among nodes that had another edge"
    return line


def _predictions_line(metrics: Record) -> str:
    count = metrics["scored"]
    top = metrics["settings"].get("top")
    if top:
        return f"The predictions are up to {top:,} new targets for each of {count:,} nodes"
    if count:
        return f"The predictions are the scores of the {count:,} given pairs"
    return "The predictions are the test links and then their negatives; --top K recommends"
