"""Small graphs with times, amounts, weights and types, and their tokens by plain loops."""

import numpy as np
import pandas as pd
import zarr

import satg_scale

BRIEF = {"epochs": 1, "width": 16, "heads": 2, "pe_rounds": 1, "engine": "local"}
BRIEF |= {"precision": "float32"}  # so that a score does not depend on its batch
COLUMNS = {"edge_column": "amount", "time_column": "time"}


def history(seed, nodes=12, edges=60, kinds=2):
    """With repeats, self-loops, ties in time and weights of 0."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "source": random.integers(nodes, size=edges),
            "target": random.integers(nodes, size=edges),
            "kind": random.choice(list("abcdefghijklmnopqrstuvwxyz")[:kinds], edges),
            "amount": random.integers(-5, 20, edges).astype(float),
            "weight": random.integers(4, size=edges).astype(float),
            "time": random.integers(100, size=edges),
        }
    )
    return table, pd.DataFrame({"id": range(nodes), "x": random.normal(size=nodes)})


def reviews(seed, nodes=12, times=(30, 50, 70, 90)):
    random = np.random.default_rng(seed)
    table = pd.DataFrame([(n, t) for n in range(nodes) for t in times], columns=["id", "time"])
    table["label"] = random.permutation(len(table)) % 2
    return table[(random.random(len(table)) < 0.8) | (table["id"] < 2)]


def run(out, **given):
    return satg_scale.run(out=out, **BRIEF | given)


def tokens(out, stage, nodes):
    """A stage's means, and counts if it has any, by node. Nodes without tokens are NaN."""
    group = zarr.open(f"{out}/{stage}.zarr", mode="r")
    rows, found = group["rows"][:] if "rows" in group else slice(None), []
    for name in [name for name in ("mean", "count") if name in group]:
        found.append(np.full((nodes, *group[name].shape[1:]), np.nan))
        found[-1][rows] = group[name][:]
    return found


def metadata(out, stage="nodes"):
    return zarr.open(f"{out}/{stage}.zarr", mode="r").attrs["facts"]


def relations(edges, types, directed):
    """For each relation, its edges as seen from `node`."""
    edges = edges[edges["source"] != edges["target"]]
    for kind in types:
        own = edges[edges["kind"] == kind] if kind else edges
        out = own.rename(columns={"source": "node", "target": "other"})
        back = own.rename(columns={"target": "node", "source": "other"})
        yield from [out, back] if directed else [pd.concat([out, back])]


def chances(seen, nodes, weighted):
    matrix = np.zeros((nodes, nodes))
    for edge in seen.itertuples():
        matrix[edge.node, edge.other] += edge.weight if weighted else 1
    return matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-30)


def walked(name, stem, steps, table):
    """The table after the walk that a token's name spells out. `steps` are by relation."""
    path, _, length = name.rpartition(f"{stem} ")
    path = path.strip().split(" then ")
    for step in reversed(path if path[1:] else path * int(length)):
        table = steps[step] @ table
    return table, path[0]


def summary(own, edge_schema, scales, now):
    """Of one node's edges in one relation."""

    def counts(rows):
        return [np.log1p(len(rows)) / 2, np.log1p(rows["other"].nunique()) / 2]

    def figures(rows, column):
        values, centre = (
            rows[edge_schema["columns"][column]] / scales[column],
            edge_schema["centres"][column],
        )
        if rows.empty:
            return [0] * 5
        low, mean, high = values.agg(["min", "mean", "max"]) - centre
        return [np.arcsinh(values.sum()) / 2, mean, values.std(ddof=0), low, high]

    columns, windows = range(len(scales)), edge_schema["windows"]
    found = counts(own) + [each for column in columns for each in figures(own, column)]
    for time in (own["time"].max(), own["time"].min()):
        found.append(0 if own.empty else (1 + 8 * (now - time) / windows[0]) ** -0.25)
    for window in windows:
        recent = own[own["time"] >= now - window]
        found += counts(recent) + [figures(recent, column)[1] for column in columns]
    return found
