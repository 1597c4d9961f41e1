"""What a column's cells mean: telling its type, and reading them as that type or refusing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_FEATURES
from satg_scale.data.duck import literal
from satg_scale.data.temporal.iso_times import iso_time
from satg_scale.data.wording import shown
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

TYPES = ("number", "boolean", "category", "date", "list", "tags", "text")
MAX_CELL_BYTES = 2**20

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MISSING = frozenset({"", "n/a", "nan", "nat", "null", "<na>", "\\n", *_SPREADSHEET_ERRORS})
MAYBE_MISSING = frozenset({"na", "none", "-", "\u2013", "\u2014", "?", "."})  # may be categories
BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], 0.0),
}

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_BARE_LIST = rf"^{_PLAIN}([,;] ?{_PLAIN})+$|^-?\d+\.\d+([eE][-+]?\d+)?( {_PLAIN})+$"
_BETWEEN = r"[,;\s]+"
_SPARK_VECTOR = ("type", "size", "indices", "values")
# Loose on purpose: a column that only resembles numbers or dates is refused, not made a category.
_RESEMBLES = {
    "date": (
        rf"(?i)^([a-z]+,? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})"
        rf"|\d\d?[a-z.]*[- ]{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?[a-z]*,? \d{{4}})($|[T, ])"
    ),
    "number": (
        r"(?i)^['(]?[-+\x{2212}]?(\p{Sc}|USD|EUR|GBP)?\pZ?-?(\d+([,.'\x{2019}\pZ]\d{2,3})*([,.]\d*)?"
        r"|[,.]\d+|inf)(e[-+]?\d+)?\pZ?(%|\p{Sc}|USD|EUR|GBP)?[-)]?$"
    ),
    "list": r"^\[\s*[-+.\d][-+.,\seE\d]*\]$",
    "code": r"^0\d+$",
}


class CellError(Exception):
    """A cell that its column's type cannot hold. The caller knows the file and the id."""

    def __init__(self, index: int, fault: str) -> None:
        self.index, self.fault = index, fault


