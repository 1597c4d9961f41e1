"""What a report says of time."""

from satg_scale.report.text import Record


def time_line(metrics: Record) -> str:
    """Say whether the run was point-in-time, and if it was not, why."""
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
    if time["label_delay"]:
        line += f", which are known {time['label_delay']} after their time"
    if time["left_out"]:
        line += f". Labels known too late for their period: {time['left_out']:,}"
    if time["undated_tables"]:
        line += f". Edge tables without times, seen whole: {time['undated_tables']}"
    return line + "."
