"""Deal one fault to the real command line in each trial, at a seeded moment, and check the result.

It needs SeaweedFS and the right to make namespaces, as `make test-cluster` does. The trials are in
tests/helpers/trials.py. The exit status is 1 if any went wrong.
"""

import random
import re
import signal
import traceback
from argparse import ArgumentParser, Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import trials
from stores import DAMAGES

# Each trial is a function, followed by its arguments.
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


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--together", type=int, default=2, help="trials at a time")
    parser.add_argument("--only", default="", metavar="REGEX", help="trials whose name matches")


def run(options: Namespace) -> None:
    chosen = [trial for trial in CAMPAIGN if re.search(options.only, name_of(trial))]
    if not chosen:
        raise SystemExit("No trial matches. They are:\n" + "\n".join(map(name_of, CAMPAIGN)))
    # A shell starts a background job with Ctrl-C ignored, which the trials would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    with TemporaryDirectory() as whole_folder, TemporaryDirectory() as sliced_folder:
        whole = trials.Reference(Path(whole_folder))
        sliced = trials.Reference(Path(sliced_folder), sliced=True)

        def run_trial(trial: tuple) -> bool:
            return attempt(trial, sliced if trial[1] in trials.SLICES else whole, options.seed)

        with ThreadPoolExecutor(options.together) as pool:
            right = pd.Series(list(pool.map(run_trial, chosen)))

    faults = [function.__name__ for function, *_ in chosen]
    print(right.groupby(faults).agg(trials="size", right="sum").to_string())
    if not right.all():
        raise SystemExit(1)


def name_of(trial: tuple) -> str:
    return " ".join(getattr(part, "__name__", str(part)) for part in trial)


def attempt(trial: tuple, reference: trials.Reference, seed: int) -> bool:
    """Run one trial, print what happened, and return whether its result was right."""
    function, *arguments = trial
    name = name_of(trial)
    with TemporaryDirectory() as folder:
        rng = random.Random(f"{name} {seed}")
        try:
            note = function(reference, Path(folder, "out"), rng, *arguments)
        except Exception:
            print(f"WRONG {name}\n{traceback.format_exc()}", flush=True)
            return False
    print(f"right {name}: {note}", flush=True)
    return True
