"""Record a real job that is cut as for other hardware, and replay it to simulate that hardware.

The record has the CPU time of every task and of every thread within it, the driver's own time, and
what each waited for. The replay knows nothing of memory bandwidth, of the GIL or of a disk's speed,
and the exchange of gradients is a formula. So its figures are simulated.

A cluster is written MACHINESxCORES. One that this machine can really be is pinned to so many cores,
and its real time is shown beside the simulated one.
"""

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.checkout import ROOT, add_settings_argument, call, read_metrics, scores, write_config
from bench.job import compile_kernels, source_argument
from bench.replay import Step, replay
from bench.watch import Watch

_SHOWN_STEPS = 14


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=source_argument, help="a SOURCE of `satg run`")
    parser.add_argument("clusters", nargs="+", metavar="MACHINESxCORES", help="such as 1x1 1x16")
    parser.add_argument("--scale", type=float, default=1, help="simulate a graph so much larger")
    parser.add_argument("--gbits", type=float, default=25, help="each machine's link (default: 25)")
    parser.add_argument(
        "--records", type=Path, metavar="DIR", help="keep records here, and reuse them"
    )
    parser.add_argument("--hosts", action="store_true", help="run 2x1 on two real Ray nodes too")
    add_settings_argument(parser)


def run(options: Namespace) -> None:
    first = None
    with TemporaryDirectory() as temporary:
        folder = (options.records or Path(temporary)).absolute()
        folder.mkdir(exist_ok=True)
        paths = [folder / f"{cluster}.json" for cluster in options.clusters]
        if not all(map(Path.exists, paths)):
            compile_kernels(ROOT)
        for path in paths:
            machines, cores = map(int, path.stem.split("x"))
            if not path.exists():
                record(options, machines, cores, path)
            seconds = report(json.loads(path.read_text()), machines, cores, options)
            if first:
                print(f"  {first / seconds:.2f} times as fast as {paths[0].stem}, simulated")
            first = first or seconds


def record(options: Namespace, machines: int, cores: int, path: Path) -> None:
    real = sorted(os.sched_getaffinity(0))[: machines * cores]
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        config = write_config(folder, dict(options.settings) | {"engine": "ray"})
        pinned = ["taskset", "--cpu-list", ",".join(map(str, real))]
        recorder = [sys.executable, "-m", "bench.recording", cores, machines, folder / "steps.json"]
        job = ["run", options.source, "--out", folder / "run", "--config", config]
        with Watch(interval=5, children_only=True) as watch:
            call([*pinned, *recorder, *job], ROOT)
        metrics = read_metrics(folder / "run")
        found = json.loads((folder / "steps.json").read_text()) | {
            "real": watch.seconds if len(real) == machines * cores else None,
            "memory": watch.memory,
            "trainers": metrics["training"]["workers"],
            "training": metrics["stages"]["fit"]["seconds"],
            "accuracy": scores(metrics, "accuracy"),
        }
        if options.hosts and (machines, cores) == (2, 1):
            found["on hosts"] = seconds_on_two_hosts([*job[:3], folder / "again", *job[4:]])
    path.write_text(json.dumps(found))


def seconds_on_two_hosts(job: list) -> float:
    from hosts import two_hosts

    with two_hosts(jobs=False, cores=(0, 1)) as hosts:
        start = time.perf_counter()
        result = hosts.head.call("satg", *job, timeout=3600)
        if result.returncode:
            raise SystemExit(result.stdout)
        return time.perf_counter() - start


def report(found: dict, machines: int, cores: int, options: Namespace) -> float:
    """A lone machine has its own disk. Several reach a store that is as fast as all their links."""
    steps = [Step(**step) for step in found["steps"]]
    free_cores = machines * (cores - found["load"])  # Ray's daemons and stalls take the rest.
    bandwidth = options.gbits * 1e9 / 8 / cores if machines > 1 else float("inf")
    seconds, path = replay(steps, free_cores, options.scale, bandwidth)
    print(f"{machines} machine(s) of {cores} core(s): {seconds:.1f} s, simulated")
    unscaled = replay(steps, free_cores).seconds
    if found["real"]:
        print(
            f"  The recorded run really took {found['real']:.1f} s and "
            f"{found['memory'] / 2**30:.2f} GiB, and its training {found['training']:.1f} s. "
            f"Its replay is {unscaled / found['real'] - 1:+.0%} off."
        )
    if real := found.get("on hosts"):
        running = unscaled - sum(
            s.span for s in steps if s.label in ("starting Ray", "stopping Ray")
        )
        print(f"  On two running nodes it took {real:.1f} s: {running / real - 1:+.0%} off.")
    accuracies = ", ".join(f"{name} {100 * each:.2f}" for name, each in found["accuracy"].items())
    print(f"  {found['trainers']} trainer(s). Accuracy: {accuracies}. The critical path:")
    for label, spent in path.most_common(_SHOWN_STEPS):
        print(f"  {spent:8.1f} s  {label or 'waiting'}")
    return seconds
