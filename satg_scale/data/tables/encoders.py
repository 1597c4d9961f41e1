"""How a column becomes features. Encoders are plain JSON, and saved models hold them for good.

Every encoder has `column`, `type` and `missing_flag`, which adds a last feature that is 1 where
the value is missing. The rest depends on the type:

- number, boolean, date (in days since 1970): a missing x becomes `fill`. The feature is
  x - `centre`, or asinh((x - `centre`) / `asinh_scale`) unless that is null. x is rounded to
  float32 first, unless there is a key `precise`. `decimal` or `date_format` (patterns, one a line)
  is there if the column's spelling was found without an option.
- category: one feature for each of `values`, then one for any other value. `other_share` is the
  share of nodes that had another value when the encoder was fitted.
- list: `length` features, with 0 for a missing number, less `centres` if that is there.
- text: `length` features. Each of a text's words adds (1 + ln of its count) times its entry in
  `weights`, or `rare_weight`, to the feature that it hashes to; the row is then scaled to length 1.
  With a key `model`, the features are that model's embedding instead, which a later stage fills
  in; `tokens` is then about how many it reads for a node.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.tables.cells import Cells
from satg_scale.data.tables.spill import spilled
from satg_scale.data.tables.words import hash_words, word_names

Encoder = dict[str, Any]

MAX_CATEGORIES = 100
HEAVY_TAIL = 100  # a largest value of this many times the typical one is compressed
_LOSS = 1e-3  # the share of a column's spread that rounding to float32 may cost


def fit_scalars(values: np.ndarray, kind: str) -> Encoder:
    """Fit on order statistics, which neither row order nor rounding can move."""
    present = values[~np.isnan(values)]
    precise = _is_lost_in_float32(present)
    present = present if precise else present.astype(np.float32)
    median = _quantile(present, 0.5) + 0.0  # turns -0.0 into 0.0
    centre = median if kind == "date" or precise else 0.0
    missing = len(present) < len(values)
    present -= centre
    sizes = np.abs(present, out=present)[present != 0]
    heavy = sizes.max(initial=0) > HEAVY_TAIL * _quantile(sizes, 0.5)
    # asinh is linear below its scale and logarithmic above, so that most amounts become logs.
    scale = _quantile(sizes, 0.5 if kind == "date" or precise else 0.1) if heavy else None
    fit = {"missing_flag": missing, "fill": median, "centre": centre, "asinh_scale": scale}
    return fit | {"precise": True} if precise else fit


def _is_lost_in_float32(values: np.ndarray) -> bool:
    """Whether the values lie so far from zero that rounding would blur their differences."""
    error = np.abs(values - values.astype(np.float32)).max(initial=0)
    if not error:
        return False
    median = _quantile(values, 0.5)
    distances = np.abs(values - median)
    spread = _quantile(distances[distances != 0], 0.5)
    return bool(min(error, abs(median) * 2**-24) > _LOSS * spread)


def fit_category(cells: Cells, chunks: Iterable[pa.Array], nodes: int) -> Encoder:
    """Keep the commonest values. Where not all fit, one that a single node has says nothing."""
    batches = ([cells.text(chunk)] for chunk in chunks)
    with spilled(cells.db, {"value": pa.string()}, batches) as rows:
        counts = cells.db.run(
            f"SELECT value, count(*) AS n, sum(count(*)) OVER () FROM {rows} "
            "WHERE value IS NOT NULL GROUP BY value "
            f"ORDER BY n DESC, value LIMIT {MAX_CATEGORIES + 1}"
        )
    present = counts[0][2] if counts else 0
    if len(counts) > MAX_CATEGORIES:
        counts = [row for row in counts[:MAX_CATEGORIES] if row[1] > 1]
    return {
        "missing_flag": present < nodes,
        "values": sorted(row[0] for row in counts),
        "other_share": (present - sum(row[1] for row in counts)) / nodes,
    }


def fit_list(cells: Cells, chunks: Iterable[pa.Array]) -> Encoder:
    length, missing = 0, False
    low = high = np.float64(np.nan)
    for chunk in chunks:
        rows = cells.vectors(chunk, length or None)
        length = rows.shape[1]
        missing = missing or not length or bool(np.isnan(rows).any())
        if length:
            low, high = np.fmin(low, np.fmin.reduce(rows)), np.fmax(high, np.fmax.reduce(rows))
    fit: Encoder = {"missing_flag": missing, "length": length}
    middle = (low + high) / 2
    far = np.abs(middle) * 2**-24 > _LOSS * np.maximum(high - low, 1)
    far &= (high > low) | (np.abs(middle) > 2**24)  # a smaller constant loses nothing
    return fit | {"centres": np.where(far, middle, 0).tolist()} if far.any() else fit


def feature_names(encoder: Encoder) -> list[str]:
    column = encoder["column"]
    if encoder["type"] == "category":
        names = [*(f"{column}={value}" for value in encoder["values"]), f"{column} (other)"]
    elif "weights" in encoder:
        names = word_names(encoder)
    elif encoder["type"] in ("list", "text"):
        names = [f"{column}[{i}]" for i in range(encoder["length"])]
    else:
        names = [column]
    return [*names, f"{column} (missing)"] if encoder["missing_flag"] else names


def width(encoder: Encoder) -> int:
    own = len(encoder["values"]) + 1 if "values" in encoder else encoder.get("length", 1)
    return own + encoder["missing_flag"]


def encode(encoder: Encoder, cells: Cells, chunk: pa.Array, out: np.ndarray) -> int:
    """Write a chunk's features into the zeros of `out`, and count its missing values."""
    if encoder["type"] == "category":
        text, known = cells.text(chunk), pa.array(encoder["values"], pa.string())
        missing = text.is_null().to_numpy(zero_copy_only=False)
        places = pc.index_in(text, known).fill_null(len(known)).to_numpy()
        out[np.arange(len(out)), places] = ~missing
    elif encoder["type"] == "text":
        text = cells.text(chunk)
        missing = text.is_null().to_numpy(zero_copy_only=False)
        if "model" not in encoder:
            hash_words(encoder, text, out)
    elif encoder["type"] == "list":
        rows = cells.vectors(chunk, encoder["length"], "centres" in encoder)
        if "centres" in encoder:
            rows -= encoder["centres"]
        missing = np.isnan(rows).any(axis=1)
        out[:, : encoder["length"]] = np.nan_to_num(rows, copy=False)
    else:
        values = cells.spelled(encoder).scalars(chunk, encoder["type"], "precise" in encoder)
        values = values.astype(np.float64)
        missing = np.isnan(values)
        values = np.where(missing, encoder["fill"], values) - encoder["centre"]
        scale = encoder["asinh_scale"]
        out[:, 0] = np.arcsinh(values / scale) if scale else values
    if encoder["missing_flag"]:
        out[:, -1] = missing
    return int(missing.sum())


