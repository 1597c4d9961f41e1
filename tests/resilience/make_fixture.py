"""Store a tiny run of a synthetic graph, which every later release must open.

    python tests/resilience/make_fixture.py

Run it once for each new format, and keep the archives of the earlier ones.
"""

import contextlib
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import satg_scale
from satg_scale.store.sealed import FORMAT

NODES = 60
TABLES = {"id_column": "id", "label_column": "kind"}
TOKENS = {"hops": 2, "shells": "sketch", "walk_hops": 1, "pe_dim": 4, "pe_rounds": 2}
MODEL = {"label_shells": True, "label_walk_hops": 1, "width": 8, "heads": 2, "layers": 1}
TRAINING = {"epochs": 20, "batch_size": 8, "learning_rate": 0.02, "precision": "float32"}


def write_tables():
    """Three kinds of node, which mostly link among themselves. The last have no label."""
    rng = np.random.default_rng(0)
    nodes = [
        f"n{i},{i % 3 + rng.normal():.2f},{rng.choice(['red', 'blue'])},{'abc'[i % 3] * (i < 48)}\n"
        for i in range(NODES)
    ]
    edges = [f"n{i},n{(i + rng.choice([1, 3, 6, 9, 12])) % NODES}\n" for i in [*range(NODES)] * 2]
    Path("nodes.csv").write_text("".join(["id,size,colour,kind\n", *nodes]))
    Path("edges.csv").write_text("".join(["source,target\n", *edges]))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"format-{FORMAT}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_tables()
        given = {
            "edges": "edges.csv",
            "nodes": "nodes.csv",
            **TABLES,
            **TOKENS,
            **MODEL,
            **TRAINING,
        }
        Path("ids.txt").write_text("".join(f"n{i}\n" for i in range(48, NODES - 2)))
        for score in (
            "labelled",
            "ids.txt",
        ):  # so that the tokens have two parts, and lack some rows
            satg_scale.run(out="run", score=score, **given)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(".")
    print(f"Wrote {archive}, {archive.stat().st_size:,} bytes")
