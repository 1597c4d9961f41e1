"""Columns of times that no option names. Ignoring one can let an example see its own future."""

import re
from collections.abc import Iterable, Sequence

from satg_scale.data.duck import literal
from satg_scale.data.readers.tables.edges.columns import EdgeColumns
from satg_scale.data.readers.tables.excluded import excluded_columns
from satg_scale.data.readers.tables.nodes.label_columns import LabelColumns
from satg_scale.data.readers.tables.specs import EDGE_TYPE
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.source import wants_latest_links
from satg_scale.data.summary import Summary
from satg_scale.data.temporal.times import unit_of
from satg_scale.data.wording import argument, folded, listed, shown
from satg_scale.settings import Settings

_DATED = literal(r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})($|[T ])")
_MOMENTS = "time|timestamp|date|datetime|ts|at|when"
# Any numbers under these names are times. Under `travel_time` they need not be.
_TIME_NAME = re.compile(rf"{_MOMENTS}|t|day|week|month|year|step|time_?step|period")
_TIME_SUFFIX = re.compile(r".*(time|timestamp|date|_ts|_at|_on)")
# In a node table, other dates are features, such as that of a birth or a publication.
_LABEL_TIME_NAME = re.compile(rf"(label\w*?[_ ]?)?({_MOMENTS})")
_ID_NAME = re.compile(r".*(id|key|number|_no)")
_FIRST_AND_LAST = {"first": "last", "min": "max", "earliest": "latest"}
_SAMPLE_ROWS, _MOST_COLUMNS = 100, 30


def unnamed_edge_times(edges: Iterable[EdgeColumns]) -> list[str]:
    """Return a question for each undated edge table that has an unused column of times."""
    questions = []
    for each in edges:
        used = {*each.references, each.id_column, each.kind, *each.columns, *each.outcomes}
        used |= excluded_columns(each.view, each.spec.options)
        is_static = each.spec.section == "tables" and each.spec.options.static
        if not (each.time or is_static) and (names := dated_columns(each.view, used)):
            option = f"--time-column {argument(names[0])}"
            if each.spec.types[0] and each.spec.name not in ("", EDGE_TYPE):
                option = f'time_column = "{names[0]}" under {each.spec.title}'
            questions.append(
                f"{each.view.name} has times in {listed(names)}, and without them an example "
                "would see edges from its own future. Name the time of each edge with "
                f"{option}, or ignore such a column with --exclude {argument(names[0])}."
            )
    return questions


def ask_about_times(
    of_edges: Sequence[str],
    edges: Sequence[EdgeColumns],
    labels: LabelColumns | None,
    settings: Settings,
    summary: Summary,
    on_rows: bool,
) -> None:
    """Ask about the labels' unnamed times, and ask the questions `of_edges` if examples have times.

    Labels without any say nothing of a future. For links, `settle` asks the questions `of_edges`.
    """
    edges_have_times = bool(of_edges) or any(each.time for each in edges)
    if wants_latest_links(settings):
        for question in _questions_of_totals(edges):
            summary.ask(question)
    if not (labels and labels.columns):
        return
    trains_on_labels = settings.train.task not in ("link", "cluster")
    questions = []
    if labels.time or (on_rows and of_edges):
        questions = [*of_edges, *_questions_of_totals(edges)]
    elif of_labels := _unnamed_label_time(labels, edges_have_times):
        questions = [of_labels, *of_edges]
    elif edges_have_times and trains_on_labels:
        summary.note(
            "The edges have times and the labels have none, so each label sees every edge. For a "
            "forecast, date the labels and pass --label-time-column"
        )
    # A store that was made for another task may later be trained on its labels.
    ask = summary.ask if trains_on_labels else summary.ask_before_training
    for question in questions:
        ask(question)


def _questions_of_totals(edges: Iterable[EdgeColumns]) -> list[str]:
    """Ask about rows that sum up a pair's events from first_seen to last_seen, or the like."""
    questions = []
    for each in edges:
        if not (each.time and each.columns):
            continue
        view = each.view
        first = view.names[each.time.column]
        for starts, ends in _FIRST_AND_LAST.items():
            last = view.find(folded(first).replace(starts, ends))
            if last in each.unused:
                name = view.names[last]
                questions.append(
                    f"{view.name}: each edge runs from {shown(first)} to {shown(name)}, so "
                    f"{listed([view.names[i] for i in each.columns])} may sum up events after its "
                    f"time. Give a row for each event, or pass --time-column {argument(name)}. If "
                    f"the values were known from the start, pass --exclude {argument(name)}."
                )
    return questions


def _unnamed_label_time(labels: LabelColumns, edges_have_times: bool) -> str | None:
    ids, options = labels.label_sources[0], labels.options
    view = ids.view
    used: set[int | None] = {ids.column, *labels.columns, *excluded_columns(view, options)}
    holds_features = labels.nodes is not None and labels.nodes.view.name == view.name
    if holds_features:
        used |= {view.find(name) for name in options.keep_column}
        used |= {i for i, name in enumerate(view.names) if not _is_label_time_name(name)}
    if (holds_features and not edges_have_times) or not (names := dated_columns(view, used)):
        return None
    name = argument(names[0])
    as_feature = f" If it is a feature, pass --keep-column {name}." if holds_features else ""
    return (
        f"{view.name} has times in {listed(names)}, and without them a label would be predicted "
        f"from its own future. Name the time of each label with --label-time-column {name}, or "
        f"ignore such a column with --exclude {name}.{as_feature}"
    )


def _is_label_time_name(name: str) -> bool:
    return bool(_LABEL_TIME_NAME.fullmatch(folded(name)))


def dated_columns(view: SqlTable, used: set[int | None]) -> list[str]:
    unused = [i for i, name in enumerate(view.names) if name and i not in used]
    return [view.names[i] for i in unused[:_MOST_COLUMNS] if _looks_dated(view, i)]


def _looks_dated(view: SqlTable, column: int) -> bool:
    """Judge a column by its type, its name and its first cells."""
    if re.match("TIMESTAMP|DATE", view.types[column]):
        return True
    number = "try_cast(cell AS DOUBLE)"
    [(cells, dates, with_digits, numbers, least, most)] = view.db.run(
        f"SELECT count(cell), count_if(regexp_matches(cell, {_DATED})), "
        f"count_if(regexp_matches(cell, '[0-9]')), count({number}), min({number}), max({number}) "
        f"FROM (SELECT {view.text(column)} AS cell FROM {view.sql} LIMIT {_SAMPLE_ROWS})"
    )
    name = folded(view.names[column])
    if not cells or with_digits < cells:
        return False
    if dates == cells or _TIME_NAME.fullmatch(name):
        return True
    if numbers < cells or 19000101 <= least <= most <= 21001231:
        return bool(_TIME_SUFFIX.fullmatch(name))
    unit = unit_of(least, "number")
    return unit is not None and unit == unit_of(most, "number") and not _ID_NAME.fullmatch(name)
