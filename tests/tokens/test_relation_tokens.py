"""Edge summaries, paths and label paths equal plain loops, however the work is cut."""

import numpy as np
import pytest
import zarr
from graphs import TOKENS_ONLY, adjacency, searched
from histories import (
    COLUMNS,
    chances,
    history,
    metadata,
    relations,
    reviews,
    run,
    summary,
    tokens,
    walked,
)
from stores import contents

from satg_scale.data.readers.tables import batches
from satg_scale.engine import MemoryModel, Slicing
from satg_scale.kernels.hashing import draws
from satg_scale.tokens.operators.walk import mean_labels

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES, CLOSE = 12, {"atol": 6e-3, "rtol": 4e-3}


def check_edges(out, tag, edges, now, names, directed, weighted):
    """Returns each relation's edges and its chances of a step, by name."""
    edge_schema = metadata(out)["edge_schema"]
    edges = edges[edges["time"] < now]
    seen = list(relations(edges, [each["name"] for each in edge_schema["types"]], directed))
    titles = [name.removesuffix("edges").strip() for name in names if name.endswith("edges")]
    (summaries,), scales = (
        tokens(out, f"edge-summaries{tag}", NODES),
        edge_schema["tables"][""]["scales"],
    )
    wanted = ~np.isnan(summaries[:, 0, 0])
    expected = np.array(
        [[summary(s[s["node"] == n], edge_schema, scales, now) for s in seen] for n in range(NODES)]
    )
    np.testing.assert_allclose(summaries[wanted], expected[wanted], **CLOSE)

    x = zarr.open(f"{out}/features.zarr/values")[:]
    profile = expected[:, :, [0, *range(3, 2 + 5 * len(scales), 5)]].reshape(NODES, -1)
    own = np.c_[(x - x.mean()) / x.std(), profile]
    mean, count = searched(adjacency(edges[["source", "target"]], NODES), own, 3)
    shells = tokens(out, f"shells{tag}", NODES)
    if "global" not in names:
        mean, count = mean[:, :-1], count[:, :-1]
    np.testing.assert_allclose(shells[0][wanted], mean[wanted], **CLOSE)
    np.testing.assert_array_equal(shells[1][wanted], count[wanted])

    steps = {title: chances(s, NODES, weighted) for title, s in zip(titles, seen, strict=True)}
    walks = [name for name in names if "walk" in name and "label" not in name]
    expected = np.stack([walked(name, "walk", steps, own)[0] for name in walks], axis=1)
    np.testing.assert_allclose(
        tokens(out, f"paths{tag}", NODES)[0][wanted], expected[wanted], **CLOSE
    )
    return dict(zip(titles, seen, strict=True)), steps


def check_labels(out, tag, names, seen, steps, vectors, rows, whole=1):
    """`vectors` are zero for unknown labels, and end in a 1 for known ones."""
    mean, count = tokens(out, f"label-paths{tag}", NODES)
    rows = rows & ~np.isnan(count[:, 0])
    for token, name in enumerate(
        name for name in names if "label walk" in name or name == "own label"
    ):
        sums, edges = vectors, 1
        if name != "own label":
            sums, first = walked(name, "label walk", steps, vectors)
            edges = np.bincount(seen[first]["node"], minlength=NODES)
        expected = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-30)
        np.testing.assert_allclose(mean[rows, token], expected[rows], **CLOSE)
        np.testing.assert_allclose(count[rows, token], (sums[:, -1] * edges * whole)[rows], **CLOSE)


@pytest.mark.parametrize(
    ("seed", "directed", "weighted", "typed", "hops"),
    [
        (0, False, False, False, 1),
        (1, False, True, True, 2),
        (2, True, False, True, 3),
        (3, True, True, False, 2),
    ],
)
def test_tokens_equal_plain_loops(tmp_path, seed, directed, weighted, typed, hops):
    edges, nodes = history(seed)
    nodes["label"] = np.arange(NODES) % 3
    options = {"directed": directed, "walk_hops": hops, "label_walk_hops": hops, "pe_dim": 0}
    options |= {"weight_column": "weight"} if weighted else {}
    options |= {"edge_type_column": "kind"} if typed else {}
    result = run(tmp_path, edges=edges, nodes=nodes, as_of=80, **COLUMNS, **options, **TOKENS_ONLY)
    names = list(result.metrics["attention"])
    seen, steps = check_edges(tmp_path, "", edges, 80, names, directed, weighted)
    folds = draws(zarr.open(f"{tmp_path}/nodes.zarr/keys")[:], "fold", 0).view("i8") % 4
    folds = np.where(result.predictions["split"] == "train", folds, -1)
    for hidden in range(-1, 4):
        vectors = np.c_[np.eye(3)[nodes["label"]], np.ones(NODES)]
        vectors *= ((folds >= 0) & (folds != hidden))[:, None]
        check_labels(
            tmp_path, "", names, seen, steps, vectors, folds == hidden, 4 / (3 + (hidden < 0))
        )


