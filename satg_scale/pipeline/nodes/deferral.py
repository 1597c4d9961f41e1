"""Keeping back, from most nodes, the tokens that training may prune.

Only the nodes that a head is fitted and compared on get such a group at first. Once the head is
known, every node gets the part of the group that it reads, in a stage of the run.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from satg_scale.data.base import TEST, TRAIN, VALID
from satg_scale.engine import LocalEngine, Workspace
from satg_scale.graph import ProblemSize
from satg_scale.kernels.hashing import draws
from satg_scale.models import Head
from satg_scale.models.boosting import evaluated_rows
from satg_scale.pipeline.prepared import Prepared
from satg_scale.pipeline.stored_run import READ_PREFIX
from satg_scale.settings import Resources
from satg_scale.store import Table
from satg_scale.tokens import TokenGroup
from satg_scale.tokens.compute import belongs_to_run, compute_tokens, narrowed, token_cost
from satg_scale.tokens.sequences import NodeSequences

_MOST_COST = 0.5  # A group is deferred if the few nodes' tokens cost this share of all, or less.
_REFERENCE = LocalEngine(Resources(workers=1, memory="1TiB", backend="numba"))


def deferred_groups(problem: ProblemSize, groups: Sequence[TokenGroup]) -> list[TokenGroup]:
    """Choose the groups to defer. Each seed and each student would prune other tokens."""
    train = problem.settings.train
    fits_once = train.repeats == 1 and not (train.self_training or train.refit)
    if not (train.prune_tokens and fits_once and problem.train) or problem.timed:
        return []
    few, least = with_few_examples(problem), narrowed(groups, range(2**16))
    return [
        group
        for group, part in zip(groups, least, strict=True)
        if part != group
        and not belongs_to_run(group)
        and _seconds(group, few) <= _MOST_COST * _seconds(group, problem)
    ]


def with_few_examples(problem: ProblemSize) -> ProblemSize:
    count = problem.train + problem.valid + evaluated_rows(max(problem.classes, 1))
    return replace(problem, examples=min(count, problem.examples))


def first_nodes(keys: Table, codes: np.ndarray, outputs: int) -> np.ndarray:
    """Return a mask of the nodes that train, that validate, or that the trees are tested on."""
    nodes, share = (codes == TRAIN) | (codes == VALID), tested_share(codes, outputs)
    for chunk in keys.chunks:
        span = keys.span(chunk)
        nodes[span] |= (codes[span] == TEST) & is_drawn(keys.read(chunk), share)
    return nodes


def tested_share(codes: np.ndarray, outputs: int) -> float:
    return evaluated_rows(outputs) / max(int(np.count_nonzero(codes == TEST)), 1)


def is_drawn(keys: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    return draws(keys, "judged", 0) / 2.0**64 <= shares


def with_tokens_read(
    workspace: Workspace, prepared: Prepared, sequences: NodeSequences, head: Head
) -> NodeSequences:
    """Give every wanted node what the head reads of each group that some still lack."""
    if not (deferral := prepared.first_inputs.deferral):
        return sequences
    inputs = replace(prepared.first_inputs, deferral=None, arrays=())
    groups = narrowed(sequences.layout.groups, head.ignored)
    for group, arrays in zip(groups, sequences.snapshots[0], strict=True):
        if group.name in deferral.groups and not arrays.covers(inputs.wanted):
            inputs = compute_tokens(workspace, [group], inputs, READ_PREFIX)
        else:
            inputs = replace(inputs, arrays=(*inputs.arrays, arrays))
    return replace(sequences, snapshots={0: inputs.arrays})


def _seconds(group: TokenGroup, problem: ProblemSize) -> float:
    """This is on one fixed machine, so that no resource decides which stages a run has."""
    return token_cost(group, replace(problem, engine=_REFERENCE)).seconds
