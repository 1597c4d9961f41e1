"""What it takes for a backtest to be point-in-time: every input is dated, or declared static."""

from collections.abc import Sequence

from satg_scale.data.base import Backtest, Labels
from satg_scale.data.database import Database, DataTable
from satg_scale.data.edges.records import EdgeSchema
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
    edge_schema: EdgeSchema,
    valid_start: float,
    settings: Settings,
    summary: Summary,
) -> Backtest | None:
    """If examples are split by time, ask about each input that could carry their future."""
    if settings.train.task in ("link", "cluster") or edge_schema["delay"] is None:
        labels = None
    if not (labels or splits_links_by_time(database, settings)):
        return None
    undated = [table for table in database.edge_tables if not table.timed]
    undated += [each.table for each in nodes if each.width]
    for table in undated:
        # Arrays have no options of their own.
        if not (table.options.static or (database.numbered and settings.tables.static)):
            summary.ask(_undated_question(table, database))
    backtest = Backtest(static=[_described(table) for table in undated], faults=[], label_window=0)

    late = late_node_columns(database, nodes, labels) + late_edge_columns(database, edge_schema)
    for table, column, finding in late:
        if folded(column) in map(folded, table.options.keep_column):
            backtest["faults"].append(f"the column {shown(column)} has dates from the future")
            continue
        how = "by not naming it in --edge-column" if table.references else "with --exclude"
        summary.ask(
            f"{table.where}: the column {shown(column)} {finding}, so it is not static. Leave it "
            f"out {how}. If its dates were known in advance, as a due date is, pass --keep-column "
            f"{argument(column)}; the run is then not called point-in-time."
        )

    if labels and not edge_schema["delay_stated"]:
        summary.note(
            "No --label-delay is stated, so no earlier label is an input. If a label is known "
            "just after its time, pass --label-delay 0"
        )
        overlap = label_overlap(labels, valid_start)
        _allow_for_overlap(overlap, backtest, str(database.clock), valid_start, summary)
    return backtest


def _described(table: DataTable) -> str:
    if table.references:
        return f"the edges of {shown(table.name)}" if table.name else "the edges"
    return f"the columns of {shown(table.name)}" if table.name else "the node columns"


def _undated_question(table: DataTable, database: Database) -> str:
    declare = "pass --static"
    if database.typed and not database.numbered:
        section = f"[{'edges' if table.references else 'nodes'}.{table.name}]"
        declare += f", or set static = true under {section}"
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
