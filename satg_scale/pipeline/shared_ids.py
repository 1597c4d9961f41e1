"""Checking that an inference graph names its nodes as the training graph did."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from satg_scale.data.summary import Summary
from satg_scale.data.wording import shown
from satg_scale.graph import Dataset
from satg_scale.graph.ids import id_keys
from satg_scale.pipeline.column_samples import chunks_across, rows_within
from satg_scale.pipeline.model import Model
from satg_scale.pipeline.saved_nodes import SavedNodes
from satg_scale.store import Table

_SAMPLE_IDS = 250  # So many new ids are tried of each chunk that is read.
_FEWEST_MATCHES = 5  # Fewer could be chance.
_MOST_DIGITS = 20
_WHOLE_NUMBER = re.compile(r"\+?0*(\d+?)(\.0*)?")


def check_shared_ids(model: Model, dataset: Dataset, saved: SavedNodes, summary: Summary) -> None:
    """Ask if the model knows no id, or if the ids that it misses are there in another spelling."""
    model_rows = saved.model_rows.load()
    is_new = model_rows < 0
    if not is_new.any():
        return
    missed = np.delete(Table.open(model.tables, "keys").load(), model_rows[~is_new])
    cause = None
    for node_type in dataset.metadata.node_types or [None]:
        cause = cause or _respelling(dataset, node_type, is_new, missed)
    if cause or is_new.all():
        fault = cause or "none of its ids is one that the model knows"
        summary.ask(
            f"{dataset.metadata.name}: {fault}. The model finds its nodes' encodings and labels "
            "by id, so write the ids as they were in training. If these really are other nodes, "
            "pass --new-ids."
        )


def _respelling(
    dataset: Dataset, node_type: str | None, is_new: np.ndarray, missed: np.ndarray
) -> str | None:
    """Describe how one type's new ids match the keys that the model `missed`, if most do."""
    rows, keys = dataset.metadata.rows_of(node_type), dataset.graph.keys
    sample = []
    for chunk in chunks_across(keys, rows):
        within = rows_within(keys, chunk, rows)
        new = dataset.ids.read(chunk)[within].filter(is_new[keys.span(chunk)][within])
        sample += new.take(np.arange(0, len(new), len(new) // _SAMPLE_IDS + 1)).to_pylist()
    tried = [(now, *other) for now in map(str, sample) for other in _other_spellings(now)]
    if not (tried and len(missed)):
        return None
    prefix = f"{node_type}:" if node_type else ""
    names = pa.array([prefix + before for _, before, _ in tried])
    matches = [tried[place] for place in np.flatnonzero(np.isin(id_keys(names), missed))]
    new_nodes = int(np.count_nonzero(is_new[rows]))
    respelt = new_nodes * len({now for now, _, _ in matches}) / len(sample)
    if respelt < max(min(new_nodes, len(missed)) / 2, min(_FEWEST_MATCHES, len(is_new))):
        return None
    now, before, how = matches[0]
    return (
        f"about {respelt:,.0f} ids that the model does not know match its own {how}, such as "
        f"{shown(now)} for {shown(before)}"
    )


def _other_spellings(text: str) -> Iterator[tuple[str, str]]:
    """Yield what an id may have been before an export changed it, and how the two match."""
    if number := _WHOLE_NUMBER.fullmatch(text):
        padded = (number[1].zfill(digits) for digits in range(len(number[1]), _MOST_DIGITS + 1))
        for other in (*padded, f"{number[1]}.0"):
            yield other, "as numbers"
    else:
        for other in (text.lower(), text.upper(), text.title()):
            yield other, "but for their case"
