"""`satg schema`: a TOML file for a folder of tables or a database, with its guesses marked."""

import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from satg_scale.data.duck import open_duckdb
from satg_scale.data.inputs import absolute
from satg_scale.data.readers.tables.schema_command.finding import FoundTable, find_tables
from satg_scale.data.readers.tables.schema_command.guesses import guess_keys, guess_times
from satg_scale.data.wording import shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_HEAD = """\
# Written by satg schema. Check every line that is marked as a guess.
# Leave out, with exclude = [...], any column that is changed after its row's time.
"""


def describe_tables(path: str | os.PathLike[str], options: TableOptions, memory: int) -> str:
    url = absolute(path)
    with (
        TemporaryDirectory(prefix="satg-schema-") as scratch,
        open_duckdb(Path(scratch), memory, url) as db,
    ):
        tables, skipped = find_tables(db, url, options)
        guess_keys(tables)
        guess_times(tables, options)
    referred = {name for table in tables for name in table.references.values()}
    for table in tables:
        if not (table.references or table.name in referred):
            table.left_out = "it refers to no table, and no table to it"
        elif table.view.find("label") is not None and table.time and not table.key:
            table.left_out = (
                "it seems to hold labels. To use it, name it as `labels` of their table"
            )
    if all(table.left_out for table in tables):
        raise InputError(
            f"Of the {len(tables)} table(s) in {url}, none seems to refer to another. Name their "
            "keys alike, as in customer_id, or write the TOML file yourself."
            + "".join(f" {line}" for line in skipped)
        )
    sections = [_section(table, options) for table in tables]
    notes = "".join(f"# Left out: {_one_line(line)}\n" for line in skipped)
    return "\n".join([_HEAD + notes, *sections, _example_target(tables)]).rstrip("\n") + "\n"


def _section(table: FoundTable, options: TableOptions) -> str:
    entries = table.location | {
        name: value for name, value in vars(options).items() if value != getattr(TableOptions, name)
    }
    if table.key:
        entries["id_column"] = table.key
    if table.references:
        entries["references"] = table.references
    if table.time:
        entries["time_column"] = table.time
    entries |= table.extras
    lines = [f"[tables.{_key(table.name)}]"]
    for name, value in entries.items():
        remark = f"  # {_one_line(table.remarks[name])}" if name in table.remarks else ""
        lines.append(f"{name} = {_value(value)}{remark}")
    if "" in table.remarks:
        lines.append(f"# {_one_line(table.remarks[''])}")
    if table.left_out:
        lines = [
            f"# {shown(table.name)} is left out, as {table.left_out}.",
            *(f"# {x}" for x in lines),
        ]
    return "".join(f"{line}\n" for line in lines)


def _example_target(tables: list[FoundTable]) -> str:
    events = [table for table in tables if table.references and table.time and not table.left_out]
    if not events:
        return ""
    table = max(events, key=lambda each: each.rows)
    return (
        "# To ask a question, complete this. Or give a table a label_column.\n"
        "# [target]\n"
        f"# for_each = {_value(next(iter(table.references.values())))}\n"
        f"# from = {_value(table.name)}\n"
        '# value = "count(*) > 0"\n'
        '# horizon = "30d"\n'
        "# otherwise = false\n"
    )


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in value.items()) + " }"
    return re.sub(
        r"[\x7f-\x9f]", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False)
    )


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
