"""Training on links and --top 10, on products-like and on a tenth of it, on Ray.

python -m bench.links_scale SOURCE [--sources N] [--workers W] [--memory M]

SOURCE comes from `satg generate products-like`. The tenth gets a tenth of the sources too.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.results import record
from bench.watch import Watch
from satg_scale.data import gzip_csv, ogb
from satg_scale.datasets import products_like

TOP = 10


def measure(source, nodes, sources, flags):
    with tempfile.TemporaryDirectory() as scratch:
        wanted, out = f"{scratch}/wanted.npy", f"{scratch}/run"
        np.save(wanted, np.random.default_rng(0).choice(nodes, sources, replace=False))
        command = ["run", source, "--task=link", f"--top={TOP}", f"--score={wanted}", *flags]
        with Watch(folder=out, below=True) as watch:
            program = [sys.executable, "-m", "satg_scale"]
            subprocess.run([*program, *command, "--out", out], stdout=sys.stderr, check=True)
        metrics = json.loads(Path(out, "metrics.json").read_text())
    return {
        "nodes": nodes,
        "edges": metrics["graph"]["edges"],
        "sources": sources,
        **{name: getattr(watch, name) for name in ("seconds", "memory", "disk")},
        "recall": metrics["test"]["recall_at_k"],
        "adamic_adar_recall": metrics["baselines"]["adamic_adar"]["test"]["recall_at_k"],
        "stages": {name: cost["seconds"] for name, cost in metrics["stages"].items()},
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--sources", type=int, default=100_000)
    parser.add_argument("--workers", default="2")
    parser.add_argument("--memory", default="2GiB")
    given = parser.parse_args()

    flags = ["--engine=ray", f"--workers={given.workers}", f"--memory={given.memory}"]
    nodes = gzip_csv.read_column(f"{given.source}/raw/{ogb.NODE_COUNT}", np.int64).item()
    with tempfile.TemporaryDirectory() as scratch:
        products_like.generate(f"{scratch}/tenth", nodes=nodes // 10)
        tenth = measure(f"{scratch}/tenth", nodes // 10, given.sources // 10, flags)
    full = measure(given.source, nodes, given.sources, flags)
    ratio = full["seconds"] / tenth["seconds"]
    record("links-scale", {"flags": flags, "tenth": tenth, "full": full, "ratio": ratio})


if __name__ == "__main__":
    main()
