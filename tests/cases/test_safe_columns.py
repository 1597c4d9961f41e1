"""Feature columns: leaks, the nodes that encoders are fitted on, spellings and tags."""

import json
import shlex
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import blocks, churn, refusal, ring

import satg_scale

BACKTEST = {"time_column": "time", "label_time_column": "time", "static": True}
TREES = {"head": "trees", "pe_dim": 0, "hops": 1, "walk_hops": 0, "label_walk_hops": 0}
GENRES = ["Action", "Comedy", "Crime", "Drama", "Film Noir", "Horror", "Science Fiction", "War"]

pytestmark = pytest.mark.usefixtures("quick_runs")


def notes(**given):
    return "\n".join(satg_scale.plan(**given)["notes"])


def features(out):
    return json.loads((out / "model" / "model.json").read_text())["recipe"]["features"]


def flipped(labels, share, random):
    return labels ^ (random.random(len(labels)) < share)


def test_every_column_that_gives_a_class_away_is_asked_about_at_once():
    edges, nodes = blocks(600, 2)
    random = np.random.default_rng(1)
    label = random.integers(2, size=600)
    dates = pd.Series(pd.date_range("2024-01-01", periods=600))
    leaks = {
        "status": np.where(label, "fraud", random.choice(["new", "open"], 600)),
        "noisy copy": flipped(label, 0.06, random),
        "refund": 100 * label + random.random(600),
        "closed_on": dates.where(flipped(label, 0.05, random) == 1),
        "scores": list(np.c_[random.normal(size=(600, 3)), label]),
    }
    nodes = nodes.assign(label=label, **leaks)
    message = refusal(edges=edges, nodes=nodes)
    assert "5 things" in message and "'x'" not in message
    for name in leaks:
        assert f"--exclude {shlex.quote(name)}" in message
        assert f"--keep-column {shlex.quote(name)}" in message
    said = notes(edges=edges, nodes=nodes, exclude=[*leaks][1:], keep_column="STATUS")
    assert "'status' all but decides the label, and is kept" in said


def test_a_multiple_of_a_number_to_predict_is_a_leak_and_a_close_fit_is_not():
    edges, nodes = blocks(600, 2, blind=True)
    label = 100 + 20 * nodes["x"] + np.random.default_rng(1).normal(0, 5, 600)
    nodes = nodes.assign(label=label, gross=1.2 * label)
    message = refusal(edges=edges, nodes=nodes)
    assert "--exclude gross" in message and "'x'" not in message
    assert "Column 'x'" in notes(edges=edges, nodes=nodes, exclude="gross")


def test_a_copy_of_one_of_several_labels_is_a_leak_and_a_measure_behind_one_is_not():
    edges, nodes = blocks(600, 2, blind=True)
    b, c = np.random.default_rng(1).integers(2, size=(2, 600))
    nodes = nodes.drop(columns="label").assign(a=nodes["x"] > 0.3, b=b, c=c, was_b=1 - b)
    given = {"edges": edges, "nodes": nodes, "label_column": "a,b,c"}
    message = refusal(**given)
    assert "--exclude was_b" in message and "'x'" not in message
    assert "Column 'x'" in notes(**given, exclude="was_b")


def test_a_backtest_is_checked_for_leaks_though_its_columns_are_said_to_be_static():
    edges, labels = churn()
    nodes = labels[["id"]].assign(status=np.where(labels["label"], "closed", "open"))
    given = {"edges": edges, "nodes": nodes, "labels": labels, **BACKTEST}
    assert "--exclude status" in refusal(**given)
    assert "not used: 'status'" in notes(**given, exclude="status")


def test_a_node_whose_dated_labels_agree_does_not_make_a_leak_of_its_columns():
    edges, labels = churn()
    later = [labels.assign(time=labels["time"] + pd.Timedelta(days=day)) for day in range(12)]
    nodes = labels[["id"]].assign(x=np.random.default_rng(1).normal(size=900))
    assert "Column 'x'" in notes(edges=edges, nodes=nodes, labels=pd.concat(later), **BACKTEST)


