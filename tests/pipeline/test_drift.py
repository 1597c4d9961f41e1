import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import START
from histories import run

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main

pytestmark = pytest.mark.usefixtures("quick_runs")
NODES, HOSTILE = 1500, "<script>alert(1)</script>"


def world(weeks, seed):
    """Each week has the same edges whatever follows it. The nodes' columns are drawn anew."""
    random, edges = np.random.default_rng(seed), []
    nodes = pd.DataFrame(random.normal(size=(NODES, 4)), columns=["a", "b", "c", HOSTILE])
    nodes = nodes.assign(id=np.char.add("n", np.arange(NODES).astype(str)))
    nodes["town"] = random.choice(["Ayr", "Bath", "Cork"], NODES)
    nodes["label"] = nodes["a"] + random.normal(size=NODES) > 0
    for week in range(weeks):
        random = np.random.default_rng([7, week])
        table = pd.DataFrame(random.choice(nodes["id"], (1000, 2)), columns=["source", "target"])
        table["time"] = START + pd.to_timedelta(7 * (week + random.random(1000)), "D")
        edges.append(table.assign(amount=random.normal(50, 10, 1000), week=week))
    return {"edges": pd.concat(edges), "nodes": nodes}


@pytest.fixture(scope="module")
def model(tmp_path_factory, quick_runs):
    options = {"edge_column": "amount", "time_column": "time", "hops": 1, "pe_dim": 0}
    return run(
        tmp_path_factory.mktemp("run"), **world(20, 0), **options, head="trees", baselines=False
    )


def drift_of(model, tables, out=None):
    found = satg_scale.predict(model, out=out, **tables)
    return (found if out else found.metrics)["drift"]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_week_with_no_shift_raises_nothing(model, seed):
    drift = drift_of(model, world(20 + seed, seed))
    assert drift["raised"] == [] and drift["new_nodes"] == 0 and drift["column_count"] == 6
    assert all(each["comparable"] for each in (*drift["degrees"], *drift["scores"]))


def test_a_planted_shift_comes_first_on_the_page_and_sets_the_status(model, tmp_path):
    tables, out = world(21, 1), tmp_path / "scores.csv"
    tables["nodes"][HOSTILE] *= 2  # Its mean stays.
    for name, table in tables.items():
        table.to_parquet(tmp_path / f"{name}.parquet")
    command = [
        "predict",
        model.folder,
        *(f"--{n}={tmp_path}/{n}.parquet" for n in tables),
        f"--out={out}",
    ]
    assert (main(command), main([*command, "--fail-on-drift"])) == (0, 3)
    drift = json.loads(Path(f"{out}.drift.json").read_text())
    assert drift["raised"] == [HOSTILE] == [drift["columns"][0]["name"]]
    page = Path(f"{out}.drift.html").read_text()
    assert "<script>" not in page and page.split("<h2>")[2].startswith("&lt;script&gt;")


def test_a_shift_in_the_last_week_alone_is_not_diluted(model):
    tables = world(21, 1)
    tables["edges"]["amount"] += 8 * (tables["edges"]["week"] == 20)
    drift = drift_of(model, tables)
    assert drift["raised"] == ["amount"]
    assert drift["columns"][0]["psi"] == pytest.approx(0.8**2, rel=0.3)  # That is so for a normal.


def test_new_nodes_unseen_categories_degrees_and_scores(model):
    tables = world(21, 1)
    nodes, edges = tables["nodes"], tables["edges"]
    nodes["a"] += 1
    nodes.loc[: NODES // 10 - 1, "town"] = "Derry"
    added = nodes[:300].assign(id=lambda rows: "new " + rows["id"], town="Ayr")
    tables = {"nodes": pd.concat([nodes, added]), "edges": pd.concat([edges, *[edges[-1000:]] * 4])}
    drift = drift_of(model, tables)
    assert drift["new_nodes"] == pytest.approx(1 / 6)
    assert drift["unseen_categories"] == {
        "town": {"before": 0, "now": pytest.approx(1 / 12, abs=1e-3)}
    }
    assert {"a", "town", "p_True", drift["degrees"][0]["name"]} == set(drift["raised"])


def test_a_users_file_is_not_replaced(model, tmp_path):
    (tmp_path / "s.csv.drift.json").write_text("{}")
    with pytest.raises(InputError, match="satg did not write it"):
        drift_of(model, world(20, 0), tmp_path / "s.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]
