"""The report that any task gets. A task with more to say overrides parts of it."""

from satg_scale.report import text
from satg_scale.report.drift import drift_line
from satg_scale.report.page import fill_template
from satg_scale.report.text import Record

_ALWAYS_PRINTED = ("accuracy", "r2", "coverage")  # The selection metric is printed first.
_MOST_SHIFTS = 5
_OPTIONAL = (
    *("baseline", "by_degree", "by_distance", "periods", "propagation", "repeats", "reweighted"),
    *("suited", "trees", "warnings"),
)


class Report:
    """A page and a summary that serve any task.

    It needs only `valid` and `test` with their `intervals`, and `selection.metric`.
    """

    template = "base.html"

    def render(self, metrics: Record, diagnostics: Record | None) -> str:
        optional = dict.fromkeys(_OPTIONAL)
        values = optional | metrics | self.page_values(metrics, diagnostics)
        values["refit_line"] = text.refit_line(metrics) if "refit" in metrics else ""
        return fill_template(self.template, values)

    def page_values(self, metrics: Record, diagnostics: Record | None) -> Record:
        """Return what the template reads besides the keys of metrics.json."""
        evaluated = [name for name in ("test", "valid") if metrics[name].get("intervals")]
        split = evaluated[0] if evaluated else None
        titles = self.metric_titles(metrics[split]) if split else {}
        selected = metrics["selection"]["metric"]
        return {
            "split": split,
            "evaluated": evaluated,
            "titles": titles,
            "headline": selected if selected in titles else next(iter(titles), None),
        }

    def metric_titles(self, split_metrics: Record) -> dict[str, str]:
        """Return the title of each metric that the tables show, by its key."""
        return {key: text.metric_title(key, split_metrics) for key in split_metrics["intervals"]}

    def describe_run(self, metrics: Record, folder: str) -> list[str]:
        return [
            *text.graph_lines(metrics["graph"]),
            *self.result_lines(metrics),
            *([text.refit_line(metrics)] if "refit" in metrics else []),
            *text.warning_lines(metrics),
            f"Results are in {folder}: report.html, metrics.json, predictions.parquet, model/",
        ]

    def result_lines(self, metrics: Record) -> list[str]:
        keys = dict.fromkeys([metrics["selection"]["metric"], *_ALWAYS_PRINTED])
        lines, examples = [], text.example_word(metrics)
        for split in ("valid", "test"):
            over_seeds = metrics.get("repeats", {}).get(split, {})
            for key in keys:
                if key in metrics[split].get("intervals", ()):
                    title = f"{split:<5} {text.metric_title(key, metrics[split])}"
                    lines.append(
                        text.metric_line(title, metrics[split], key, over_seeds, examples=examples)
                    )
        return lines

    def describe_prediction(self, report: Record, path: str) -> list[str]:
        lines = text.warning_lines(report)
        shifts = [f"{name!r} ({shift:+.1f})" for name, shift in report["shifted_columns"].items()]
        if shifts:
            lines.append(
                f"warning: {len(shifts)} column mean(s) have shifted, in deviations: "
                + ", ".join(shifts[:_MOST_SHIFTS])
            )
        lines += [drift_line(report["drift"])] if "drift" in report else []
        nodes = f"{report['nodes']:,} nodes, {report['new_nodes']:,} new"
        return [*lines, f"{self.prediction_verb(report)} {nodes}, into {path}"]

    def prediction_verb(self, report: Record) -> str:
        """Say what `satg predict` did to the nodes."""
        return "Scored"

    def describe_explanation(self, explanation: Record) -> list[str]:
        """List the single values and the reasons. `repr` escapes the user's text."""
        lines = [f"Node {explanation['id']!r}"]
        for key, value in explanation.items():
            if key != "id" and not isinstance(value, list | dict):
                lines.append(f"  {key}: {value!r}")
        if explanation.get("reasons"):
            lines += ["", "The strongest reasons:", *text.reason_lines(explanation["reasons"])]
        return lines
