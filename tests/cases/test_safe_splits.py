"""A split that comes in the tables is followed, and a row of sums is no node."""

import numpy as np
import pandas as pd
import pytest
from cases import blocks, refusal

import satg_scale

EDGES, NODES = blocks(600, 2)
PARTS = np.array(["train", "train", "train", "valid", "test"])[NODES["id"] // 2 % 5]
UNEVEN = np.repeat(["train", "val", "Test"], [100, 200, 300])
AMOUNTS = NODES.assign(label=100 + 20 * NODES["x"] + np.random.default_rng(1).normal(0, 20, 600))


def outline(**given):
    """Return the plan's numbers of training, validation and test nodes, and of features."""
    plan = satg_scale.plan(edges=EDGES, **given)
    counts = [sum(each[part] for each in plan["classes"]) for part in ("train", "valid", "test")]
    return [*counts, plan["graph"]["features"]]


@pytest.mark.usefixtures("quick_runs")
def test_no_test_node_of_a_split_column_is_trained_on(tmp_path):
    quick = {"engine": "local", "epochs": 1, "pe_dim": 0, "hops": 1, "panel": False}
    result = satg_scale.run(edges=EDGES, nodes=NODES.assign(split=PARTS), out=tmp_path, **quick)
    assert result.predictions.sort_values("id")["split"].tolist() == PARTS.tolist()


@pytest.mark.parametrize("name", ["split", "Set", "fold", "usage"])
def test_a_split_column_is_followed_under_any_name_and_is_no_feature(name):
    assert outline(nodes=NODES.assign(**{name: UNEVEN})) == [100, 200, 300, 1]


def test_a_split_in_the_label_table_or_in_flags_is_followed():
    labels = NODES[["id", "label"]].assign(subset=UNEVEN)
    assert outline(nodes=NODES[["id", "x"]], labels=labels) == [100, 200, 300, 1]
    flags = {f"is_{word.lower()}": word == UNEVEN for word in set(UNEVEN)}
    assert outline(nodes=NODES.assign(**flags)) == [100, 200, 300, 1]


def test_a_class_with_no_training_node_is_only_warned_of():
    nodes = NODES.assign(split=PARTS, label=np.where(PARTS == "test", 2, NODES["label"]))
    nodes.loc[nodes["id"] % 3 == 0, "label"] = 0
    assert "have no training node: 2" in "".join(
        satg_scale.plan(edges=EDGES, nodes=nodes)["warnings"]
    )


def test_the_option_overrides_the_column():
    assert outline(nodes=NODES.assign(set=UNEVEN), split="0.8,0.1,0.1") == [480, 60, 60, 1]


def test_two_split_columns_are_refused_until_one_is_named():
    nodes = NODES.assign(split_0=PARTS, split_1=UNEVEN)
    assert "--split-column split_0" in refusal(edges=EDGES, nodes=nodes)
    assert outline(nodes=nodes, split_column="split_1") == [100, 200, 300, 1]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("fold", np.arange(600) % 5),
        ("part", np.where(PARTS == "valid", "holdout", PARTS)),
        ("test_mask", PARTS == "test"),
    ],
)
def test_a_split_that_cannot_be_followed_is_refused(name, cells):
    nodes = NODES.assign(**{name: cells})
    assert f"--split 0.6,0.2,0.2 or --exclude {name}" in refusal(edges=EDGES, nodes=nodes)
    assert outline(nodes=nodes, exclude=name) == [360, 120, 120, 1]
    assert outline(nodes=nodes, split="0.6,0.2,0.2") == [360, 120, 120, 1]


def test_columns_that_only_share_a_word_with_a_split_are_features():
    travel = np.resize(["train", "bus", "car"], 600)
    nodes = NODES.assign(mode=travel, is_test=PARTS == "test")
    *counts, features = outline(nodes=nodes)
    assert counts == [360, 120, 120] and features >= 5


def with_sums(table, name, first=False):
    sums = pd.DataFrame([table.drop(columns="id").sum().round(2)]).assign(id=name)
    rows = [table.astype({"id": str}), sums]
    return pd.concat(rows[::-1] if first else rows, ignore_index=True)


@pytest.mark.parametrize(("name", "first"), [("Total", False), ("Gesamt", False), ("合計", True)])
def test_a_row_of_sums_is_refused_until_it_is_removed(tmp_path, name, first):
    with_sums(AMOUNTS, name, first).to_csv(path := tmp_path / "nodes.csv", index=False)
    assert f"the node '{name}' has no edge" in refusal(edges=EDGES, nodes=path)
    pd.read_csv(path).query("id != @name").to_csv(path, index=False)
    assert outline(nodes=path) == [360, 120, 120, 1]


def test_a_row_of_sums_is_found_among_labels_with_decimal_commas(tmp_path):
    labels = with_sums(AMOUNTS[["id", "label"]].round(2), "Summe")
    labels.to_csv(path := tmp_path / "labels.csv", index=False, sep=";", decimal=",")
    assert "a row of sums" in refusal(edges=EDGES, labels=path, unknown_ids="add")


def test_a_node_with_an_edge_or_with_other_values_is_no_row_of_sums():
    nodes = with_sums(AMOUNTS, "Total")
    loop = pd.DataFrame({"source": ["Total"], "target": ["Total"]})
    edges = pd.concat([EDGES.astype(str), loop])
    assert satg_scale.plan(edges=edges, nodes=nodes)["graph"]["nodes"] == 601
    nodes.loc[600] = {"id": "whale", "x": 1.0, "label": 9000.5}
    assert satg_scale.plan(edges=EDGES, nodes=nodes)["graph"]["nodes"] == 601
