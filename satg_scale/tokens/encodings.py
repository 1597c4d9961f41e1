"""Position encodings: smoothed random vectors, then rounds of gradient steps on Eq. 3.

In a round every task moves its own rows against the last round's frozen table, so tasks never wait
for each other. Positives are the ends of short random walks. A walk needs no random access to the
edges: each round stores a few random neighbours of every node, its *picks*, and walks follow those.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from satg_scale.engine import SCRATCH, Budget, Cost, Demand, Workspace
from satg_scale.graph import Relation, Workload
from satg_scale.kernels.contrastive import contrastive_loss, unit
from satg_scale.kernels.half import to_half, to_single
from satg_scale.kernels.hashing import draws, more_draws
from satg_scale.settings import TokenSettings
from satg_scale.store import Table
from satg_scale.tokens.hop import READ_BYTE, hop, pooling_time
from satg_scale.tokens.own import ColumnRange
from satg_scale.tokens.sweep import BATCH_BYTES, Take, sweep

SMOOTHINGS = 4
POSITIVES = 8
NEGATIVES = 256
STEP = 2  # times the temperature, since the gradient grows as its inverse
_BATCH_ROWS = 1024
_PASSING_THREADS = 2  # each further one would multiply the reads of a table that does not fit
_ROUND_NODE, _SMOOTH_NODE = 2000, 400  # nanoseconds

_Walks = Iterator[tuple[int, np.ndarray]]  # each chunk, with where its nodes' walks have got to


def encodings(
    space: Workspace, graph: Relation, load: Workload, known: Table | None = None
) -> Table | None:
    """Every node's encoding. Rows of `known` that are not zero are kept as they are."""
    if not (settings := load.settings.tokens).pe_dim:
        return None
    threads = _demand(load).threads(space.engine, _PASSING_THREADS)
    trainer = _Trainer(graph, settings, known, _demand(load).room(space.engine.whole(threads)))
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
            task = partial(trainer.advance, step, before)
            stage.fill(steps[step], task, work=work, per_worker=1, threads=threads)
            stage.drop(*(table.name for table in before))
    return steps[last][0]


def encodings_cost(load: Workload) -> Cost:
    tokens, demand, engine = load.settings.tokens, _demand(load), load.engine
    threads = demand.threads(engine, _PASSING_THREADS)
    budget, edges = engine.whole(1), 4 * sum(load.entries)
    table, picks = 2 * load.rows * tokens.pe_dim, 4 * load.rows * POSITIVES
    room = max(demand.room(engine.whole(threads)), 1)
    # A task that cannot hold the tables passes over them for each roomful of its jobs.
    loads = (
        engine.machines if table + picks <= room else 1 + 3 * threads * POSITIVES * table // room
    )
    smoothing = pooling_time(load.nodes, 2 * tokens.pe_dim, edges / 4) + load.nodes * _SMOOTH_NODE
    each_round = load.nodes * _ROUND_NODE + edges * READ_BYTE
    read = SMOOTHINGS * (loads + 1) * table + tokens.pe_rounds * (
        (loads + 1) * (table + picks) + 12 * load.rows
    )
    work = SMOOTHINGS * smoothing + tokens.pe_rounds * each_round + read * READ_BYTE
    return Cost(
        stage="encodings",
        seconds=load.seconds(work, threads) + 1,
        least=replace(demand, resident=3 * load.chunk_rows).memory(demand.width, 1, budget),
        most=demand.memory(demand.width, threads, budget),
        kept=table,
        scratch=table + 2 * picks,
        read=read + (SMOOTHINGS + tokens.pe_rounds) * edges,
        edges=(SMOOTHINGS + tokens.pe_rounds) * edges,
        files=load.chunks,
    )


def _demand(load: Workload) -> Demand:
    """The picks take as much room as twice their number of columns."""
    width = max(load.settings.tokens.pe_dim, 8) + 2 * POSITIVES
    each = 4 * max(load.entries) + 8 * BATCH_BYTES
    return Demand(
        width=width, itemsize=2, resident=load.rows, each=each, each_column=12 * load.chunk_rows
    )


@dataclass(frozen=True)
class _Trainer:
    graph: Relation
    settings: TokenSettings
    known: Table | None
    room: int  # for the tables

    def advance(
        self, step: int, before: list[Table], chunks: Sequence[int], budget: Budget
    ) -> Iterator[list[np.ndarray]]:
        """Step 0 draws the start, the next ones smooth it, and the rest are rounds of training."""
        if step == 0:
            results = (self._start(chunk) for chunk in chunks)
        elif step <= SMOOTHINGS:
            results = (unit(sums) for sums in hop(self.graph, before[0], chunks, budget, self.room))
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
        budget, room = replace(budget, backend="numba"), self.room
        for_picks = room * 2 * POSITIVES // (2 * POSITIVES + max(table.width, 8))
        look_up = partial(sweep, ColumnRange.of(table), budget=budget, room=room - for_picks)
        follow = partial(
            sweep, ColumnRange.of(picks), budget=budget, room=for_picks, sharers=settings.pe_hops
        )
        drawn = (random % np.uint64(graph.nodes)).astype(np.int32)
        (found,) = look_up([Take(drawn, np.empty((NEGATIVES, table.width), table.dtype), None)])
        negatives = to_single(found.results)

        def jobs() -> Iterator[Take]:
            walks: _Walks = ((chunk, picks.read(chunk)) for chunk in chunks)
            for taken in range(1, settings.pe_hops):
                walks = _walk_on(walks, follow, taken, settings.pe_hops)
            for chunk, ends in walks:
                for start in range(0, len(ends), _BATCH_ROWS):
                    wanted = ends[start : start + _BATCH_ROWS]
                    yield Take(wanted, np.empty((*wanted.shape, table.width), table.dtype), chunk)

        for chunk, batches in groupby(look_up(jobs()), lambda job: job.tag):
            values, rows = to_single(table.read(chunk)), np.r_[table.span(chunk)]
            for index, job in enumerate(batches):
                batch = slice(index * _BATCH_ROWS, (index + 1) * _BATCH_ROWS)
                away = job.wanted != rows[batch, None]  # a walk that came back is no positive
                _, gradient = contrastive_loss(
                    values[batch], to_single(job.results), away, negatives, settings.pe_temperature
                )
                values[batch] -= np.float32(STEP * settings.pe_temperature) * gradient
            yield unit(values)


def _walk_on(
    walks: _Walks, follow: Callable[..., Iterator[Take]], taken: int, longest: int
) -> _Walks:
    """One more step for the walks that are longer than `taken`. Walk j has 1 + j % longest."""
    longer = np.flatnonzero(np.arange(POSITIVES) % longest >= taken)

    def job(chunk: int, ends: np.ndarray) -> Take:
        results = np.empty((len(ends), len(longer), POSITIVES), ends.dtype)
        return Take(ends.take(longer, axis=1), results, (chunk, ends))

    for done in follow(job(*walk) for walk in walks):
        chunk, ends = done.tag
        ends[:, longer] = done.results[:, np.arange(len(longer)), (longer + taken) % POSITIVES]
        yield chunk, ends
