"""What a report says of time."""

from satg_scale.report.text import Record


def time_line(metrics: Record) -> str:
    """Say whether the run was point-in-time, and if it was not, why."""
    time, backtest = metrics.get("time", {}), metrics.get("backtest")
    if not backtest and "held_out" in metrics:
        return "Not point-in-time: the links are not split by time."
    if not backtest:
        edges = f"every edge from before {time['edges_before']}" if time else "every edge"
        return f"Not point-in-time: the labels have no times, and each sees {edges}."
    if backtest["faults"]:
        sentences = [f"Not point-in-time: {'; '.join(backtest['faults'])}."]
    elif "snapshots" in time:
        sentences = [f"Point-in-time, {_when(time)}: {_seen(time)}."]
    else:
        sentences = ["Point-in-time: a link is predicted from the edges before its period."]
    if time.get("left_out"):
        sentences.append(f"Labels known too late for their period: {time['left_out']:,}.")
    if backtest["static"]:
        sentences.append(f"Declared static: {', '.join(backtest['static'])}.")
    return " ".join(sentences)


def _when(time: Record) -> str:
    if not time["snapshots"]:
        return "at each example's own time"
    histories = " and at each example's own time" if time.get("exact") else ""
    return f"in {time['snapshots']} snapshots{histories}"


def _seen(time: Record) -> str:
    if time["label_delay"] is None:
        return "an example sees only earlier edges, and no label, since no delay is stated"
    return f"an example sees only earlier edges, and labels {time['label_delay']} after their time"
