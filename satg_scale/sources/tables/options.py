"""How to read a user's tables. Each field is also a flag, a TOML key and a Python keyword."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Column names match whatever their case."""

    id_column: str | None = field(
        default=None, metadata={"help": "the column of node ids (default: id)"}
    )
    label_column: str | None = field(
        default=None, metadata={"help": "the column of classes, blank if unknown (default: label)"}
    )
    source_column: str | None = field(
        default=None,
        metadata={"help": "one end of each edge (default: source, src, from or the first column)"},
    )
    target_column: str | None = field(
        default=None,
        metadata={"help": "its other end (default: target, dst, to or the second column)"},
    )
    split_column: str | None = field(
        default=None, metadata={"help": "a column that says train, valid or test"}
    )
    exclude: tuple[str, ...] = field(
        default=(), metadata={"help": "a node column to leave out of the features"}
    )
    column_type: tuple[str, ...] = field(
        default=(),
        metadata={"help": "NAME=TYPE, where TYPE is number, boolean, category, date or list"},
    )
    unknown_ids: Literal["refuse", "drop", "add"] = field(
        default="refuse",
        metadata={"help": "what to do with edges and labels whose id is not in the node table"},
    )
    missing_value: tuple[str, ...] = field(
        default=(), metadata={"help": "a further text that means a missing feature or label"}
    )
    edge_header: Literal["auto", "yes", "no"] = field(
        default="auto", metadata={"help": "whether a text file of edges starts with column names"}
    )
    text_encoding: str | None = field(
        default=None, metadata={"help": "of text files, such as cp1252 or utf-16 (default: utf-8)"}
    )
    decimal: Literal["plain", "point", "comma"] = field(
        default="plain",
        metadata={"help": "numbers are written 1234.5 (plain), 1,234.5 (point) or 1.234,5 (comma)"},
    )
    date_format: str | None = field(
        default=None, metadata={"help": "a strptime pattern for dates not written as 2024-01-31"}
    )
