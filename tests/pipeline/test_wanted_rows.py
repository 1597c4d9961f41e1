"""--score: tokens and scores for some nodes are those that all nodes would get."""

import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import zarr
from graphs import communities
from stores import finished_files, rewritten

import satg_scale
from satg_scale import InputError, open_tokens
from satg_scale.data.readers.tables.nodes.id_list import read_ids
from satg_scale.settings import TableOptions
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 1500
MATRIX, FEATURES, CLASSES = communities(NODES)
IDS = np.char.add("n", np.arange(NODES).astype(str))
LABELLED, ASKED = IDS[::4], IDS[1:900:6]
TABLES = {
    "edges": pd.DataFrame(IDS[np.array(MATRIX.nonzero()).T], columns=["source", "target"]),
    "nodes": pd.DataFrame(FEATURES)
    .add_prefix("x")
    .assign(id=IDS, label=np.where(np.isin(IDS, LABELLED), CLASSES.astype(str), "")),
}
QUICK = {"epochs": 2, "width": 16, "heads": 2, "pe_rounds": 1, "label_shells": True}
QUICK |= {"precision": "float32"}


def run(out, **chosen):
    return satg_scale.run(out=out, **TABLES, **QUICK | chosen)


def assert_scores(found, everything, ids):
    assert set(found["id"]) == set(ids)
    expected = everything[everything["id"].isin(ids)].reset_index(drop=True)
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-5)


@cache
def pair_of_runs(shells):
    """Return a run that scores every node, and one that scores the labelled nodes."""
    return run(None, shells=shells), run(None, shells=shells, score="labelled")


@pytest.fixture
def runs():
    return pair_of_runs("sketch")


@pytest.fixture
def asked(tmp_path):
    (tmp_path / "ids.txt").write_text("\n".join(ASKED[::-1]))
    return tmp_path / "ids.txt"


@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_the_labelled_nodes_get_the_same_tokens_model_and_scores(shells):
    everything, some = runs = pair_of_runs(shells)
    for one, other in zip(*(open_tokens(each).shells(LABELLED) for each in runs), strict=True):
        assert one.tobytes() == other.tobytes()
    assert some.metrics["training"]["history"] == everything.metrics["training"]["history"]
    assert some.metrics["baseline"] == everything.metrics["baseline"]
    assert some.metrics["scored"] == len(LABELLED) and verify(some.folder)[1] == []
    assert_scores(some.predictions, everything.predictions, LABELLED)
    told, expected = satg_scale.explain(some, "n1496"), satg_scale.explain(everything, "n1496")
    assert (told["tokens"], told["neighbours"]) == (expected["tokens"], expected["neighbours"])


def test_an_absent_row_says_how_to_get_it(runs):
    with pytest.raises(InputError, match=r"no tokens for 1 of these nodes.*'n1'.*--score all"):
        open_tokens(runs[1]).shells(["n0", "n1"])
    with pytest.raises(InputError, match=r"did not score the node 'n1'.*--score all"):
        satg_scale.explain(runs[1], "n1")


@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_asking_for_more_computes_only_what_is_missing(shells, asked, tmp_path, monkeypatch):
    everything, some = pair_of_runs(shells)
    out = shutil.copytree(some, tmp_path / "run")
    before = {n: t for n, t in finished_files(out).items() if not n.startswith("examples")}
    monkeypatch.setattr("satg_scale.models.transformer.head.Transformer.fit", None)

    assert_scores(
        run(out, shells=shells, score=asked).predictions,
        everything.predictions,
        [*LABELLED, *ASKED],
    )
    satg_scale.train(out, score="all")
    assert_scores(pd.read_parquet(out / "predictions.parquet"), everything.predictions, IDS)

    rows = [
        zarr.open(out / f"{name}.zarr/mean").shape[0] for name in ("walks", "walks-2", "walks-3")
    ]
    assert rows == [len(LABELLED), len(ASKED), NODES - len(LABELLED) - len(ASKED)]
    assert not rewritten(out, before) and verify(str(out))[1] == []
    assert (
        open_tokens(out).shells(IDS)[0].tobytes()
        == open_tokens(everything).shells(IDS)[0].tobytes()
    )
    assert satg_scale.explain(out, "n2")["tokens"] == satg_scale.explain(everything, "n2")["tokens"]


def test_a_stop_while_more_nodes_are_scored_keeps_the_model(runs, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    out = shutil.copytree(runs[1], tmp_path / "run")
    monkeypatch.setattr("satg_scale.models.transformer.head.Transformer.fit", None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("satg_scale.models.transformer.head.Transformer.predict", stop)
        satg_scale.train(out, score="all")
    assert satg_scale.train(out, score="all")["training"] == runs[1].metrics["training"]
    assert_scores(pd.read_parquet(out / "predictions.parquet"), runs[0].predictions, IDS)


def test_a_store_of_every_node_serves_a_run_on_fewer(runs, tmp_path):
    satg_scale.train(runs[0], tmp_path, score="labelled")
    assert_scores(pd.read_parquet(tmp_path / "predictions.parquet"), runs[0].predictions, LABELLED)
    assert not list(tmp_path.glob("shells*"))


def test_a_later_graph_is_scored_on_just_the_nodes_asked_for(runs, asked):
    expected = runs[0].predictions.drop(columns="split")
    assert satg_scale.predict(runs[1], **TABLES).metrics["nodes"] == NODES
    assert_scores(satg_scale.predict(runs[1], **TABLES, score=asked).predictions, expected, ASKED)


@pytest.mark.parametrize("name", ["ids.csv", "ids.parquet", "ids.npy"])
def test_the_ids_may_be_a_table_or_an_array(tmp_path, name):
    table = pd.DataFrame({"note": "x", "ID": ASKED})
    text = "To review\n" + table.to_csv(index=False, sep=";")
    (tmp_path / "ids.csv").write_text(text, encoding="utf-8-sig")
    table.to_parquet(tmp_path / "ids.parquet")
    np.save(tmp_path / "ids.npy", ASKED)
    assert sorted(read_ids(str(tmp_path / name), TableOptions()).to_pylist()) == sorted(ASKED)


def test_no_line_of_a_list_is_lost(tmp_path):
    ids = ["#tag", "Ray, Bob", "a|1", "id", "007"]
    (tmp_path / "ids.txt").write_text(
        "\r\n".join(["```", "ID", *ids, "```", ""]), encoding="utf-8-sig"
    )
    assert read_ids(str(tmp_path / "ids.txt"), TableOptions()).to_pylist() == ids
    for text, message in (("n1\nn2\nid\nn3\n", "like a row of data"), ("id\n", "lists no id")):
        (tmp_path / "ids.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read_ids(str(tmp_path / "ids.csv"), TableOptions())


def test_a_bad_list_is_refused(tmp_path, asked):
    with pytest.raises(InputError, match="not all, labelled, or a file"):
        run(tmp_path / "run", score="labeled")
    asked.write_text("n1\nnobody\n")
    with pytest.raises(InputError, match=r"1 id.*not in the graph: 'nobody'"):
        run(tmp_path / "run", score=asked)
    with pytest.raises(InputError, match="names no node"):
        satg_scale.precompute(MATRIX, tmp_path / "run", score="labelled")
    assert not (tmp_path / "run").exists()
