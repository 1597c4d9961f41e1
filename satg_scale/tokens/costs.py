"""Estimates of the memory, time and reads that pooling over slices of columns takes."""

from collections.abc import Sequence

from satg_scale.engine import Cost, MemoryModel
from satg_scale.graph import Path, ProblemSize
from satg_scale.tokens.propagation import tails

READ_BYTE_NS = 0.7  # This reads a byte and checks it.
MOVE_VALUE_NS = 2.5  # This moves a value between types and tables.
BATCH_BYTES = 4 * 2**20  # So many bytes of results are made at once, and stay in cache.
_CACHED_LINE_NS, _MEMORY_LINE_NS = 4, 13  # These pool one cache line.
_CACHE_BYTES = 2**24


def pooling_nanoseconds(rows: int, row_bytes: int, pooled: float) -> float:
    """Estimate the time to pool so many random rows of a table, and to read their numbers."""
    line = _MEMORY_LINE_NS if rows * row_bytes > _CACHE_BYTES else _CACHED_LINE_NS
    return pooled * (-(-row_bytes // 64) * line + 4 * READ_BYTE_NS)


def sliced_cost(
    problem: ProblemSize,
    memory_model: MemoryModel,
    *,
    pooled_rows: float,
    moved_rows: float,
    edge_bytes: int,
    output_bytes: int,
) -> Cost:
    """Estimate a job whose every slice pools and moves so many rows, and reads so many edges."""
    slicing = memory_model.fit(problem.engine)
    budget = problem.engine.machine_budget(1, pools=True)
    widths = [columns.stop - columns.start for columns in slicing.slices]
    times = [
        pooling_nanoseconds(problem.nodes, width * memory_model.itemsize, pooled_rows)
        + width * moved_rows * MOVE_VALUE_NS
        for width in widths
    ]
    machines = slicing.machines
    busiest = max(sum(times[machine::machines]) for machine in range(machines))
    joined = output_bytes if len(widths) > 1 else 0
    return Cost(
        seconds=busiest / 1e9 / slicing.threads + problem.seconds(3 * joined * READ_BYTE_NS),
        min_memory=memory_model.memory(memory_model.min_columns, 1, budget),
        memory=memory_model.memory(max(widths), slicing.threads, budget),
        scratch=joined,
        read=len(widths) * edge_bytes + joined,
        edges=len(widths) * edge_bytes,
    )


def tables_held(paths: Sequence[Path]) -> int:
    """Count the tables in memory at once. Paths that never branch need only the last two."""
    longest = max(map(len, paths), default=0)
    branching = len({relation for path in paths for relation in path}) > 1
    return longest if branching else min(longest, 2)


def propagation_memory(
    problem: ProblemSize,
    paths: Sequence[Path],
    *,
    width: int,
    itemsize: int,
    source_bytes: int,
    entry_bytes: int = 4,
) -> MemoryModel:
    """A row of the signal takes `source_bytes` as it is read, and an edge takes `entry_bytes`."""
    return MemoryModel(
        width=width,
        itemsize=itemsize,
        resident=problem.nodes * tables_held(paths),
        nodes=problem.nodes,
        per_thread=entry_bytes * max(problem.entries) + problem.chunk_rows * (source_bytes + 32),
        per_thread_column=10 * problem.chunk_rows,
    )


def edge_passes(problem: ProblemSize, paths: Sequence[Path]) -> float:
    """Count a propagation's steps, where one for the examples alone counts as their share."""
    if problem.example_share == 1:
        return len({*paths, *tails(paths)})
    return len(tails(paths)) + len(paths) * problem.example_share


def propagation_cost(
    problem: ProblemSize, memory_model: MemoryModel, paths: Sequence[Path], entries: float
) -> Cost:
    """Estimate a dense propagation along relations that have so many entries each."""
    passes = edge_passes(problem, paths)
    return sliced_cost(
        problem,
        memory_model,
        pooled_rows=passes * entries,
        moved_rows=(passes + 1) * problem.nodes,
        edge_bytes=int(4 * passes * entries),
        output_bytes=len(paths)
        * problem.padded_examples
        * memory_model.width
        * memory_model.itemsize,
    )
