"""Time and peak memory of reading synthetic CSV edges between string ids.

    python bench/table_edges.py [--edges 2000000 20000000] [--memory-gib 2] [--no-node-table]

Each graph has a node for every ten edges. A fresh process opens the tables and streams every
id, edge and feature back.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import duckdb

from satg_scale.sources.tables.options import TableOptions
from satg_scale.sources.tables.source import TableSource


def write_tables(folder: Path, edges: int) -> None:
    nodes = edges // 10
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("CREATE MACRO name(i) AS 'acct-' || printf('%016x', hash(i::BIGINT))")
        db.sql(
            f"SELECT name(i) AS id, i % 97 AS age, 'c' || i % 7 AS town FROM range({nodes}) t(i)"
        ).write_csv(str(folder / "nodes.csv"))
        db.sql(
            f"SELECT name(hash(2 * i) % {nodes}) AS source, name(hash(2 * i + 1) % {nodes}) "
            f"AS target FROM range({edges}) t(i)"
        ).write_csv(str(folder / "edges.csv"))


def read_tables(folder: Path, memory: int, node_table: bool) -> tuple[int, float, float]:
    """The edges read, the seconds taken, and the process's peak resident MiB."""
    start = time.perf_counter()
    nodes = folder / "nodes.csv" if node_table else None
    source = TableSource(folder / "edges.csv", nodes, options=TableOptions())
    reader = source.open(folder / "scratch", memory)
    edges = sum(len(sources) for sources, _ in reader.edges())
    assert sum(map(len, reader.ids())) == reader.facts.nodes
    assert sum(map(len, reader.features())) == reader.facts.nodes * node_table
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return edges, time.perf_counter() - start, peak / 2 ** (20 if sys.platform == "darwin" else 10)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--edges", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--memory-gib", type=float, default=2)
    parser.add_argument("--no-node-table", action="store_true")
    arguments = parser.parse_args()
    memory, first = int(arguments.memory_gib * 2**30), None
    print(f"{'edges':>12} {'seconds':>8} {'x first':>8} {'peak MiB':>9}")
    for size in arguments.edges:
        with tempfile.TemporaryDirectory() as name:
            in_fresh_process(write_tables, Path(name), size)
            edges, seconds, peak = in_fresh_process(
                read_tables, Path(name), memory, not arguments.no_node_table
            )
        first = first or seconds
        print(f"{edges:>12,} {seconds:>8.1f} {seconds / first:>8.1f} {peak:>9,.0f}")


if __name__ == "__main__":
    main()
