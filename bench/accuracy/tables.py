"""Rewrite the tables of docs/accuracy.md. Only these trials are scored on test nodes.

python -m bench.accuracy.tables --data FOLDER [--device cuda]
"""

from collections import defaultdict
from statistics import mean, stdev
from typing import NamedTuple

from bench.accuracy.baselines import BASELINES
from bench.accuracy.search import PAPER_GRAPHS, mean_validation
from bench.accuracy.trials import LinkTestSet, finished, options, run_missing
from bench.results import DOCS, rewrite_table

FILE = "accuracy-tables.csv"
TREES = "trees on its tokens"  # the baseline that each default trial reports
IN_THE_PAPER = dict(zip(PAPER_GRAPHS, (91.90, 80.80, 89.85, 96.41, 92.36), strict=True))
BEST_PUBLISHED = {
    "photo-published": 96.78,
    "computers-published": 94.09,
    "squirrel": 45.01,
    "chameleon": 46.29,
    "tolokers": 85.91,
    "minesweeper": 97.86,
}
ABLATIONS = {
    "Neither": "pe_dim=0 global_token=false",
    "Global token": "pe_dim=0",
    "Encodings": "global_token=false",
    "Both": "",
}


class Table(NamedTuple):
    title: str
    seeds: int
    rows: dict  # by name, each cell's graph, method and changes
    quoted: dict  # by name, the figures that others report


def tables(results):
    tuned = {key: max(each, key=each.get) for key, each in mean_validation(results).items()}

    def presets(names, graphs):
        return {name: [(graph, name, "") for graph in graphs] for name in names}

    first = presets(("paper", "default", TREES), PAPER_GRAPHS)
    for name in BASELINES:
        first[name] = [(graph, name, tuned.get((graph, name))) for graph in PAPER_GRAPHS]
    second = {name: [(g, "paper", each) for g in PAPER_GRAPHS] for name, each in ABLATIONS.items()}
    published, arxiv = (
        presets(("default", "best", TREES), each) for each in (BEST_PUBLISHED, ["arxiv"])
    )
    arxiv.pop("best")
    return [
        Table("Method", 10, first, {"The paper reports": IN_THE_PAPER}),
        Table("Three splits", 3, presets(("default", "best"), PAPER_GRAPHS[:3]), {}),
        Table("With", 5, second, {}),
        Table("Published splits", 10, published, {"Best published": BEST_PUBLISHED}),
        Table("No features", 1, arxiv, {"Label propagation": {"arxiv": 68.32}}),
    ]


def trials(results):
    """Seed by seed, so that a run cut short has as many of each. Untuned baselines must wait."""
    wanted = (
        LinkTestSet(*cell, seed)
        for table in tables(results)
        for cells in table.rows.values()
        for cell in cells
        if cell[1] != TREES
        for seed in range(table.seeds)
    )
    return sorted((each for each in wanted if each.changes is not None), key=lambda each: each.seed)


def filled(results):
    """Mean and sample deviation on test. A cell that lacks some seeds says how many it has."""
    scores = defaultdict(dict)
    for trial, row in finished(results / FILE).items():
        scores[trial[:3]][trial.seed] = float(row["test"])
        if trial.method == "default" and row["trees"]:
            scores[trial.graph, TREES, ""][trial.seed] = float(row["trees"])

    def figure(cell, seeds):
        if not (values := [score for seed, score in scores[cell].items() if seed < seeds]):
            return "not run"
        spread = f" ± {stdev(values):.2f}" if len(values) > 1 else ""
        return f"{mean(values):.2f}{spread}" + f" ({len(values)})" * (len(values) < seeds)

    for title, seeds, rows, quoted in tables(results):
        graphs = [graph for graph, *_ in next(iter(rows.values()))]
        yield [
            [title, *graphs],
            *([name, *(figure(cell, seeds) for cell in cells)] for name, cells in rows.items()),
            *([f"*{name}*", *(f"{each[g]:.2f}" for g in graphs)] for name, each in quoted.items()),
        ]


if __name__ == "__main__":
    args = options(__doc__)
    if args.data:
        run_missing(trials(args.results), args.results / FILE, args, ["valid", "test"])
    for table in filled(args.results):
        rewrite_table(DOCS / "accuracy.md", *table)
