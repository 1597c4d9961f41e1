"""The public data sets of the accuracy benchmark, and the question that is asked of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Source = Callable[[Path, Path, int], list[object]]
"""Given the data folder, a scratch folder and a seed, returns the arguments that name the graph."""


@dataclass(frozen=True)
class DataSet:
    source: Source
    metrics: tuple[str, ...]
    settings: dict[str, Any] = field(default_factory=dict)


def graph(path: str) -> Source:
    return lambda data, scratch, seed: [data / path]


def with_published_split(folder: str) -> Source:
    return lambda data, scratch, seed: [
        data / folder,
        f"--split={data / folder}/published_split.npz",
    ]


def tables(folder: str, second: str = "nodes") -> Source:
    return lambda data, scratch, seed: [
        f"--edges={data / folder}/edges.parquet",
        f"--{second}={data / folder}/{second}.parquet",
    ]


def acm(data: Path, scratch: Path, seed: int) -> list[object]:
    text = ""
    for name in ("author", "subject", "paper"):
        text += f'[nodes.{name}]\nfile = "{data}/acm/{name}.parquet"\n'
    text += 'split_column = "split"\n'
    for name in ("author", "subject"):
        text += f'[edges.{name}]\nfile = "{data}/acm/paper_{name}.parquet"\n'
        text += f'source = "paper"\ntarget = "{name}"\n'
    path = scratch / "acm.toml"
    path.write_text(text)
    return [path]


def formula_one(task: str, delay: str) -> Source:
    """List the published tables. A number or a code would tell that a driver lasted until 2014."""

    def source(data: Path, scratch: Path, seed: int) -> list[object]:
        def table(name: str, *lines: str, suffix: str = "csv") -> str:
            return "\n".join(
                [f"[tables.{name}]", f'file = "{data}/f1/{name}.{suffix}"', *lines, ""]
            )

        def references(*names: str) -> str:
            pairs = (
                f'{name.removesuffix("s") if name != "status" else name}Id = "{name}"'
                for name in names
            )
            return f"references = {{ {', '.join(pairs)} }}"

        labels = (
            f'labels = "{data}/f1/task_{task}.csv"',
            'label_time_column = "date"',
            f'label_delay = "{delay}"',
        )
        text = table(
            "drivers",
            'id_column = "driverId"',
            "static = true",
            'exclude = ["number", "code"]',
            *labels,
        )
        text += table("constructors", 'id_column = "constructorId"', "static = true")
        text += table("status", 'id_column = "statusId"', "static = true")
        text += table("races", 'id_column = "raceId"', 'time_column = "date"', suffix="parquet")
        for name, key, referred in (
            ("results", "resultId", ("drivers", "constructors", "races", "status")),
            ("qualifying", "qualifyId", ("drivers", "constructors", "races")),
            ("driver_standings", "driverStandingsId", ("drivers", "races")),
            ("constructor_standings", "constructorStandingsId", ("constructors", "races")),
        ):
            text += table(
                name, f'id_column = "{key}"', references(*referred), 'time_column = "races.date"'
            )
        path = scratch / "f1.toml"
        path.write_text(text)
        return [path]

    return source


def negative_ratings(data: Path, scratch: Path, seed: int) -> list[object]:
    ratings = pd.read_parquet(data / "bitcoin_otc/edges.parquet")
    ratings.assign(negative=ratings["rating"] < 0).to_parquet(scratch / "ratings.parquet")
    return [f"--edges={scratch}/ratings.parquet"]


def movielens(data: Path, scratch: Path, seed: int) -> list[object]:
    path = scratch / "movielens.toml"
    path.write_text(
        f'[nodes.user]\n[nodes.movie]\nfile = "{data}/movielens/movies.csv"\nstatic = true\n'
        'id_column = "movieId"\ncolumn_type = ["genres=tags"]\n'
        f'[edges.rated]\nfile = "{data}/movielens/ratings.csv"\nsource = "user"\ntarget = "movie"\n'
        'source_column = "userId"\ntarget_column = "movieId"\n'
        'time_column = "timestamp"\nedge_column = ["rating"]\n'
    )
    return [path]


def arxiv_year(data: Path, scratch: Path, seed: int) -> list[object]:
    """Label each paper with the fifth of the papers, by year, that it falls in."""
    raw = data / "ogbn_arxiv/raw"
    edges = pd.read_csv(raw / "edge.csv.gz", names=["source", "target"])
    years = pd.read_csv(raw / "node_year.csv.gz", header=None)[0]
    labels = np.digitize(years, [2014, 2016, 2018, 2019])
    return _write_tables(scratch, edges, pd.DataFrame({"id": range(len(labels)), "label": labels}))


def minesweeper_with_idle_category(data: Path, scratch: Path, seed: int) -> list[object]:
    """Write minesweeper as tables, with a random category of 60 values beside its columns."""
    arrays = np.load(data / "heterophilous/minesweeper.npz")
    # The factor keeps columns of 0 and 1 from being read as booleans.
    nodes = pd.DataFrame(arrays["node_features"].astype(float) * 1.5).add_prefix("x")
    towns = np.random.default_rng(0).integers(60, size=len(nodes))
    split = seed % len(arrays["train_masks"])
    masks = [arrays["train_masks"][split], arrays["val_masks"][split]]
    nodes = nodes.assign(
        id=range(len(nodes)),
        town=[f"town {town}" for town in towns],
        label=arrays["node_labels"],
        split=np.select(masks, ["train", "valid"], "test"),
    )
    edges = pd.DataFrame(arrays["edges"], columns=["source", "target"])
    return _write_tables(scratch, edges, nodes)


def _write_tables(folder: Path, edges: pd.DataFrame, nodes: pd.DataFrame) -> list[object]:
    edges.to_parquet(folder / "edges.parquet")
    nodes.to_parquet(folder / "nodes.parquet")
    return [f"--edges={folder}/edges.parquet", f"--nodes={folder}/nodes.parquet"]


ACCURACY = ("accuracy",)
ROC_AUC = ("roc_auc",)
F1_SPLIT = "time:2005-01-01,2010-01-01"
CLASS_COUNTS = {"cora": 7, "citeseer": 6, "pubmed": 3, "photo": 8, "computers": 10}

DATA_SETS = {
    **{name: DataSet(graph(name), ACCURACY, {"split": "0.6,0.2,0.2"}) for name in CLASS_COUNTS},
    **{
        f"{name}-public": DataSet(graph(name), ACCURACY, {"split": "public"})
        for name in ("cora", "citeseer", "pubmed")
    },
    "photo-published": DataSet(with_published_split("photo"), ACCURACY),
    "computers-published": DataSet(with_published_split("computers"), ACCURACY),
    "squirrel": DataSet(graph("heterophilous/squirrel_filtered.npz"), ACCURACY),
    "chameleon": DataSet(graph("heterophilous/chameleon_filtered.npz"), ACCURACY),
    "tolokers": DataSet(graph("heterophilous/tolokers.npz"), ROC_AUC, {"metric": "roc_auc"}),
    "minesweeper": DataSet(graph("heterophilous/minesweeper.npz"), ROC_AUC, {"metric": "roc_auc"}),
    "minesweeper-idle": DataSet(
        minesweeper_with_idle_category, ROC_AUC, {"metric": "roc_auc", "split_column": "split"}
    ),
    "arxiv": DataSet(graph("ogbn_arxiv"), ACCURACY),
    "arxiv-year": DataSet(arxiv_year, ACCURACY, {"directed": True, "split": "0.5,0.25,0.25"}),
    "wordnet": DataSet(tables("wordnet"), ACCURACY, {"task": "classify", "split_column": "split"}),
    "cora-text": DataSet(tables("cora_text"), ACCURACY),
    "acm": DataSet(acm, ACCURACY),
    "bitcoin-otc": DataSet(
        tables("bitcoin_otc", "labels"),
        ("roc_auc", "average_precision"),
        {
            "directed": True,
            "edge_column": "rating",
            "time_column": "time",
            "label_time_column": "time",
            "label_delay": "90d",
            "split": "time:2013-07-01,2014-01-01",
        },
    ),
    "bitcoin-otc-ratings": DataSet(
        negative_ratings,
        ("roc_auc", "average_precision"),
        {
            "edge_label_column": "negative",
            "outcome_column": "rating",
            "time_column": "time",
            "label_delay": "0",
            "split": "time:2013-07-01,2014-01-01",
        },
    ),
    **{
        f"f1-{task}": DataSet(formula_one(task, delay), metrics, {"split": F1_SPLIT})
        for task, delay, metrics in (
            ("dnf", "30d", ROC_AUC),
            ("top3", "30d", ROC_AUC),
            ("position", "60d", ("mae",)),
        )
    },
    "chameleon-traffic": DataSet(
        tables("chameleon_traffic"), ("r2", "coverage"), {"directed": True}
    ),
    "blogcatalog": DataSet(
        tables("blogcatalog"), ("micro_f1",), {"label_column": "labels", "split": "0.81,0.09,0.1"}
    ),
    **{
        f"{name}-links": DataSet(graph(name), ("hits_at_100",), {"task": "link"})
        for name in ("cora", "citeseer", "pubmed")
    },
    "movielens": DataSet(movielens, ("recall_at_k",), {"task": "link", "top": 10}),
    "photo-links": DataSet(graph("photo"), ("recall_at_k",), {"task": "link", "top": 20}),
    **{
        f"{name}-clusters": DataSet(
            graph(name), ("nmi", "ari", "modularity"), {"task": "cluster", "clusters": count}
        )
        for name, count in CLASS_COUNTS.items()
    },
}
