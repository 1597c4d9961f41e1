import shutil

import numpy as np
import pandas as pd
import pytest
from graphs import communities, run_on
from stores import with_drift

import satg_scale
from satg_scale import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

CLASSES = np.array(["=1+1", "<script>", "plain"])
RECIPE = {"epochs": 12, "width": 32, "pe_rounds": 3, "shells": "sketch", "label_walk_hops": 1}


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """A moved model of a graph without its every tenth node; its predictions; the whole graph."""
    folder = tmp_path_factory.mktemp("weeks")
    matrix, features, labels = communities(800)
    ids = np.array([f"+{i}" if i == 1 else f"n{i}" for i in range(800)])
    nodes = pd.DataFrame(features).add_prefix("x").assign(id=ids, label=CLASSES[labels])
    edges = pd.DataFrame(ids[np.array(matrix.nonzero()).T], columns=["source", "target"])
    early = nodes[np.arange(800) % 10 > 0]
    early_edges = edges[edges.isin(set(early["id"])).all(axis=1)]
    first = satg_scale.run(edges=early_edges, nodes=early, out=folder / "run", **RECIPE).predictions
    shutil.move(folder / "run/model", folder / "moved")
    shutil.rmtree(folder / "run")
    return folder / "moved", first, (early_edges, early), (edges, nodes)


def score(model, out, edges, nodes):
    return satg_scale.predict(model, edges=edges, nodes=nodes, out=out)


def test_a_shuffled_copy_of_the_training_graph_gets_the_same_scores(ray, weeks, tmp_path):
    model, first, (edges, nodes), _ = weeks
    edges, nodes = edges.sample(frac=1, random_state=0), nodes.sample(frac=1, random_state=0)
    out = tmp_path / "again.parquet"
    report = satg_scale.predict(
        model, edges=edges, nodes=nodes.iloc[:, ::-1], out=out, engine="ray"
    )
    again = pd.read_parquet(out)
    assert (report["new_nodes"], report["shifted_columns"]) == (0, {})
    pd.testing.assert_frame_equal(
        again.drop(columns=["split", "new"]), first.drop(columns="split"), atol=1e-6
    )
    assert set(tmp_path.iterdir()) == with_drift(tmp_path / "again.parquet")


def test_new_nodes_are_fitted_flagged_and_scored_well(weeks, tmp_path):
    model, _, _, (edges, nodes) = weeks
    report = score(model, tmp_path / "next.parquet", edges, nodes.drop(columns="label"))
    table = pd.read_parquet(tmp_path / "next.parquet").merge(nodes, on="id")
    new = table[table["new"]]
    assert report["new_nodes"] == 80 and set(new["id"]) == set(nodes["id"][::10])
    assert (new["prediction"] == new["label"]).mean() > 0.8


def test_a_shifted_column_is_reported_and_a_missing_one_refused(weeks, tmp_path):
    model, _, _, (edges, nodes) = weeks
    report = score(model, tmp_path / "a.parquet", edges, nodes.assign(x5=nodes["x5"] + 3))
    assert report["shifted_columns"] == {"x5": pytest.approx(3, rel=0.1)}
    with pytest.raises(InputError, match="x5"):
        score(model, tmp_path / "b.parquet", edges, nodes.drop(columns="x5"))
    assert set(tmp_path.iterdir()) == with_drift(tmp_path / "a.parquet")


def test_csv_keeps_formulas_as_text_and_replaces_only_predictions(weeks, tmp_path):
    model, _, graph, _ = weeks
    for _ in range(2):
        score(model, tmp_path / "out.csv", *graph)
    table = pd.read_csv(tmp_path / "out.csv")
    assert "'+1" in set(table["id"]) and set(table["prediction"]) == {"'=1+1", "<script>", "plain"}
    (tmp_path / "mine.csv").write_text("id,amount\n1,2\n")
    with pytest.raises(InputError, match="does not hold predictions"):
        score(model, tmp_path / "mine.csv", *graph)


def test_row_numbers_match_only_on_the_same_graph_or_on_request(tmp_path):
    matrix, features, labels = communities(100)
    _, first = run_on(tmp_path / "run", matrix, features, labels)

    def predict(matrix, features, match_ids=False):
        later = satg_scale.predict(tmp_path / "run", matrix, features=features, match_ids=match_ids)
        return later.metrics, later.predictions

    np.testing.assert_allclose(predict(matrix, features)[1]["p_0"], first["p_0"], atol=1e-6)
    other, more, _ = communities(110)
    with pytest.raises(InputError, match="--match-ids"):
        predict(other, more)
    assert predict(other, more, match_ids=True)[0]["new_nodes"] == 10
    with pytest.raises(InputError, match="3 feature columns"):
        predict(matrix, features[:, :3])
