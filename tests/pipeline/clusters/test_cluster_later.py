import shutil

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.report import describe_explanation

HERE = {"workers": 1, "engine": "local"}


def test_the_training_graph_gets_the_runs_own_clusters(found, tables, tmp_path):
    shutil.copytree(f"{found.folder}/model", tmp_path / "moved")
    for _ in range(2):  # its own file may be replaced
        report = satg_scale.predict(
            tmp_path / "moved", **tables, out=tmp_path / "again.csv", reasons=2, **HERE
        )
    again = pd.read_csv(tmp_path / "again.csv")
    assert list(again) == ["id", "cluster", "new", "reasons"]
    assert again["cluster"].tolist() == found.predictions["cluster"].tolist()
    assert (report["new_nodes"], report["moved_nodes"], report["warnings"]) == (0, 0, [])
    assert again["reasons"][7].startswith(satg_scale.explain(found, "n7")["reasons"][0]["reason"])


def test_new_nodes_join_their_groups_and_are_explained(tables, quick):
    edges, nodes = tables.values()
    early = nodes[nodes.index % 10 > 0]
    model = satg_scale.run(
        edges=edges[edges.isin(set(early["id"])).all(axis=1)], nodes=early, **quick
    )
    later = satg_scale.predict(model, **tables, **HERE)
    table = later.predictions.merge(nodes)
    new = table[table["new"]]
    assert set(new["id"]) == set(nodes["id"][::10]) and later.metrics["new_nodes"] == 60
    assert adjusted_rand_score(new["label"], new["cluster"]) > 0.7
    both = model.predictions.merge(table, on="id")
    assert later.metrics["moved_nodes"] == (both["cluster_x"] != both["cluster_y"]).sum()
    assert "another cluster" in later._repr_html_()
    told = satg_scale.explain(model, "n30", **tables)
    assert told["new"] and told["cluster"] == new.set_index("id")["cluster"]["n30"]
    assert "  new to the model" in describe_explanation(told)


def test_an_explanation_names_columns_and_neighbours(found, tables, capsys):
    told, clusters = satg_scale.explain(found, "n0"), found.predictions.set_index("id")["cluster"]
    assert told["cluster"] == clusters["n0"] and told["distance"] < told["others"][0]["distance"]
    assert "`age` of nearby nodes: high" in [each["reason"] for each in told["reasons"][:2]]
    assert sum(each["nodes"] for each in told["neighbours"]) == told["degree"]
    assert all((clusters[each["ids"]] == each["cluster"]).all() for each in told["neighbours"])
    assert satg_scale.explain(found, "n0", **tables) == told | {"new": False}
    assert main(["explain", found.folder, "n0"]) == 0
    assert f"Node 'n0' is in cluster {told['cluster']}" in capsys.readouterr().out


def test_what_cannot_be_asked_is_refused(found, tables):
    with pytest.raises(InputError, match="has no node 'nobody'"):
        satg_scale.explain(found, "nobody")
    with pytest.raises(InputError, match="leave --labels out"):
        satg_scale.predict(found, **tables, labels=tables["nodes"][["id", "label"]])
    with pytest.raises(InputError, match="fixes the setting clusters"):
        satg_scale.predict(found, **tables, clusters=4)
