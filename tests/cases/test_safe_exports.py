"""Labels and columns as pandas leaves them: filled in, shuffled, binned or written as text."""

import numpy as np
import pandas as pd
import pytest
from cases import blocks, refusal

import satg_scale

EDGES, NODES = blocks(300, 3)
IDS, CLASSES = NODES["id"].to_numpy(), NODES["label"].to_numpy()
GENRES = ["Health, Beauty", "Science Fiction", "War"]


def plan(nodes, **options):
    return satg_scale.plan(edges=EDGES, nodes=nodes, **options)


def classes(planned):
    return [row["class"] for row in planned["classes"]]


@pytest.mark.parametrize("container", [set, tuple, list, np.array])
def test_collections_written_as_text_keep_their_labels_whole(container):
    cells = [str(container((GENRES * 2)[i % 3 :][: i % 4 % 3])) for i in IDS]
    assert classes(plan(NODES.assign(label=cells), task="multilabel")) == GENRES


def test_pairs_of_flags_are_rows_of_a_label_matrix():
    planned = plan(NODES.assign(label=list(np.eye(2, dtype=int)[IDS % 2])))
    assert [row["train"] + row["valid"] + row["test"] for row in planned["classes"]] == [150, 150]


def test_soft_labels_are_not_taken_for_names():
    nodes = NODES.assign(label=[[[0.1, 0.9], [0.8, 0.2]][i % 2] for i in IDS])
    assert "--keep-class=0.1" in refusal(edges=EDGES, nodes=nodes)
    assert len(classes(plan(nodes, keep_class="0.1"))) == 4


@pytest.mark.parametrize("known", [CLASSES, np.sin(IDS)])
def test_a_filler_on_all_test_nodes_is_not_scored_against(known):
    split = np.array(["train", "train", "train", "valid", "test"])[IDS % 5]
    nodes = NODES.assign(split=split, label=np.where(split == "test", 0, known))
    assert "All 60 labelled test nodes" in refusal(edges=EDGES, nodes=nodes)
    assert plan(nodes, keep_class="0")["classes"][0]["test"] == 60
    blank = nodes.assign(label=nodes["label"].where(split != "test"))
    assert plan(blank)["classes"][0]["test"] == 0


def test_a_rare_class_may_be_absent_from_the_test_nodes():
    split = np.array(["train", "train", "train", "valid", "test"])[IDS % 5]
    assert classes(plan(NODES.assign(split=split, label=IDS % 50 == 0))) == [False, True]


def test_not_labelled_is_no_class():
    nodes = NODES.assign(label=np.array(["fraud", "legit", "not_labeled"])[CLASSES])
    assert "--missing-value=not_labeled" in refusal(edges=EDGES, nodes=nodes)
    assert classes(plan(nodes, missing_value="not_labeled")) == ["fraud", "legit"]


def test_dummy_columns_of_the_label_give_it_away_but_a_telling_flag_does_not():
    label = IDS % 5
    nodes = NODES.assign(label=label).join(pd.get_dummies(label, prefix="is"))
    message = refusal(edges=EDGES, nodes=nodes)
    assert all(f"--exclude is_{code}" in message for code in range(5))
    assert plan(NODES.assign(label=label, flag=(label == 0) ^ (IDS % 31 == 0)))["task"]


@pytest.mark.parametrize("name", ["features", "labels"])
def test_rows_out_of_the_order_of_their_index_are_refused_beside_an_edge_array(name):
    given = {"features": NODES[["x"]], "labels": NODES["label"]}
    shuffled = given[name].sample(frac=1, random_state=0)
    assert f"{name}.sort_index()" in refusal(EDGES.to_numpy(), **given | {name: shuffled})
    assert satg_scale.plan(EDGES.to_numpy(), **given | {name: shuffled.sort_index()})["classes"]


def test_half_floats_sparse_columns_and_bins_are_read():
    random = np.random.default_rng(1)
    nodes = NODES.assign(
        x=NODES["x"].astype(np.float16),
        embedding=list(random.normal(size=(300, 4)).astype(np.float16)),
        clicked=pd.arrays.SparseArray(random.integers(2, size=300)),
        label=pd.cut(CLASSES, [-1, 0, 2]),
    )
    planned = plan(nodes)
    assert (planned["graph"]["features"], classes(planned)) == (6, ["(-1, 0]", "(0, 2]"])
    assert isinstance(nodes["clicked"].dtype, pd.SparseDtype)
