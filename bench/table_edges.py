"""Time and peak memory of `satg precompute` reading synthetic CSV edges between string ids.

python -m bench.table_edges
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor

import duckdb

import satg_scale
from bench.results import record
from bench.watch import Watch
from satg_scale.engine.ray_session import ray_session


def write_tables(folder, edges):
    """A node for every ten edges."""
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


def read(edges):
    """Parsing, the id join and sharding. With no hops or encodings, little else is done."""
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(write_tables, folder, edges).result()
        tables = {name: f"{folder}/{name}.csv" for name in ("edges", "nodes")}
        no_tokens = {"hops": 0, "walk_hops": 0, "pe_dim": 0}
        with Watch(interval=0.5) as watch:
            satg_scale.precompute(
                **tables, out=f"{folder}/out", memory="2GiB", engine="ray", **no_tokens
            )
    return {"seconds": watch.seconds, "memory": watch.memory}


if __name__ == "__main__":
    with ray_session():
        read(100_000)  # so that neither size pays for the workers' start
        record("table-edges", {str(edges): read(edges) for edges in (2_000_000, 20_000_000)})
