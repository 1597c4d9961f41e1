"""Text tables as views, which DuckDB parses strictly from a copy of each part."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import duckdb

from satg_scale.data.duck import DuckDB, literal, read_csv
from satg_scale.data.inputs import size_of
from satg_scale.data.readers.tables.files.copying import Part, copy_parts
from satg_scale.data.readers.tables.files.header import find_headers
from satg_scale.data.readers.tables.files.lines import Copy, FirstLines, Header, copy_rows
from satg_scale.data.readers.tables.names import HeaderHints
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.wording import folded, shown
from satg_scale.settings import TableOptions

_UNQUOTED = "quote = '', escape = ''"


def read_headers(
    db: DuckDB, urls: list[str], expected: HeaderHints, options: TableOptions
) -> dict[str, Header]:
    return find_headers([FirstLines(db, url, options) for url in urls], expected)


def attach(
    db: DuckDB,
    name: str,
    sql: str,
    headers: dict[str, Header],
    constants: dict[str, dict[str, str]],
    options: TableOptions,
    most_bytes: float = math.inf,
) -> SqlTable:
    """Create the view `sql` of a table's parts, or of about their first `most_bytes`.

    `constants` has, for each part, the SQL of further columns by their names.
    """
    first_url, first = next(iter(headers.items()))
    names = [each for each in (*first.names, *constants[first_url]) if each]
    copies: list[Copy] = []
    questions: list[str] = []
    alike: dict[tuple[int, str, str, str], list[Path]] = defaultdict(list)
    parts = [
        Part(url, header, db.folder / f"{sql}-{number}.csv")
        for number, (url, header) in enumerate(headers.items())
    ]
    made = copy_parts(parts, options)
    if most_bytes < math.inf:  # This is lazy, so a part is copied only up to what is then left.
        made = (copy_rows(url, header, options, path, most_bytes) for url, header, path in parts)
    for (url, header), copy in zip(headers.items(), made, strict=True):
        copy, quoting, doubt = _with_quoting(db, url, header, options, copy, most_bytes)
        copies.append(copy)
        questions += filter(None, [header.question, doubt])
        db.origins[str(copy.path)] = url
        most_bytes -= copy.path.stat().st_size
        cells = {folded(column): f"c{i}" for i, column in enumerate(header.names)}
        cells |= {folded(column): value for column, value in constants[url].items()}
        select = ", ".join(f"{cells[folded(column)]} AS c{i}" for i, column in enumerate(names))
        select += _row_filter(header)
        alike[len(header.names), header.separator, quoting, select].append(copy.path)
        if most_bytes <= 0:
            break
    scans = (
        f"FROM {read_csv(paths, width, separator, quoting)} SELECT {select}"
        for (width, separator, quoting, select), paths in alike.items()
    )
    db.run(f"CREATE VIEW {sql} AS {' UNION ALL '.join(scans)}")

    notes, share = [], 1.0
    if comments := sum(copy.comments for copy in copies):
        notes.append(f"{name}: skipped comment lines: {comments:,}")
    if unnamed := first.names.count(""):
        notes.append(f"{name}: skipped columns without a name: {unnamed:,}")
    if titles := [title for header in headers.values() for title in header.titles]:
        notes.append(f"{name}: skipped title lines: {len(titles):,}, such as {shown(titles[0])}")
    if most_bytes <= 0:
        share = min(sum(copy.bytes_read for copy in copies) / sum(map(size_of, headers)), 1)
    return SqlTable(
        db,
        name,
        sql,
        names,
        types=["VARCHAR"] * len(names),
        from_text=True,
        headed=first.line is not None,
        share=share,
        notes=notes,
        questions=questions[:1],  # The other parts were written by the same program.
    )


def _row_filter(header: Header) -> str:
    if len(header.names) == 1:  # DuckDB reads a blank line as a row of such a table.
        return " WHERE c0 IS NOT NULL"
    if header.names[-1] or not any(header.names):
        return ""
    # Notes lie beside the table. A cell in the gap before them was pushed there by a separator.
    gap = max(i for i, name in enumerate(header.names) if name) + 1
    fault = f"error('a row has too many cells, the last being ' || c{gap})"
    return f" WHERE if(c{gap} IS NULL, true, {fault})"


def _with_quoting(
    db: DuckDB, url: str, header: Header, options: TableOptions, copy: Copy, most_bytes: float
) -> tuple[Copy, str, str | None]:
    """Return a part's copy, the arguments of read_csv for its quotes, and any doubt about them."""
    path = copy.path
    if not options.quotes:
        return copy, _UNQUOTED, None
    seen, separator, doubt = copy.quoting, header.separator, None
    if seen.merges_rows:
        doubt = (
            f"{url}: a quote in {shown(seen.first_merged)} would make one cell of the rows below "
            "it. If quotes are ordinary text, pass --no-quotes, or quote that cell and double its "
            "own quote. If the cell does have several lines, save the table as Parquet."
        )
    if seen.merges_rows or seen.is_unclosed:
        unquoted = replace(options, quotes=False)
        plain = copy_rows(url, header, unquoted, path.with_suffix(".txt"), most_bytes)
        with suppress(duckdb.InvalidInputException):
            db.count(read_csv([plain.path], len(header.names), separator, _UNQUOTED))
            # Many tab-separated files quote nothing, and there a quote is just text.
            return plain, _UNQUOTED, None if separator == "\t" else doubt
    escape = '"'
    if seen.has_backslashes:  # Spark and R write \" inside quotes, where others write "".
        known = f"delim = {literal(separator)}, quote = '\"', sample_size = -1"
        escape = "\\" if db.sniff(path, "Escape", known) == "\\" else '"'
    return copy, f"quote = '\"', escape = {literal(escape)}", doubt