@pytest.mark.parametrize(
    ("size", "shares"),
    [(900, [1 / 3] * 3), (600, [0.5] * 2), (3000, [0.99, 0.01]), (40, [0.5] * 2)],
)
def test_strong_honest_columns_and_ids_are_not_leaks(size, shares):
    edges, nodes = blocks(size, 2)
    random = np.random.default_rng(1)
    label = random.choice(len(shares), size, p=shares)
    nodes = nodes.assign(
        label=label,
        x=2 * label + random.normal(size=size),
        flag=flipped(label > 0, 0.15, random),
        serial=random.permutation(size),
        email=[f"user{i}@example.org" for i in range(size)],
        constant=1,
    )
    assert "decides" not in notes(edges=edges, nodes=nodes)


def cities(idle):
    """Return a backtest whose label follows the city, and idle nodes that live elsewhere."""
    edges, labels = churn()
    random = np.random.default_rng(1)
    city = random.integers(8, size=900)
    labels["label"] = flipped(city < 4, 0.15, random).astype(int)
    names = [f"town {i}" for i in city] + [f"city {i % 100}" for i in range(idle)]
    nodes = pd.DataFrame({"id": range(900 + idle), "city": names})
    return {"edges": edges[:4000], "nodes": nodes, "labels": labels, **BACKTEST}


def test_idle_nodes_do_not_crowd_out_the_labelled_nodes_categories(tmp_path):
    given = cities(15_000)
    result = satg_scale.run(**given, out=tmp_path, **TREES)
    assert features(tmp_path) == [*(f"city=town {i}" for i in range(8)), "city (other)"]
    assert result.metrics["test"]["roc_auc"] > 0.75
    later = satg_scale.predict(tmp_path, edges=given["edges"], nodes=given["nodes"])
    assert not later.metrics["shifted_columns"]


def test_unlabelled_neighbours_do_not_crowd_them_out_either_nor_does_a_stale_store(tmp_path):
    edges, nodes = blocks(3000, 2, blind=True)
    ids = nodes["id"]
    labels = nodes[["id"]].assign(label=(nodes["x"] > 0).astype(int))
    nodes = nodes[["id"]].assign(city=[f"a{i % 15}" if i < 150 else f"b{i % 100}" for i in ids])
    for chosen, kept in ((ids >= 150, 0), (ids < 150, 15)):
        satg_scale.run(edges=edges, nodes=nodes, labels=labels[chosen], out=tmp_path, **TREES)
        assert sum(name.startswith("city=a") for name in features(tmp_path)) == kept


def test_idle_nodes_far_off_numbers_do_not_flatten_a_column():
    edges, nodes = blocks(600, 2, blind=True, within=0)
    random = np.random.default_rng(1)
    label = flipped(nodes["x"] > 0, 0.1, random).astype(int)
    idle = pd.DataFrame({"id": range(600, 6000), "x": 0.0})
    given = {"labels": nodes[["id"]].assign(label=label), "edges": edges}
    nodes = pd.concat([nodes[["id"]].assign(x=5000 + nodes["x"]), idle])
    assert satg_scale.run(**given, nodes=nodes, **TREES).metrics["test"]["roc_auc"] > 0.8


def test_amounts_padded_with_zeros_are_asked_about_and_then_learnt_from():
    edges, nodes = blocks(600, 2, blind=True, within=0)
    random = np.random.default_rng(1)
    amounts = random.integers(90_000, size=600)
    label = flipped(amounts > 45_000, 0.1, random).astype(int)
    nodes = nodes.assign(amount=[f"{amount:06}" for amount in amounts], label=label)
    message = refusal(edges=edges, nodes=nodes)
    assert "--column-type amount=number" in message and "--column-type amount=category" in message
    result = satg_scale.run(edges=edges, nodes=nodes, column_type="amount=number", **TREES)
    assert result.metrics["test"]["roc_auc"] > 0.8
    assert "'ZipCode': category" in notes(
        edges=edges, nodes=nodes.rename(columns={"amount": "ZipCode"})
    )


