"""What a rerun keeps, redoes and refuses. The stages run on threads; Ray plays no part."""

import shutil

import numpy as np
import pytest
from stores import (
    DAMAGES,
    contents,
    finished_files,
    flip_a_bit,
    rewritten,
    with_drift,
    write_graph,
)

import satg_scale
from satg_scale import InputError, StoreError, open_tokens
from satg_scale.cli import main
from satg_scale.store.verify import verify

pytestmark = pytest.mark.usefixtures("quick_runs")

NODES = 1003
SMALL = {"shells": "sketch", "pe_rounds": 1, "walk_hops": 1, "epochs": 1, "width": 16}
SMALL |= {"label_shells": False, "label_walk_hops": 0, "layers": 1, "engine": "local"}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return write_graph(tmp_path_factory.mktemp("graph") / "graph.npz", NODES)


@pytest.fixture(scope="module")
def original(graph):
    satg_scale.run(graph, graph.with_name("run"), **SMALL, workers=1)
    return graph.with_name("run")


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def tokens(folder):
    return {name: data for name, data in contents(folder).items() if "split.zarr" not in name}


@pytest.mark.parametrize("resources", [{"workers": 4}, {"workers": 1, "memory": "64MiB"}])
def test_resources_change_no_byte_and_invalidate_nothing(graph, run, tmp_path, resources):
    satg_scale.precompute(graph, tmp_path / "other", **SMALL, **resources)
    assert tokens(tmp_path / "other") == tokens(run)

    before, metrics = finished_files(run), (run / "metrics.json").stat().st_mtime_ns
    satg_scale.run(graph, run, **SMALL, **resources)
    assert finished_files(run) == before
    assert (run / "metrics.json").stat().st_mtime_ns == metrics


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_chunk_is_named_refused_and_alone_rebuilt(graph, run, damage, capsys):
    sound, before, name = contents(run), finished_files(run), "shells.zarr/mean/c/2/1/0"
    damage(run / name)

    assert main(["verify", str(run)]) == 1
    assert name in capsys.readouterr().out
    with pytest.raises(StoreError, match=name):
        satg_scale.train(run, seed=1)
    with pytest.raises(StoreError, match=name):
        open_tokens(run).shells([600])

    satg_scale.precompute(graph, run, **SMALL)
    assert contents(run) == sound
    assert all(each.startswith("shells") and "/c/2/" in each for each in rewritten(run, before))
    assert main(["verify", str(run)]) == 0


def test_a_file_of_every_kind_is_checked_and_rebuilt(graph, run):
    sound = contents(run)
    names = [*{name.split("/c/")[0].rstrip("0123456789"): name for name in sound}.values()]
    names += ["metrics.json", "predictions.parquet", "model/weights.safetensors"]
    for name in names:
        flip_a_bit(run / name)
    assert sorted(verify(str(run))[1]) == sorted(f"{run}/{name} is damaged." for name in names)

    satg_scale.run(graph, run, **SMALL)
    assert contents(run) == sound
    assert verify(str(run))[1] == []


@pytest.mark.parametrize("name", ["satg.json", "encodings.zarr/zarr.json", "model/model.json"])
def test_a_damaged_record_is_named_and_rebuilt(graph, run, name):
    sound = contents(run)
    flip_a_bit(run / name)
    assert name in verify(str(run))[1][0]
    satg_scale.run(graph, run, **SMALL)
    assert contents(run) == sound
    assert verify(str(run))[1] == []


def test_a_record_that_cannot_be_reached_is_not_taken_for_damage(graph, run):
    record, before = run / "shells.zarr/zarr.json", finished_files(run)
    aside = record.rename(run / "aside")
    record.symlink_to(record)
    with pytest.raises(StoreError, match=r"Storage failed.*shells\.zarr"):
        satg_scale.precompute(graph, run, **SMALL)
    aside.replace(record)
    assert finished_files(run) == before


def test_a_chunk_of_zeros_is_stored_and_passes(tmp_path):
    graph = write_graph(tmp_path / "graph.npz", NODES, node_features=np.zeros_like)
    satg_scale.precompute(graph, tmp_path / "run", pe_dim=0, hops=1, walk_hops=0)
    chunk = tmp_path / "run/shells.zarr/mean/c/1/0/0"
    assert set(chunk.read_bytes()) == {0}
    assert verify(str(tmp_path / "run"))[1] == []
    chunk.unlink()
    assert verify(str(tmp_path / "run"))[1] == [f"{chunk} is missing."]


READ = {"nodes", "graph", "features", "labels"}  # one file holds them all, so all are read again
CHANGES = {
    "edges": ({"edges": lambda e: e[1:]}, {}, READ | {"survey", "encodings", "shells", "walks"}),
    "features": ({"node_features": np.square}, {}, READ | {"shells", "walks"}),
    "labels": ({"node_labels": lambda labels: np.roll(labels, 1)}, {}, READ),
    "hops": ({}, {"hops": 2}, {"survey", "shells"}),
    "encodings": ({}, {"pe_dim": 8}, {"encodings", "shells", "walks"}),
}


