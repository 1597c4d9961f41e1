"""Store tiny runs of synthetic graphs, which every later release must open.

    python tests/store/stored/make_fixture.py tests/store/stored/format-N.tar.xz [RUN ...]

Run it once for each new format, and keep the archives of the earlier ones. An archive holds a
folder for each run, the input files, and `runs.json`. For each run, that gives the arguments with
which `predict` repeats its predictions, a node, and the explanation of that node.
"""

import argparse
import contextlib
import json
import lzma
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import satg_scale

NODES = 60
BRIEF = {
    "engine": "local",
    "precision": "float32",
    "hops": 1,
    "pe_dim": 0,
    "width": 8,
    "heads": 2,
    "panel_width": 16,
    "epochs": 8,
    "batch_size": 16,
    "learning_rate": 0.02,
}
KINDS = {"edges": "edges.csv", "nodes": "nodes.csv"}
OTHERS = {"edges": "edges.csv", "nodes": "others.csv"}

# By folder: the arguments that `run` and `predict` share, and the further settings of `run`.
RUNS = {
    "run": (
        KINDS,
        {
            "label_column": "kind",
            "hops": 2,
            "shells": "sketch",
            "walk_hops": 1,
            "pe_dim": 4,
            "pe_rounds": 2,
            "label_shells": True,
            "label_walk_hops": 1,
            "panel": False,
            "epochs": 20,
        },
    ),
    "trees": (
        OTHERS,
        {
            "label_column": "size",
            "exclude": "note",
            "column_type": "tags=tags",
            "head": "trees",
            "epochs": 2,
        },
    ),
    "multilabel": (OTHERS, {"label_column": "tags", "task": "multilabel", "panel": False}),
    "backtest": (
        {"source": "backtest.toml"},
        {"directed": True, "walk_hops": 1, "panel": False, "static": True},
    ),
    "target": (
        {"source": "target.toml"},
        {"head": "trees", "epochs": 2, "exclude": ["kind", "colour", "act"]},
    ),
    "labelled-edges": (
        {"edges": "visits.csv"},
        {
            "edge_label_column": "act",
            "outcome_column": "stay",
            "time_column": "day",
            "label_delay": "1d",
            "bipartite": "yes",
            "history_hops": 1,
            "panel": False,
        },
    ),
    "best": (
        KINDS,
        {
            "label_column": "kind",
            "exclude": "colour",
            "preset": "best",
            "label_rounds": 2,
            "epochs": 1,  # A weak transformer leaves the trees a share of the blend.
        },
    ),
    "smoothed": (
        {"source": "many.npz"},
        {"smoothing_hops": 4, "label_walk_hops": 0, "walk_hops": 0, "hops": 0, "panel": False},
    ),
    "diffused": (
        KINDS,
        {
            "label_column": "kind",
            "diffusion_hops": 3,
            "pe_dim": 2,
            "pe_rounds": 2,
            "self_training": 1,
        },
    ),
    "baselines": (
        {"source": "many.npz"},
        {"blend_baselines": True, "learning_rate": 1e-8, "epochs": 1, "panel": False},
    ),
    "words": (OTHERS, {"label_column": "size", "column_type": "note=text", "exclude": "tags"}),
    "paper": (KINDS, {"label_column": "kind", "preset": "paper", "hops": 2, "pe_dim": 2}),
    "pruned": (
        {"source": "many.npz"},
        {
            "prune_tokens": True,
            "length_token": True,
            "panel": False,
            "hops": 2,
            "label_walk_hops": 0,
            "split": "0.18,0.8,0.02",  # Pruning needs 256 validation nodes.
        },
    ),
    "directed": (
        KINDS,
        {
            "label_column": "kind",
            "exclude": "colour",
            "directed": True,
            "walk_hops": 3,
            "label_walk_hops": 3,
            "panel": False,
        },
    ),
    "regress-paths": (OTHERS, {"label_column": "size", "exclude": "note", "walk_hops": 0}),
    "typed-arrays": ({"source": "library"}, {"panel": False}),
    "link-wide": (
        {"source": "wide.npz", "top": 2},
        {"task": "link", "walk_hops": 1, "learning_rate": 0.002},
    ),
    "link-timed": (
        {"source": "typed.toml", "pairs": "pairs.csv"},
        {"task": "link", "directed": True, "split": "time:2024-01-06,2024-01-08", "static": True},
    ),
    "link-two-types": (
        {"edges": "visits.csv", "top": 2},
        {"task": "link", "edge_type_column": "act", "link_type": "buy", "exclude": "day"},
    ),
    "cluster-encodings": (
        KINDS,
        {"task": "cluster", "clusters": 3, "label_column": "kind", "pe_dim": 4, "pe_rounds": 2},
    ),
    "cluster-typed": ({"source": "typed.toml"}, {"task": "cluster", "clusters": 3, "walk_hops": 1}),
}
# The further arguments of `predict`, and the node to explain where it is not "n7".
PREDICT = {"backtest": {"as_of": "2024-01-09"}, "target": {"as_of": "2024-01-07"}}
EXPLAINED = dict.fromkeys(["pruned", "smoothed", "baselines", "typed-arrays", "link-wide"], "7")
EXPLAINED["labelled-edges"] = "7"
EXPLAINED["cluster-typed"] = "thing:n7"

