"""Time `satg run` on synthetic products-like graphs of several sizes, from files to scores."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bench.checkout import ROOT, add_settings_argument, satg
from bench.job import compile_kernels, measure

NODES = 3_000, 12_000, 48_000, 150_000, 612_000, 2_449_029


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("nodes", type=int, nargs="*", default=NODES, help="default: %(default)s")
    add_settings_argument(parser)


def run(options: Namespace) -> None:
    compile_kernels(ROOT)
    rows = {}
    for nodes in options.nodes:
        with TemporaryDirectory() as folder:
            graph = Path(folder, "graph")
            satg(ROOT, "generate", "products-like", "--nodes", nodes, "--out", graph)
            rows[nodes] = measure(ROOT, str(graph), ["run"], dict(options.settings))
    shown = ["seconds", "memory GiB", "accuracy %, valid", "accuracy %, test"]
    print(pd.DataFrame(rows).T[shown].round(2).to_string())
