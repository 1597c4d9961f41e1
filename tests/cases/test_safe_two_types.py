"""One table of edges is read as two types of node where it joins two, and as one elsewhere."""

import numpy as np
import pandas as pd
import pytest
from cases import blocks, ratings, refusal, ring
from scipy import io, sparse

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")

QUICK = {"engine": "local", "epochs": 1}


def types(**given):
    return satg_scale.plan(**given)["graph"].get("node_types")


def table(ids, name="id"):
    return pd.DataFrame({name: ids, "label": np.arange(len(ids)) % 2})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("user_id", "item_id"), {"user": 40, "item": 30}),
        (("userId", "movieId"), {"user": 40, "movie": 30}),
        (("CustomerID", "StockCode"), {"Customer": 40, "StockCode": 30}),
        ((":START_ID(Pilot)", ":END_ID(Plane)"), {"pilot": 40, "plane": 30}),
    ],
)
def test_users_and_items_are_two_types(names, expected):
    edges = ratings().set_axis(names, axis=1)
    assert types(edges=edges, task="link") == expected
    assert not types(edges=edges, bipartite="no")


def test_names_of_different_things_are_a_question_if_their_ids_collide():
    edges = ratings().set_axis(["pilot", "plane"], axis=1)
    message = refusal(edges=edges)
    assert "--bipartite yes" in message and "--bipartite no" in message
    assert types(edges=edges, bipartite="yes") == {"pilot": 40, "plane": 30}
    assert not types(edges=edges, bipartite="no")
    assert not types(edges=edges.assign(plane=edges["plane"] + 100))
    assert not types(edges="N" + edges.astype(str))


def test_ratings_without_a_header_are_a_question(tmp_path):
    rows = ratings().assign(rating=np.arange(240) % 5 + 1, seconds=880_000_000 + np.arange(240))
    rows.to_csv(tmp_path / "u.data", sep="\t", header=False, index=False)
    assert "--bipartite yes" in refusal(edges=tmp_path / "u.data", task="link", top=3)
    graph = satg_scale.plan(edges=tmp_path / "u.data", bipartite="yes")["graph"]
    assert (graph["node_types"], graph["edges"]) == ({"left": 40, "right": 30}, 240)


def test_sources_and_targets_that_are_numbered_separately_are_a_question():
    assert "--bipartite yes" in refusal(edges=ratings().set_axis(["source", "target"], axis=1))


@pytest.mark.parametrize(
    "names",
    [("id_1", "id_2"), ("payer", "payee"), ("citing", "cited"), ("user_id", "friend_id")],
)
def test_two_roles_of_one_kind_stay_one_type(names):
    assert not types(edges=ratings().set_axis(names, axis=1))


