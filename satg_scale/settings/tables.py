"""How to read a user's tables. Each field is also a flag, a TOML key and a Python keyword."""

from dataclasses import dataclass
from typing import Literal

from satg_scale.settings.fields import setting


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Column names match whatever their case."""

    id_column: str | None = setting(None, flag="the column of node ids (default: id)")
    label_column: str | None = setting(
        None, flag="the column to predict, blank if unknown (default: label)"
    )
    source_column: str | None = setting(
        None, flag="one end of each edge (default: source, or the evident one)"
    )
    target_column: str | None = setting(
        None, flag="its other end (default: target, or the evident one)"
    )
    split_column: str | None = setting(None, flag="a column that says train, valid or test")
    exclude: tuple[str, ...] = setting((), flag="a column to leave out")
    keep_column: tuple[str, ...] = setting(
        (), flag="use this column though it seems to give the label away"
    )
    accept_shift: tuple[str, ...] = setting(
        (), flag="to predict: use this column though its values have moved far since training"
    )
    new_ids: bool = setting(False, flag="to predict: no node is one that the model was trained on")
    column_type: tuple[str, ...] = setting(
        (), flag="NAME=TYPE, where TYPE is number, boolean, category, date, list, tags or text"
    )
    unknown_ids: Literal["refuse", "drop", "add"] = setting(
        "refuse", flag="what to do with edges and labels whose id is not in the node table"
    )
    missing_value: tuple[str, ...] = setting(
        (), flag="a further text that means a missing feature or label"
    )
    keep_class: tuple[str, ...] = setting(
        (), flag="a label such as null or none that is a class, and does not mean unlabelled"
    )
    bipartite: Literal["auto", "yes", "no"] = setting(
        "auto", flag="whether the two ends of an edge are different types of node"
    )
    edge_header: Literal["auto", "yes", "no"] = setting(
        "auto", flag="whether a text file of edges starts with column names"
    )
    separator: str | None = setting(
        None, flag="between the cells of text files: a character, ::, tab or space"
    )
    quotes: bool = setting(True, flag="in text files, double quotes enclose a cell")
    text_encoding: str | None = setting(
        None, flag="of text files, such as cp1252 or utf-16 (default: utf-8)"
    )
    decimal: Literal["plain", "point", "comma"] = setting(
        "plain", flag="numbers are written 1234.5 (plain), 1,234.5 (point) or 1.234,5 (comma)"
    )
    date_format: str | None = setting(
        None, flag="a strptime pattern for dates not written as 2024-01-31"
    )
    text_model: str | None = setting(
        None, flag="a sentence-transformers model, by name or folder, to embed text columns"
    )
    edge_column: tuple[str, ...] = setting((), flag="a column of the edges to summarise")
    weight_column: str | None = setting(None, flag="each edge's weight, which is not negative")
    edge_type_column: str | None = setting(None, flag="each edge's type; a type is a relation")
    edge_label_column: str | None = setting(None, flag="predict this column of the edges")
    outcome_column: tuple[str, ...] = setting(
        (), flag="a column that is known only when its row's label is"
    )
    time_column: str | None = setting(None, flag="when each edge happened: dates, or numbers")
    static: bool = setting(
        False, flag="undated columns and tables were the same at every example's time"
    )
    as_of: str | None = setting(None, flag="use only the edges from before this time")
    label_time_column: str | None = setting(None, flag="each label's time; a node may have several")
    label_delay: str | None = setting(
        None, flag="how long after its time a label becomes known, such as 90d"
    )
