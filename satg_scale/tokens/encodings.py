"""Position encodings: smoothed random vectors, then rounds of gradient steps on Eq. 3.

In a round every task moves its own rows against the last round's frozen table, so tasks never wait
for each other. Positives are the ends of short random walks. A walk needs no random access to the
edges: each round stores a few random neighbours of every node, its *picks*, and walks follow those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Workspace
from satg_scale.graph import Relation, Workload
from satg_scale.kernels.contrastive import contrastive_loss, unit
from satg_scale.kernels.half import to_half, to_single
from satg_scale.kernels.hashing import draws, more_draws
from satg_scale.settings import TokenSettings
from satg_scale.store import Table
from satg_scale.tokens.hop import hop, hop_cost, hop_overhead
from satg_scale.tokens.sweep import Take, sweep

SMOOTHINGS = 4
POSITIVES = 8
NEGATIVES = 256
STEP = 2  # times the temperature, since the gradient grows as its inverse
_BATCH_ROWS = 1024
_ROUND_NODE = 1500  # nanoseconds

_Walks = Iterator[tuple[int, np.ndarray]]  # each chunk, with where its nodes' walks have got to


def encodings(
    space: Workspace, graph: Relation, settings: TokenSettings, known: Table | None = None
) -> Table | None:
    """Every node's encoding. Rows of `known` that are not zero are kept as they are."""
    if not settings.pe_dim:
        return None
    trainer = _Trainer(graph, settings, known)
    recipe = [settings.pe_dim, settings.pe_hops, settings.pe_rounds, settings.pe_temperature]
    with space.stage(
        "encodings",
        "encodings",
        graph=graph.digest,
        settings=[*recipe, settings.token_seed],
        known=known and known.digest,
    ) as stage:
        last = SMOOTHINGS + settings.pe_rounds
        stage.steps = last + 1

        def outputs(step: int) -> list[Table]:
            name = "values" if step == last else f"{SCRATCH}values-{step}"
            tables = [stage.table(name, graph.keys, np.float16, settings.pe_dim)]
            if SMOOTHINGS <= step < last:
                tables.append(stage.table(f"{SCRATCH}picks-{step}", graph.keys, "i4", POSITIVES))
            return tables

        steps = [outputs(step) for step in range(last + 1)]
        whole = [step for step, tables in enumerate(steps) if not stage.lacks(*tables)]
        for step in range(max(whole, default=-1) + 1, last + 1):
            before = steps[step - 1] if step else []
            work = graph.work if 0 < step <= SMOOTHINGS else None
            stage.fill(steps[step], partial(trainer.advance, step, before), work=work)
            stage.drop(*before)
    return steps[last][0]


def encodings_cost(load: Workload) -> Cost:
    tokens = load.settings.tokens
    one, table = hop_cost(load, tokens.pe_dim), 2 * load.rows * tokens.pe_dim
    picks = 4 * load.rows * POSITIVES
    rounds = load.seconds(tokens.pe_rounds * load.nodes * _ROUND_NODE)
    return Cost(
        stage="encodings",
        seconds=SMOOTHINGS * one.seconds + rounds + 1,
        least=one.least,
        most=one.most + picks * tokens.pe_hops,
        kept=table,
        scratch=table + 2 * picks,
        read=(SMOOTHINGS + tokens.pe_rounds) * one.read,
        files=load.chunks,
    )


