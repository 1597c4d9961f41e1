"""The lines that `satg plan` and `satg precompute` print."""

from satg_scale.report import text
from satg_scale.report.text import Record, duration, size

_MOST_CLASSES = 50
_SPLITS = ("train", "valid", "test")


def describe_plan(plan: Record) -> list[str]:
    lines = text.graph_lines(plan["graph"]) + plan["notes"]
    if plan["relations"] not in ([], [""]):
        lines.append("Relations: " + ", ".join(map(repr, plan["relations"])))
    if plan["snapshots"]:
        lines.append(f"The labels' times fall in {plan['snapshots']} snapshots")
    if plan["histories"]:
        lines.append("Histories: " + ", ".join(map(repr, plan["histories"])))
    hubs = [f"{name!r} (degree {degree:,})" for name, degree in plan["graph"]["hubs"]]
    if hubs:
        lines.append("Hubs: " + ", ".join(hubs))
    lines += ["", *_class_table(plan["classes"])]
    for table in filter(None, [_period_table(plan["periods"]), _hop_table(plan["hops"])]):
        lines += ["", *table]
    lines += ["", *describe_costs(plan["projection"])]
    return lines + text.warning_lines(plan)


def describe_costs(estimate: Record) -> list[str]:
    rows = [
        [
            stage["stage"],
            duration(stage["seconds"]),
            size(stage["kept"]),
            size(stage["read"]),
            f"{stage['files']:,}",
        ]
        for stage in estimate["stages"]
    ]
    return [
        f"Projected for {estimate['workers']} CPU worker(s) and --memory "
        f"{size(estimate['budget'])}, on the engine {estimate['engine']}:",
        *text.table(["stage", "time", "disk", "read", "files"], rows),
        f"In all: {duration(estimate['seconds'])}, peak memory {size(estimate['memory'])}, "
        f"peak disk {size(estimate['disk'])}, {estimate['files']:,} files "
        f"(token files of {size(estimate['file_bytes'])})",
    ]


def describe_store(description: Record, folder: str) -> list[str]:
    lines = text.graph_lines(description["graph"]) + text.shell_lines(description["methods"])
    return [*lines, f"Tokens are in {folder}"]


def _class_table(classes: list[Record]) -> list[str]:
    if not classes:
        return ["No labels"]
    rows = [
        [repr(each["class"]), *(f"{each[split]:,}" for split in _SPLITS)]
        for each in classes[:_MOST_CLASSES]
    ]
    totals = [f"{sum(each[split] for each in classes):,}" for split in _SPLITS]
    rows.append([f"all {len(classes):,}", *totals])
    return text.table(["class", *_SPLITS], rows)


def _period_table(periods: list[Record]) -> list[str]:
    if not periods:
        return []
    rows = [
        [
            "left out" if each["split"] == "none" else each["split"],
            each["start"],
            each["end"],
            f"{each['examples']:,}",
            *(f"{figure:,.4g}" for figure in each["labels"].values()),
        ]
        for each in periods
    ]
    figures = [repr(name)[1:-1] for name in periods[0]["labels"]]
    return text.table(["split", "from", "to", "examples", *figures], rows)


def _hop_table(hops: list[Record]) -> list[str]:
    if not hops:
        return []
    rows = [
        [
            str(hop["hop"]),
            f"{hop['shell']:,.1f}",
            hop["method"],
            f"{hop['count_error']:.0%}",
            f"{hop['no_sample']:.1%}",
        ]
        for hop in hops
    ]
    return text.table(["hop", "mean shell", "method", "count error", "no sample"], rows)
