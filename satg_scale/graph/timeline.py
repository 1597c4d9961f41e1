"""Labels with times: the snapshots that they are rounded down to, and their split by time."""

import numpy as np

from satg_scale.data import times
from satg_scale.data.base import NONE, SPLITS, TEST, TRAIN, VALID, Metadata
from satg_scale.errors import InputError
from satg_scale.graph.dataset import Dataset


def cut_offs(moments: np.ndarray, most: int) -> np.ndarray:
    """The snapshots' times: those of the cases, or so many that cut them evenly."""
    if len(distinct := np.unique(moments)) <= most:
        return distinct
    return np.unique(np.quantile(moments, np.arange(most) / most, method="lower"))


def snapshot_of(moments: np.ndarray | float, cuts: np.ndarray) -> np.ndarray:
    return np.asarray(np.searchsorted(cuts, moments, "right") - 1)


def snapshot_nodes(
    dataset: Dataset, wanted: np.ndarray, most: int
) -> tuple[np.ndarray | None, dict[int, np.ndarray]]:
    """The snapshots' times, and for each that a wanted case falls in, a mask of their nodes."""
    if dataset.timeline is None:
        return None, {0: wanted}
    moments, nodes = dataset.timeline.times.load(), dataset.timeline.nodes.load()[wanted]
    numbers = snapshot_of(moments[wanted], cuts := cut_offs(moments, most))
    return cuts, {
        number: np.bincount(nodes[numbers == number], minlength=dataset.graph.nodes) > 0
        for number in np.unique(numbers).tolist()
    }


def snapshot_sizes(
    metadata: Metadata, moments: np.ndarray, cuts: np.ndarray
) -> tuple[tuple[float, int], ...]:
    """Each used snapshot's cases, and its share of the edges if those came at an even pace."""
    assert metadata.period is not None
    first, span = metadata.period["first"], metadata.period["now"] - metadata.period["first"]
    shares = np.clip((cuts - first) / span, 0, 1) if span else np.ones(len(cuts))
    sizes = np.bincount(snapshot_of(moments, cuts), minlength=len(cuts))
    return tuple(
        (float(share), int(size)) for share, size in zip(shares, sizes, strict=True) if size
    )


def split_by_time(metadata: Metadata, moments: np.ndarray, given: str | None) -> np.ndarray:
    """For the labelled cases. A label that is not known when the next period begins is left out,
    since the weights, the epoch and the threshold would otherwise rest on it."""
    assert metadata.edge_schema is not None and metadata.period is not None
    clock, delay = str(metadata.edge_schema["clock"]), metadata.edge_schema["delay"] or 0.0
    valid, test = times.boundaries(given, moments, clock)
    codes = np.full(len(moments), NONE, np.int8)
    codes[times.is_known(moments, delay, valid)] = TRAIN
    codes[(moments >= valid) & times.is_known(moments, delay, test)] = VALID
    codes[moments >= test] = TEST
    if valid < metadata.period["fitted"]:
        fitted = times.show_time(metadata.period["fitted"], clock)
        raise InputError(
            f"The edges' encoders were fitted on all before {fitted}, and this split validates "
            "from earlier. Give the same --split to satg precompute or run."
        )
    by_time = bool(given and given.startswith(times.BY_TIME))
    for code in (TRAIN, VALID, TEST):
        if not (codes == code).any() and (by_time or code == TRAIN):
            first, last = (times.show_time(each, clock) for each in (moments.min(), moments.max()))
            late = " that is known before the next period begins" * bool(delay and code != TEST)
            raise InputError(
                f"The {SPLITS[code]} period of the split is empty: it has no label{late}. The "
                f"labels run from {first} to {last}. Choose times between those, with --split "
                "time:T1,T2."
            )
    return codes
