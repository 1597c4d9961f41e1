"""Labels with times: the snapshots that they are rounded down to, and their split by time."""

from typing import Any

import numpy as np

from satg_scale.data.base import NONE, SPLITS, TEST, TRAIN, VALID, Metadata
from satg_scale.data.temporal import times
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset
from satg_scale.settings import Settings


def snapshot_cutoffs(label_times: np.ndarray, most: int) -> np.ndarray:
    """Return the snapshots' times: the labels' distinct times, or `most` quantiles of them."""
    distinct = np.unique(label_times)
    if len(distinct) <= most:
        return distinct
    return np.unique(np.quantile(label_times, np.arange(most) / max(most, 1), method="lower"))


def snapshot_of(label_times: np.ndarray | float, snapshot_times: np.ndarray) -> np.ndarray:
    """Return the number of the last snapshot that is no later than each time."""
    return np.asarray(np.searchsorted(snapshot_times, label_times, "right") - 1)


def snapshot_nodes(
    dataset: Dataset, wanted: np.ndarray, most: int
) -> tuple[np.ndarray | None, dict[int, np.ndarray]]:
    """Return the snapshots' times, and by snapshot, a mask of the nodes of its wanted examples."""
    if dataset.timeline is None:
        return None, {0: wanted}
    if not most:
        nodes = dataset.timeline.nodes.load()[wanted]
        return None, {0: np.bincount(nodes, minlength=dataset.graph.nodes) > 0}
    label_times = dataset.timeline.times.load()
    snapshot_times = snapshot_cutoffs(label_times, most)
    snapshots = snapshot_of(label_times[wanted], snapshot_times)
    nodes = dataset.timeline.nodes.load()[wanted]
    return snapshot_times, {
        snapshot: np.bincount(nodes[snapshots == snapshot], minlength=dataset.graph.nodes) > 0
        for snapshot in np.unique(snapshots).tolist()
    }


def snapshot_sizes(
    metadata: Metadata, label_times: np.ndarray, snapshot_times: np.ndarray
) -> tuple[tuple[float, int], ...]:
    """Return each used snapshot's share of the edges, if they came evenly, and its examples."""
    assert metadata.period is not None
    if not len(snapshot_times):
        return ()
    first = metadata.period["first"]
    span = metadata.period["now"] - first
    count = len(snapshot_times)
    shares = np.clip((snapshot_times - first) / span, 0, 1) if span else np.ones(count)
    sizes = np.bincount(snapshot_of(label_times, snapshot_times), minlength=count)
    return tuple(
        (float(share), int(size)) for share, size in zip(shares, sizes, strict=True) if size
    )


def split_by_time(metadata: Metadata, label_times: np.ndarray, given: str | None) -> np.ndarray:
    """Return the split of each labelled example. `given` is the value of --split.

    A label that is not yet known when the next period begins is left out, since the weights, the
    epoch and the threshold would otherwise rest on it.
    """
    assert metadata.edge_schema is not None and metadata.period is not None
    clock = str(metadata.edge_schema["clock"])
    delay = metadata.edge_schema["delay"] or 0.0
    valid_start, test_start = times.boundaries(given, label_times, clock)
    if valid_start < metadata.period["fitted"]:
        fitted = times.show_time(metadata.period["fitted"], clock)
        raise InputError(
            f"The edges' encoders were fitted on all before {fitted}, and this split validates "
            "from earlier. Give the same --split to satg precompute or run."
        )

    codes = np.full(len(label_times), NONE, np.int8)
    window = metadata.backtest["label_window"] if metadata.backtest else 0.0
    codes[times.is_known(label_times, max(delay, window), valid_start)] = TRAIN
    codes[(label_times >= valid_start) & times.is_known(label_times, delay, test_start)] = VALID
    codes[label_times >= test_start] = TEST

    if given is None and not (codes == TEST).any():
        time = times.show_time(label_times.max(), clock)
        raise InputError(
            f"Every label has the time {time}, so no later one can test the model. To test on "
            f"other nodes at that time, replace --label-time-column by --as-of '{time}', and "
            "--exclude the labels' times. To train with no test, pass --split 1,0,0."
        )
    required = (TRAIN, VALID, TEST) if given and given.startswith(times.BY_TIME) else (TRAIN,)
    for code in required:
        if not (codes == code).any():
            first = times.show_time(label_times.min(), clock)
            last = times.show_time(label_times.max(), clock)
            late = " that is known before the next period begins" if delay and code != TEST else ""
            raise InputError(
                f"The {SPLITS[code]} period of the split is empty: it has no label{late}. The "
                f"labels run from {first} to {last}. Choose times between those, with --split "
                "time:T1,T2."
            )
    return codes


def point_in_time(metadata: Metadata, settings: Settings, by_time: bool) -> dict[str, Any]:
    """Return the entries of metrics.json that say whether no example saw its future, and why."""
    if not (by_time and metadata.backtest):
        return {"point_in_time": False}
    faults = list(metadata.backtest["faults"])
    if metadata.timed and settings.train.global_token:
        faults.append("the global token counts nodes that come later")
    grounds = {"static": metadata.backtest["static"], "faults": faults}
    return {"point_in_time": not faults, "backtest": grounds}
