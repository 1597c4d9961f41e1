"""Run the payments guide on the synthetic bank, as it is and without each of three options.

The figures are average precision, in the backtest and on next week's accounts.
"""

import tomllib
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from sklearn.metrics import average_precision_score

import satg_scale
from bench.checkout import ROOT, satg

ONE_PROCESS = {"engine": "local", "workers": 1}
LEFT_OUT = ("nothing", "directed", "edge_column", "time_column")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--nodes", type=int, default=5000, help="accounts (default: 5000)")


def run(options: Namespace) -> None:
    with TemporaryDirectory() as folder:
        satg(ROOT, "generate", "bank", "--nodes", options.nodes, "--out", folder)
        figures = {f"without {option}": measure(Path(folder), option) for option in LEFT_OUT}
    print(pd.DataFrame(figures).T.round(2).to_string())


def measure(folder: Path, without: str) -> dict[str, float]:
    backtest = satg_scale.run(
        tables(folder / "today", without),
        directed=without != "directed",
        split="time:2025-03-24,2025-04-07",
        **ONE_PROCESS,
    )
    as_of = {} if without == "time_column" else {"as_of": "2025-05-05"}
    next_week = satg_scale.predict(
        backtest,
        tables(folder / "next-week", without),
        labels=folder / "next-week/reviews.csv",
        **as_of,
        **ONE_PROCESS,
    )
    scored = next_week.predictions.astype({"id": int}).merge(pd.read_csv(folder / "truth.csv"))
    return {
        "backtest": backtest.metrics["test"]["average_precision"],
        "next week": average_precision_score(scored["label"] == "mule", scored["p_mule"]),
    }


def tables(folder: Path, without: str) -> dict[str, Any]:
    """Return the folder's TOML source with absolute paths, and with one key left out."""
    document = tomllib.loads((folder / "graph.toml").read_text())
    for table in (*document["nodes"].values(), *document["edges"].values()):
        table |= {key: str(folder / table[key]) for key in ("file", "labels") if key in table}
        if table.pop(without, None) and without == "time_column":
            table |= {"exclude": "time", "static": True}  # which is false, and lets the future in
    return document