@dataclass(frozen=True)
class _Trainer:
    graph: Relation
    settings: TokenSettings
    known: Table | None

    def advance(
        self, step: int, before: list[Table], chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Step 0 draws the start, the next ones smooth it, and the rest are rounds of training."""
        if step == 0:
            results = (self._start(chunk) for chunk in chunks)
        elif step <= SMOOTHINGS:
            results = (unit(sums) for sums in hop(self.graph, before[0], chunks, budget))
        else:
            results = (values for values in self._round(step, before[0], before[1], chunks, budget))
        for chunk, values in zip(chunks, results, strict=True):
            values = to_half(values)
            if self.known is not None:
                known = self.known.read(chunk)
                values = np.where(known.any(axis=1, keepdims=True), known, values)
            walks_follow = SMOOTHINGS <= step < SMOOTHINGS + self.settings.pe_rounds
            yield [values, self._picks(chunk, step)] if walks_follow else [values]

    def _draws(self, chunk: int, purpose: str, step: int, count: int) -> np.ndarray:
        keys = self.graph.keys.read(chunk)
        return more_draws(draws(keys, purpose, self.settings.token_seed, step), count)

    def _start(self, chunk: int) -> np.ndarray:
        random = self._draws(chunk, "start", 0, self.settings.pe_dim)
        return unit(random.view(np.int64).astype(np.float32) * np.float32(2.0**-63))

    def _picks(self, chunk: int, step: int) -> np.ndarray:
        """Random neighbours of each node. One that has none picks itself."""
        lists = self.graph.read(chunk)
        degree = lists.sizes[:, None]
        random = (self._draws(chunk, "picks", step, POSITIVES) >> np.uint64(32)).view(np.int64)
        own = np.r_[self.graph.keys.span(chunk)].astype(np.int32)[:, None]
        if not len(lists.members):
            return np.repeat(own, POSITIVES, axis=1)
        at = lists.offsets[:-1, None] + (random * degree >> 32)
        return np.where(degree > 0, lists.members.take(at, mode="clip"), own)

    def _round(
        self, step: int, table: Table, picks: Table, chunks: Sequence[int], budget: Budget
    ) -> Iterator[np.ndarray]:
        graph, settings = self.graph, self.settings
        random = draws(
            np.arange(NEGATIVES, dtype=np.uint64), "negatives", settings.token_seed, step
        )
        negatives = to_single(table.take((random % np.uint64(graph.nodes)).astype(np.int64)))
        room = budget.memory - hop_overhead(table.chunk_rows, table.width, max(graph.entries), 0)

        def jobs() -> Iterator[Take]:
            walks: _Walks = ((chunk, picks.read(chunk)) for chunk in chunks)
            for taken in range(1, settings.pe_hops):
                walks = _walk_on(
                    walks, picks, taken, settings.pe_hops, room // 2 // settings.pe_hops
                )
            for chunk, ends in walks:
                for start in range(0, len(ends), _BATCH_ROWS):
                    wanted = ends[start : start + _BATCH_ROWS]
                    yield Take(wanted, np.empty((*wanted.shape, table.width), table.dtype), chunk)

        for chunk, batches in groupby(sweep(table, jobs(), room // 2), lambda job: job.tag):
            values, rows = to_single(table.read(chunk)), np.r_[table.span(chunk)]
            for index, job in enumerate(batches):
                batch = slice(index * _BATCH_ROWS, (index + 1) * _BATCH_ROWS)
                away = job.wanted != rows[batch, None]  # a walk that came back is no positive
                _, gradient = contrastive_loss(
                    values[batch], to_single(job.results), away, negatives, settings.pe_temperature
                )
                values[batch] -= np.float32(STEP * settings.pe_temperature) * gradient
            yield unit(values)


def _walk_on(walks: _Walks, picks: Table, taken: int, longest: int, room: int) -> _Walks:
    """One more step for the walks that are longer than `taken`. Walk j has 1 + j % longest."""
    longer = np.flatnonzero(np.arange(POSITIVES) % longest >= taken)

    def job(chunk: int, ends: np.ndarray) -> Take:
        results = np.empty((len(ends), len(longer), POSITIVES), picks.dtype)
        return Take(ends.take(longer, axis=1), results, (chunk, ends))

    for done in sweep(picks, (job(*walk) for walk in walks), room):
        chunk, ends = done.tag
        ends[:, longer] = done.results[:, np.arange(len(longer)), (longer + taken) % POSITIVES]
        yield chunk, ends