TYPED = """[nodes.place]
[edges.visit]
file = "visits.csv"
source = "thing"
target = "place"
weight_column = "stay"
time_column = "day"
[nodes.thing]
file = "nodes.csv"
exclude = ["kind", "colour"]
"""
TARGET = """[tables.place]
[tables.thing]
file = "nodes.csv"
static = true
[tables.visit]
file = "visits.csv"
references = { source = "thing", target = "place" }
time_column = "day"
[target]
for_each = "thing"
from = "visit"
value = "sum(stay) > 2"
horizon = "1d"
otherwise = false
"""
TIMED_LABELS = """labels = "reviews.csv"
label_time_column = "day"
label_delay = "1d"
"""


def ring_edges(rng, nodes):
    """Return two edges for each node, which mostly stay within the classes `node % 3`."""
    sources = np.tile(np.arange(nodes), 2)
    return np.stack([sources, (sources + rng.choice([1, 3, 6, 9, 12], len(sources))) % nodes])


def write_table(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)


def write_plain_tables(rng):
    ids = np.array([f"n{node}" for node in range(NODES)])
    classes = np.arange(NODES) % 3
    kinds = np.array(["a", "b", "c"])[classes]
    kinds[::7] = "a"  # With some wrong labels, boosting stops early and the trees stay few.
    kinds[48:] = ""
    sizes = (classes + rng.normal(size=NODES) / 2).round(2)
    sources, targets = ids[ring_edges(rng, NODES)]
    words = rng.choice(["ash", "elm", "fir", "oak", "yew"], (NODES, 3))
    notes = [f"the {first} {second} and {third}" for first, second, third in words]
    colours = rng.choice(["red", "blue"], NODES)
    write_table("edges.csv", source=sources, target=targets)
    write_table("nodes.csv", id=ids, size=sizes, colour=colours, kind=kinds)
    write_table("others.csv", id=ids, size=sizes, tags=np.where(classes, "a|b", "c"), note=notes)
    Path("ids.txt").write_text("\n".join(ids[48:-2]))


