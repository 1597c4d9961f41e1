"""Only what satg wrote is ever replaced or removed, and a path means what it says."""

import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from stores import DAMAGES, contents, write_graph

import satg_scale
from satg_scale import InputError
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")

SMALL = {"hops": 1, "pe_dim": 0, "walk_hops": 0, "label_walk_hops": 0, "epochs": 1, "width": 16}
NAMES = [
    *("report.html", "metrics.json", "predictions.parquet", "model/weights.safetensors", "model"),
    *("walks.zarr/a", "walks-3.zarr/a", "split.zarr/zarr.json", "scratch", "scratch/fit.zarr/a"),
    *("repeats/1/report.html", "repeats/old/deep/satg.json", "satg.lease"),
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(tmp_path_factory.mktemp("graph") / "graph.npz", 90)


@pytest.fixture(scope="module")
def finished(graph):
    satg_scale.run(graph, graph.with_name("run"), **SMALL, repeats=2)
    return graph.with_name("run")


@pytest.fixture(scope="module")
def precomputed(graph):
    satg_scale.precompute(graph, graph.with_name("store"), **SMALL)
    return graph.with_name("store")


@pytest.fixture
def store(precomputed, tmp_path):
    return shutil.copytree(precomputed, tmp_path / "store")


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    return path


def refused(graph, out, name):
    before = everything(out)
    with pytest.raises(InputError, match=f"already holds {name}.*another --out"):
        satg_scale.run(graph, out, **SMALL, repeats=2, seed=0)
    assert everything(out) == before


@pytest.mark.parametrize("name", NAMES)
def test_a_file_added_after_precompute_is_kept(graph, store, name):
    put(store / name)
    refused(graph, store, name.partition("/")[0])


def test_the_advice_of_that_refusal_works(graph, finished, tmp_path):
    out = tmp_path / "out"
    satg_scale.precompute(graph, out, **SMALL)
    own = put(out / "report.html")
    refused(graph, out, "report.html")
    satg_scale.run(graph, tmp_path / "another", **SMALL)
    own.rename(out / "mine.html")
    satg_scale.run(graph, out, **SMALL)
    assert contents(out) == contents(tmp_path / "another") == contents(finished)


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_group_beside_the_index_of_a_refused_run_is_kept(graph, tmp_path, version):
    satg_scale.precompute(graph, tmp_path, **SMALL)
    for stage in tmp_path.glob("*.zarr"):
        shutil.rmtree(stage)
    zarr.open_group(tmp_path / "features.zarr", zarr_format=version)["values"] = np.arange(9)
    refused(graph, tmp_path, "features.zarr")


@pytest.mark.parametrize(
    "name", ["report.html", "metrics.json", "repeats/1/report.html", "shells.zarr/notes.txt"]
)
def test_a_file_put_into_a_finished_run_is_kept(graph, run, name):
    put(run / name)
    refused(graph, run, name)


def test_a_runs_predictions_with_an_added_column_are_kept(graph, run):
    pd.read_parquet(path := run / "predictions.parquet").assign(checked=True).to_parquet(path)
    refused(graph, run, "predictions.parquet")


def test_files_that_no_run_touches_stop_nothing(graph, run):
    own = [put(run / name) for name in ("model/README", "repeats/notes", "shells.zarr/.DS_Store")]
    satg_scale.run(graph, run, **SMALL, seed=5)
    assert all(path.read_text() == "mine" for path in own)


@pytest.mark.parametrize("damage", [*DAMAGES, lambda path: path.write_bytes(b"")])
def test_damaged_results_and_records_are_still_ours(graph, run, damage):
    names = "report.html metrics.json predictions.parquet model/model.json graph.zarr/zarr.json"
    for name in [*names.split(), "model/known.zarr/zarr.json", "repeats/1/report.html"]:
        damage(run / name)
    satg_scale.run(graph, run, **SMALL, repeats=2)
    assert verify(str(run))[1] == []


@pytest.mark.parametrize("mistake", [{"metric": "roc_auc"}, {"split": "missing.npz"}])
def test_a_refused_run_leaves_nothing(graph, tmp_path, mistake):
    for out in (tmp_path, tmp_path / "runs/first"):
        with pytest.raises(InputError):
            satg_scale.run(graph, out, **SMALL, **mistake)
        assert list(tmp_path.iterdir()) == []


def test_predict_leaves_a_runs_own_predictions(graph, run):
    before = everything(run)
    with pytest.raises(InputError, match=r"keeps its own predictions.*another --out"):
        satg_scale.predict(run, graph, run / "predictions.parquet")
    assert everything(run) == before
    assert satg_scale.predict(run, graph, run / "later.parquet")["nodes"] == 90


@pytest.mark.parametrize("column", ["checked", "p_value"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_predict_leaves_a_column_that_was_added(graph, finished, tmp_path, kind, column):
    out = tmp_path / f"scores.{kind}"
    for _ in range(2):
        satg_scale.predict(finished, graph, out)
    table = getattr(pd, f"read_{kind}")(out).assign(**{column: 0.5})
    getattr(table, f"to_{kind}")(out, index=False)
    before = everything(tmp_path)
    with pytest.raises(InputError, match=r"nothing added.*another --out"):
        satg_scale.predict(finished, graph, out)
    assert everything(tmp_path) == before


def test_predict_leaves_files_put_into_its_work_folder(graph, finished, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("satg_scale.models.transformer.head.Transformer.predict", interrupt)
        satg_scale.predict(finished, graph, tmp_path / "a.csv")
    own = put(tmp_path / "a.csv.work/notes.txt")
    satg_scale.predict(finished, graph, tmp_path / "a.csv")
    assert own.read_text() == "mine" and not list(own.parent.glob("*.zarr"))


@pytest.mark.parametrize("name", ["run::v2", "file://{}/run::v2", "ru[n]", "r*"])
def test_an_output_path_is_literal(graph, run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    before = everything(run)
    satg_scale.run(graph, name.format(tmp_path), **SMALL | {"hops": 2})
    assert everything(run) == before
    assert verify(str(tmp_path / name.rpartition("/")[2]))[1] == []


@pytest.mark.parametrize(
    ("folder", "twin", "inside", "typed"),
    [
        ("x[1]", "x1", True, "*.csv"),
        ("x[1]", "x1", False, "x[1]/*.csv"),
        ("x?", "xy", True, "e*.csv"),
        ("d::new", "d", False, "d::new/e.csv"),
        ("d::new", "d", False, "d::new"),
    ],
)
def test_an_input_path_is_literal(tmp_path, monkeypatch, folder, twin, inside, typed):
    for name, rows in ((folder, "a,b\nb,c\n"), (twin, "p,q\n")):
        put(tmp_path / name / "e.csv").write_text(f"source,target\n{rows}")
    monkeypatch.chdir(tmp_path / folder if inside else tmp_path)
    satg_scale.precompute(edges=typed, out=tmp_path / "out", hops=1, pe_dim=8, pe_rounds=0)
    assert zarr.open(tmp_path / "out/nodes.zarr", mode="r")["keys"].shape == (3,)
