"""A table of labels by itself, as `predict --labels` takes it."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from satg_scale.errors import InputError
from satg_scale.settings import TableOptions
from satg_scale.sources.base import Labels
from satg_scale.sources.records import Scheme
from satg_scale.sources.tables import graph
from satg_scale.sources.tables.database import database
from satg_scale.sources.tables.input_table import InputTable
from satg_scale.sources.tables.labelling import Labelling
from satg_scale.sources.tables.summary import Summary
from satg_scale.sources.times import CLOCKS

_MEMORY = 2**30


def read_later_labels(
    given: Any, options: TableOptions, task: str, scheme: Scheme | None
) -> tuple[pa.Array, Labels, str, list[str]]:
    """Its ids as text, their labels, its name, and any warnings."""
    table, summary = InputTable.of("labels", given), Summary()
    options = replace(options, split_column=None)
    if not scheme or scheme["delay"] is None:
        options = replace(options, label_time_column=None, label_delay=None)
    with database(None, _MEMORY, table.name) as db:
        summary.take(view := table.attach(db, graph.expected_ids(options), options))
        graph.refuse_blank(ids := graph.id_column(view, options))
        labelling = Labelling(None, ids, options)
        if scheme and labelling.time and labelling.time.clock != scheme["clock"]:
            raise InputError(
                f"The times in {view.name} are {CLOCKS[labelling.time.clock]}, and the model was "
                f"trained on {CLOCKS[str(scheme['clock'])]}. Write them as they were then."
            )
        if not db.count(view.sql):
            raise InputError(f"{view.name} has no rows. List some labels, or leave out --labels.")
        graph.number_nodes(db, None, [ids])
        labels = labelling.read(db.count("node"), task, True, summary)
        names = db.connection.sql("SELECT id FROM node ORDER BY row").to_arrow_table()
    return names[0].combine_chunks(), labels, view.name, summary.warnings
