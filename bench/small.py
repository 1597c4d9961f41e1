"""`satg run demo` and `satg --help` from start to exit, beside the last release.

python -m bench.small
"""

import statistics
import tempfile

from bench.release import RELEASE, ROOT, checkout, satg
from bench.results import record


def demo(tree):
    with tempfile.TemporaryDirectory() as out:
        return satg(tree, "run", "demo", "--out", out)


if __name__ == "__main__":
    trees = {"now": ROOT, RELEASE: checkout()}
    turns = [{name: demo(tree) for name, tree in trees.items()} for _ in range(3)]
    # The first turn compiles the kernels.
    seconds = {name: statistics.mean(turn[name] for turn in turns[1:]) for name in trees}
    record("small", {"demo_seconds": seconds, "help_seconds": satg(ROOT, "--help")})
