"""A whole job under `ray job submit`, beside what `satg plan` projects for it.

python -m bench.whole NAME SOURCE [--memory M] [--preset P] [--no-walks]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from heads import start_head

import satg_scale
from bench.results import record
from bench.watch import Watch
from satg_scale.settings import Settings

WORKERS = 2


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("source", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--memory", default="2GiB")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--no-walks", action="store_true", help="of features or of labels")
    parser.add_argument("--out", help="keep the run here")
    given = parser.parse_args()

    walks = {"walk_hops": 0, "label_walk_hops": 0} if given.no_walks else {}
    chosen = {"preset": given.preset, "memory": given.memory, "workers": WORKERS, **walks}
    settings = Settings.of(**chosen)
    plan = satg_scale.plan(given.source, engine="ray", **chosen)
    graph, trains = plan["graph"], any(each["train"] for each in plan["classes"])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in chosen.items()]
    with tempfile.TemporaryDirectory() as scratch, start_head() as head:
        out = given.out or scratch
        jobs = [("jobs/precompute.py", given.source, "--out", out)]
        jobs += [("jobs/train.py", out)] * trains
        with Watch(head.process.pid, out) as watch:
            for job in jobs:
                result = head.submit("python", *job, *flags, timeout=7200)
                print(result.stdout, file=sys.stderr)
                result.check_returncode()
        figures = {
            "nodes": graph["nodes"],
            "feature_bytes": 4 * graph["nodes"] * graph["features"],
            "budget": settings.resources.memory_bytes,
            "measured": {name: getattr(watch, name) for name in ("seconds", "memory", "disk")},
            "planned": {name: plan["projection"][name] for name in ("seconds", "memory", "disk")},
        }
        if trains:
            metrics = json.loads(Path(out, "metrics.json").read_text())
            figures["test_accuracy"] = metrics["test"]["accuracy"]
            figures["stages"] = {name: cost["seconds"] for name, cost in metrics["stages"].items()}
    record(f"whole-{given.name}", figures)


if __name__ == "__main__":
    main()
