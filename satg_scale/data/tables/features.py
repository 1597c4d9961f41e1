"""Fitting or reusing the encoders, and writing every node's features in id order."""

import re
from collections import Counter, defaultdict
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.base import MAX_FEATURES
from satg_scale.data.tables.cells import NUMBER, Cells
from satg_scale.data.tables.columns import Columns, chosen_types
from satg_scale.data.tables.duck import shown
from satg_scale.data.tables.encoders import (
    Encoder,
    describe,
    encode,
    fit_category,
    fit_list,
    fit_scalars,
    width,
)
from satg_scale.data.tables.free_text import (
    fit_text,
    is_free_text,
    with_model_found,
    write_texts,
)
from satg_scale.data.tables.graph import IdColumn
from satg_scale.data.tables.matrix import Matrix
from satg_scale.data.tables.names import listed
from satg_scale.data.tables.spellings import may_group_thousands, read_scalars
from satg_scale.data.tables.summary import Summary
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_FEW_NUMBERS = 20


def write_features(
    ids: IdColumn,
    options: TableOptions,
    reserved: set[int],
    saved: list[Encoder] | None,
    path: Path,
    summary: Summary,
) -> tuple[list[Encoder], Matrix | None]:
    """Encode all but the id and the `reserved` columns, or just those that `saved` names."""
    view = ids.view
    free = [
        i for i, name in enumerate(view.names) if name and i != ids.column and i not in reserved
    ]
    if saved is None:
        excluded = {view.require(name, "--exclude") for name in options.exclude}
        places = [i for i in free if i not in excluded]
        types = chosen_types(view, options)
    else:
        if absent := [e["column"] for e in saved if view.find(e["column"]) is None]:
            raise InputError(
                f"{view.name} lacks columns that the model was trained on: {listed(absent)}. "
                "Add them; their cells may be blank."
            )
        places = [view.require(encoder["column"], "") for encoder in saved]
    if unused := sorted(set(free) - set(places)):
        summary.note(f"Node columns not used: {listed([view.names[i] for i in unused], 30)}")
    if not places:
        return [], None

    cells, columns = Cells(view.db, options), Columns.copy(ids, places)
    if saved:
        encoders = [with_model_found(encoder, options.text_model) for encoder in saved]
    else:
        encoders = fit_encoders(cells, columns, {i: types.get(i) for i in places}, of_nodes=True)
    matrix = Matrix(path, sum(map(width, encoders)), view.db.block_bytes)
    by_place = dict(zip(places, encoders, strict=True))
    if saved is None:
        _warn_of_numbers([by_place[i] for i in places if i not in types], summary)
    missing, unseen = _encode(cells, columns, by_place, saved is not None, matrix)
    _report(encoders, [missing[i] for i in places], columns.file.metadata.num_rows, saved, summary)
    for place, encoder in by_place.items():
        if "model" in encoder:
            write_texts(cells, columns, place, encoder, matrix)
    for place, values in unseen.items():
        values.report(by_place[place], summary)
    return encoders, matrix


def fit_encoders(
    cells: Cells, columns: Columns, types: dict[int, str | None], of_nodes: bool = False
) -> list[Encoder]:
    """Only columns `of_nodes` may be text."""
    schema, nodes = columns.file.schema_arrow, columns.file.metadata.num_rows
    encoders, total = [], 0
    for column, kind in types.items():
        with columns.blaming(column, fitted=False):
            if kind is None:
                kind = cells.infer(schema.field(f"c{column}").type, columns.chunks(column))
                if kind == "category" and of_nodes and is_free_text(cells, columns.chunks(column)):
                    kind = "text"
            chunks = columns.chunks(column)
            if kind == "category":
                fit = fit_category(cells, chunks, nodes)
            elif kind == "text" and of_nodes:
                fit = fit_text(cells, chunks, nodes)
            elif kind == "text":
                raise InputError(
                    f"{columns.view.name}: {shown(columns.view.names[column])} is an edge column, "
                    "and only node columns can be text. Make it a category, or leave it out."
                )
            elif kind == "list":
                fit = fit_list(cells, chunks)
            else:
                values, spelling = read_scalars(cells, partial(columns.chunks, column), kind)
                fit = fit_scalars(values, kind) | spelling
        encoders.append({"column": columns.view.names[column], "type": kind, **fit})
        total += width(encoders[-1])
        if total > MAX_FEATURES:
            raise InputError(
                f"{columns.view.name}: the columns up to {shown(columns.view.names[column])} make "
                f"{total:,} features, and the limit is {MAX_FEATURES:,}. Use --exclude."
            )
    if any(encoder.get("decimal") == "comma" for encoder in encoders):
        for column, encoder in zip(types, encoders, strict=True):
            plain = encoder["type"] == "number" and "decimal" not in encoder
            if plain and may_group_thousands(cells, partial(columns.chunks, column)):
                raise InputError(
                    f"{columns.view.name} has decimal commas, so the points in column "
                    f"{shown(encoder['column'])} may mark thousands. If they do, pass --decimal "
                    "comma. If not, write all columns in one way."
                )
    return encoders


