"""Estimating large tables' sizes from their first rows, for a plan."""

from dataclasses import replace

import numpy as np

from satg_scale.data.database import Database, EstimatedSizes
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.loading import Loader
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.specs import TableSpecs


def first_rows(specs: TableSpecs) -> TableSpecs:
    """Keep the first rows of large tables. They name different nodes, so all are added."""

    def head(table: InputTable) -> InputTable:
        return replace(table, head_only=table.is_large())

    nodes = []
    for spec in specs.nodes:
        # Labels with times are read whole, since the split depends on all of them.
        timed = spec.options.label_time_column
        if spec.table and (spec.labels or not timed):
            spec = replace(spec, table=head(spec.table))
        if spec.labels and not timed:
            spec = replace(spec, labels=head(spec.labels))
        nodes.append(replace(spec, options=replace(spec.options, unknown_ids="add")))
    edges = [
        replace(spec, table=head(spec.table), options=replace(spec.options, unknown_ids="add"))
        for spec in specs.edges
        if spec.table
    ]
    return replace(specs, nodes=nodes, edges=edges)


def load_sample(loader: Loader) -> Database:
    database, db = loader.load(), loader.db
    nodes = []
    for table in database.node_tables:
        if ids := loader.nodes[table.name].ids:
            nodes.append(round(db.count(ids.view.sql) / ids.view.share))
        else:
            ends = [end for edges in loader.edges for end in edges.ends_of(table.name)]
            nodes.append(round(max([table.rows, *map(_distinct, ends)])))
    edge_rows = round(sum(db.count(edges.view.sql) / edges.view.share for edges in loader.edges))
    label_sources = loader.label_columns.label_sources if loader.label_columns else []
    database.summary.note(
        "Only the first rows of the large tables were read, so counts are estimates, and faults "
        "further on are not found"
    )
    labels_read = label_sources[0].view.share if label_sources else 1.0
    return replace(database, estimate=EstimatedSizes(nodes, edge_rows, labels_read))


def _distinct(ids: IdColumn) -> float:
    """Estimate a whole column's ids. In a sorted one they grow with the rows; else use Chao's."""
    [(seen, once, twice)] = ids.view.db.run(
        "SELECT count(*), count_if(n = 1), count_if(n = 2) FROM "
        f"(SELECT count(*) AS n FROM ({ids.query}) GROUP BY id)"
    )
    if not seen:
        return 0
    first = ids.view.db.connection.sql(f"{ids.query} LIMIT 100000").to_arrow_table()[0].to_numpy()
    grouped = np.count_nonzero(first[1:] != first[:-1]) < 1.05 * len(set(first)) < 0.9 * len(first)
    most = seen / ids.view.share
    return most if grouped else min(seen + once**2 / (2 * twice + 2), most)
