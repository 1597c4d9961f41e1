"""Columns of free text: telling them from categories, and setting aside those to be embedded."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import CellStream
from satg_scale.data.database import ROW, DataColumn, DataTable
from satg_scale.data.duck import DuckDB
from satg_scale.data.encoders.cells import CellParser
from satg_scale.data.encoders.encode import MAX_CATEGORIES, Encoder, width
from satg_scale.data.encoders.text_model import TextColumn, find_again, identify
from satg_scale.data.encoders.words import fit_words, rough_length
from satg_scale.data.streams import stored_cells
from satg_scale.data.summary import Summary
from satg_scale.data.wording import shown
from satg_scale.errors import InputError

_FEWEST_TEXTS = 20
_PHRASE, _SENTENCE = 3, 8  # words
_SPACE_OR_WIDE = r"[\s\x{80}-\x{10ffff}]"  # a cell without one is a single word
_TOKEN_BYTES = 5  # about, to project the cost
_TOKEN_CHARACTERS = 16  # at most, so that what a model would not read is not copied
_BATCH = 2048


def is_free_text(db: DuckDB, parser: CellParser, chunks: Iterable[pa.Array]) -> bool:
    """Return whether the values are phrases that often occur once, or many different sentences."""

    def tallies() -> Iterator[list[Any]]:
        for chunk in chunks:
            values, counts = pc.value_counts(parser.text(chunk).drop_null()).flatten()
            several = pc.match_substring_regex(values, _SPACE_OR_WIDE)
            single = counts.filter(pc.invert(several))
            ones = values.filter(pc.invert(several))
            yield [ones, single, pa.repeat(1, len(ones))]
            values = values.filter(several)
            yield [values, counts.filter(several), [rough_length(v.as_py()) for v in values]]

    schema = {"value": pa.string(), "nodes": pa.int64(), "words": pa.int64()}
    with db.spilled(schema, tallies()) as rows:
        [(distinct, present, lone, phrases, sentences)] = db.run(
            f"SELECT count(*), sum(n), count_if(n = 1), count_if(words >= {_PHRASE}), "
            f"count_if(words >= {_SENTENCE}) FROM (SELECT sum(nodes) AS n, max(words) AS words "
            f"FROM {rows} GROUP BY md5_number(value))"
        )
    return distinct >= _FEWEST_TEXTS and (
        (2 * phrases >= distinct and 3 * lone >= present)
        or 2 * sentences >= distinct > MAX_CATEGORIES
    )


def fit_text(db: DuckDB, parser: CellParser, chunks: Iterable[pa.Array], nodes: int) -> Encoder:
    """Fit on some cells of a column that has this many `nodes` in all."""
    texts = map(parser.text, chunks)
    if not parser.options.text_model:
        return fit_words(db, texts, nodes)
    model = identify(parser.options.text_model)
    rows = missing = size = 0
    for chunk in texts:
        sizes = pc.binary_length(chunk.drop_null()).to_numpy()
        rows += len(chunk)
        missing += chunk.null_count
        size += int(sizes.clip(max=_TOKEN_BYTES * model["most_tokens"]).sum())
    return {
        "missing_flag": missing > 0,
        "length": model["width"],
        "model": model,
        "tokens": round(size / _TOKEN_BYTES / rows) + 2,
    }


def with_model_found(encoder: Encoder, given: str | None) -> Encoder:
    """Return a saved encoder, with the place where its text model is now."""
    if "model" not in encoder:
        return encoder
    return encoder | {"model": find_again(encoder["model"], given, shown(encoder["column"]))}


def check_model_used(
    given: Iterable[str | None], encoders: list[Encoder], fitted: bool, summary: Summary
) -> None:
    if not any(given) or any("model" in encoder for encoder in encoders):
        return
    if not fitted:
        raise InputError(
            "--text-model has nothing to embed: no node column was read as free text. Name one "
            "with --column-type C=text, or leave the option out."
        )
    summary.warn("--text-model is not used: the model keeps the encoding that it was trained on.")


def text_columns(encoders: list[Encoder]) -> list[TextColumn]:
    """Return where the text columns lie among the features that these encoders make."""
    found, first = [], 0
    for each in encoders:
        if each["type"] == "text":
            found.append(
                TextColumn(
                    column=each["column"],
                    node_type=each.get("node_type"),
                    first=first,
                    width=each["length"],
                    model=each.get("model"),
                    tokens=each.get("tokens", 0),
                )
            )
        first += width(each)
    return found


def set_text_aside(
    db: DuckDB, table: DataTable, column: DataColumn, encoder: Encoder, stem: Path
) -> CellStream:
    """Copy a column that is to be embedded, in id order and with nulls where it is missing."""
    most = _TOKEN_CHARACTERS * encoder["model"]["most_tokens"]
    parser = CellParser(table.options)

    def shortened() -> Iterator[list[Any]]:
        for batch in table.read(ROW, column.key):
            text = pc.utf8_slice_codeunits(batch[column.key].cast(pa.string()), 0, most)
            yield [batch[ROW], parser.text(text)]

    path = stem.with_suffix(f".{column.key}.parquet")
    with db.spilled({"row": pa.int32(), "text": pa.string()}, shortened()) as rows:
        db.save(f"SELECT text FROM {rows} ORDER BY row", path, _BATCH)
    return partial(stored_cells, path, _BATCH)