@dataclass(frozen=True)
class CellParser:
    options: TableOptions

    def spelled(self, encoder: Mapping[str, Any]) -> "CellParser":
        """Return a parser with the spelling found in a column, unless the options state one."""
        options = self.options
        if "decimal" in encoder and options.decimal == "plain":
            options = replace(options, decimal=encoder["decimal"])
        if "date_format" in encoder and not options.date_format:
            options = replace(options, date_format=encoder["date_format"])
        return CellParser(options)

    def infer(self, kind: pa.DataType, chunks: Iterable[pa.Array]) -> str:
        """Return the type of a column, from all of its cells."""
        if pa.types.is_boolean(kind):
            return "boolean"
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return "date"
        if pa.types.is_list(kind) and pa.types.is_string(kind.value_type):
            are_numbers = all(_as_floats(chunk.flatten()) is not None for chunk in chunks)
            return "list" if are_numbers else "tags"
        if pa.types.is_nested(kind):
            return "list"
        if not pa.types.is_string(kind):
            return "number"
        tally: Counter[str] = Counter()
        for chunk in chunks:
            tally.update(self._tally(chunk))
        if tally["boolean"] == tally["all"] > tally["number"]:
            return "boolean"
        if tally["all"] > tally["number"] and any(
            count == tally["all"] for name, count in tally.items() if name.startswith("list of")
        ):
            return "list"
        if 100 * tally["code"] > tally["all"] and not tally["fraction"]:  # postcodes and the like
            return "category"
        likely = (name for name in ("number", "date", "list") if 2 * tally[name] >= tally["all"])
        return next(likely, "category")

    def _tally(self, chunk: pa.Array) -> dict[str, int]:
        """Count the cells that resemble each type."""
        distinct, counts = pc.value_counts(chunk).flatten()
        text = self.text(distinct, MAYBE_MISSING)
        tests = {"all": text.is_valid(), "fraction": pc.match_substring(text, ".")}
        if _as_floats(text) is not None and not self.options.date_format:
            tests["number"] = tests["all"]
        else:
            tests["boolean"] = pc.is_in(pc.utf8_lower(text), pa.array(list(BOOLEANS)))
            tests["list"] = pc.match_substring_regex(text, _RESEMBLES["list"])
            dated = pc.match_substring_regex(text, _RESEMBLES["date"])
            tests["date"] = pc.or_(dated, self._formatted_days(text).is_valid())
            numeric = pc.match_substring_regex(text, _RESEMBLES["number"])
            tests["number"] = pc.and_not(numeric, tests["date"])
            bare = pc.match_substring_regex(text, _BARE_LIST)
            if pc.all(bare).as_py():
                gaps = pc.count_substring_regex(text, _BETWEEN)
                tests[f"list of {pc.max(gaps)}"] = pc.equal(gaps, pc.max(gaps))
        tests["code"] = pc.match_substring_regex(text, _RESEMBLES["code"])
        if "date" in tests:
            tests["code"] = pc.and_not(tests["code"], tests["date"])
        return {name: pc.sum(counts.filter(test)).as_py() or 0 for name, test in tests.items()}

    def text(self, cells: pa.Array, missing: frozenset[str] = frozenset()) -> pa.Array:
        """Return trimmed text, null where a value is missing."""
        if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
            _refuse(cells.is_valid(), f"is of type {cells.type}")
            return pa.nulls(len(cells), pa.string())
        text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        too_long = pc.greater(pc.binary_length(text), MAX_CELL_BYTES)
        _refuse(too_long, f"is over {MAX_CELL_BYTES // 2**20} MiB, the limit for a cell")
        return pc.if_else(
            is_among(text, [*MISSING, *missing, *self.options.missing_value]), None, text
        )

    def scalars(self, cells: pa.Array, kind: str, precise: bool = False) -> np.ndarray:
        """Return float32, or float64 if `precise`, with NaN where missing or beyond float32."""
        read = {"number": self._numbers, "boolean": self._booleans, "date": self._days}[kind]
        return _finite(read(cells), precise)

    def vectors(self, cells: pa.Array, length: int | None, precise: bool = False) -> np.ndarray:
        """Return a row for each list, with NaN where missing. The first may set the length."""
        if pa.types.is_struct(cells.type) and {f.name for f in cells.type} == {*_SPARK_VECTOR}:
            cells = _dense(cells)
        if not pa.types.is_list(cells.type):
            text = self.text(cells, MAYBE_MISSING)
            bare = pc.utf8_trim(text, "[] \n")
            cells = pc.split_pattern_regex(pc.if_else(pc.equal(bare, ""), None, bare), _BETWEEN)
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        present = lengths > 0
        if length is None:
            length = int(lengths[present.argmax()])
        _refuse(
            pa.array(present & (lengths != length)),
            f"is not a list of {length:,} numbers; the column type tags reads sets of any size",
        )
        try:
            values = CellParser(TableOptions()).scalars(cells.flatten(), "number", precise)
        except CellError as error:
            index = np.flatnonzero(present)[error.index // length]
            raise CellError(int(index), "is not a list of numbers") from error
        rows = np.full((len(cells), length), np.nan, values.dtype)
        rows[present] = values.reshape(int(present.sum()), length)
        return rows

    def _numbers(self, cells: pa.Array) -> pa.Array:
        kind = cells.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            numbers = cells.cast(pa.float64(), safe=False)
        else:
            decimal = self.options.decimal if pa.types.is_string(kind) else "plain"
            numbers = _as_floats(cells) if decimal == "plain" else None
            if numbers is None:
                numbers = _parse_numbers(self.text(cells, MAYBE_MISSING), decimal)
        for word in self.options.missing_value:
            with suppress(ValueError):
                numbers = pc.if_else(pc.equal(numbers, float(word)), None, numbers)
        return numbers

    def _booleans(self, cells: pa.Array) -> pa.Array:
        text = self.text(cells, MAYBE_MISSING)
        places = pc.index_in(pc.utf8_lower(text), pa.array(list(BOOLEANS)))
        _refuse(pc.and_(text.is_valid(), places.is_null()), "is not true, false, yes or no")
        return pa.array(list(BOOLEANS.values())).take(places)

    def _days(self, cells: pa.Array) -> pa.Array:
        """Return days since 1970, in UTC."""
        text = self.text(cells, MAYBE_MISSING)
        days = _epoch_days(text, iso_time("cell", "TIMESTAMPTZ"))
        if not pa.types.is_temporal(cells.type):
            days = pc.coalesce(self._formatted_days(text), days)
        _refuse(
            pc.and_(text.is_valid(), days.is_null()),
            "is not a date such as 2024-01-31; --date-format reads others, as in '%d/%m/%Y'",
        )
        return days

    def _formatted_days(self, text: pa.Array) -> pa.Array:
        if not self.options.date_format:
            return pa.nulls(len(text), pa.float64())
        try:
            patterns = ", ".join(map(literal, self.options.date_format.split("\n")))
            days = _epoch_days(text, f"try_strptime(cell, [{patterns}])")
        except duckdb.InvalidInputException as error:
            raise InputError(
                f"--date-format {shown(self.options.date_format)} is not a strptime pattern. "
                "Write it as in '%d/%m/%Y %H:%M'."
            ) from error
        return pc.if_else(pc.less(days, -354_000), None, days)  # %Y took "24" for the year 24


def _epoch_days(text: pa.Array, time: str) -> pa.Array:
    with _calendar().cursor() as cursor:
        cursor.execute("SET TimeZone = 'UTC'")
        cursor.register("cells", pa.table({"cell": text}))
        query = f"SELECT epoch({time}) / 86400 FROM cells"
        return cursor.sql(query).to_arrow_table().column(0).combine_chunks()


@cache
def _calendar() -> duckdb.DuckDBPyConnection:
    """Return a connection that only parses dates. It holds no table, and keeps rows in order."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={"threads": 1, "temp_directory": "", **offline})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _as_floats(text: pa.Array) -> pa.Array | None:
    try:
        text[:16].cast(pa.float64())  # a failing cast is slow, so try a few first
        return text.cast(pa.float64()) if pa.types.is_string(text.type) else None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _parse_numbers(text: pa.Array, decimal: str) -> pa.Array:
    text = pc.replace_substring(text, "\u2212", "-")
    if decimal != "plain":
        group, mark = (",", ".") if decimal == "point" else (".", ",")
        groups = rf"[{group}'\x{{2019}}\pZ]"
        whole = rf"^[-+]?[1-9]\d{{0,2}}({groups}\d\d\d?)*{groups}\d{{3}}([{mark}]\d*)?$"
        grouped = pc.match_substring_regex(text, whole)
        text = pc.if_else(grouped, pc.replace_substring_regex(text, groups, ""), text)
        _refuse(pc.match_substring(text, group), f"is not a number with a decimal {decimal}")
        text = pc.replace_substring(text, mark, ".")
    _refuse(
        pc.invert(pc.match_substring_regex(text, NUMBER)),
        "is not a bare number; --decimal point reads 1,234.5 and --decimal comma reads 1.234,5",
    )
    return text.cast(pa.float64())


def _dense(vectors: pa.StructArray) -> pa.Array:
    """Return Spark ML's vectors as lists. Those of type 0 are sparse."""
    kind, size, indices, values = (pc.struct_field(vectors, name) for name in _SPARK_VECTOR)
    sparse = pc.equal(kind, 0).fill_null(False)
    if not pc.any(sparse).as_py():
        return values
    counts = pc.list_value_length(values)
    sizes = pc.if_else(sparse, size, counts).fill_null(0).to_numpy()
    uneven = pc.not_equal(pc.list_value_length(indices).fill_null(0), counts.fill_null(0))
    unsound = pc.or_(uneven, pa.array((sizes < 0) | (sizes > MAX_FEATURES)))
    _refuse(pc.and_(sparse, unsound), f"is not a vector of up to {MAX_FEATURES:,} numbers")
    rows = np.repeat(np.arange(len(sizes)), counts.fill_null(0))
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    places[sparse.to_numpy(zero_copy_only=False)[rows]] = indices.filter(sparse).flatten()
    if len(outside := rows[(places < 0) | (places >= sizes[rows])]):
        raise CellError(int(outside[0]), "has an index beyond its size")
    starts = np.concatenate([[0], np.cumsum(sizes)])
    flat = np.zeros(starts[-1])
    flat[starts[rows] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.ListArray.from_arrays(starts, flat)


def _finite(numbers: pa.Array, precise: bool) -> np.ndarray:
    given = numbers.to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        values = given.astype(np.float32)
    beyond = np.isinf(values)
    values = given.astype(np.float64) if precise else values
    values[beyond] = np.nan
    return values


def _refuse(faulty: pa.Array, fault: str) -> None:
    if pc.any(faulty).as_py():
        raise CellError(pc.index(faulty, True).as_py(), fault)


def numbers_and_words(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return two masks. A cell that is in neither may be a number in some local spelling."""
    numbers = pc.match_substring_regex(text, NUMBER)
    return numbers, pc.invert(pc.or_(numbers, pc.match_substring_regex(text, _RESEMBLES["number"])))


def without_words(encoder: Mapping[str, Any], cells: pa.Array) -> pa.Array:
    """Blank the cells that an encoder takes for words among its numbers."""
    if "missing_unless" not in encoder or not pa.types.is_string(cells.type):
        return cells
    text = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.match_substring_regex(text, encoder["missing_unless"]), text, None)


def is_among(cells: pa.Array, words: list[str]) -> pa.Array:
    """Return a mask of the cells that are one of these words, in any case."""
    trimmed = pc.utf8_trim_whitespace(pa.array(words, pa.string()))
    return pc.is_in(pc.utf8_lower(cells), pc.utf8_lower(trimmed))
