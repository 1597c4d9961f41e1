"""`python -m bench NAME [options]` runs a benchmark. With no name, it lists them."""

import importlib
import os
import platform
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

import psutil

from bench.checkout import ROOT

BENCHMARKS = {
    "accuracy": "The test metric on public data sets, over several seeds",
    "job": "The time, memory and disk of a whole job, by stage",
    "scaling": "A recorded job, replayed for more cores or machines, and its critical path",
    "sizes": "The time of the default job against the size of products-like",
    "database": "The time and memory of histories, from a database's files to its scores",
    "hosts": "The token stages on two hosts against one",
    "backends": "One hop by each pooling backend",
    "table-edges": "The time and memory of reading CSV edges between string ids",
    "bank": "What direction, amounts and time each add on the synthetic bank",
    "graph-statistics": "The degrees, clustering and classes of a graph in an OGB folder",
    "faults": "Kills, full disks and damaged files, each followed by a check of the result",
}


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print("usage: python -m bench NAME [options]\n")
        for name, summary in BENCHMARKS.items():
            print(f"  {name:18}{summary}")
        return
    name, *rest = arguments
    if name not in BENCHMARKS:
        raise SystemExit(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")

    sys.path.append(str(ROOT / "tests/helpers"))  # `hosts` and `faults` use the tests' clusters.
    module = importlib.import_module(f"bench.{name.replace('-', '_')}")
    parser = ArgumentParser(
        prog=f"python -m bench {name}",
        description=module.__doc__,
        formatter_class=RawDescriptionHelpFormatter,
    )
    module.add_arguments(parser)
    options = parser.parse_args(rest)
    print(f"On {hardware()}", flush=True)
    module.run(options)


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {psutil.virtual_memory().total / 2**30:.0f} GiB"


if __name__ == "__main__":
    main(sys.argv[1:])
