"""From an OGB folder's files to every node's scores: ours, an earlier release, and two of PyG's.

python -m bench.files_to_scores FOLDER --peer-python PYTHON

PYTHON has PyG, pyg-lib and ogb, as after
`micromamba create -p peers -c conda-forge pyg-lib pytorch_geometric 'pytorch=*=cpu*' ogb`.
Every pipeline is one process tree with both cores, in float32.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import satg_scale
from bench.release import ROOT, checkout
from bench.results import record
from bench.watch import Watch

SHARED = 'memory = "2GiB"\nworkers = 2\nprecision = "float32"\n'
LEAN = ["--pe-dim=0", "--hops=1", "--walk-hops=0", "--epochs=1", "--engine=local"]


def measured(command, out, tree=ROOT):
    environment = os.environ | {"PYTHONPATH": str(tree)}
    process = subprocess.Popen(list(map(str, command)), cwd=tree, env=environment)
    with Watch(process.pid, out, interval=2) as watch:
        assert process.wait() == 0
    metrics = json.loads(Path(out, "metrics.json").read_text())
    figures = {
        **{name: getattr(watch, name) for name in ("seconds", "memory", "disk")},
        **{part: metrics[part]["accuracy"] for part in ("valid", "test")},
        "stages": {name: each["seconds"] for name, each in metrics["stages"].items()},
        **({"trees": metrics["trees"]["test"]["accuracy"]} if "trees" in metrics else {}),
    }
    print(figures, flush=True)
    return figures


def ours(source, tree, *flags):
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "shared.toml")).write_text(SHARED)
        run = [sys.executable, "-m", "satg_scale", "run", source, "--config", config, *flags]
        return measured([*run, "--out", f"{folder}/run"], f"{folder}/run", tree)


def peer(source, python, name):
    with tempfile.TemporaryDirectory() as out:
        return measured([python, ROOT / "bench/pyg_pipelines.py", name, source, out], out)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=lambda path: Path(path).resolve())
    parser.add_argument("--peer-python", required=True)
    given = parser.parse_args()
    source, release = given.source, checkout()
    for tree in (ROOT, release):  # so that neither compiles its kernels on the clock
        ours("demo", tree, "--shells=sketch", "--epochs=1")
    planned = satg_scale.plan(source, memory="2GiB", workers=2)["projection"]
    figures = {
        "default": ours(source, ROOT),
        "lean": ours(source, ROOT, *LEAN),
        "lean_longer": ours(source, ROOT, *LEAN, "--epochs=4"),
        "lean_walks": ours(source, ROOT, *LEAN, "--epochs=2", "--walk-hops=2"),
        "sign": peer(source, given.peer_python, "sign"),
        "sage": peer(source, given.peer_python, "sage"),
        "release": ours(source, release),
        "planned": {name: planned[name] for name in ("seconds", "memory", "disk")},
    }
    record("files-to-scores", figures)


if __name__ == "__main__":
    main()
