"""Comparing an inference graph's columns with the training graph's.

Drift is reported. A change that the model cannot have learnt to read, such as one of units, is a
question until --accept-shift names the column.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from satg_scale.data.encoders.encode import is_named, width
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, shown
from satg_scale.graph import Dataset
from satg_scale.kernels.scaling import origin_shift
from satg_scale.pipeline.column_samples import Column, sample_columns
from satg_scale.pipeline.model import Recipe
from satg_scale.pipeline.shift_rules import category_change, is_newly_blank, number_change
from satg_scale.store import Table

_LEAST_DRIFT = 0.5  # A column's mean must move by so many of the training graph's deviations.


def check_columns(
    recipe: Recipe, dataset: Dataset, is_new: Table, accepted: Sequence[str], summary: Summary
) -> dict[str, float]:
    """Ask about changed columns. Return the features that have drifted, largest first."""
    columns = sample_columns(recipe, dataset, is_new)
    for column in columns:
        if not len(column.values) + column.blanks or is_named(
            column.encoder, accepted, column.name
        ):
            continue
        if change := _change(column, dataset.metadata.blank_columns):
            summary.ask(
                f"The {column.kind} column {shown(column.name)} is not as it was in training: "
                f"{change}. If its unit, spelling or header has changed, write it as it was. If "
                f"the change is real, pass --accept-shift {argument(column.name)}, or train again."
            )
    drifts = _node_drifts(recipe, dataset)
    for name, drift in _edge_drifts([each for each in columns if each.kind != "node"]):
        drifts[f"{name} (edges)" if name in recipe.features else name] = drift
    return dict(sorted(drifts.items(), key=lambda each: -abs(each[1])))


def _change(column: Column, blank_columns: dict[str, float]) -> str | None:
    encoder, kind = column.encoder, column.encoder["type"]
    rows = len(column.values) + column.blanks
    blank = blank_columns.get(f"{column.kind} {column.name}", column.blanks / rows)
    if blank and is_newly_blank(encoder, column.trained[-1], blank, rows):
        return "it has no value at all" if blank == 1 else f"{blank:.0%} of its cells are blank"
    if blank == 1:
        return None
    if kind in ("category", "tags"):
        return category_change(encoder, column.trained, column.values)
    if kind not in ("number", "list", "matrix"):  # Dates move on, and the rest have no unit.
        return None
    for place in np.flatnonzero(column.suspect[: width(encoder) - encoder["missing_flag"]]):
        trained = column.trained[place]
        if trained and (change := number_change(encoder, trained, column.values[:, place])):
            return change if kind == "number" else f"in {shown(column.features[place])}, {change}"
    return None


def _node_drifts(recipe: Recipe, dataset: Dataset) -> dict[str, float]:
    before, after = recipe.statistics, dataset.statistics
    deviation = np.where(before["deviation"], before["deviation"], after["deviation"])
    moved = origin_shift(before, after) + after["mean"] - before["mean"]
    drifts = zip(recipe.features, moved / np.where(deviation, deviation, 1), strict=True)
    limit = _least_drift(dataset.graph.nodes)
    return {name: float(drift) for name, drift in drifts if abs(drift) > limit}


def _edge_drifts(columns: list[Column]) -> Iterator[tuple[str, float]]:
    for column in columns:
        for name, trained, values in zip(
            column.features, column.trained, column.values.T, strict=True
        ):
            if trained and len(values):
                drift = float((values.mean() - trained.mean) / trained.deviation)
                if abs(drift) > _least_drift(len(values)):
                    yield name, drift


def _least_drift(rows: int) -> float:
    """Return a drift that chance would not give."""
    return max(_LEAST_DRIFT, 5 / np.sqrt(rows))
