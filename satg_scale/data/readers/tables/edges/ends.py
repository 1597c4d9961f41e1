"""Finding the two ends of an edge table: by the options, as a model saved them, or by name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from satg_scale.data.base import KeyColumns
from satg_scale.data.duck import literal
from satg_scale.data.readers.tables.edges import end_names
from satg_scale.data.readers.tables.edges.end_choice import (
    Ends,
    choose_ends,
    ends_options,
    holds_dates,
)
from satg_scale.data.readers.tables.edges.end_names import PLAIN_ENDS, TRIPLE_ENDS
from satg_scale.data.readers.tables.edges.matrices import refuse_matrix
from satg_scale.data.readers.tables.names import HeaderHints, position
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.summary import Summary
from satg_scale.data.wording import shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_FLAGS = "--source-column and --target-column"


@dataclass(frozen=True)
class SavedEnds:
    """What a model knows of the ends of one edge table."""

    names: Sequence[str] | None  # Without them, the ends have plain names or are the first two.
    ordered: bool  # The edges are directed or join two types, so swapping their ends matters.

    @classmethod
    def of(cls, key_columns: KeyColumns | None, table: str, ordered: bool) -> "SavedEnds":
        if key_columns is None:
            return cls(None, ordered)
        # A model that was trained on arrays has read their first row as the sources.
        return cls(key_columns["ends"].get(table, PLAIN_ENDS[0]), ordered)


def expected_edges(
    options: TableOptions, nodes: IdColumn | None = None, saved: SavedEnds | None = None
) -> HeaderHints:
    """Return the names by which the header of a text file of edges is recognised."""

    def is_node(text: str) -> bool:
        assert nodes
        return nodes.view.db.count(f"({nodes.query}) WHERE id = {literal(text)}") > 0

    if _are_positions(options):
        return HeaderHints(_stated_names(options), _FLAGS, options.edge_header, True, headless=True)
    if _stated_names(options) and options.edge_header != "no":
        return HeaderHints(_stated_names(options), _FLAGS)
    names: list[Sequence[str]] = [*PLAIN_ENDS, *TRIPLE_ENDS]
    if saved and saved.names and not end_names.are_placeholders(saved.names):
        names.append(saved.names)
    return HeaderHints(names, _FLAGS, options.edge_header, True, is_node if nodes else None)


def find_ends(
    view: SqlTable,
    options: TableOptions,
    types: Sequence[str | None],
    saved: SavedEnds | None,
    summary: Summary,
) -> Ends:
    """Return the columns of the source and the target, whose node types are `types`."""
    if stated := _stated_ends(view, options):
        ends = stated
        if saved and not named_ends(view, _stated_names(options)):  # They are given by position.
            _check_against_training(view, ends, saved, summary)
    elif saved and saved.names is None:
        ends = named_ends(view, PLAIN_ENDS) or _first_two(view)
    elif saved:
        ends = _ends_as_trained(view, options, types, saved, summary)
    else:
        ends = _evident_ends(view, options, types, summary)
    if ends[0] == ends[1]:
        raise InputError(f"{_FLAGS} name the same column. An edge needs two.")
    return ends


def named_ends(view: SqlTable, pairs: Iterable[Sequence[str]]) -> Ends | None:
    """Return the columns of the first of these pairs of names that the table has."""
    for source_name, target_name in pairs:
        source, target = view.find(source_name), view.find(target_name)
        if source is not None and target is not None:
            return source, target
    return None


def typed_ends(view: SqlTable, types: Sequence[str | None]) -> Ends | None:
    """Return the one column that is named for each of two types, as user_id and item_id are."""
    sources, targets = (
        [i for i, name in enumerate(view.names) if end_names.is_of_kind(name, kind)]
        for kind in types
    )
    if len(sources) == len(targets) == 1 and sources != targets:
        return sources[0], targets[0]
    return None


def _are_positions(options: TableOptions) -> bool:
    return any(position(n) is not None for n in (options.source_column, options.target_column))


def _stated_names(options: TableOptions) -> list[tuple[str, str]]:
    """Return the pairs of names that the options allow. One end may be left to its default."""
    source, target = options.source_column, options.target_column
    if not (source or target):
        return []
    defaults = [("column 1", "column 2")] if _are_positions(options) else PLAIN_ENDS + TRIPLE_ENDS
    return [(source or first, target or second) for first, second in defaults]


def _stated_ends(view: SqlTable, options: TableOptions) -> Ends | None:
    names = _stated_names(options)
    if ends := named_ends(view, names):
        return ends
    if _are_positions(options):
        columns = [i for i, name in enumerate(view.names) if name]
        source, target = map(position, names[0])
        if source is not None and target is not None and max(source, target) < len(columns):
            return columns[source], columns[target]
    elif not names or options.edge_header == "no":
        return None
    raise HeaderHints(names, _FLAGS).missed(view.name, view.names)


def _evident_ends(
    view: SqlTable, options: TableOptions, types: Sequence[str | None], summary: Summary
) -> Ends:
    ends = named_ends(view, PLAIN_ENDS + TRIPLE_ENDS) or typed_ends(view, types)
    # In a wider table, `from` and `to` may bound the period of an edge.
    if ends and not (len(view.names) > 3 and holds_dates(view, ends[0])):
        return ends
    first, second = choose_ends(view, _free_columns(view, options), summary)
    if end_names.are_reversed(view.names[first], view.names[second], types):
        return second, first
    return first, second


def _free_columns(view: SqlTable, options: TableOptions) -> list[int]:
    """Return the columns that no option names, unless that leaves too few for the ends."""
    columns = [i for i, name in enumerate(view.names) if name]
    if len(columns) < 2:
        raise HeaderHints(PLAIN_ENDS, _FLAGS).missed(view.name, view.names)
    others = options.weight_column, options.time_column, options.edge_type_column
    named = *options.edge_column, *options.outcome_column, options.edge_label_column
    taken = {view.find(name) for name in (*named, *options.exclude, *others) if name}
    free = [column for column in columns if column not in taken]
    if len(free) > 2:
        refuse_matrix(view, free)
    return free if len(free) >= 2 else columns[:2]


def _first_two(view: SqlTable) -> Ends:
    first, second, *_ = _free_columns(view, TableOptions())
    return first, second


def _ends_as_trained(
    view: SqlTable,
    options: TableOptions,
    types: Sequence[str | None],
    saved: SavedEnds,
    summary: Summary,
) -> Ends:
    assert saved.names is not None
    if not end_names.are_placeholders(saved.names) and (ends := named_ends(view, [saved.names])):
        return ends
    ends = _evident_ends(view, options, types, summary)
    names = [view.names[column] for column in ends]
    is_clear = _have_same_order(saved.names, names) or ends == typed_ends(view, types)
    if saved.ordered and not is_clear:
        _ask_for_ends(view, ends, ends[::-1], saved, summary)
    else:
        _check_against_training(view, ends, saved, summary)
    return ends


def _have_same_order(trained: Sequence[str], given: Sequence[str]) -> bool:
    """Return whether both pairs of names are sure to have the source first."""
    if end_names.are_placeholders(trained):
        return end_names.are_placeholders(given) or end_names.are_plain(given)
    return end_names.are_plain(trained) and end_names.are_plain(given)


def _check_against_training(view: SqlTable, ends: Ends, saved: SavedEnds, summary: Summary) -> None:
    """Ask if the table has the columns that training took, and they are not these ends."""
    trained = named_ends(view, [saved.names]) if saved.names else None
    if trained is None or trained == ends or (trained == ends[::-1] and not saved.ordered):
        return
    _ask_for_ends(view, trained, ends, saved, summary)


def _ask_for_ends(
    view: SqlTable, one: Sequence[int], other: Sequence[int], saved: SavedEnds, summary: Summary
) -> None:
    source, target = map(shown, saved.names or ())
    summary.ask(
        f"{view.name}: the model was trained on edges from {source} to {target}. Say which columns "
        f"those are here: pass {ends_options(view, one)}, or {ends_options(view, other)}."
    )
