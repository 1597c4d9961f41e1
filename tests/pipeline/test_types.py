"""Several tables, node types and edge types."""

import numpy as np
import pandas as pd
import pytest
from histories import history, run, tokens

import satg_scale
from satg_scale import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

RANDOM = np.random.default_rng(0)
ITEMS = pd.DataFrame({"id": range(40), "year": 2000 + np.arange(40) % 2 * 5})
USERS = pd.DataFrame({"user_id": range(300), "churned": np.arange(300) % 2})
ORDERS = pd.DataFrame({"user_id": np.arange(900) % 300})
ORDERS["item_id"] = 2 * RANDOM.integers(20, size=900) + ORDERS["user_id"] % 2
ENDS = {"source": "user", "target": "item", "source_column": "user_id", "target_column": "item_id"}


def shop(orders=ORDERS, **edges):
    return {
        "nodes": {
            "user": {"file": USERS, "id_column": "user_id", "label_column": "churned"},
            "item": {"file": ITEMS},
        },
        "edges": {"bought": {"file": orders, **ENDS, **edges}},
    }


def test_a_user_is_not_the_item_of_the_same_id(tmp_path):
    result = run(tmp_path, source=shop(), epochs=6, pe_dim=0)
    assert result.metrics["graph"]["node_types"] == {"item": 40, "user": 300}
    assert result.metrics["test"]["accuracy"] == 1
    assert result.predictions["id"].tolist() == [*range(300)]
    assert set(result.predictions["type"]) == {"user"}
    mean, count = satg_scale.open_tokens(tmp_path).shells([7, "user:7"])
    assert count[:, 1].tolist() == [ORDERS.query("user_id == 7")["item_id"].nunique()] * 2
    assert mean[0, 0, 0] == 0 and mean[0, 1, 0] == 1  # the year is scaled among items alone
    told = satg_scale.explain(result, 7)
    assert (told["type"], told["id"], told["prediction"]) == ("user", 7, 1)
    later = satg_scale.predict(result, shop()).predictions
    np.testing.assert_allclose(later["p_1"], result.predictions["p_1"], atol=1e-5)
    with pytest.raises(InputError, match="labels lie on the type 'user'"):
        satg_scale.explain(result, "item:7")
    with pytest.raises(InputError, match="source and target types 'user', 'item'"):
        turned = {
            "source": "item",
            "target": "user",
            "source_column": "item_id",
            "target_column": "user_id",
        }
        satg_scale.predict(result, shop(**turned))


def test_a_toml_file_gives_what_frames_give(tmp_path, monkeypatch):
    (folder := tmp_path / "data").mkdir()
    for name, table in (("users", USERS), ("items", ITEMS), ("orders", ORDERS)):
        table.to_csv(folder / f"{name}.csv", index=False)
    ends = "".join(f'{key} = "{value}"\n' for key, value in ENDS.items())
    (folder / "shop.toml").write_text(
        f'[edges.bought]\nfile = "orders.csv"\n{ends}[nodes.item]\nfile = "items.csv"\n'
        '[nodes.user]\nfile = "users.csv"\nid-column = "user_id"\n'
    )
    monkeypatch.chdir(tmp_path)
    text = run("text", source="data/shop.toml", label_column="churned").predictions
    np.testing.assert_array_equal(text["p_1"], run("frames", source=shop()).predictions["p_1"])


def test_konects_two_sides_are_two_types(tmp_path):
    (tmp_path / "out.shop").write_text("% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 2\n")
    graph = satg_scale.plan(edges=tmp_path / "out.shop")["graph"]
    assert (graph["node_types"], graph["edges"]) == ({"left": 2, "right": 2}, 3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (shop(target="product"), "'product', an unknown node type"),
        (
            shop(source="item", target="user"),
            "not a node of the type 'item'.*ids of the type 'user'",
        ),
        (shop(colour="red"), "has the key 'colour'"),
        (shop(label_delay="7d"), r"Move it under \[nodes.NAME\]"),
        ({"nodes": shop()["nodes"]}, r"lacks a section such as \[edges.NAME\]"),
        (shop() | {"hops": 2}, "Settings go in --config"),
    ],
)
def test_faulty_tables_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        satg_scale.plan(source)


def test_hundreds_of_edge_types_make_a_short_sequence_and_unseen_ones_are_counted(tmp_path):
    edges, nodes = history(0, 100, 3000)
    edges["kind"], nodes["label"] = RANDOM.zipf(1.2, 3000) % 300, nodes["id"] % 2
    assert edges["kind"].nunique() > 200
    result = run(tmp_path, edges=edges, nodes=nodes, edge_type_column="kind")
    assert len(result.metrics["attention"]) <= 41 and "other edges" in result.metrics["attention"]
    counted = np.expm1(2 * tokens(tmp_path, "edge-summaries", 100)[0][:, :, 0]).round().sum()
    assert counted == 2 * (edges["source"] != edges["target"]).sum()
    edges.loc[:4, "kind"] = 999
    warnings = satg_scale.predict(result, edges=edges, nodes=nodes).metrics["warnings"]
    assert "not seen in training: 5, such as '999'" in "".join(warnings)


def test_plan_suggests_direction_where_edges_have_no_reverse():
    edges = history(0, 50, 200)[0][["source", "target"]]
    both = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)])
    suggested = ["--directed" in "".join(satg_scale.plan(edges=e)["notes"]) for e in (edges, both)]
    assert suggested == [True, False]
    assert satg_scale.plan(edges=edges, directed=True)["relations"] == ["out", "in"]
