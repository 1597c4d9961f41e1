"""The report of a task that predicts the labels of nodes: classes, numbers or several labels."""

from satg_scale.report import text
from satg_scale.report.backtest import time_line
from satg_scale.report.base import Report
from satg_scale.report.text import Record

_MOST_LABELS = 47  # The page lists this many when a node can have several.
_ERRORS = ("mae", "rmse")  # Of these metrics, less is better.
_UNVALIDATED = 0.05  # So many scored nodes at distances that validation lacks are worth a word.
_LIKELIEST_CLASSES = 3
_NEIGHBOUR_CLASSES = 10
_BLENDED = {
    "trees_share": "the trees",
    "linear_share": "the features-only baseline",
    "propagation_share": "label propagation",
    "smoothing_share": "the smoothed scores",
}
_EXPLAINED_VALUE = {
    "classify": "that probability",
    "regress": "the prediction",
    "multilabel": "the highest probability",
}


class NodeReport(Report):
    template = "nodes.html"

    def page_values(self, metrics: Record, diagnostics: Record | None) -> Record:
        from satg_scale.report import charts

        values = super().page_values(metrics, diagnostics)
        if "r2" in values["titles"]:
            values["headline"] = "r2"
        classes = metrics[values["split"]].get("classes", []) if values["split"] else []
        present = [each for each in classes if each["nodes"] or each["predicted"]]
        most_listed = _MOST_LABELS
        if diagnostics and "confusion" in diagnostics:
            most_listed = len(diagnostics["confusion"][0])
        return values | {
            "selected_title": text.metric_title(
                metrics["selection"]["metric"], metrics["selection"]
            ),
            "head_is_trees": metrics["settings"].get("head") == "trees",
            "examples": text.example_word(metrics),
            "reweighted_line": _reweighted_line(metrics),
            "shares": {
                member: metrics["training"][key]
                for key, member in _BLENDED.items()
                if key in metrics["training"]
            },
            "time_line": time_line(metrics),
            "largest_classes": sorted(present, key=lambda each: -each["nodes"])[:most_listed],
            "class_count": len(present),
            "many_classes": len(present) > charts.FEW_CLASSES,
            "charts": charts.draw(metrics, diagnostics),
        }

    def result_lines(self, metrics: Record) -> list[str]:
        train_nodes = metrics["training"].get("train_nodes", metrics["train"]["nodes"])
        lines = text.shell_lines([hop["method"] for hop in metrics["hops"]])
        examples = text.example_word(metrics)
        lines.append(text.training_line(metrics["training"], f"{train_nodes:,} {examples}"))
        lines += super().result_lines(metrics)
        reweighted = metrics.get("reweighted")
        if reweighted and (reweighted["flatters"] or reweighted["unvalidated"] >= _UNVALIDATED):
            lines.append(f"  {_reweighted_line(metrics)}")
        lines += _baseline_lines(metrics, train_nodes)
        if "time" in metrics:
            lines.append(time_line(metrics))
        scored_some = metrics["settings"].get("score", "all") != "all"
        if scored_some and metrics["scored"] < metrics["graph"]["nodes"]:
            lines.append(f"Scored {metrics['scored']:,} {examples}; --score all gives the others")
        return lines

    def describe_explanation(self, explanation: Record) -> list[str]:
        """Ids and class names go through `repr`, which escapes them."""
        return [
            *_prediction_lines(explanation),
            "",
            "The strongest reasons, against a typical training node:",
            *text.reason_lines(explanation["reasons"]),
            "",
            *_token_lines(explanation),
            "",
            *_neighbour_lines(explanation),
        ]


def _reweighted_line(metrics: Record) -> str:
    if not (reweighted := metrics.get("reweighted")):
        return ""
    key = metrics["selection"]["metric"]
    verdict = "Validation flatters" if reweighted["flatters"] else "Validation is not typical"
    line = (
        f"{verdict}: its nodes differ from the scored ones in degree or in distance from a label. "
        f"Weighted to match, they get {reweighted[key]:.4f} and not {metrics['valid'][key]:.4f}."
    )
    if (share := reweighted["unvalidated"]) >= _UNVALIDATED:
        line += f" That may still flatter: {share:.0%} lie at distances that validation lacks."
    return line


