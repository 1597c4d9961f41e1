"""Every command with its inputs and outputs on a real S3 server."""

import io

import numpy as np
import pandas as pd
import pytest
import s3fs
import zarr
from s3_server import s3_server
from stores import contents, flip_a_bit

import satg_scale
from satg_scale import InputError, StoreError, explain, open_tokens
from satg_scale.cli import main
from satg_scale.store.lease import Lease

pytestmark = pytest.mark.cluster

NODES = 300
SETTINGS = {"id_column": "id", "label_column": "kind", "shells": "sketch", "pe_rounds": 1}
SETTINGS |= {"walk_hops": 1, "label_shells": True, "label_walk_hops": 1, "epochs": 2, "width": 16}


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield server


@pytest.fixture(scope="module")
def folder(s3, tmp_path_factory):
    """Synthetic tables, of which the server gets a copy."""
    folder, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    ids, kinds = np.char.add("n", np.arange(NODES).astype(str)), rng.choice(["a", "b"], NODES)
    nodes = pd.DataFrame({"id": ids, "x": rng.normal(size=NODES) + (kinds == "a"), "kind": kinds})
    nodes.to_parquet(folder / "nodes.parquet")
    edges = pd.DataFrame(rng.choice(ids, (3 * NODES, 2)), columns=["source", "target"])
    edges.to_csv(folder / "edges.csv", index=False)
    s3.files.put(f"{folder}/", s3.url("tables"), recursive=True)
    return folder


@pytest.fixture(scope="module")
def run(s3, folder):
    satg_scale.run(**tables(s3.url("tables")), out=s3.url("run"), **SETTINGS)
    return s3.url("run")


def tables(place):
    return {"edges": f"{place}/edges.csv", "nodes": f"{place}/nodes.parquet"}


def test_every_stage_gives_the_bytes_of_a_local_run(s3, run, folder, tmp_path):
    here, there = tmp_path / "here", s3.download(run, tmp_path / "there")
    satg_scale.run(**tables(folder), out=here, **SETTINGS)
    assert contents(there) == contents(here)
    for name in ("model/weights.safetensors", "predictions.parquet"):
        assert (there / name).read_bytes() == (here / name).read_bytes()
    assert not [name for name in s3.files.find(run) if "/scratch/" in name or "lease" in name]

    assert explain(run, "n7") == explain(str(here), "n7")
    np.testing.assert_array_equal(*(open_tokens(at).shells(["n7"])[0] for at in (run, here)))
    means = (zarr.open(f"{at}/shells.zarr", mode="r")["mean"][:] for at in (run, here))
    np.testing.assert_array_equal(*means)


def test_a_long_text_file_there_is_read_in_pieces(s3, folder, tmp_path, monkeypatch):
    brief = {"hops": 1, "pe_dim": 0, "walk_hops": 0}
    satg_scale.precompute(**tables(folder), out=tmp_path / "whole", **brief)
    monkeypatch.setattr("satg_scale.data.readers.tables.files.copying._LARGE", 0)
    monkeypatch.setattr("satg_scale.data.readers.tables.files.copying._PIECE", 2000)
    satg_scale.precompute(**tables(s3.url("tables")), out=tmp_path / "cut", engine="local", **brief)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_predict_reads_and_writes_there(s3, run):
    out = s3.url("scores/later.csv")
    satg_scale.predict(f"{run}/model", **tables(s3.url("tables")), out=out)

    scored = pd.read_csv(io.BytesIO(s3.files.cat_file(out)))
    trained = pd.read_parquet(io.BytesIO(s3.files.cat_file(f"{run}/predictions.parquet")))
    assert scored["id"].tolist() == trained["id"].tolist()
    np.testing.assert_allclose(scored["p_a"], trained["p_a"], atol=1e-3)
    names = [out.removeprefix("s3://") + end for end in ("", ".drift.html", ".drift.json")]
    assert s3.files.find(s3.url("scores")) == names


def test_a_damaged_object_is_named_refused_and_rebuilt(s3, run, tmp_path, capsys):
    name = "shells.zarr/mean/c/1/1/0"
    sound = s3.files.cat_file(f"{run}/{name}")
    (tmp_path / "chunk").write_bytes(sound)
    flip_a_bit(tmp_path / "chunk")
    s3.files.put_file(str(tmp_path / "chunk"), f"{run}/{name}")

    assert main(["verify", run]) == 1
    assert name in capsys.readouterr().out
    with pytest.raises(StoreError, match=name):
        satg_scale.train(run, s3.url("refused"))
    satg_scale.precompute(**tables(s3.url("tables")), out=run, **SETTINGS)
    assert s3.files.cat_file(f"{run}/{name}") == sound
    assert main(["verify", run]) == 0


def test_a_second_run_is_refused(s3, folder):
    first = Lease(s3.url("busy"))
    first.acquire(print)
    with pytest.raises(InputError, match="Another run is using"):
        satg_scale.precompute(**tables(folder), out=s3.url("busy"), **SETTINGS)
    first.check()
    first.release()
