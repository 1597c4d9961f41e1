"""What direction, amounts and time each add on the synthetic bank: next week's average precision.

python -m bench.bank
"""

import tempfile
import tomllib
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

import satg_scale
from bench.results import record
from satg_scale.datasets import bank


def tables(folder, without):
    document = tomllib.loads((folder / "graph.toml").read_text())
    for table in (*document["nodes"].values(), *document["edges"].values()):
        table |= {key: str(folder / table[key]) for key in ("file", "labels") if key in table}
        table.pop(without, None)
    return document


def next_week(folder, without):
    here = {"engine": "local", "workers": 1}
    backtest = {"directed": without != "directed", "split": "time:2025-03-24,2025-04-07"}
    run = satg_scale.run(tables(folder / "today", without), **backtest, **here)
    later = {"labels": folder / "next-week/reviews.csv", "as_of": "2025-05-05"}
    if without == "time_column":
        del later["as_of"]
    scores = satg_scale.predict(run, tables(folder / "next-week", without), **later, **here)
    both = scores.predictions.astype({"id": int}).merge(pd.read_csv(folder / "truth.csv"))
    return {
        "backtest": run.metrics["test"]["average_precision"],
        "next_week": average_precision_score(both["label"] == "mule", both["p_mule"]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        bank.generate(name)
        options = ("nothing", "directed", "edge_column", "time_column")
        record("bank", {f"without {each}": next_week(Path(name), each) for each in options})
