"""Compare settings on validation. Test nodes are left out of these trials' splits.

python -m bench.accuracy.search --data FOLDER [--device cuda]
"""

from collections import defaultdict
from statistics import mean

from bench.accuracy.trials import LinkTestSet, finished, options, run_missing

FILE = "accuracy-search.csv"
PAPER_GRAPHS = ("cora", "citeseer", "pubmed", "photo", "computers")


def _grid(names, *rows):
    return [" ".join(f"{n}={v}" for n, v in zip(names.split(), r, strict=True)) for r in rows]


_STACK = "width layers dropout residual learning_rate weight_decay epochs"
_MESSAGE_PASSING = _grid(
    _STACK,
    (128, 2, 0.7, 0, 0.01, 5e-4, 200),
    (128, 2, 0.6, 1, 0.005, 2e-3, 200),
    (128, 3, 0.4, 1, 0.005, 5e-5, 280),
    (128, 2, 0.2, 1, 0.005, 5e-4, 200),
)
BASELINE_GRIDS = {
    "mlp": _grid(
        _STACK,
        (128, 1, 0.5, 0, 0.005, 2e-3, 120),
        (128, 1, 0.2, 0, 0.005, 5e-4, 200),
        (128, 2, 0.2, 1, 0.003, 5e-4, 200),
    ),
    "gcn": _MESSAGE_PASSING,
    "sage": _MESSAGE_PASSING,
    "nagphormer": _grid(
        "width hops dropout input_dropout learning_rate weight_decay epochs",
        (128, 3, 0.1, 0, 0.001, 1e-5, 40),
        (128, 3, 0.3, 0.3, 0.002, 1e-5, 40),
        (128, 7, 0.1, 0.3, 0.001, 1e-5, 40),
    ),
}


_ROUNDS = [f"label_rounds={n}" for n in (0, 1, 2, 4)]
_RICHER = ["", "label_rounds=2", "pe_dim=96", "label_walk_hops=4 walk_hops=4"]
_OTHER_TOKENS = ["", "label_rounds=2", "pe_dim=0", "hops=2 walk_hops=4"]
_DROPOUTS = ["", "input_dropout=0.6 token_dropout=0.4", "input_dropout=0.0 token_dropout=0.05"]
_OTHER_TRAINING = [
    *_DROPOUTS,
    *("learning_rate=0.015", "learning_rate=0.0015", "weight_decay=1.0", "panel_width=256"),
    *("blend_trees=true", "label_walk_hops=4", "label_shells=true", "label_rounds=2", "pe_dim=0"),
]
_WITH_LENGTHS = ["", "blend_trees=true", _DROPOUTS[2]]


def _without_lengths(changes):
    return [f"length_token=false {each}".strip() for each in changes]


_STRONGER = "learning_rate=0.005 input_dropout=0.5 dropout=0.2 epochs=30 patience=30"
# By graph and preset: the changes that are tried, and with how many seeds.
OURS = {
    ("minesweeper", "default"): (_ROUNDS, 3),
    ("computers-published", "default"): ([*_RICHER, _STRONGER], 1),
    ("computers-published", "best"): (["", "pe_dim=96 label_rounds=2"], 2),
    ("photo-published", "best"): (["", "pe_dim=96 label_rounds=2"], 2),
    ("photo-published", "default"): ([*_DROPOUTS, "length_token=true"], 3),
    ("pubmed", "default"): (_DROPOUTS, 3),
    ("cora", "default"): (["", *_without_lengths(_DROPOUTS)], 3),
    ("squirrel", "default"): (_WITH_LENGTHS + _without_lengths(_OTHER_TRAINING), 3),
    ("chameleon", "default"): (_WITH_LENGTHS + _without_lengths(_OTHER_TRAINING), 3),
    ("squirrel", "best"): (["", *_without_lengths(_OTHER_TOKENS)], 3),
    ("chameleon", "best"): (["", *_without_lengths(_OTHER_TOKENS)], 3),
    ("arxiv", "default"): (["", "prune_tokens=false", "prune_tokens=false pe_rounds=6"], 1),
}


def trials():
    for key, (changes, seeds) in OURS.items():
        yield from (LinkTestSet(*key, each, seed) for each in changes for seed in range(seeds))
    for graph in PAPER_GRAPHS:
        for method, grid in BASELINE_GRIDS.items():
            yield from (LinkTestSet(graph, method, changes, 0) for changes in grid)


def mean_validation(results):
    """By graph and method, then by changes."""
    scores = defaultdict(lambda: defaultdict(list))
    for trial, row in finished(results / FILE).items():
        scores[trial.graph, trial.method][trial.changes].append(float(row["valid"]))
    return {key: {c: mean(v) for c, v in each.items()} for key, each in scores.items()}


if __name__ == "__main__":
    args = options(__doc__)
    if args.data:
        run_missing(trials(), args.results / FILE, args, ["valid"])
    for (graph, method), scores in sorted(mean_validation(args.results).items()):
        for changes, score in scores.items():
            print(f"{graph:20} {method:10} {score:6.2f}  {changes}")
