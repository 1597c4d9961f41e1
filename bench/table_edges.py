"""Time `precompute` on synthetic CSV edges between string ids, with a node for every ten edges.

With no hops or encodings, it does little but parse, join the ids and shard. Ray is started
before the clock is, and its memory counts.
"""

import multiprocessing
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from tempfile import TemporaryDirectory

import duckdb

import satg_scale
from bench.watch import Watch
from satg_scale.engine.ray_session import ray_session


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--edges", type=int, nargs="+", default=[2_000_000, 20_000_000])


def run(options: Namespace) -> None:
    with ray_session():
        measure(100_000)  # This run pays for the workers' start.
        watches = {edges: measure(edges) for edges in options.edges}
    for edges, watch in watches.items():
        print(f"{edges:,} edges: {watch.seconds:.1f} s, {watch.memory / 2**30:.2f} GiB")


def measure(edges: int) -> Watch:
    with TemporaryDirectory() as folder:
        # Another process writes the tables, so that its memory is not counted.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(write_tables, folder, edges).result()
        with Watch(interval=0.5) as watch:
            satg_scale.precompute(
                edges=f"{folder}/edges.csv",
                nodes=f"{folder}/nodes.csv",
                out=f"{folder}/out",
                memory="2GiB",
                engine="ray",
                hops=0,
                walk_hops=0,
                pe_dim=0,
            )
    return watch


def write_tables(folder: str, edges: int) -> None:
    nodes = edges // 10
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("CREATE MACRO name(i) AS 'acct-' || printf('%016x', hash(i::BIGINT))")
        db.sql(
            f"SELECT name(i) AS id, i % 97 AS age, 'c' || i % 7 AS town FROM range({nodes}) t(i)"
        ).write_csv(f"{folder}/nodes.csv")
        db.sql(
            f"SELECT name(hash(2 * i) % {nodes}) AS source, name(hash(2 * i + 1) % {nodes}) "
            f"AS target FROM range({edges}) t(i)"
        ).write_csv(f"{folder}/edges.csv")
