"""Putting the rows of a table of labels or splits in their examples' places."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from satg_scale.data.database import ID, NODE, TIME, Database, DataTable
from satg_scale.data.temporal.times import show_time
from satg_scale.data.wording import listed
from satg_scale.errors import InputError

Pieces = Iterable[tuple[np.ndarray, np.ndarray]]  # batches of examples, and a value for each


@dataclass(frozen=True)
class ExampleIndex:
    """The examples are all nodes; or, if the table has times, its pairs of a node and a time."""

    table: DataTable
    first: int  # the row, among all nodes, at which the table's type of node starts
    examples: int
    clock: str | None = None
    distinct_times: np.ndarray | None = None
    pair_keys: np.ndarray | None = None  # one for each example, in order

    @classmethod
    def of(cls, table: DataTable, database: Database) -> "ExampleIndex":
        first = database.rows_of(table.references[NODE]).start
        if not table.timed:
            return cls(table, first, database.nodes)
        times = np.unique(np.concatenate([cells.unique() for cells in table.cells(TIME)]))
        keys = [_pair_keys(batch, times) for batch in table.read(NODE, TIME)]
        distinct = np.unique(np.concatenate(keys))
        return cls(table, first, len(distinct), database.clock, times, distinct)

    def nodes_and_times(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        if self.pair_keys is None or self.distinct_times is None:
            return None, None
        nodes, ranks = np.divmod(self.pair_keys, len(self.distinct_times))
        return (nodes + self.first).astype(np.int32), self.distinct_times[ranks]

    def read(self, key: str) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Yield batches of one column, beside the example that each cell belongs to."""
        for batch in self.table.read(NODE, TIME, key):
            yield self._examples_of(batch), batch[key]

    def coded(self, key: str, codes: Mapping[Any, int], blank: int) -> Pieces:
        """Yield the code of each cell's value, or `blank` for a value that has none."""
        for examples, cells in self.read(key):
            encoded = pc.dictionary_encode(cells)
            lookup = [codes.get(value, blank) for value in encoded.dictionary.to_pylist()]
            places = encoded.indices.fill_null(len(lookup)).to_numpy()
            yield examples, np.array([*lookup, blank], np.int32)[places]

    def fill(self, out: np.ndarray, blank: float, pieces: Pieces, fault: str, fix: str) -> None:
        """Write the values that are not `blank`, and refuse an example that is given two."""

        def is_given(values: np.ndarray) -> np.ndarray:
            return ~np.isnan(values) if np.isnan(blank) else values != blank

        clashes = [np.empty(0, np.int64)]
        for examples, values in pieces:
            given = is_given(values)
            examples, values = examples[given], values[given]
            before = out[examples]
            out[examples] = values
            overwritten = is_given(before) & (before != values)
            clashes.append(examples[overwritten | (out[examples] != values)])
        if len(clashing := np.unique(np.concatenate(clashes))):
            raise InputError(
                f"{self.table.where}: ids {fault}: {len(clashing):,}, such as "
                f"{listed(self._names_of(clashing[:3]))}. {fix}"
            )

    def _examples_of(self, batch: pa.RecordBatch) -> np.ndarray:
        if self.pair_keys is None or self.distinct_times is None:
            return batch[NODE].to_numpy() + self.first
        return np.searchsorted(self.pair_keys, _pair_keys(batch, self.distinct_times))

    def _names_of(self, examples: np.ndarray) -> list[str]:
        names = set()
        for batch in self.table.read(NODE, TIME, ID):
            for row in batch.filter(np.isin(self._examples_of(batch), examples)).to_pylist():
                when = f" at {show_time(row[TIME], str(self.clock))}" if self.table.timed else ""
                names.add(f"{row.get(ID, row[NODE])}{when}")
        return sorted(names)


def count_values(table: DataTable, key: str, most: int) -> dict[Any, int]:
    """Count the rows of a column's values, in order; of only some if there are over `most`."""
    found: Counter[Any] = Counter()
    for cells in table.cells(key):
        values, counts = pc.value_counts(cells.drop_null())[: most + 1].flatten()
        found.update(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))
        if len(found) > most:
            break
    return dict(sorted(found.items()))


def _pair_keys(batch: pa.RecordBatch, distinct_times: np.ndarray) -> np.ndarray:
    """Return one number for each row, which sorts by node and then by time."""
    ranks = np.searchsorted(distinct_times, batch[TIME].to_numpy())
    return batch[NODE].to_numpy().astype(np.int64) * len(distinct_times) + ranks
