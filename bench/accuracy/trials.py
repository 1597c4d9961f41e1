"""A trial trains one method on one split of one graph. A CSV file keeps the finished ones."""

import argparse
import csv
import json
import multiprocessing
import os
import tempfile
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from in_process import InProcess

from bench.accuracy.baselines import BASELINES, train_baseline
from bench.results import FOLDER, hardware
from satg_scale.data.base import TEST, TRAIN, VALID
from satg_scale.datasets.locate import locate
from satg_scale.graph import Dataset
from satg_scale.graph.split import choose_split
from satg_scale.settings import Settings
from satg_scale.store.files import fingerprint

RANDOM = "0.6,0.2,0.2"


class Graph(NamedTuple):
    path: str  # below the data folder
    split: str | None  # fractions, a file beside the graph, or the graph's own
    metric: str = "accuracy"


GRAPHS = {
    **{name: Graph(name, RANDOM) for name in ("cora", "citeseer", "pubmed", "photo", "computers")},
    "photo-published": Graph("photo", "published_split.npz"),
    "computers-published": Graph("computers", "published_split.npz"),
    "squirrel": Graph("heterophilous/squirrel_filtered.npz", None),
    "chameleon": Graph("heterophilous/chameleon_filtered.npz", None),
    "tolokers": Graph("heterophilous/tolokers.npz", None, "roc_auc"),
    "minesweeper": Graph("heterophilous/minesweeper.npz", None, "roc_auc"),
    "arxiv": Graph("ogbn_arxiv", None),
}


class LinkTestSet(NamedTuple):
    graph: str
    method: str  # a preset or a baseline
    changes: str  # to its settings, such as "width=256 dropout=0.5"
    seed: int

    @property
    def changed(self):
        pairs = (each.split("=") for each in self.changes.split())
        return {name: json.loads(value) for name, value in pairs}

    def settings(self, **more):
        method = {} if self.method in BASELINES else {"preset": self.method, **self.changed}
        return Settings.of(**method, seed=self.seed, metric=GRAPHS[self.graph].metric, **more)


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the graphs' folder; without it, run no trial")
    parser.add_argument("--results", type=Path, default=FOLDER)
    parser.add_argument("--stores", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--methods", nargs="+", help="run only these")
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS, help="and on these")
    parser.add_argument(
        "--seconds", type=float, default=np.inf, help="start no trial after so long"
    )
    return parser.parse_args()


def finished(file):
    """Each finished trial's figures."""
    if not file.exists():
        return {}
    with file.open() as lines:
        return {
            LinkTestSet(row["graph"], row["method"], row["changes"], int(row["seed"])): row
            for row in csv.DictReader(lines)
        }


def run_missing(trials, file, args, scored):
    """Append the trials that `file` lacks. Only the splits named in `scored` are ever scored."""
    done = finished(file)
    trials = [
        trial
        for trial in dict.fromkeys(trials)
        if trial not in done
        and trial.graph in args.graphs
        and trial.method in (args.methods or [trial.method])
    ]
    deadline, fresh = time.time() + args.seconds, not file.exists()
    context = multiprocessing.get_context("spawn")
    with context.Pool(args.processes, torch.set_num_threads, [1]) as pool, file.open("a", 1) as out:
        writer = csv.writer(out, lineterminator="\n")
        if fresh:
            writer.writerow([*LinkTestSet._fields, *scored, "cpu_seconds", "hardware", "trees"])
        pool.map(partial(_precompute, args), {_store(args, t): t for t in trials}.values(), 1)
        for row in pool.imap_unordered(partial(_run, args, scored, deadline), trials):
            if row:
                writer.writerow(row)


def _store(args, trial):
    tokens = fingerprint(asdict(trial.settings().tokens))
    return args.stores / f"{Path(GRAPHS[trial.graph].path).stem}-{tokens}"


def _precompute(args, trial):
    settings = Settings.of(**asdict(trial.settings().tokens), workers=2)
    source = locate(args.data / GRAPHS[trial.graph].path)
    InProcess().precompute(source, _store(args, trial), settings)


def _run(args, scored, deadline, trial):
    if time.time() > deadline:
        return None
    start = time.process_time()
    graph, store = GRAPHS[trial.graph], _store(args, trial)
    dataset = Dataset.open(str(store.absolute()))
    split = graph.split if graph.split in (None, RANDOM) else args.data / graph.path / graph.split
    codes = choose_split(dataset, trial.settings(split=split))
    parts = {"train": TRAIN, "valid": VALID, "test": TEST}
    nodes = {name: np.flatnonzero(codes == code) for name, code in parts.items()}
    if "test" not in scored:
        nodes["test"] = nodes["test"][:0]

    trees = ""  # on the same tokens, in the last split that is scored
    if trial.method in BASELINES:
        figures = train_baseline(trial, dataset, nodes, args.device)
    else:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/split.npz", **nodes)
            settings = trial.settings(split=f"{folder}/split.npz", device=args.device, workers=1)
            metrics = InProcess().train(store, f"{folder}/run", settings)
        figures = {name: metrics[name][graph.metric] for name in scored}
        trees = f"{100 * metrics.get('trees', metrics)[scored[-1]][graph.metric]:.2f}"
    machine = torch.cuda.get_device_name() if args.device == "cuda" else hardware()
    percentages = [f"{100 * figures[name]:.2f}" for name in scored]
    return [*trial, *percentages, f"{time.process_time() - start:.0f}", machine, trees]
