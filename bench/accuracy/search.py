"""Compare settings on validation. Test nodes are left out of these trials' splits.

python -m bench.accuracy.search --data FOLDER [--device cuda]
"""

from collections import defaultdict
from statistics import mean

from scipy.linalg import hadamard

from bench.accuracy.trials import Trial, finished, options, run_missing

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


# The default, and a variant with no averaging, a deeper classifier and more input dropout.
CHANGES = ("", "weight_averaging=false classifier_layers=2 input_dropout=0.4")

# Walks and the factors are compared on a wider model, with no weight averaging.
_WIDER = "width=128 classifier_layers=2 weight_averaging=false patience=30"
FACTORS = {
    "walk_hops": (0, 3),
    "label_shells": ("false", "true"),
    "label_walk_hops": (0, 4),
    "pe_dim": (32, 0),
    "hops": (3, 2),
    "input_dropout": (0.4, 0.65),
    "token_dropout": (0.2, 0.4),
    "dropout": (0.1, 0.35),
    "weight_decay": (0.05, 0.5),
    "learning_rate": (0.002, 0.001),
    "label_smoothing": (0.1, 0),
    "epochs": (60, 30),
}
WALKS = [f"walk_hops={n} label_walk_hops={n} {_WIDER} input_dropout=0.4 epochs=60" for n in (0, 2)]
SIGNS = hadamard(16)[:, -len(FACTORS) :]
FACTORIAL_GRAPHS = ("cora", "citeseer", "photo")


def factorial(graph):
    """16 trials on four splits. Each factor is changed in half, balanced against every other."""
    for number, row in enumerate((SIGNS > 0).tolist()):
        levels = [pair[changed] for pair, changed in zip(FACTORS.values(), row, strict=True)]
        (changes,) = _grid(" ".join(FACTORS), levels)
        yield Trial(graph, "default", f"{changes} {_WIDER}", number % 4)


def effects(done, graph):
    """Each factor's gain in points."""
    scores = [float(done[trial]["valid"]) for trial in factorial(graph)]
    return dict(zip(FACTORS, scores @ SIGNS / 8, strict=True))


def trials():
    for graph in ("cora", "photo"):
        yield from (Trial(graph, "default", each, seed) for seed in range(4) for each in WALKS)
    for graph in FACTORIAL_GRAPHS:
        yield from factorial(graph)
        yield from (Trial(graph, "default", each, seed) for each in CHANGES for seed in range(4))
    for graph in PAPER_GRAPHS:
        for method, grid in BASELINE_GRIDS.items():
            yield from (Trial(graph, method, changes, 0) for changes in grid)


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
            if method != "default" or changes in (*CHANGES, *WALKS):
                print(f"{graph:10} {method:10} {score:6.2f}  {changes}")
    done = finished(args.results / FILE)
    for graph in FACTORIAL_GRAPHS:
        if all(trial in done for trial in factorial(graph)):
            for name, gain in effects(done, graph).items():
                low, high = FACTORS[name]
                print(f"{graph:10} {gain:+6.2f}  {name} from {low} to {high}")