def describe(encoder: Encoder) -> str:
    if encoder["type"] == "category":
        count, share = len(encoder["values"]), encoder["other_share"]
        if share:
            return f"category, one-hot for its {count} commonest values, {share:.0%} in 'other'"
        return f"category, one-hot for its {count} values and 'other'"
    if encoder["type"] == "text":
        how = f"embedded by {encoder['model']['name']}" if "model" in encoder else "words hashed"
        return f"text, {how} into {encoder['length']:,} features"
    if encoder["type"] == "list":
        return f"list of {encoder['length']:,} numbers, " + (
            "centred" if "centres" in encoder else "as they are"
        )
    plain = {"number": "as it is", "boolean": "as 0 or 1", "date": "in days"}[encoder["type"]]
    plain = "less its median" if "precise" in encoder and encoder["type"] == "number" else plain
    how = "heavy tail compressed by asinh" if encoder["asinh_scale"] else plain
    if "decimal" in encoder:
        how += f", written with a decimal {encoder['decimal']}"
    if "date_format" in encoder:
        how += f", written as {encoder['date_format'].splitlines()[0]}"
    return f"{encoder['type']}, {how}"


def _quantile(values: np.ndarray, share: float) -> float:
    """Reorders `values`."""
    if not len(values):
        return 0.0
    return float(np.quantile(values, share, method="lower", overwrite_input=True))
