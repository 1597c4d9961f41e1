"""What it takes for a backtest to be point-in-time: every input is dated, or declared static."""

from collections.abc import Sequence

import numpy as np

from satg_scale.data.base import Backtest, Labels, Schema
from satg_scale.data.database import TIME, Database, DataTable
from satg_scale.data.features import NodeFeatures
from satg_scale.data.summary import Summary
from satg_scale.data.temporal.label_windows import LabelOverlap, label_overlap
from satg_scale.data.temporal.late_dates import late_edge_columns, late_node_columns
from satg_scale.data.temporal.link_periods import splits_links_by_time
from satg_scale.data.temporal.times import show_length
from satg_scale.data.wording import argument, folded, listed, shown
from satg_scale.settings import Settings


def check_backtest(
    database: Database,
    nodes: Sequence[NodeFeatures],
    labels: Labels | None,
    schema: Schema,
    valid_start: float,
    settings: Settings,
    summary: Summary,
) -> Backtest | None:
    """If examples are split by time, ask about each input that could carry their future."""
    edge_schema = schema.edge_schema
    assert edge_schema is not None
    if settings.train.task in ("link", "cluster") or edge_schema["delay"] is None:
        labels = None
    if not (labels or splits_links_by_time(database, settings)):
        return None
    undated = [table for table in database.events or database.edge_tables if not table.timed]
    referring = {table.name for table in undated if table.section == "tables"}
    undated += [
        each.table
        for each in nodes
        if each.width and each.table.row_times is None and each.table.name not in referring
    ]
    for table in undated:
        # Arrays have no options of their own.
        if not (table.options.static or (database.numbered and settings.tables.static)):
            summary.ask(_undated_question(table, database))
    backtest = Backtest(static=[_described(table) for table in undated], faults=[], label_window=0)

    late = late_node_columns(database, nodes, labels) + late_edge_columns(database, schema)
    for table, column, finding in late:
        if folded(column) in map(folded, table.options.keep_column):
            backtest["faults"].append(f"the column {shown(column)} has dates from the future")
            continue
        how = "with --exclude"
        if table.row_times is not None or (table.references and table.section == "tables"):
            how += ", or mark it with --outcome-column if it is known once the delay has passed"
        elif table.references:
            how = "by not naming it in --edge-column"
        summary.ask(
            f"{table.where}: the column {shown(column)} {finding}, so it is not static. Leave it "
            f"out {how}. If its dates were known in advance, as a due date is, pass --keep-column "
            f"{argument(column)}; the run is then not called point-in-time."
        )

    if labels and database.events:
        _check_example_times(database, labels, summary)
    if labels and not edge_schema["delay_stated"]:
        summary.note(
            "No --label-delay is stated, so no earlier label is an input. If a label is known "
            "just after its time, pass --label-delay 0"
        )
        overlap = label_overlap(labels, valid_start)
        _allow_for_overlap(overlap, backtest, str(database.clock), valid_start, summary)
    return backtest


def _check_example_times(database: Database, labels: Labels, summary: Summary) -> None:
    """Ask about labels from before their own row, and about labels that can see no event."""
    assert labels.nodes is not None and labels.times is not None
    table = database.node_table(database.labelled_type)
    rows = labels.nodes - database.rows_of(table.name).start
    if table.row_times is not None and (early := (labels.times < table.row_times[rows]).sum()):
        summary.ask(
            f"{table.where}: {early:,} label(s) are dated before their own row, whose columns "
            "they would see. Remove those labels, or mend the times."
        )
    first = np.full(table.rows + 1, np.inf)  # Blank references go to the last place.
    for events in database.events:
        keys = [key for key, name in events.references.items() if name == table.name]
        if len(events.references) > len(events.reference_names) and events.name == table.name:
            return  # The examples see what they refer to.
        for batch in events.read(TIME, *keys) if keys else ():
            for key in keys:
                times = batch[TIME].to_numpy() if events.timed else -np.inf
                np.minimum.at(first, batch[key].to_numpy(), times)
    if not (database.estimate or (first[rows] < labels.times).any()):
        summary.ask(
            "No labelled node has an edge from before its label's time, so no example would see "
            "any. If the labels are of events, such as payments, let each row refer to its "
            "parties: pass --edge-label-column, or give references, time_column and label_column "
            "under [tables.NAME]. If not, check the times."
        )


def _described(table: DataTable) -> str:
    if table.section == "tables":
        return f"the table {shown(table.name)}"
    if table.references:
        return f"the edges of {shown(table.name)}" if table.name else "the edges"
    return f"the columns of {shown(table.name)}" if table.name else "the node columns"


def _undated_question(table: DataTable, database: Database) -> str:
    declare = "pass --static"
    if database.typed and not database.numbered:
        declare += f", or set static = true under [{table.section}.{table.name}]"
    if table.section == "tables":
        return (
            f"{table.where} has no times, so in this backtest every example would see all of its "
            "rows, later ones too. Name their times with time_column, which may be that of a row "
            f"that they refer to. If the rows were the same at every example's time, {declare}."
        )
    if table.references:
        return (
            f"{table.where} has no times, so in this backtest every example would see all of its "
            "edges, later ones too. Name their times with --time-column. If the same edges were "
            f"there at every example's time, {declare}."
        )
    remove = "leave them out" + ("" if database.numbered else " with --exclude")
    return (
        f"{table.where}: the columns {listed([column.name for column in table.columns])} have no "
        f"times, so in this backtest they could tell an example's future. If they were the same "
        f"at every example's time, {declare}. If not, {remove}."
    )


def _allow_for_overlap(
    overlap: LabelOverlap | None, backtest: Backtest, clock: str, typical: float, summary: Summary
) -> None:
    """Keep training labels whose windows may reach past their period out of the weights."""
    if overlap is None:
        return
    if overlap.window is None:
        backtest["faults"].append(
            "a node keeps its label, and no --label-delay says when that became known"
        )
        return
    apart = show_length(overlap.window, clock, typical)
    alike = f"A node's labels agree when they are under {apart} apart"
    if overlap.leaves_enough:
        backtest["label_window"] = overlap.window
        summary.note(f"{alike}, so training ends that long before validation begins")
    else:
        summary.ask(
            f"{alike}, so the training labels may describe the periods that validate and test. "
            "Say how long after its time a label is known with --label-delay, as in 90d, or 0."
        )
