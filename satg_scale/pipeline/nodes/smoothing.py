"""Smoothing: a head's outputs are diffused over the graph, and become one more token.

An ensemble then weighs that token against the head. So a prediction still follows from the node's
own row, and is explained like any other.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from satg_scale.engine import Workspace
from satg_scale.graph import Examples
from satg_scale.kernels.half import to_float16
from satg_scale.models import Head, Prediction, PredictOptions
from satg_scale.models.ensemble import Ensemble
from satg_scale.pipeline.nodes.deferral import with_tokens_read
from satg_scale.pipeline.nodes.scoring import device_for, predict_chunks
from satg_scale.pipeline.prepared import Prepared
from satg_scale.store import files
from satg_scale.tokens import Layout
from satg_scale.tokens.compute import compute_tokens
from satg_scale.tokens.inputs import HeadOutputs
from satg_scale.tokens.operators.diffusion import SMOOTHING, smoothing_group
from satg_scale.tokens.sequences import NodeSequences


def with_smoothed_outputs(
    workspace: Workspace, prepared: Prepared, sequences: NodeSequences, head: Head
) -> NodeSequences:
    """Add the token of this head's smoothed outputs, for which every node needs the others."""
    sequences = with_tokens_read(workspace, prepared, sequences, head)
    train, outputs = prepared.settings.train, head.task.outputs
    group = smoothing_group(outputs, train.smoothing_hops)
    options = PredictOptions(device_for(head, workspace.engine), train.precision)
    every_node = replace(sequences, examples=Examples(sequences.dataset.keys))
    record, saved = head.save()
    sources = [arrays.source for arrays in sequences.arrays]
    signal = HeadOutputs(
        digest=[sources, record, sorted(map(files.checksum, saved.values())), train.precision],
        width=outputs,
        uses_device=head.uses_device,
        task=partial(predict_chunks, head, every_node, options, _outputs),
    )
    inputs = replace(
        prepared.first_inputs, wanted=prepared.wanted, outputs=signal, arrays=sequences.snapshots[0]
    )
    return replace(
        sequences,
        layout=Layout((*sequences.layout.groups, group)),
        snapshots={0: compute_tokens(workspace, [group], inputs).arrays},
    )


def sequences_for(
    workspace: Workspace, prepared: Prepared, sequences: NodeSequences, head: Head
) -> NodeSequences:
    """Return the sequences that a finished head reads, whether or not it smooths."""
    if head.layout == sequences.layout:
        workspace.used.pop(SMOOTHING, None)  # If it was tried, it is not kept.
        return with_tokens_read(workspace, prepared, sequences, head)
    assert isinstance(head, Ensemble)
    return with_smoothed_outputs(workspace, prepared, sequences, head.members[0])


def _outputs(prediction: Prediction) -> list[np.ndarray]:
    return [to_float16(prediction.outputs)]