def _baseline_lines(metrics: Record, train_nodes: int) -> list[str]:
    """Give each baseline's test score, and say so if it beats the model on validation."""
    key, lines = metrics["selection"]["metric"], []
    simple = "features alone get" if metrics["graph"]["features"] else "a constant gets"
    names = {
        "trees": "boosted trees on the same tokens get",
        "propagation": "label propagation gets",
        "baseline": simple,
    }
    for name, gets in names.items():
        baseline = metrics.get(name, {})
        on_test, on_valid = (baseline.get(split, {}).get(key) for split in ("test", "valid"))
        if on_test is not None:
            lines.append(f"  {gets} {on_test:.4f} on test")
            if baseline.get("train_nodes", train_nodes) < train_nodes:
                sample = f"{baseline['train_nodes']:,} training {text.example_word(metrics)}"
                lines[-1] += f", from a sample of {sample}"
        if on_valid is None or key not in metrics["valid"]:
            continue
        ours = metrics["valid"][key]
        if on_valid < ours if key in _ERRORS else on_valid > ours:
            lines.append(
                f"  On validation the model does worse: {gets} {on_valid:.4f}, against {ours:.4f}."
            )
    return lines


def _prediction_lines(explanation: Record) -> list[str]:
    predicted = explanation["prediction"]
    node = f"Node {explanation['id']!r}"
    if "time" in explanation:
        node += f" at {explanation['time']}"

    if explanation["task"] == "regress":
        interval = f"{explanation['lower']:.6g} to {explanation['upper']:.6g}"
        lines = [f"{node} is predicted {predicted:.6g}; with 90% confidence, {interval}"]
    elif explanation["task"] == "multilabel":
        lines = [
            f"{node} is predicted {predicted!r}",
            f"  likeliest: {_likeliest(explanation['classes'])}",
        ]
    else:
        others = [each for each in explanation["classes"] if each["class"] != predicted]
        lines = [
            f"{node} is predicted {predicted!r}, with probability {explanation['probability']:.4f}",
            f"  others: {_likeliest(others)}",
        ]

    if "new" in explanation:
        lines.append(text.novelty_line(explanation))
    elif explanation["label"] is None:
        lines.append("  unlabelled")
    else:
        lines.append(f"  label: {explanation['label']!r} (split: {explanation['split']})")
    threshold = explanation.get("threshold")
    if threshold:
        lines.append(f"  {threshold['class']!r} is called from {threshold['probability']:.4f} up")
    return lines


def _likeliest(classes: list[Record]) -> str:
    ranked = sorted(classes, key=lambda each: -each["probability"])[:_LIKELIEST_CLASSES]
    return ", ".join(f"{each['class']!r} {each['probability']:.4f}" for each in ranked)


def _token_lines(explanation: Record) -> list[str]:
    rows = [
        [each["token"], f"{each['weight']:.3f}", f"{each['change']:+z.4f}"]
        for each in explanation["tokens"]
    ]
    value = _EXPLAINED_VALUE[explanation["task"]]
    return [
        f"Each token's weight, and the change in {value} when it is blanked:",
        *text.table(["token", "weight", "change"], rows),
    ]


def _neighbour_lines(explanation: Record) -> list[str]:
    if explanation["task"] != "classify":
        return [f"Neighbours: {explanation['degree']:,}"]
    classes = explanation["neighbours"]
    labelled = sum(each["nodes"] for each in classes)
    lines = [f"Neighbours with a training label: {labelled:,} of {explanation['degree']:,}"]
    for each in classes[:_NEIGHBOUR_CLASSES]:
        ids = text.some_ids(each["ids"], each["nodes"])
        lines.append(f"  {each['nodes']:,} of class {each['class']!r}: {ids}")
    rest = classes[_NEIGHBOUR_CLASSES:]
    if rest:
        lines.append(f"  {sum(each['nodes'] for each in rest):,} of {len(rest):,} other class(es)")
    return lines
