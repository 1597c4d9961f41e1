"""Store a tiny run of a synthetic graph, which every later release must open.

    python tests/resilience/make_fixture.py

Run it once for each new format, and keep the archives of the earlier ones.
"""

import contextlib
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import satg_scale
from satg_scale.store.sealed import FORMAT

NODES = 60
TABLES = {"id_column": "id", "label_column": "kind"}
TOKENS = {"hops": 2, "shells": "sketch", "walk_hops": 1, "pe_dim": 4, "pe_rounds": 2}
MODEL = {"label_shells": True, "label_walk_hops": 1, "width": 8, "heads": 2, "layers": 1}
TRAINING = {"epochs": 20, "batch_size": 8, "learning_rate": 0.02, "precision": "float32"}
BRIEF = {"hops": 1, "pe_dim": 0, "width": 8, "heads": 2, "epochs": 8, "precision": "float32"}
PLAIN = {"edges": "edges.csv", "nodes": "others.csv"}
# By folder: the graph, as `predict` takes it too, and the settings.
OTHERS = {
    "regress": (
        PLAIN,
        {
            "label_column": "size",
            "exclude": ["tags", "note"],
            "hops": 0,
            "pe_dim": 2,
            "walk_hops": 0,
            "label_walk_hops": 0,
            "global_token": False,
        },
    ),
    "multilabel": (PLAIN, {"label_column": "tags", "task": "multilabel", "panel": False}),
    "trees": (
        PLAIN,
        {"label_column": "tags", "head": "trees", "exclude": "note", "label_rounds": 2},
    ),
    "blend": (
        PLAIN,
        {
            "label_column": "tags",
            "exclude": "note",
            "blend_trees": True,
            "panel_width": 16,
            "epochs": 1,
        },
    ),
    "cluster": (PLAIN, {"task": "cluster", "clusters": 3, "exclude": "tags"}),
    "link": (PLAIN, {"task": "link", "top": 2, "exclude": ["tags", "note"]}),
    "backtest": ({"source": "typed.toml"}, {"directed": True, "walk_hops": 1, "panel": False}),
}
TYPED = """[nodes.thing]
file = "nodes.csv"
labels = "reviews.csv"
exclude = "kind"
label_time_column = "day"
label_delay = "1d"
[nodes.place]
[edges.visit]
file = "visits.csv"
source = "thing"
target = "place"
weight_column = "stay"
edge_type_column = "way"
time_column = "day"
"""


def write_tables():
    """Three kinds of node, which mostly link among themselves. The last have no label."""
    rng = np.random.default_rng(0)
    nodes = [
        f"n{i},{i % 3 + rng.normal():.2f},{rng.choice(['red', 'blue'])},{'abc'[i % 3] * (i < 48)}\n"
        for i in range(NODES)
    ]
    edges = [f"n{i},n{(i + rng.choice([1, 3, 6, 9, 12])) % NODES}\n" for i in [*range(NODES)] * 2]
    Path("nodes.csv").write_text("".join(["id,size,colour,kind\n", *nodes]))
    Path("edges.csv").write_text("".join(["source,target\n", *edges]))
    words = [
        f"{a} {b} and {c}"
        for a, b, c in rng.choice(["ash", "elm", "fir", "oak", "yew"], (NODES, 3))
    ]
    others = [
        f"n{i},{i % 3 + rng.normal():.3f},{'a|b' if i % 3 else 'c'},the {words[i]}\n"
        for i in range(NODES)
    ]
    Path("others.csv").write_text("".join(["id,size,tags,note\n", *others]))
    visits = [
        f"n{i % NODES},{i % 3 + i % 2},{i % 7},{'xy'[i % 2]},2024-01-0{i % 8 + 1}\n"
        for i in range(200)
    ]
    Path("visits.csv").write_text("".join(["source,target,stay,way,day\n", *visits]))
    reviews = [f"n{i},{i % 3 == 0},2024-01-0{day}\n" for i in range(NODES) for day in (3, 6, 9)]
    Path("reviews.csv").write_text("".join(["id,label,day\n", *reviews]))
    Path("typed.toml").write_text(TYPED)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"format-{FORMAT}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_tables()
        given = {
            "edges": "edges.csv",
            "nodes": "nodes.csv",
            **TABLES,
            **TOKENS,
            **MODEL,
            **TRAINING,
        }
        Path("ids.txt").write_text("".join(f"n{i}\n" for i in range(48, NODES - 2)))
        for score in (
            "labelled",
            "ids.txt",
        ):  # so that the tokens have two parts, and lack some rows
            satg_scale.run(out="run", score=score, **given)
        for name, (graph, settings) in OTHERS.items():
            satg_scale.run(out=name, **graph, **BRIEF | settings)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(".")
    print(f"Wrote {archive}, {archive.stat().st_size:,} bytes")