def test_an_edge_column_of_amounts_and_a_word_is_asked_about():
    edges, nodes = blocks(600, 2)
    edges["fee"] = [f"{i}.5" if i % 3 == 0 else "unknown" for i in range(len(edges))]
    given = {"edges": edges, "nodes": nodes, "edge_column": "fee"}
    assert "--column-type fee=number --missing-value=unknown" in refusal(**given)
    assert "'fee': number" in notes(**given, column_type="fee=number", missing_value="unknown")


def test_the_spellings_of_a_category_are_one_value_in_training_and_later(tmp_path):
    edges, nodes = blocks(600, 2)
    spellings = ["Café", "Café", "CAFÉ", unicodedata.normalize("NFD", "Café"), "Café.", "bar"]
    nodes["place"] = np.random.default_rng(1).choice(spellings, 600)
    first = satg_scale.run(edges=edges, nodes=nodes, out=tmp_path, **TREES).predictions
    assert features(tmp_path) == ["x", "place=Café", "place=bar", "place (other)"]
    later = satg_scale.predict(
        tmp_path, edges=edges, nodes=nodes.assign(place=nodes["place"].str.upper())
    )
    np.testing.assert_allclose(later.predictions["p_1"], first["p_1"], atol=1e-6)
    assert "its 5 values" in notes(edges=edges, nodes=nodes, column_type="place=category")


def genres(rows):
    random = np.random.default_rng(1)
    return [sorted(random.choice(GENRES, 1 + i % 3, replace=False).tolist()) for i in range(rows)]


@pytest.mark.parametrize("written", [list, str, "|".join, "; ".join, ",".join], ids=range(5))
def test_several_values_in_a_cell_get_a_feature_each(written):
    nodes = pd.DataFrame({"id": range(60), "genres": [*map(written, genres(59)), None]})
    said = notes(edges=ring(), nodes=nodes)
    assert "'genres': tags, a feature for each of its 8 values and 'other'; 1 missing" in said


def test_cells_whose_parts_have_their_own_places_stay_whole_unless_stated():
    places = [f"Town {i % 9}, Land {i % 3}" if i % 7 else f"Land {i % 3}" for i in range(60)]
    nodes = pd.DataFrame({"id": range(60), "place": places})
    assert "'place': category" in notes(edges=ring(), nodes=nodes)
    assert "its 12 values" in notes(edges=ring(), nodes=nodes, column_type="place=tags")


def test_lists_of_numbers_of_any_length_are_tags_if_stated():
    nodes = pa.table({"id": range(60), "topics": [list(range(1 + i % 3)) for i in range(60)]})
    assert "column type tags" in refusal(edges=ring(), nodes=nodes)
    assert "its 3 values" in notes(edges=ring(), nodes=nodes, column_type="topics=tags")


def test_tags_of_nodes_and_edges_serve_a_later_graph_and_its_reasons(tmp_path):
    edges, nodes = blocks(600, 2, blind=True, within=0)
    nodes["genres"], edges["via"] = genres(600), genres(len(edges))
    is_war = np.array(["War" in cell for cell in nodes["genres"]])
    nodes["label"] = flipped(is_war, 0.15, np.random.default_rng(2)).astype(int)
    first = satg_scale.run(edges=edges, nodes=nodes, out=tmp_path, edge_column="via", **TREES)
    nodes["genres"], edges["via"] = nodes["genres"].map("|".join), edges["via"].map(str)
    later = satg_scale.predict(tmp_path, edges=edges, nodes=nodes, reasons=1).predictions
    np.testing.assert_allclose(later["p_1"], first.predictions["p_1"], atol=1e-6)
    assert later.explode("reasons")["reasons"].mode()[0].startswith("`genres=War`")


def test_the_fields_of_a_spark_vector_may_come_in_any_order():
    vector = {"indices": [2], "size": 3, "type": 0, "values": [1.5]}
    nodes = pa.table({"id": range(60), "vector": [vector] * 60})
    assert "list of 3 numbers" in notes(edges=ring(), nodes=nodes)
