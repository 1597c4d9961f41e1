"""Run `satg run` on public data sets, and print each metric's mean and deviation over the seeds.

`valid` and `test` are the model's. The other rows are the run's own baselines, on test.
With --against, `difference` is this checkout less the other, paired by seed, with its standard
error. docs/accuracy.md says what the data folder holds.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from bench.checkout import add_shared_arguments, checkouts, read_metrics, satg, scores, write_config
from bench.data_sets import DATA_SETS

ONE_PROCESS = {"engine": "local", "workers": 1}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="+", choices=DATA_SETS, metavar="NAME", help=", ".join(DATA_SETS)
    )
    parser.add_argument("--data", type=Path, required=True, help="the folder of public graphs")
    parser.add_argument("--seeds", type=int, default=3, help="how many, from 0 up (default: 3)")
    add_shared_arguments(parser)


def run(options: Namespace) -> None:
    for name in options.names:
        table = summarise(pd.DataFrame(measure(name, options)))
        print(f"\n{name}, {options.seeds} seed(s)\n{table.to_string()}", flush=True)


def measure(name: str, options: Namespace) -> Iterator[dict[str, Any]]:
    """Yield a row for each score. A checkout's seeds share a folder, and so their tokens."""
    data_set = DATA_SETS[name]
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        config = write_config(scratch, ONE_PROCESS | data_set.settings | dict(options.settings))
        for seed in range(options.seeds):
            source = data_set.source(options.data.resolve(), scratch, seed)
            for side, checkout in checkouts(options).items():
                print(f"{name}: seed {seed} in {checkout}", file=sys.stderr)
                out = scratch / side
                satg(checkout, "run", *source, "--config", config, "--seed", seed, "--out", out)
                metrics = read_metrics(out)
                for metric in data_set.metrics:
                    for of, score in scores(metrics, metric).items():
                        yield {
                            "metric": metric,
                            "of": of,
                            "side": side,
                            "seed": seed,
                            "score": score,
                        }


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    by_seed = rows.pivot_table("score", ["metric", "of", "seed"], "side", sort=False)
    columns = {side: _mean_and("std", by_seed[side]) for side in by_seed}
    if "other" in by_seed:
        columns["difference"] = _mean_and("sem", by_seed["this"] - by_seed["other"])
    return pd.DataFrame(columns).rename_axis([None, None])


def _mean_and(spread: str, values: pd.Series) -> pd.Series:
    table = values.groupby(["metric", "of"], sort=False).agg(["mean", spread])
    text = table["mean"].map("{:.4f}".format) + table[spread].map(" ± {:.4f}".format)
    return text.str.removesuffix(" ± nan")  # One seed has no spread.