@pytest.mark.parametrize(("arrays", "settings", "stages"), CHANGES.values(), ids=CHANGES)
def test_a_change_redoes_just_what_depends_on_it(run, tmp_path, arrays, settings, stages):
    graph, before = write_graph(tmp_path / "graph.npz", NODES, **arrays), finished_files(run)
    for out in (run, tmp_path / "fresh"):
        satg_scale.precompute(graph, out, **SMALL | settings)

    assert {name.partition(".")[0] for name in rewritten(run, before)} == stages
    assert tokens(run) == tokens(tmp_path / "fresh")
    assert not {"metrics.json", "predictions.parquet"} & {path.name for path in run.iterdir()}


def test_other_files_in_the_output_folder_are_left_alone(graph, tmp_path):
    (tmp_path / "own.zarr").mkdir()
    own = [tmp_path / "notes.txt", tmp_path / "own.zarr/zarr.json"]
    for path in own:
        path.write_text("mine")
    satg_scale.run(graph, tmp_path, **SMALL)
    assert [path.read_text() for path in own] == ["mine", "mine"]


@pytest.mark.parametrize(
    "name", ["metrics.json", "satg.json", "model/a", "scratch/a", "graph.zarr/a"]
)
def test_a_folder_whose_files_would_be_replaced_is_refused(graph, tmp_path, name):
    own = tmp_path / name
    own.parent.mkdir(exist_ok=True)
    own.write_text("mine")
    with pytest.raises(InputError, match=f"already holds {name.removesuffix('/a')}"):
        satg_scale.run(graph, tmp_path, **SMALL)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [own]
    assert own.read_text() == "mine"


def test_predict_works_in_no_folder_of_the_users(graph, original, tmp_path):
    work = shutil.copytree(original, tmp_path / "a.csv.work")
    (tmp_path / "b.csv.work").mkdir()
    (tmp_path / "b.csv.work/notes.txt").write_text("mine")
    for name in ("a.csv", "b.csv"):
        with pytest.raises(InputError, match=f"{name}.work.*holds other files"):
            satg_scale.predict(original, graph, tmp_path / name)
    satg_scale.predict(original, graph, tmp_path / "c.csv")

    assert contents(work) == contents(original)
    assert (tmp_path / "b.csv.work/notes.txt").read_text() == "mine"
    left = set(tmp_path.iterdir()) - with_drift(tmp_path / "c.csv")
    assert sorted(path.name for path in left) == ["a.csv.work", "b.csv.work"]


def test_a_run_keeps_the_stages_that_it_added_until_another_replaces_it(graph, tmp_path):
    chosen = SMALL | {"walk_hops": 0}
    satg_scale.precompute(graph, tmp_path, **chosen)
    satg_scale.train(tmp_path, walk_hops=1, label_shells=True)
    own, left = tmp_path / "scratch/notes", tmp_path / "metrics.json.0123abcd.partial"
    own.parent.mkdir()
    own.touch()
    left.touch()

    satg_scale.precompute(graph, tmp_path, **chosen)
    assert (tmp_path / "metrics.json").exists() and verify(str(tmp_path))[1] == []
    satg_scale.train(tmp_path)
    assert not [
        *tmp_path.glob("walks.zarr"),
        *tmp_path.glob("label-*"),
        *tmp_path.glob("*.partial"),
    ]
    assert list(own.parent.iterdir()) == [own]


def test_a_refused_command_leaves_a_finished_store_as_it_was(graph, original, run):
    with pytest.raises(InputError, match="needs two classes"):
        satg_scale.run(graph, run, **SMALL, metric="roc_auc")
    with pytest.raises(InputError, match="exclude says how to read the tables"):
        satg_scale.train(run, exclude=["x"])
    with pytest.raises(InputError, match="holds tokens of its own"):
        satg_scale.train(original, run, hops=2)
    assert contents(run) == contents(original)
    assert open_tokens(run).methods == ["exact", "sketch", "sketch"]


def test_a_refused_rerun_keeps_the_work_of_an_interrupted_predict(
    graph, original, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = tmp_path / "scores.csv"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("satg_scale.models.transformer.head.Transformer.predict", interrupt)
        satg_scale.predict(original, graph, out)
    with pytest.raises(InputError, match="Raise --memory"):
        satg_scale.predict(original, graph, out, memory="1MiB")
    assert (tmp_path / "scores.csv.work/shells.zarr").exists()
    satg_scale.predict(original, graph, out)
    assert set(tmp_path.iterdir()) == with_drift(out)
