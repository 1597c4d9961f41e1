"""The tables of docs/accuracy.md. Only these trials are scored on test nodes.

python -m bench.accuracy.tables --data FOLDER [--device cuda]
"""

from collections import defaultdict
from statistics import mean, stdev

from bench.accuracy.baselines import BASELINES
from bench.accuracy.search import PAPER_GRAPHS, mean_validation
from bench.accuracy.trials import Trial, finished, options, run_missing

FILE = "accuracy-tables.csv"
PUBLISHED = (
    *("photo-published", "computers-published"),
    *("squirrel", "chameleon", "tolokers", "minesweeper"),
)
ABLATIONS = {
    "Neither": "pe_dim=0 global_token=false",
    "Global token": "pe_dim=0",
    "Encodings": "global_token=false",
    "Both": "",
}


def tables(results):
    """Each table's seeds, then its rows: a name, and each cell's graph, method and changes."""
    tuned = {key: max(each, key=each.get) for key, each in mean_validation(results).items()}

    def preset(name, graphs, changes=""):
        return [(graph, name, changes) for graph in graphs]

    def baseline(name):
        return [(graph, name, tuned.get((graph, name))) for graph in PAPER_GRAPHS]

    presets = {name: preset(name, PAPER_GRAPHS) for name in ("paper", "default", "best")}
    return [
        (10, presets | {name: baseline(name) for name in BASELINES}),
        (5, {name: preset("paper", PAPER_GRAPHS, each) for name, each in ABLATIONS.items()}),
        (10, {name: preset(name, PUBLISHED) for name in ("default", "best")}),
        (3, {name: preset(name, ["arxiv"]) for name in ("default", "best")}),
    ]


def trials(results):
    """Seed by seed, so that a run cut short has as many of each. Untuned baselines must wait."""
    wanted = (
        Trial(*cell, seed)
        for seeds, rows in tables(results)
        for cells in rows.values()
        for cell in cells
        for seed in range(seeds)
    )
    return sorted((each for each in wanted if each.changes is not None), key=lambda each: each.seed)


def markdown(results):
    """Mean and sample deviation on test. A cell that lacks some seeds says how many it has."""
    scores = defaultdict(dict)
    for trial, row in finished(results / FILE).items():
        scores[trial[:3]][trial.seed] = float(row["test"])

    def figure(cell, seeds):
        if not (values := [score for seed, score in scores[cell].items() if seed < seeds]):
            return "not run"
        spread = f" ± {stdev(values):.2f}" if len(values) > 1 else ""
        return f"{mean(values):.2f}{spread}" + f" ({len(values)})" * (len(values) < seeds)

    for seeds, rows in tables(results):
        graphs = [graph for graph, *_ in next(iter(rows.values()))]
        lines = [["", *graphs], ["---"] * (len(graphs) + 1)]
        lines += [[name, *(figure(cell, seeds) for cell in cells)] for name, cells in rows.items()]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    args = options(__doc__)
    if args.data:
        run_missing(trials(args.results), args.results / FILE, args, ["valid", "test"])
    print(*markdown(args.results), sep="\n\n")
