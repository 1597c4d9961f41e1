"""A table of labels by itself, as `predict --labels` takes it."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from satg_scale.data.base import Labels
from satg_scale.data.records import EdgeSchema
from satg_scale.data.tables import graph
from satg_scale.data.tables.duck import open_duckdb
from satg_scale.data.tables.input_table import InputTable
from satg_scale.data.tables.labelling import Labelling
from satg_scale.data.tables.summary import Summary
from satg_scale.data.times import CLOCKS
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_MEMORY = 2**30


def read_new_labels(
    given: Any, options: TableOptions, task: str, edge_schema: EdgeSchema | None
) -> tuple[pa.Array, Labels, str, list[str]]:
    """Its ids as text, their labels, its name, and any warnings."""
    table, summary = InputTable.of("labels", given), Summary()
    options = replace(options, split_column=None)
    if not edge_schema or edge_schema["delay"] is None:
        options = replace(options, label_time_column=None, label_delay=None)
    with open_duckdb(None, _MEMORY, table.name) as db:
        summary.take(view := table.attach(db, graph.expected_ids(options), options))
        graph.refuse_blank(ids := graph.id_column(view, options))
        labelling = Labelling(None, ids, options)
        if edge_schema and labelling.time and labelling.time.clock != edge_schema["clock"]:
            raise InputError(
                f"The times in {view.name} are {CLOCKS[labelling.time.clock]}, and the model was "
                f"trained on {CLOCKS[str(edge_schema['clock'])]}. Write them as they were then."
            )
        if not db.count(view.sql):
            raise InputError(f"{view.name} has no rows. List some labels, or leave out --labels.")
        graph.number_nodes(db, None, [ids])
        labels = labelling.read(db.count("node"), task, True, summary)
        names = db.connection.sql("SELECT id FROM node ORDER BY row").to_arrow_table()
    return names[0].combine_chunks(), labels, view.name, summary.warnings
