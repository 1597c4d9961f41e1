"""Which nodes training sees, so that encoders are fitted on them.

Only the presence of a label counts, never its value or its split. So one fit serves every split.
"""

import math

import numpy as np

from satg_scale.data.base import UNLABELLED, Labels, Period
from satg_scale.data.database import BLANK, TIME, Database, DataTable

# A node's part in training. An example has a label; or, where no node has one, an edge.
UNSEEN, SEEN, EXAMPLE = range(3)
LATER = -1  # The node itself is dated after training, and so plays no part at all.

_FEWEST_SEEN = 50  # Fewer nodes are too few to fit on.
# Up to this share, idle nodes cannot sway a fit. Fitting on them too means that a few new edges or
# labels leave the stored features as they are.
_FEW_IDLE = 0.1


def training_parts(
    database: Database, labels: Labels | None, period: Period | None, table: DataTable
) -> np.ndarray:
    """Return each node's part. With times, only what precedes validation counts."""
    parts = np.full(table.rows, SEEN, np.int8)
    if database.estimate:  # A sample's tables name other nodes.
        return parts
    before = period["fitted"] if period else math.inf
    linked = _linked(database, table, before)
    labelled = _labelled(labels, database.nodes, before)
    if labelled.any():
        rows = database.rows_of(table.name)
        examples = labelled[rows.start : rows.stop]
        idle = ~(linked | examples)
        if idle.mean() > _FEW_IDLE and np.count_nonzero(~idle) >= _FEWEST_SEEN:
            parts[idle] = UNSEEN
    else:  # Clusters and the negatives of links are drawn from all nodes.
        examples = linked
    parts[examples] = EXAMPLE
    if table.row_times is not None and (table.row_times < before).any():
        parts[table.row_times >= before] = LATER
    return parts


def _linked(database: Database, nodes: DataTable, before: float) -> np.ndarray:
    linked = np.zeros(nodes.rows, bool)
    for table in database.events or database.edge_tables:
        ends = [end for end, name in table.references.items() if name == nodes.name]
        for batch in table.read(TIME, *ends) if ends else ():
            early = batch[TIME].to_numpy() < before if table.timed else slice(None)
            for end in ends:
                rows = batch[end].to_numpy()[early]
                linked[rows[rows != BLANK]] = True
            if linked.all():
                return linked
    return linked


def _labelled(labels: Labels | None, nodes: int, before: float) -> np.ndarray:
    if labels is None:
        return np.zeros(nodes, bool)
    if labels.nodes is None or labels.times is None:
        return labels.codes != UNLABELLED
    labelled = np.zeros(nodes, bool)
    labelled[labels.nodes[(labels.codes != UNLABELLED) & (labels.times < before)]] = True
    return labelled
