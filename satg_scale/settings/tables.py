"""How to read a user's tables. Each field is also a flag, a TOML key and a Python keyword."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from satg_scale.settings.fields import setting

_RECORDED_IF_SET = ("keep_class", "separator")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Column names match whatever their case."""

    id_column: str | None = setting(None, flag="the column of node ids (default: id)")
    label_column: str | None = setting(
        None, flag="the column of classes, blank if unknown (default: label)"
    )
    source_column: str | None = setting(
        None, flag="one end of each edge (default: source, src, from or the first column)"
    )
    target_column: str | None = setting(
        None, flag="its other end (default: target, dst, to or the second column)"
    )
    split_column: str | None = setting(None, flag="a column that says train, valid or test")
    exclude: tuple[str, ...] = setting((), flag="a node column to leave out of the features")
    column_type: tuple[str, ...] = setting(
        (), flag="NAME=TYPE, where TYPE is number, boolean, category, date or list"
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
    edge_header: Literal["auto", "yes", "no"] = setting(
        "auto", flag="whether a text file of edges starts with column names"
    )
    separator: str | None = setting(
        None, flag="between the cells of text files: a character, tab or space (default: detected)"
    )
    text_encoding: str | None = setting(
        None, flag="of text files, such as cp1252 or utf-16 (default: utf-8)"
    )
    decimal: Literal["plain", "point", "comma"] = setting(
        "plain", flag="numbers are written 1234.5 (plain), 1,234.5 (point) or 1.234,5 (comma)"
    )
    date_format: str | None = setting(
        None, flag="a strptime pattern for dates not written as 2024-01-31"
    )

    def recorded(self) -> dict[str, Any]:
        """As a run keeps them. A stored run that lacks an unset option is still the same run."""
        values = asdict(self).items()
        return {name: value for name, value in values if value or name not in _RECORDED_IF_SET}
