"""What direction, edge columns and snapshots add to `satg precompute`, on products-like as tables.

    python -m bench.edge_costs FOLDER

Each edge gets a random time and amount. With snapshots, each node has a label at one of four times.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.release import ROOT, satg
from bench.results import record
from bench.watch import Watch
from satg_scale.datasets.locate import locate
from satg_scale.store import read_index, stored

COLUMNS = ("--directed", "--edge-column", "amount", "--time-column", "time")
TIMES = (250, 500, 750, 1000)  # edges come at an even pace from 0 to the last of these
TOKENS = ("relations", "shells", "edge-summaries", "paths")


def write(path, tables):
    with pq.ParquetWriter(path, (first := next(tables)).schema) as file:
        file.write(first)
        for table in tables:
            file.write(table)


def write_tables(source, folder):
    reader, random = locate(source).open(folder, 2**30), np.random.default_rng(0)

    def edges():
        for one, other in reader.edges():
            time, amount = random.uniform(0, TIMES[-1], len(one)), random.lognormal(3, 1, len(one))
            yield pa.table(
                {"source": one, "target": other, "time": time, "amount": amount.round(2)}
            )

    def nodes(first=0):
        for rows in reader.features():
            lists = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
            yield pa.table({"id": np.arange(first, first := first + len(rows)), "x": lists})

    write(folder / "edges.parquet", edges())
    write(folder / "nodes.parquet", nodes())
    codes = reader.labels().codes
    labels = {"id": np.arange(len(codes)), "time": random.choice(TIMES, len(codes)), "label": codes}
    pq.write_table(pa.table(labels), folder / "labels.parquet")


def precompute(folder, *options):
    tables = [f"--{name}={folder}/{name}.parquet" for name in ("edges", "nodes")]
    with tempfile.TemporaryDirectory() as out:
        with Watch(below=True) as watch:
            satg(
                ROOT,
                "precompute",
                *tables,
                "--out",
                out,
                "--memory",
                "2GiB",
                "--workers",
                2,
                *options,
            )
        names = read_index(out)["store"]["stages"]
        stages = {name: stored(out, name)[1].cost["seconds"] for name in names}
    return {"seconds": watch.seconds, "memory": watch.memory, "stages": stages}


def token_seconds(run, tag=""):
    wanted = re.compile(f"({'|'.join(TOKENS)}){re.escape(tag)}")
    return sum(seconds for name, seconds in run["stages"].items() if wanted.fullmatch(name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_tables(sys.argv[1], folder := Path(name))
        timed = "--labels", folder / "labels.parquet", "--label-time-column", "time"
        runs = {"undirected": (), "directed": COLUMNS, "snapshots": (*COLUMNS, *timed)}
        figures = {name: precompute(folder, *options) for name, options in runs.items()}
    whole = token_seconds(figures["directed"])
    figures["snapshot_cost_by_share_of_edges"] = {
        time / TIMES[-1]: token_seconds(figures["snapshots"], f".s{number}") / whole
        for number, time in enumerate(TIMES)
    }
    record("edge-costs", figures)
