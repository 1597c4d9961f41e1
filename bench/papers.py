"""`satg run` on papers-like with --score labelled, beside what `satg plan` projects for it.

    python -m bench.papers NAME NODES MEMORY [EPOCHS]

The synthetic graph is drawn as it is read, so it takes no disk of its own.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import satg_scale
from bench.release import ROOT, satg
from bench.results import record
from bench.watch import Watch
from satg_scale.settings.fields import parse_size

FIGURES = ("seconds", "memory", "disk", "read")


def main(name, nodes, memory, epochs=None):
    source, chosen = f"papers-like:{nodes}", {"score": "labelled", "memory": memory}
    chosen |= {"epochs": int(epochs)} if epochs else {}
    start = time.perf_counter()
    plan = satg_scale.plan(source, engine="ray", **chosen)
    planning, flags = time.perf_counter() - start, [f"--{k}={v}" for k, v in chosen.items()]
    with tempfile.TemporaryDirectory() as out:
        with Watch(folder=out, interval=2, below=True) as watch:
            satg(ROOT, "run", source, "--out", out, "--engine=ray", *flags)
        metrics = json.loads(Path(out, "metrics.json").read_text())
    figures = {
        "nodes": int(nodes),
        "edges": metrics["graph"]["edges"],
        "budget": parse_size(memory),
        "epochs": len(metrics["training"]["history"]),
        "plan_seconds": planning,
        "measured": {each: getattr(watch, each) for each in FIGURES},
        "planned": {each: plan["projection"][each] for each in FIGURES},
        "test_accuracy": metrics["test"]["accuracy"],
        "stages": {each["title"]: each["seconds"] for each in metrics["stages"].values()},
        "planned_stages": {each["stage"]: each["seconds"] for each in plan["projection"]["stages"]},
    }
    record(f"papers-{name}", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
