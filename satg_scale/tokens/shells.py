"""Shell tokens: H itself (Eq. 5), the shells (Eq. 6), and the global token."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from satg_scale.engine import Budget, Cost, Workspace
from satg_scale.graph import Workload
from satg_scale.graph.survey import exact_hops
from satg_scale.kernels.half import to_half, to_single
from satg_scale.kernels.scaling import apply_scaler
from satg_scale.kernels.tokens import estimated_global_token, exact_global_token, shell_means
from satg_scale.settings import Settings
from satg_scale.store import Table
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, numbered
from satg_scale.tokens.shell_sums import ShellSums, sums_cost
from satg_scale.tokens.sketches import sketch_balls

_SUMS = 6  # the last step takes about as long as so many of the others


class Shells(TokenFamily):
    name = "shells"

    def names(self, settings: Settings) -> list[str]:
        beyond = ["global"] * settings.train.global_token
        return ["self", *numbered("shell", settings.tokens.hops), *beyond]

    def cost(self, load: Workload) -> Cost:
        planes = load.settings.tokens.hops + 2
        return sums_cost(load, "shell tokens", load.width, load.width, planes)

    def make(self, space: Workspace, inputs: Inputs) -> TokenArrays:
        graph, features, encodings = inputs.dataset.graph, inputs.dataset.features, inputs.encodings
        settings, scaler, exact = inputs.settings.tokens, inputs.scaler, exact_hops(inputs.hops)
        hops, like = settings.hops, inputs.examples.like
        sketched = exact < hops
        with space.stage(
            self.name,
            "shell tokens",
            graph=graph.digest,
            inputs=[table and table.digest for table in (features, encodings)],
            scaler=scaler,
            hops=[exact, hops],
            sketch=sketched and [settings.sketch_size, settings.token_seed],
        ) as stage:
            stage.steps = 1 + _SUMS + sketched * (hops + 1)
            stage.facts["methods"] = ["exact"] * exact + ["sketch"] * (hops - exact)
            width = sum(table.width for table in (features, encodings) if table)
            own = stage.table("mean", like, np.float16, width, planes=hops + 2)
            count = stage.table("count", like, np.float32, hops + 2)
            totals = stage.array("totals", len(own.chunks), 1, np.float64, width)
            tokens = TokenArrays(self.name, own, count, hops + 2)

            stage.fill([own, totals], partial(_own_tokens, features, scaler, encodings))
            if stage.lacks(*tokens.planes, count):
                sketches = sketch_balls(stage, graph, settings) if sketched else None
                sums = ShellSums(graph, own, hops, exact, sketches)
                task = partial(_other_tokens, sums, totals.load().sum(axis=0))
                per_worker = 8 if exact > 1 else 2  # searches take long, and vary
                outputs = [*tokens.planes[1:], count]
                stage.fill(outputs, task, work=graph.work, steps=_SUMS, per_worker=per_worker)
        return tokens


def _own_tokens(
    features: Table | None,
    scaler: dict[str, list[float]],
    encodings: Table | None,
    chunks: Sequence[int],
    _: Budget,
) -> Iterator[list[np.ndarray]]:
    """Eq. 5: the scaled features, then the encoding. Also each chunk's share of the total."""
    for chunk in chunks:
        parts = []
        if features is not None:
            parts.append(to_half(apply_scaler(features.read(chunk), scaler)))
        if encodings is not None:
            parts.append(encodings.read(chunk))
        own = np.hstack(parts)
        yield [own, to_single(own).sum(axis=0, dtype=np.float64, keepdims=True)]


def _other_tokens(
    shells: ShellSums, total: np.ndarray, chunks: Sequence[int], budget: Budget
) -> Iterator[list[np.ndarray]]:
    nodes, hops = shells.graph.nodes, shells.hops
    room = np.empty((hops + 1, shells.table.chunk_rows, shells.table.width), np.float16)
    for chunk, batches in shells.by_chunk(chunks, budget):
        own = shells.table.read(chunk)
        mean, count = room[:, : len(own)], np.ones((len(own), hops + 2), np.float32)
        for batch in batches:
            rows = batch.rows
            sums = np.concatenate([to_single(own[None, rows]), batch.sums])
            ones = np.ones((1, sums.shape[1]))
            sizes = np.concatenate([ones, batch.sizes])
            means = shell_means(sums, np.concatenate([ones, batch.summed]))
            if batch.unreached is None:
                beyond, rest = exact_global_token(sums, sizes, total, nodes)
            else:
                beyond, rest = estimated_global_token(means, sizes, batch.unreached, total, nodes)
            mean[:-1, rows], mean[-1, rows] = to_half(means[1:]), to_half(beyond)
            count[rows, :-1], count[rows, -1] = sizes.T, rest
        yield [*mean, count]
