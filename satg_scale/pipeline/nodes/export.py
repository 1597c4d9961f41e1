"""The rows of some nodes, packed as training's are, for a model of the user's own."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import SPLITS, TRAIN
from satg_scale.engine import Workspace
from satg_scale.errors import InputError
from satg_scale.graph import Dataset, Split, VisibleLabels
from satg_scale.models.pack import pack_split, packed_order
from satg_scale.pipeline.examples import ExportedRows
from satg_scale.pipeline.nodes.scoring import identifying_columns
from satg_scale.store import Table, files
from satg_scale.tokens.sequences import NodeSequences


def export_nodes(
    workspace: Workspace,
    sequences: NodeSequences,
    task: Any,
    wanted: np.ndarray,
    seed: int,
    name: str,
) -> ExportedRows:
    """`wanted` is a mask of the examples."""
    if not wanted.any():
        raise InputError(f"The split {name!r} has no examples.")
    dataset, recipe = sequences.dataset, files.checksum(np.packbits(wanted).data)
    with workspace.stage(f"scratch/wanted-{name}", "examples", recipe=recipe) as stage:
        codes = stage.table("codes", dataset.labels, np.int8)
        stage.put(codes, wanted * np.int8(TRAIN))
    counts = np.zeros((len(SPLITS), 1), int)
    counts[TRAIN] = np.count_nonzero(wanted)
    split = Split(codes, VisibleLabels(dataset.labels), counts)
    rows, _ = pack_split(workspace, sequences, split, seed, None, False, f"-{name}")
    return ExportedRows(rows, sequences.layout, task, partial(_identify, dataset, codes, seed))


def _identify(dataset: Dataset, codes: Table, seed: int) -> pa.Table:
    examples = np.flatnonzero(codes.load() == TRAIN)
    order = packed_order(dataset.keys.take(examples), seed)
    return pa.table(identifying_columns(dataset, examples)).take(order)
