"""Checking a later graph's edge tables against those that a model was trained on."""

from satg_scale.data import times
from satg_scale.data.base import (
    Saved,
)
from satg_scale.data.tables.duck import shown
from satg_scale.data.tables.edges import EdgeView
from satg_scale.data.tables.names import listed
from satg_scale.data.tables.schema import Schema
from satg_scale.errors import InputError


def check_later(saved: Saved, schema: Schema, edges: list[EdgeView], clock: str | None) -> None:
    edge_schema = saved.edge_schema
    if edge_schema is None:
        if schema.typed or not edges[0].is_bare:
            raise InputError(
                "The model was trained on edges without types, weights, times or columns. Give it "
                "one table of edges, and leave out the options that name such columns."
            )
        return
    if (given := {each.table.name for each in edges}) != (known := set(edge_schema["tables"])):
        raise InputError(
            f"The model was trained on the edge tables {listed(sorted(known))}, and these are "
            f"{listed(sorted(given))}. Give it tables of the same names, even if some are empty."
        )
    for each in edges:
        fit = edge_schema["tables"][each.table.name]
        if [each.table.source, each.table.target] != fit["ends"]:
            raise InputError(
                f"{each.view.name}: the model was trained with the source and target types "
                f"{listed(fit['ends'])} for this table. Name them in the same way."
            )
        if (uses := each.uses) != fit["uses"]:
            option = next(name for name in uses if uses[name] != fit["uses"][name])
            how = "with" if fit["uses"][option] else "without"
            raise InputError(
                f"{each.view.name}: the model was trained {how} {shown(option)} for this table. "
                "Read it in the same way."
            )
    if clock and clock != edge_schema["clock"]:
        raise InputError(
            f"The edges' times are {times.CLOCKS[clock]}, and the model was trained on "
            f"{times.CLOCKS[str(edge_schema['clock'])]}. Write them as they were then."
        )
