"""The fault campaign: seeded trials, in each of which one fault strikes the real command line.

    python -m bench.faults [--seed N] [--together N] [--minutes M] [--only REGEX]

Each result is added to the results file as it comes, and a trial that is there is not run again.
Needs SeaweedFS, and the right to make namespaces. The trials are in tests/resilience/trials.py.
"""

import argparse
import json
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.results import DOCS, FOLDER, rewrite_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))

import trials
from stores import DAMAGES

FAULTS = {
    "kill_the_driver": "SIGKILL of the driver, in each stage but training",
    "kill_a_task_worker": "SIGKILL of a task's worker",
    "lose_the_second_host": "Loss of the second host",
    "kill_in_training": "SIGKILL of a training worker, or of the driver in training",
    "fill_the_disk": "A full disk",
    "restart_the_s3_server": "A restart of the S3 server",
    "damage_a_chunk": "A chunk deleted, cut short, or with a flipped bit",
    "press_ctrl_c": "Ctrl-C",
}
CAMPAIGN = [
    *((trials.kill_the_driver, stage) for stage in trials.SLICES),
    *((trials.kill_a_task_worker, stage) for stage in trials.SLICES),
    *((trials.kill_the_driver, stage, i % 3 == 1) for i, stage in enumerate(trials.PRECOMPUTE)),
    *((trials.kill_a_task_worker, stage) for stage in trials.PRECOMPUTE if stage != "walks"),
    *((trials.damage_a_chunk, damage) for damage in DAMAGES),
    *((trials.kill_in_training, victim) for victim in ("worker", "driver")),
    *((trials.fill_the_disk, stage) for stage in ("graph", "encodings", "scratch/fit")),
    *((trials.lose_the_second_host, stage) for stage in ("graph", "encodings")),
    (trials.restart_the_s3_server, "graph", 0),
    (trials.restart_the_s3_server, "encodings", 20),
    (trials.restart_the_s3_server, "scratch/fit", 0),
    *((trials.press_ctrl_c, stage) for stage in ("nodes", "encodings", "scratch/fit")),
    *((trials.kill_the_driver, stage) for stage in trials.TRAINING if stage != "scratch/fit"),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--together", type=int, default=2, help="trials at a time")
    parser.add_argument("--minutes", type=float, default=1e6, help="start no trial after this")
    parser.add_argument("--only", default="", help="trials whose name matches this")
    parser.add_argument("--results", type=Path, default=FOLDER / "faults.jsonl")
    parser.add_argument("--reference", type=Path, help="a folder to keep the unbroken runs in")
    options = parser.parse_args()
    options.results.touch()
    # A shell starts a background job with Ctrl-C ignored, which the trials would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    deadline = time.monotonic() + 60 * options.minutes
    done = {(result["trial"], result["seed"]) for result in read(options.results)}

    def run(trial: tuple) -> None:
        name = " ".join(getattr(part, "__name__", str(part)) for part in trial)
        wanted = re.search(options.only, name) and (name, options.seed) not in done
        if not wanted or time.monotonic() > deadline:
            return
        result = {"trial": name, "seed": options.seed}
        result |= attempt(
            sliced if trial[1] in trials.SLICES else reference,
            trial,
            random.Random(f"{name} {options.seed}"),
        )
        print(result, flush=True)
        with options.results.open("a") as file:
            file.write(json.dumps(result) + "\n")

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.together) as pool:
        reference = trials.Reference(options.reference or Path(folder))
        Path(folder, "sliced").mkdir()
        sliced = trials.Reference(Path(folder, "sliced"), sliced=True)
        list(pool.map(run, CAMPAIGN))
    return summarise(read(options.results))


def attempt(reference: trials.Reference, trial: tuple, rng: random.Random) -> dict:
    function, *arguments = trial
    with tempfile.TemporaryDirectory() as folder:
        try:
            return {"right": True} | function(reference, Path(folder, "out"), rng, *arguments)
        except Exception:
            return {"right": False, "error": traceback.format_exc()}


def read(results: Path) -> list[dict]:
    return [json.loads(line) for line in results.read_text().splitlines()]


def summarise(results: list[dict]) -> int:
    """Put the counts in the manual, and return 1 if any trial went wrong."""
    run = Counter(result["trial"].split()[0] for result in results)
    right = Counter(result["trial"].split()[0] for result in results if result["right"])
    rows = [[words, str(run[fault]), str(right[fault])] for fault, words in FAULTS.items()]
    rows.append(["All", str(run.total()), str(right.total())])
    rewrite_table(DOCS / "reliability.md", ["Fault", "Trials", "Right"], *rows)
    print(f"{right.total()} of {run.total()} right")
    return int(right != run)


if __name__ == "__main__":
    raise SystemExit(main())