def write_typed_tables(rng):
    """Write the visits of things to twelve places, and reviews of the things on three days."""
    things = rng.integers(NODES, size=200)
    write_table(
        "visits.csv",
        source=[f"n{thing}" for thing in things],
        target=things % 3 * 4 + rng.integers(4, size=len(things)),
        act=np.where(np.arange(len(things)) % 2, "view", "buy"),
        stay=rng.integers(1, 7, len(things)),
        day=[f"2024-01-0{day}" for day in rng.integers(1, 9, len(things))],
    )
    write_table(
        "reviews.csv",
        id=[f"n{thing}" for thing in range(NODES)] * 3,
        label=np.arange(3 * NODES) % 3 == 0,
        day=np.repeat(["2024-01-03", "2024-01-06", "2024-01-09"], NODES),
    )
    write_table("pairs.csv", source=["n7"] * 6 + ["n8"] * 6, target=[*range(0, 12, 2)] * 2)
    Path("typed.toml").write_text(TYPED)
    Path("target.toml").write_text(TARGET)
    Path("backtest.toml").write_text(TYPED + TIMED_LABELS)


def write_arrays(rng):
    classes = np.arange(330) % 3
    features = (classes + rng.normal(size=len(classes)) / 3).round(1)[:, None]
    np.savez("many.npz", edge_index=ring_edges(rng, len(classes)), x=features, y=classes)
    # Links reduce more than 128 columns to components.
    words = np.zeros((NODES, 130), np.float32)
    words[np.arange(NODES), np.arange(NODES) % 12 * 11] = 1
    words[np.arange(NODES), np.arange(NODES) % 3 + 127] = 1
    np.savez("wide.npz", edge_index=ring_edges(rng, NODES), x=words)


def write_typed_ogb_folder(rng):
    """Write papers that cite each other, and authors without features who write them."""
    papers = np.arange(NODES)
    edges = {
        ("paper", "cites", "paper"): ring_edges(rng, NODES),
        ("author", "writes", "paper"): np.stack([papers % 12, papers]),
    }
    files = {
        "num-node-dict": [["author", "paper"], [12, NODES]],
        "nodetype-has-label": [["author", "paper"], [False, True]],
        "triplet-type-list": list(edges),
        "node-feat/paper/node-feat": (papers % 3 + rng.normal(size=NODES)).round(1),
        "node-label/paper/node-label": papers % 3,
    }
    for edge_type, pairs in edges.items():
        files[f"relations/{'___'.join(edge_type)}/edge"] = pairs.T
        files[f"relations/{'___'.join(edge_type)}/num-edge-list"] = [pairs.shape[1]]
    for name, rows in files.items():
        path = Path(f"library/raw/{name}.csv.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).to_csv(path, index=False, header=False)


def store_run(name):
    """Store one run in the working folder, and return its entry in `runs.json`."""
    shared, settings = RUNS[name]
    arguments = BRIEF | shared | settings
    if name == "run":  # Scoring twice gives the tokens two parts, and leaves some nodes without.
        satg_scale.run(out=name, score="labelled", **arguments)
        arguments["score"] = "ids.txt"
    satg_scale.run(out=name, **arguments)
    node = EXPLAINED.get(name, "n7")
    return {
        "predict": shared | PREDICT.get(name, {}),
        "node": node,
        "explanation": satg_scale.explain(name, node),
    }


def write_archive(archive):
    """Pack the working folder without the files' times, and like files together, to save room."""
    paths = [path for path in Path().rglob("*") if path.is_file()]
    preset = 9 | lzma.PRESET_EXTREME
    with tarfile.open(archive, "w:xz", format=tarfile.GNU_FORMAT, preset=preset) as tar:
        for path in sorted(paths, key=lambda path: (path.suffix, path.parts[1:], path)):
            member = tarfile.TarInfo(path.as_posix())
            member.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(member, file)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", type=Path)
    parser.add_argument("runs", nargs="*", default=list(RUNS), help="all of them by default")
    arguments = parser.parse_args()
    archive = arguments.archive.resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rng = np.random.default_rng(0)
        write_plain_tables(rng)
        write_typed_tables(rng)
        write_arrays(rng)
        write_typed_ogb_folder(rng)
        entries = {name: store_run(name) for name in arguments.runs}
        Path("runs.json").write_text(json.dumps(entries, indent=1))
        write_archive(archive)
    print(f"Wrote {archive}, {archive.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
