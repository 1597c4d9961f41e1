"""How a column becomes features. Encoders are plain JSON, and saved models hold them for good.

Every encoder has `column`, `type` and `missing_flag`, which adds a last feature that is 1 where
the value is missing. The rest depends on the type:

- number, boolean, date (in days since 1970): a missing x becomes `fill`. The feature is
  x - `centre`, or asinh((x - `centre`) / `asinh_scale`) unless that is null. x is rounded to
  float32 first, unless there is a key `precise`. `decimal` or `date_format` (patterns, one a line)
  is there if the column's spelling was found without an option. With a key `missing_unless`,
  a text that does not match that pattern counts as missing.
- category: one feature for each of `values`, then one for any other value. `other_share` is the
  share of nodes that had another value when the encoder was fitted. With a key `folded`, a text
  is also the one of `values` of which it is another spelling.
- tags: as a category, but a cell has any number of values, and `other_share` is a share of those.
  It is a list, or a text that each character of `separators` splits.
- list: `length` features, with 0 for a missing number, less `centres` if that is there.
- text: `length` features. Each of a text's words adds (1 + ln of its count) times its entry in
  `weights`, or `rare_weight`, to its feature: the first are those of any `own_words`, and other
  words are hashed to the rest. The row is then scaled to length 1.
  With a key `model`, the features are that model's embedding instead, which a later stage fills
  in; `tokens` is then about how many it reads for a node.
- matrix: `length` features as they are, less `origin` unless that is null.

Where nodes have types, `node_type` names the table that holds the column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.encoders.cells import CellParser, without_words
from satg_scale.data.encoders.tags import tags_in
from satg_scale.data.encoders.words import hash_words, word_names
from satg_scale.data.variants import SYMBOL_LETTERS, canonical
from satg_scale.data.wording import folded

Encoder = dict[str, Any]

MAX_CATEGORIES = 100


def all_feature_names(encoders: Sequence[Encoder], node_types: Sequence[str] = ()) -> list[str]:
    """Name the features of all types of node. The last ones say which type a node is."""
    names = []
    for encoder in encoders:
        prefix = f"{encoder['node_type']}." if "node_type" in encoder else ""
        names += [prefix + name for name in feature_names(encoder)]
    return names + [f"type={name}" for name in node_types]


def feature_names(encoder: Encoder) -> list[str]:
    column = encoder["column"]
    if "values" in encoder:
        names = [*(f"{column}={value}" for value in encoder["values"]), f"{column} (other)"]
    elif "weights" in encoder:
        names = word_names(encoder)
    elif encoder["type"] == "matrix":
        names = [f"{column}{i}" for i in range(encoder["length"])]
    elif encoder["type"] in ("list", "text"):
        names = [f"{column}[{i}]" for i in range(encoder["length"])]
    else:
        names = [column]
    return [*names, f"{column} (missing)"] if encoder["missing_flag"] else names


def width(encoder: Encoder) -> int:
    values = len(encoder["values"]) + 1 if "values" in encoder else encoder.get("length", 1)
    return values + encoder["missing_flag"]


def encode(encoder: Encoder, parser: CellParser, chunk: pa.Array, out: np.ndarray) -> int:
    """Write a chunk's features into the zeros of `out`, and count its missing values."""
    if encoder["type"] == "category":
        text = parser.text(chunk)
        missing = text.is_null().to_numpy(zero_copy_only=False)
        out[np.arange(len(out)), value_places(encoder, text)] = ~missing
    elif encoder["type"] == "tags":
        cells, tags, missing = tags_in(parser, chunk, encoder["separators"])
        filled = tags.is_valid().to_numpy(zero_copy_only=False)
        out[cells[filled], value_places(encoder, tags)[filled]] = 1
    elif encoder["type"] == "text":
        text = parser.text(chunk)
        missing = text.is_null().to_numpy(zero_copy_only=False)
        if "model" not in encoder:
            hash_words(encoder, text, out)
    elif encoder["type"] == "list":
        rows = parser.vectors(chunk, encoder["length"], "centres" in encoder)
        if "centres" in encoder:
            rows -= encoder["centres"]
        missing = np.isnan(rows).any(axis=1)
        out[:, : encoder["length"]] = np.nan_to_num(rows, copy=False)
    else:
        chunk = without_words(encoder, chunk)
        values = parser.spelled(encoder).scalars(chunk, encoder["type"], "precise" in encoder)
        values = values.astype(np.float64)
        missing = np.isnan(values)
        values = np.where(missing, encoder["fill"], values) - encoder["centre"]
        scale = encoder["asinh_scale"]
        out[:, 0] = np.arcsinh(values / scale) if scale else values
    if encoder["missing_flag"]:
        out[:, -1] = missing
    return int(missing.sum())


def folded_value(text: str) -> str:
    """Return what the spellings of one value share. Saved models rely on it."""
    word = canonical(text)
    return word if len(word) > SYMBOL_LETTERS else text


def value_places(encoder: Encoder, texts: pa.Array) -> np.ndarray:
    """Return the place of each text among an encoder's values, or the next place if it has none."""
    values = encoder["values"]
    places = pc.index_in(texts, pa.array(values, pa.string()))
    if "folded" in encoder and places.null_count > texts.null_count:
        known = {folded_value(value): place for place, value in enumerate(values)}
        others = texts.filter(places.is_null()).drop_null().unique()
        found = pa.array(
            [known.get(folded_value(text)) for text in others.to_pylist()], places.type
        )
        places = pc.coalesce(places, found.take(pc.index_in(texts, others)))
    return places.fill_null(len(values)).to_numpy()


def decoded(encoder: Encoder, features: Any) -> Any:
    """Return the numbers, or the days since 1970, that an encoder turns into these features."""
    scale = encoder.get("asinh_scale")
    return encoder.get("centre", 0) + (scale * np.sinh(features) if scale else features)


def full_name(encoder: Encoder) -> str:
    """Return the name of an encoder's column, after its type of node if it has one."""
    column = encoder["column"]
    return f"{encoder['node_type']}.{column}" if "node_type" in encoder else column


def is_named(encoder: Encoder, names: Sequence[str], qualified: str) -> bool:
    """Return whether an option names a column, with or without its table."""
    return bool({folded(encoder["column"]), folded(qualified)} & set(map(folded, names)))


def describe(encoder: Encoder) -> str:
    if encoder["type"] == "tags":
        which = "commonest values" if encoder["other_share"] else "values"
        return f"tags, a feature for each of its {len(encoder['values'])} {which} and 'other'"
    if encoder["type"] == "category":
        count, share = len(encoder["values"]), encoder["other_share"]
        if share:
            return f"category, one-hot for its {count} commonest values, {share:.0%} in 'other'"
        return f"category, one-hot for its {count} values and 'other'"
    if encoder["type"] == "text":
        how = f"embedded by {encoder['model']['name']}" if "model" in encoder else "words hashed"
        return f"text, {how} into {encoder['length']:,} features"
    if encoder["type"] == "list":
        how = "centred" if "centres" in encoder else "as they are"
        return f"list of {encoder['length']:,} numbers, {how}"
    plain = {"number": "as it is", "boolean": "as 0 or 1", "date": "in days"}[encoder["type"]]
    plain = "less its median" if "precise" in encoder and encoder["type"] == "number" else plain
    how = "heavy tail compressed by asinh" if encoder["asinh_scale"] else plain
    if "decimal" in encoder:
        how += f", written with a decimal {encoder['decimal']}"
    if "date_format" in encoder:
        how += f", written as {encoder['date_format'].splitlines()[0]}"
    return f"{encoder['type']}, {how}"
