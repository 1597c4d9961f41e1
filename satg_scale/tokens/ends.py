"""What each node brings to a pair: its features, their walks, and sketches of its balls.

Wide features are first reduced to their principal components, which no edge bears on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from satg_scale.engine import Budget, Demand, Put, Stage, Workspace, fill_by_slices
from satg_scale.graph import Dataset, Examples, ProblemSize, Relation
from satg_scale.graph.statistics import scaled
from satg_scale.kernels.contrastive import unit
from satg_scale.kernels.half import to_float16
from satg_scale.kernels.hashing import draws, more_draws
from satg_scale.kernels.scaling import is_sparse
from satg_scale.store import Table
from satg_scale.tokens.hop import Hops, hops_demand

COLUMNS = 128  # at most, once reduced
_SAMPLE_VALUES, _SAMPLE_CHUNKS = 2**23, 32
_SPARE_COLUMNS, _POWERS = 32, 4  # of the randomised search for the components


@dataclass(frozen=True)
class Reducer:
    scaler: dict[str, list[float]]
    statistics: dict[str, list[float]]  # of the training graph
    axes: Table | None = None  # the components, as columns; the last row is the origin

    def weighed(self, values: np.ndarray) -> np.ndarray:
        """Rows of length 1, in which a rare column counts for more, as in TF-IDF."""
        rarity = -np.log(np.maximum(self.statistics["density"], 1e-9))
        unweighed = np.equal(self.statistics.get("group", 0), 0)  # text comes with its weights
        weights = np.where(is_sparse(self.statistics) & unweighed, rarity, 1).astype(np.float32)
        return unit(scaled(values, self.scaler) * weights)

    def reduce(self, features: Table, chunks: Sequence[int], _: Budget) -> Iterator[list[Any]]:
        axes = self.axes.load() if self.axes else None
        for values in map(features.read, chunks):
            if axes is None:
                yield [to_float16(scaled(values, self.scaler))]
            else:
                yield [to_float16(self.weighed(values) @ axes[:-1] - axes[-1])]


def fit_reducer(workspace: Workspace, dataset: Dataset, scaler: dict[str, list[float]]) -> Reducer:
    reducer, features = Reducer(scaler, dataset.statistics), dataset.features
    if features is None or features.width <= COLUMNS:
        return reducer
    recipe = [features.digest, scaler, COLUMNS]
    with workspace.stage("link-axes", "components", recipe=recipe) as stage:
        axes = stage.array("axes", features.width + 1, features.width + 1, np.float32, COLUMNS)
        stage.fill([axes], partial(_components, reducer, features))
    return replace(reducer, axes=axes)


def own_tokens(workspace: Workspace, features: Table | None, reducer: Reducer) -> Table | None:
    if features is None:
        return None
    recipe = [features.digest, reducer.scaler, reducer.axes and reducer.axes.digest]
    with workspace.stage("link-features", "own tokens", recipe=recipe) as stage:
        own = stage.table("own", features, np.float16, min(features.width, COLUMNS))
        stage.fill([own], partial(reducer.reduce, features))
    return own


def walk_tokens(
    workspace: Workspace, name: str, graph: Relation, own: Table | None, problem: ProblemSize
) -> list[Table]:
    """The own token, and then one for each hop."""
    if own is None or not (count := problem.settings.tokens.walk_hops):
        return [own] if own else []
    with workspace.stage(
        name, "walk tokens", graph=graph.digest, own=own.digest, hops=count
    ) as stage:
        tables = [stage.table(f"hop{hop + 1}", own, own.dtype, own.width) for hop in range(count)]
        hops = Hops(graph, Examples(graph.keys), graph, count, own.dtype)
        _fill(stage, tables, partial(_walk, hops, own), walks_demand(problem))
    return [own, *tables]


def ball_sketches(
    workspace: Workspace, name: str, graph: Relation, problem: ProblemSize
) -> list[Table]:
    """For each hop, the low halves of the least hashes within it: equal as often as balls agree."""
    tokens = problem.settings.tokens
    if not tokens.hops:
        return []
    recipe = [tokens.hops, tokens.sketch_size, tokens.token_seed]
    with workspace.stage(name, "sketches", graph=graph.digest, recipe=recipe) as stage:
        tables = [
            stage.table(f"hop{hop + 1}", graph.keys, np.uint16, tokens.sketch_size)
            for hop in range(tokens.hops)
        ]
        hops = Hops(graph, Examples(graph.keys), graph, tokens.hops, np.dtype(np.uint32))
        _fill(stage, tables, partial(_sketch, hops, tokens.token_seed), sketches_demand(problem))
    return tables


def walks_demand(problem: ProblemSize) -> Demand:
    width = min(problem.features, COLUMNS)
    return hops_demand(problem, width, 2, problem.settings.tokens.walk_hops, 2 * width)


def sketches_demand(problem: ProblemSize) -> Demand:
    tokens = problem.settings.tokens
    return hops_demand(problem, tokens.sketch_size, 4, tokens.hops, 16 * tokens.sketch_size)


def _fill(stage: Stage, tables: list[Table], task: Any, demand: Demand) -> None:
    fill_by_slices(stage, "pieces", tables, task, demand.fit(stage.engine), 1)


def _walk(hops: Hops, own: Table, columns: slice, put: Put, budget: Budget) -> None:
    hops.run(lambda chunk: own.read(chunk)[:, columns], columns.stop - columns.start, put, budget)


def _sketch(hops: Hops, seed: int, columns: slice, put: Put, budget: Budget) -> None:
    def hashes(chunk: int) -> np.ndarray:
        first = draws(hops.graph.keys.read(chunk), "ball", seed)
        return more_draws(first, columns.stop)[:, columns].astype(np.uint32)

    hops.run(hashes, columns.stop - columns.start, put, budget)


def _components(
    reducer: Reducer, features: Table, chunks: Sequence[int], _: Budget
) -> Iterator[list[np.ndarray]]:
    """Of a sample of rows, scaled so that a reduced value is about 1."""
    read = features.chunks[:: -(-len(features.chunks) // _SAMPLE_CHUNKS)]
    step = -(-sum(map(features.size, read)) * features.width // _SAMPLE_VALUES)
    sample = np.vstack([reducer.weighed(features.read(c)[::step].copy()) for c in read])
    sample -= (mean := sample.mean(axis=0))
    shape = features.width, COLUMNS + _SPARE_COLUMNS
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _power in range(_POWERS):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    reduced = sample @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, ::-1][:, :COLUMNS]
    axes /= (sample @ axes).std() or 1
    yield [np.vstack([axes, mean @ axes])]