def _warn_of_numbers(inferred: list[Encoder], summary: Summary) -> None:
    """Leading zeros, or a word that means "missing", make a category of what may be amounts."""
    if doubtful := [
        encoder["column"]
        for encoder in inferred
        if sum(bool(re.match(NUMBER, value)) for value in encoder.get("values", ())) > _FEW_NUMBERS
    ]:
        summary.warn(
            f"Columns read as categories, though they hold many numbers: {listed(doubtful)}. Say "
            "which is meant with --column-type C=category or C=number, and --missing-value."
        )


class _Unseen:
    """The values of a category column that its saved encoder does not list."""

    def __init__(self) -> None:
        self.nodes = 0
        self.examples: list[str] = []

    def add(self, encoder: Encoder, text: pa.Array) -> None:
        known = pc.is_in(text, pa.array(encoder["values"], pa.string()))
        unseen = text.filter(pc.invert(known)).drop_null()
        self.nodes += len(unseen)
        self.examples = sorted({*self.examples, *unseen.unique().sort()[:3].to_pylist()})[:3]

    def report(self, encoder: Encoder, summary: Summary) -> None:
        if not self.nodes:
            return
        tell, kind = (
            (summary.note, "a rare or unseen")
            if encoder["other_share"]
            else (summary.warn, "an unseen")
        )
        tell(
            f"Column {shown(encoder['column'])}: nodes with {kind} category, encoded as "
            f"'other': {self.nodes:,}, such as {listed(self.examples)}"
        )


def _encode(
    cells: Cells, columns: Columns, encoders: dict[int, Encoder], fitted: bool, matrix: Matrix
) -> tuple[Counter[int], dict[int, _Unseen]]:
    """Write the matrix. Count each column's missing values, and its unseen ones if `fitted`."""
    starts = [0, *accumulate(map(width, encoders.values()))]
    missing: Counter[int] = Counter()
    unseen: dict[int, _Unseen] = defaultdict(_Unseen)

    def encoded(batch: pa.RecordBatch) -> np.ndarray:
        values = np.zeros((len(batch), matrix.width), np.float32, order="F")
        for i, (column, encoder) in enumerate(encoders.items()):
            chunk, out = batch.column(i + 1), values[:, starts[i] : starts[i + 1]]
            with columns.blaming(column, fitted):
                missing[column] += encode(encoder, cells, chunk, out)
            if fitted and encoder["type"] == "category":
                unseen[column].add(encoder, cells.text(chunk))
        return values

    batches = ((rows, encoded(batch)) for rows, batch in columns.batches(matrix.batch_rows))
    matrix.write(batches, columns.file.metadata.num_rows)
    return missing, unseen


def _report(
    encoders: list[Encoder],
    missing: list[int],
    nodes: int,
    saved: list[Encoder] | None,
    summary: Summary,
) -> None:
    """One line for all the columns that were read alike."""
    alike = defaultdict(list)
    for encoder, count in zip(encoders, missing, strict=True):
        how = describe(encoder)
        if count:
            how += f"; {count:,} missing, " + ("flagged" if encoder["missing_flag"] else "filled")
        alike[how].append(encoder["column"])
    for how, names in alike.items():
        summary.note(f"Column{'s' if names[1:] else ''} {listed(names, 20)}: {how}")
    if empty := [e["column"] for e, count in zip(encoders, missing, strict=True) if count == nodes]:
        summary.warn(f"Columns with no value at all: {listed(empty)}")
    scattered = [e["column"] for e in encoders if e.get("other_share", 0) > 0.9]
    if scattered and saved is None:
        summary.warn(
            f"Columns whose values are nearly all distinct, so that they add little: "
            f"{listed(scattered)}. Leave them out with --exclude, or read their words with "
            "--column-type C=text."
        )
