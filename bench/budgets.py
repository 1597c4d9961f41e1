"""`satg precompute` under a small and a large --memory, beside the last release.

python -m bench.budgets FOLDER
"""

import sys
import tempfile
from pathlib import Path

from bench.release import RELEASE, ROOT, checkout, satg
from bench.results import record
from satg_scale.store import stored


def precompute(tree, source, memory, *options):
    with tempfile.TemporaryDirectory() as out:
        seconds = satg(
            tree, "precompute", source, "--out", out, "--memory", memory, "--workers", 2, *options
        )
        return seconds, [stored(out, name)[1].checksums for name in ("shells", "walks")]


if __name__ == "__main__":
    source, trees = Path(sys.argv[1]).resolve(), {"now": ROOT, RELEASE: checkout()}
    for tree in trees.values():  # compiles the kernels
        precompute(tree, "demo", "2GiB", "--shells", "sketch")
    wanted = ("now", "512MiB"), ("now", "2GiB"), (RELEASE, "2GiB"), ("now", "12GiB")
    runs = {f"{name} {memory}": precompute(trees[name], source, memory) for name, memory in wanted}
    same = all(tokens == runs["now 2GiB"][1] for _, tokens in runs.values())
    record(
        "budgets", {"seconds": {name: run[0] for name, run in runs.items()}, "same_tokens": same}
    )
