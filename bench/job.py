"""Time a whole job through the command line, and print its stages, peak memory and peak disk.

Stages may overlap, and a command's time includes starting Python and Ray. Memory is the peak
summed PSS of all its processes. `read` counts every byte read, from the page cache too.

--peer-python also runs two PyG pipelines on an OGB folder. It names a Python with PyG, pyg-lib
and ogb, as after
    micromamba create -p peers -c conda-forge pyg-lib pytorch_geometric 'pytorch=*=cpu*' ogb
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import satg_scale
from bench.checkout import (
    ROOT,
    add_shared_arguments,
    call,
    checkouts,
    read_metrics,
    satg,
    scores,
    write_config,
)
from bench.watch import Watch

GIB = 2**30
PEERS = ["sign", "sage"]
Figures = dict[str, float]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=source_argument, help="a SOURCE of `satg run`")
    parser.add_argument(
        "--commands",
        choices=["run", "precompute,train", "precompute"],
        default="run",
        metavar="run|precompute,train|precompute",
        help="the commands that make up the job (default: run)",
    )
    parser.add_argument("--turns", type=int, default=1, help="run the job so many times")
    parser.add_argument("--plan", action="store_true", help="add what `satg plan` projects")
    parser.add_argument("--peer-python", type=lambda text: Path(text).absolute(), metavar="PYTHON")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS, help="default: both")
    add_shared_arguments(parser)


def source_argument(text: str) -> str:
    """Make a path absolute, since each checkout runs in its own folder."""
    return str(Path(text).resolve()) if Path(text).exists() else text


def run(options: Namespace) -> None:
    settings = dict(options.settings)
    sides = checkouts(options)
    for checkout in sides.values():
        compile_kernels(checkout)

    columns = {}
    for turn in range(1, options.turns + 1):
        for side, checkout in sides.items():
            figures = measure(checkout, options.source, options.commands.split(","), settings)
            print(f"Turn {turn} in {checkout}: {figures['seconds']:.1f} s", file=sys.stderr)
            columns[f"{side} {turn}"] = figures
    if options.peer_python:
        for name in options.peers:
            columns[name] = measure_peer(options.peer_python, name, options.source)
    if options.plan:
        columns["plan"] = projection(options.source, settings)
    table = pd.DataFrame.from_records(list(columns.values()), index=list(columns)).T
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))


def compile_kernels(checkout: Path) -> None:
    """Run a tiny job, so that Numba does not compile while the clock runs."""
    with TemporaryDirectory() as folder:
        graph = Path(folder, "graph")
        satg(checkout, "generate", "products-like", "--nodes=2000", "--out", graph)
        brief = ["--engine=local", "--shells=sketch", "--epochs=1"]
        satg(checkout, "run", graph, *brief, "--out", Path(folder, "run"))


def measure(checkout: Path, source: str, commands: list[str], settings: dict[str, Any]) -> Figures:
    with TemporaryDirectory() as folder:
        config = write_config(Path(folder), settings)
        out = Path(folder, "run")
        seconds = {}
        with Watch(folder=out, interval=2, children_only=True) as watch:
            for command in commands:
                arguments = [out] if command == "train" else [source, "--out", out]
                start = time.perf_counter()
                satg(checkout, command, *arguments, "--config", config)
                seconds[f"seconds in satg {command}"] = time.perf_counter() - start
        return _totals(watch) | seconds | _reported(out)


def measure_peer(python: Path, name: str, source: str) -> Figures:
    with TemporaryDirectory() as out:
        with Watch(folder=Path(out), interval=2, children_only=True) as watch:
            call([python, ROOT / "bench/pyg_pipelines.py", name, source, out], ROOT)
        return _totals(watch) | _reported(Path(out))


def projection(source: str, settings: dict[str, Any]) -> Figures:
    planned = satg_scale.plan(source, **settings)["projection"]
    sizes = {f"{name} GiB": planned[name] / GIB for name in ("memory", "disk", "read")}
    return {"seconds": planned["seconds"], **sizes}


def _totals(watch: Watch) -> Figures:
    return {
        "seconds": watch.seconds,
        "memory GiB": watch.memory / GIB,
        "disk GiB": watch.disk / GIB,
        "read GiB": watch.read / GIB,
    }


def _reported(out: Path) -> Figures:
    """Return the scores and the stages' times from a run's metrics. Precompute leaves none."""
    if not (out / "metrics.json").exists():
        return {}
    metrics = read_metrics(out)
    figures = {}
    for metric in ("accuracy", "roc_auc", "recall_at_k"):
        for of, score in scores(metrics, metric).items():
            figures[f"{metric} %, {of}"] = 100 * score
    for name, stage in metrics["stages"].items():
        figures[f"seconds in stage {name}"] = stage["seconds"]
    return figures
