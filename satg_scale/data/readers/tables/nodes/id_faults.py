"""Ids that another program has rewritten, that stand for no node, or that lie in another column."""

from satg_scale.data.duck import DuckDB, literal
from satg_scale.data.encoders.cells import MAYBE_MISSING, MISSING
from satg_scale.data.readers.tables.cell_sql import stated_types
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.summary import Summary
from satg_scale.data.wording import argument, shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_REWRITTEN = (
    "(contains(id, '.') OR contains(id, '+')) "
    r"AND regexp_full_match(id, '-?\d+\.0+|\d(\.\d+)?[eE]\+\d\d')"
)
_WHOLE = (
    "if(contains(id, '+'), try_cast(try_cast(id AS DOUBLE) AS BIGINT)::VARCHAR, "
    "split_part(id, '.', 1))"
)
# Spreadsheets show numbers of twelve digits or more in this way, and save what they show.
_ROUNDED = (
    r"contains(id, '+') AND regexp_full_match(id, '\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)') "
    "AND strlen(id) - 6 < try_cast(right(id, 2) AS INTEGER)"
)
_TWINS = "SELECT whole || ' and ' || id FROM twin"
_EXPORT = "Export the ids as integers or text (in pandas, as Int64)."
_MOST_COLUMNS = 50
# These say that a value is missing, or are a header that was sorted in among its rows.
_PLACEHOLDERS = sorted({*MISSING, *MAYBE_MISSING, "inf", "infinity", "source", "src", "from"})
_NUMBERED = 0.9  # Where this share of the ids holds a digit, `null` is not one more word or name.
_LOOKALIKES = "\u00a0" + "".join(map(chr, range(0xFF10, 0xFF1A)))  # No-break space, wide digits.


def refuse_rounded(db: DuckDB, name: str, rows: str) -> None:
    count, examples = db.count_and_examples(f"SELECT DISTINCT id FROM {rows} WHERE {_ROUNDED}")
    if count:
        raise InputError(
            f"{name} has ids that were rounded as numbers, as a spreadsheet does: {count:,}, such "
            f"as {examples}. Their digits are lost. Export it again, with the ids as text."
        )


def refuse_respelled_ids(db: DuckDB, name: str) -> None:
    """Make the table `twin`, of ids such as 1.0 beside 1. Refuse those that no node table lists."""
    db.run(
        f"CREATE OR REPLACE TABLE twin AS SELECT spelt.id, whole FROM node JOIN "
        f"(SELECT id, {_WHOLE} AS whole FROM node WHERE {_REWRITTEN}) spelt ON node.id = whole "
        "WHERE try_cast(spelt.id AS DOUBLE) = try_cast(whole AS DOUBLE)"
    )
    count, examples = db.count_and_examples(
        f"{_TWINS} WHERE whole IN (FROM added) OR id IN (FROM added)"
    )
    if count:
        raise InputError(
            f"{name} has ids that were rewritten as numbers, so that one node has two spellings: "
            f"{count:,}, such as {examples}. {_EXPORT} If they are different nodes, list them all "
            "in a table for --nodes."
        )


def ask_about_respelled_ids(
    view: SqlTable, column: int, options: TableOptions, summary: Summary
) -> None:
    """A node table that was made from the edges lists both spellings of a rewritten id."""
    count, examples = view.db.count_and_examples(_TWINS)
    if count and stated_types(view, options).get(column) not in ("text", "category"):
        summary.ask(
            f"{view.name} has ids that are one number, spelled in two ways: {count:,}, such "
            f"as {examples}. {_EXPORT} If they are different nodes, pass --column-type "
            f"{argument(f'{view.names[column]}=text')}."
        )


def ask_about_placeholder_ids(db: DuckDB, name: str, summary: Summary) -> None:
    """Where no table lists the nodes, any text at the end of an edge would become one."""
    listing = "list every node in a table for --nodes."
    words = ", ".join(map(literal, _PLACEHOLDERS))
    marks = f"FROM added WHERE strlen(id) < 9 AND lower(id) IN ({words})"
    count, examples = db.count_and_examples(marks)
    if count:
        numbered = db.count(r"node WHERE regexp_matches(id, '\d')")
        is_no_word = db.count(rf"({marks}) WHERE regexp_matches(id, '^[#<\\]')")
        if is_no_word or numbered > _NUMBERED * (db.count("node") - count):
            summary.ask(
                f"{name} has ids that seem to stand for no node: {examples}. Remove their rows. If "
                f"they are nodes, {listing}"
            )
    plain = f"translate(nfc_normalize(id), '{_LOOKALIKES}', ' 0123456789')"
    count, examples = db.count_and_examples(
        f"SELECT odd.id FROM (SELECT id, {plain} AS plain FROM added "
        "WHERE strlen(id) > length(id)) odd JOIN node ON node.id = plain AND node.id <> odd.id"
    )
    if count:
        summary.ask(
            f"{name} has ids that are also written in another Unicode form: {count:,}, such as "
            f"{examples}. Write each id in one way. If they are different nodes, {listing}"
        )


def report_added(view: SqlTable, column: int, mentioned: str, asks: bool, summary: Summary) -> None:
    """Count the nodes that were added, or ask if they seem to be listed under other ids."""
    added, examples = view.db.count_and_examples("FROM added")
    report = f"Nodes added with every value missing: {added:,}, such as {examples}."
    cause = likely_cause(view, column, mentioned, "added")
    is_listed = f"(FROM {mentioned} ANTI JOIN added USING (id) WHERE id IS NOT NULL LIMIT 1)"
    if not cause and view.db.count(view.sql) and not view.db.count(is_listed):
        cause = " It has none of the ids that the other tables name: write them all alike."
    if cause and asks:
        summary.ask(f"{view.name}: {report}{cause} If they are new nodes, list them in it.")
    else:
        summary.warn(report + cause)


def rewriting_cause(db: DuckDB, unknown: str, nodes: str) -> str:
    """Return a sentence if the unknown ids, or the nodes of those numbers, are written like 1.0."""
    whole = f"(SELECT {_WHOLE} AS id FROM {nodes} WHERE {_REWRITTEN})"
    if db.count(f"{unknown} WHERE ({_REWRITTEN}) OR id IN {whole}"):
        return " Some ids were rewritten as numbers, as 1.0 for 1: export them as integers or text."
    return ""


def likely_cause(nodes: SqlTable, id_column: int, mentioned: str, unknown: str) -> str:
    """Return a sentence on why the ids in the rows `unknown` are not nodes, or nothing."""
    db = nodes.db
    listed = f"(SELECT {nodes.key(id_column)} AS id FROM {nodes.sql})"
    if cause := rewriting_cause(db, unknown, listed):
        return cause
    some = f"SELECT id FROM {mentioned} WHERE id IS NOT NULL LIMIT 10000"
    db.run(f"CREATE OR REPLACE TABLE asked AS SELECT DISTINCT id FROM ({some})")
    for column, name in enumerate(nodes.names[:_MOST_COLUMNS]):
        exact = nodes.types[column] == "VARCHAR" or nodes.is_integer(column)
        if name and exact and column != id_column:
            cells = f"(SELECT {nodes.text(column)} AS id FROM {nodes.sql})"
            found = db.count(
                f"(SELECT DISTINCT id FROM {cells} SEMI JOIN asked USING (id))",
            )
            if found == db.count("asked") > 0:
                option = f"--id-column {argument(name)}"
                return f" The node column {shown(name)} holds these ids: pass {option}."
    return ""
