"""The lines that `satg evaluate` and `satg compare` print."""

from satg_scale.report import text
from satg_scale.report.text import Record

_COUNTS = {
    "labels_without_score": "Labels with no score",
    "scores_without_label": "Scores with no label",
    "seen_in_training": "Labels that are left out, as they came before the test",
}


def describe_evaluation(metrics: Record) -> list[str]:
    keys = list(metrics.get("intervals", ()))
    lines = [
        text.metric_line(text.metric_title(key, metrics), metrics, key, {}, "", "labels")
        for key in keys
    ]
    if len(periods := metrics.get("periods", ())) > 1:
        rows = [
            [
                each["start"],
                f"{each['nodes']:,}",
                *(f"{each[key]:.4f}" if key in each else "" for key in keys),
            ]
            for each in periods
        ]
        lines += ["", *text.table(["from", "labels", *map(text.metric_name, keys)], rows), ""]
    lines += [f"{title}: {metrics[key]:,}" for key, title in _COUNTS.items() if key in metrics]
    return lines + text.warning_lines(metrics)


def describe_comparison(comparison: Record) -> list[str]:
    first, second = comparison["values"]
    settings = [[name, *map(repr, values)] for name, values in comparison["settings"].items()]
    lines = (
        text.table(["setting", "first", "second"], settings) if settings else ["No setting differs"]
    )
    lines += [
        "",
        f"On {comparison['examples']:,} shared test examples, "
        f"{text.metric_name(comparison['metric'])} is {first:.4f} and {second:.4f}",
        f"  second less first {comparison['difference']:+.4f} (95%: {comparison['lower']:+.4f} to "
        f"{comparison['upper']:+.4f})",
    ]
    if any(unshared := comparison["unshared"]):
        lines.append(f"  not shared, and left out: {unshared[0]:,} and {unshared[1]:,}")
    if not (better := comparison["better"]):
        return [
            *lines,
            "The difference is within noise: these examples cannot tell the runs apart.",
        ]
    return [*lines, f"The {better} run is better on these examples. Another seed may differ."]