@pytest.mark.parametrize(("seed", "delay"), [(0, 0), (1, 20), (2, 30)])
def test_each_snapshot_has_the_edges_and_labels_from_before_it(tmp_path, seed, delay):
    (edges, nodes), labels = history(seed), reviews(seed, times=(10, 30, 50, 70, 90))
    timing = {"label_time_column": "time", "label_delay": delay, "split": "time:50,90"}
    result = run(
        tmp_path,
        edges=edges,
        nodes=nodes,
        labels=labels,
        directed=True,
        static=True,
        **COLUMNS,
        **timing,
        **TOKENS_ONLY,
    )
    names = list(result.metrics["attention"])
    for number, now in enumerate((10, 30, 50, 70, 90)):
        seen, steps = check_edges(tmp_path, f".s{number}", edges, now, names, True, False)
        vectors = np.zeros((NODES, 3))
        for label in labels.sort_values("time").itertuples():
            if label.time < now and label.time + delay <= now:
                vectors[label.id] = [label.label == 0, label.label == 1, 1]
        check_labels(tmp_path, f".s{number}", names, seen, steps, vectors, np.ones(NODES, bool))


@pytest.mark.parametrize("task", ["regress", "multilabel"])
def test_other_labels_are_pooled_out_of_fold(tmp_path, task):
    (edges, nodes), random = history(1), np.random.default_rng(0)
    flags, numbers = random.integers(2, size=(NODES, 2)), random.normal(size=NODES)
    nodes["label"] = numbers if task == "regress" else [[*np.flatnonzero(row)] for row in flags]
    result = run(tmp_path, edges=edges[["source", "target"]], nodes=nodes, **TOKENS_ONLY)
    trains = (result.predictions["split"] == "train").to_numpy()
    folds = np.where(
        trains, draws(zarr.open(tmp_path / "nodes.zarr/keys")[:], "fold", 0).view("i8") % 4, -1
    )
    scaled = (numbers - np.median(numbers[trains])) / numbers[trains].std()
    values = scaled[:, None] if task == "regress" else flags
    (seen,) = relations(edges, [""], False)
    step, stored = (
        chances(seen.drop_duplicates(["node", "other"]), NODES, False),
        tokens(tmp_path, "label-paths", NODES)[0],
    )
    for hidden in range(-1, 4):
        sums = np.c_[values, np.ones(NODES)] * (trains & (folds != hidden))[:, None]
        for hop in range(2):
            sums = step @ sums
            expected = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-30)
            np.testing.assert_allclose(
                stored[folds == hidden, hop, : values.shape[1]], expected[folds == hidden], **CLOSE
            )


@pytest.mark.parametrize("timed", [False, True])
def test_row_order_and_memory_change_no_byte(tmp_path, monkeypatch, timed):
    edges, nodes = history(0, nodes=600, edges=9000, kinds=3)
    edges["target"] = (edges["source"] + edges["target"] % 9) % 600  # so that many repeat
    edges["amount"] *= np.pi
    labels = reviews(0, 600, (40, 60, 80))
    labels = labels if timed else labels.drop_duplicates("id").drop(columns="time")
    options = {"directed": True, "weight_column": "weight", "edge_type_column": "kind", **COLUMNS}
    options |= {"label_time_column": "time" if timed else None, "shells": "sketch", **TOKENS_ONLY}
    options |= {"label_delay": 0, "static": True} if timed else {}
    first = run(tmp_path / "whole", edges=edges, nodes=nodes, labels=labels, workers=1, **options)

    monkeypatch.setattr(
        MemoryModel, "fit", lambda demand, *_, **__: Slicing(demand.width, 8, 8, 2, 1)
    )
    monkeypatch.setattr(mean_labels, "_slicing", lambda size, _: Slicing(size.classes, 1, 1, 2, 1))
    monkeypatch.setattr(batches, "STREAM_ROWS", 2000)
    tables = {"edges": edges, "nodes": nodes, "labels": labels}
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    second = run(tmp_path / "cut", **shuffled, workers=2, **options)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
    assert first.predictions.equals(second.predictions)