def test_lists_without_a_header_stay_one_type(tmp_path):
    tree = pd.DataFrame({"parent": np.arange(1, 200) // 2, "child": np.arange(2, 201)})
    upper = pd.DataFrame(np.sort(blocks(100, 2)[0]))
    for edges in (ring(), tree, upper):
        edges.to_csv(tmp_path / "snap.txt", sep="\t", header=False, index=False)
        assert not types(edges=tmp_path / "snap.txt", task="link")


def test_ends_that_one_node_table_lists_stay_one_type():
    edges = ratings() + np.array([0, 100])
    assert not types(edges=edges, nodes=table(np.unique(edges))[["id"]], task="link")


def test_a_table_of_users_that_covers_the_items_ids_is_a_question():
    given = {"edges": ratings(), "nodes": table(range(1, 41))}
    assert "--bipartite yes" in refusal(**given)
    assert types(**given, bipartite="yes") == {"user": 40, "item": 30}
    assert not types(**given, bipartite="no")
    source = {"nodes": {"any": {"file": given["nodes"]}}, "edges": {"rated": {"file": ratings()}}}
    assert 'bipartite = "no"' in refusal(source)


def test_ends_go_to_the_types_that_their_names_are_like():
    edges = ratings().set_axis(["customer_id", "sku"], axis=1)[["sku", "customer_id"]]
    bought = {"file": edges, "source": "users", "target": "items"}
    source = {"nodes": {"users": {}, "items": {}}, "edges": {"bought": bought}}
    assert types(source=source) == {"users": 40, "items": 30}


@pytest.mark.parametrize(
    ("labels", "options", "labelled"),
    [
        (table(range(1, 41)), {}, "user"),
        (table(range(1, 26)), {}, "user"),
        (table(range(1, 31)), {}, "item"),
        (table(range(1, 26), "item_id"), {"id_column": "item_id"}, "item"),
    ],
)
def test_labels_are_of_the_sources_unless_their_ids_say_otherwise(labels, options, labelled):
    notes = satg_scale.plan(edges=ratings(), labels=labels, **options)["notes"]
    assert f"the table of labels lists nodes of the type '{labelled}'" in notes


def test_a_node_table_that_lists_one_end_gets_advice_that_keeps_the_other():
    edges = ratings().set_axis(["source", "target"], axis=1) + np.array([0, 100])
    given = {"edges": edges, "nodes": table(range(1, 41))}
    assert "'target' holds another type of node, pass --bipartite yes" in refusal(**given)
    assert types(**given, bipartite="yes") == {"source": 40, "target": 30}


def test_a_file_of_tables_that_gives_users_and_items_one_type_is_a_question():
    rated = {"file": ratings()}
    assert 'bipartite = "no"' in refusal({"nodes": {"any": {}}, "edges": {"rated": rated}})
    source = {"nodes": {"any": {}}, "edges": {"rated": rated | {"bipartite": "no"}}}
    assert satg_scale.plan(source)["graph"]["nodes"] == 40


def test_a_matrix_that_is_not_square_has_two_types(tmp_path):
    users, items = ratings().to_numpy().T - 1
    io.mmwrite(tmp_path / "ratings.mtx", sparse.coo_array((np.ones(240), (users, items))))
    assert types(edges=tmp_path / "ratings.mtx") == {"source": 40, "target": 30}


def test_a_square_matrix_has_two_types_only_if_that_is_stated():
    matrix = sparse.coo_array((np.ones(120), ring().to_numpy().T))
    assert not satg_scale.plan(matrix)["graph"].get("node_types")
    graph = satg_scale.plan(matrix, bipartite="yes")["graph"]
    assert graph["node_types"] == {"left": 60, "right": 60}
    assert "goes with a matrix" in refusal("demo", bipartite="yes")


def test_only_items_are_recommended_where_the_ends_share_no_id(tmp_path):
    edges = pd.DataFrame({"source": ratings()["user"], "target": ratings()["item"] + 100})
    satg_scale.precompute(edges=edges, out=tmp_path, engine="local")  # This reads one type.
    run = satg_scale.run(edges=edges, task="link", top=3, out=tmp_path, **QUICK)
    assert run.predictions["source"].max() == 40 and run.predictions["target"].min() > 100


def test_a_model_of_two_types_reads_a_later_table_as_two(tmp_path):
    items = pd.DataFrame({"item_id": range(1, 31), "price": np.arange(30) / 7})
    given = {"edges": ratings(), "nodes": items, "top": 3}
    run = satg_scale.run(**given, id_column="item_id", task="link", out=tmp_path, **QUICK)
    later = satg_scale.predict(run, **given | {"edges": ratings()[["item", "user"]]})
    assert set(run.predictions["target_type"]) == {"item"}
    pd.testing.assert_frame_equal(later.predictions, run.predictions)


def test_labels_that_change_the_types_leave_no_stale_edges(tmp_path):
    edges = ratings() + np.array([0, 100])
    both = {"edges": edges, "labels": table(np.unique(edges)), **QUICK}
    satg_scale.precompute(edges=edges, labels=table(range(1, 41)), out=tmp_path / "used")
    again, fresh = (satg_scale.run(**both, out=tmp_path / name) for name in ("used", "fresh"))
    pd.testing.assert_frame_equal(again.predictions, fresh.predictions)
