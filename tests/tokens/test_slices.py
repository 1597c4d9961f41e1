"""Tokens are the same however their columns are cut, and a slice is never computed twice."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from graphs import TOKENS_ONLY, communities, run_on, tokens_of, undirected
from hypothesis import given
from hypothesis import strategies as st
from stores import contents, flip_a_bit

import satg_scale
from satg_scale import StoreError, open_tokens
from satg_scale.engine import LocalEngine, MemoryModel, Slicing, Stage, slices
from satg_scale.kernels.hashing import draws
from satg_scale.settings import Resources
from satg_scale.store import Folder, open_stage
from satg_scale.tokens.operators.shell import samples
from satg_scale.tokens.operators.walk import symmetric_labels
from satg_scale.tokens.signals import positives, whole_rows

pytestmark = pytest.mark.usefixtures("quick_runs")

GRAPH = communities(1100, classes=5, width=40)
CHOSEN = {"shells": "sketch", "walk_hops": 3, "pe_hops": 3, "label_walk_hops": 3}
CHOSEN |= {"label_shells": True, "diffusion_hops": 3, **TOKENS_ONLY}


def narrow(monkeypatch, columns):
    """As if only so many columns, or two classes, fitted. Returns the list of slices computed."""
    done, write = [], slices._Pieces.write

    def noted(pieces, task, cut, *rest):
        written = write(pieces, task, cut, *rest)
        done.append((Path(pieces.folder.url).stem, pieces.name, cut.start, cut.stop))
        return written

    monkeypatch.setattr(
        MemoryModel,
        "fit",
        lambda d, *_, **__: Slicing(d.width, min(columns, d.width), columns, 3, 1),
    )
    monkeypatch.setattr(
        symmetric_labels, "_slicing", lambda _, reach, hops: Slicing(len(reach), 2, 1, 3, 1)
    )
    monkeypatch.setattr(slices._Pieces, "write", noted)
    return done


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    run_on(out := tmp_path_factory.mktemp("whole"), *GRAPH, **CHOSEN, workers=1)
    return contents(out)


@pytest.mark.parametrize("columns", [8, 32])
def test_slices_give_the_bytes_of_whole_rows(whole, tmp_path, monkeypatch, columns):
    done = narrow(monkeypatch, columns)
    run_on(tmp_path, *GRAPH, **CHOSEN)
    sliced = {"shells", "walks", "label-shells", "label-walks", "label-rounds"}
    sliced |= {"diffusion"} | ({"label-diffusion"} if columns < 16 else set())
    assert {stage for stage, *_ in done} == sliced
    assert contents(tmp_path) == whole


def test_a_stopped_run_keeps_its_slices_under_another_budget(whole, tmp_path, monkeypatch):
    def stop(pieces, task, cut, *rest):
        if "walks" in pieces.folder.url and cut.start == 24:
            raise KeyboardInterrupt
        return write(pieces, task, cut, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        narrow(patch, 8)
        write = slices._Pieces.write
        patch.setattr(slices._Pieces, "write", stop)
        run_on(tmp_path, *GRAPH, **CHOSEN)
    done = narrow(monkeypatch, 32)
    run_on(tmp_path, *GRAPH, **CHOSEN)
    assert [each[2:] for each in done if each[0] in ("shells", "walks")] == [(24, 56), (56, 72)]
    assert contents(tmp_path) == whole


@pytest.mark.parametrize("columns", [32, 72])
def test_samples_are_drawn_once_for_all_slices_and_outlast_a_stop(
    whole, tmp_path, monkeypatch, columns
):
    def stop(pieces, task, cut, *rest):
        if pieces.name.endswith("pieces") and cut.start == 16:
            raise KeyboardInterrupt
        return write(pieces, task, cut, *rest)

    drawn, draw = [], samples.sample_shells
    monkeypatch.setattr(samples, "sample_shells", lambda *a: drawn.append(len(a[0])) or draw(*a))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        narrow(patch, 8)
        write = slices._Pieces.write
        patch.setattr(slices._Pieces, "write", stop)
        run_on(tmp_path, *GRAPH, **CHOSEN)
    assert not list(tmp_path.glob("shells.zarr/scratch/ball-*"))
    narrow(monkeypatch, columns)
    run_on(tmp_path, *GRAPH, **CHOSEN)
    assert sum(drawn) == 1100 * 2 * 2  # two hops, of shells and of label shells
    assert contents(tmp_path) == whole


def test_a_stopped_repair_goes_on_after_further_damage(whole, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    narrow(monkeypatch, 32)
    run_on(tmp_path, *GRAPH, **CHOSEN)
    (tmp_path / "walks.zarr/mean/c/1/0/0").unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(slices._Pieces, "join", stop)
        run_on(tmp_path, *GRAPH, **CHOSEN)
    (tmp_path / "walks.zarr/mean/c/2/0/0").unlink()
    run_on(tmp_path, *GRAPH, **CHOSEN)
    assert contents(tmp_path) == whole


@pytest.mark.parametrize("shells", ["exact", "sketch"])
def test_a_budget_too_small_to_hold_a_table_gives_the_same_bytes(tmp_path, monkeypatch, shells):
    chosen = {"shells": shells, "walk_hops": 1, "pe_rounds": 1, "pe_hops": 3}
    tokens_of(tmp_path / "whole", *GRAPH[:2], **chosen, workers=1)

    sliced, write = set(), slices._Pieces.write
    monkeypatch.setattr(
        slices._Pieces, "write", lambda p, *given: sliced.add(p.folder.url) or write(p, *given)
    )
    monkeypatch.setattr("satg_scale.pipeline.estimate.CostEstimate.check", lambda *_: None)
    tokens_of(tmp_path / "blocks", *GRAPH[:2], **chosen, workers=3, memory="150KiB")
    assert str(tmp_path / "blocks/shells.zarr") in sliced
    assert contents(tmp_path / "blocks") == contents(tmp_path / "whole")


def encode(out, graph=GRAPH, **chosen):
    """The encodings' stored bytes, and how many were read to make them."""
    satg_scale.precompute(graph[0], out, **{"hops": 0, "walk_hops": 0, "pe_rounds": 2} | chosen)
    hosts = open_stage(str(out), "encodings")[1].cost["hosts"]
    return zarr.open(out / "encodings.zarr/values")[:].tobytes(), hosts["driver"]["read"]


@pytest.mark.parametrize(
    ("columns", "chosen"),
    [(8, {}), (16, {"pe_dim": 21, "pe_hops": 8}), (32, {"pe_dim": 70, "pe_hops": 1})],
)
def test_encodings_in_slices_have_the_bytes_of_whole_rows(tmp_path, monkeypatch, columns, chosen):
    expected, least = encode(tmp_path / "whole", **chosen)
    narrow(monkeypatch, columns)
    monkeypatch.setattr(positives, "_FEW_NODES", 0)
    found, read = encode(tmp_path / "sliced", **chosen)
    assert found == expected and read > least


def test_the_reads_of_sliced_encodings_grow_with_the_graph_as_projected(tmp_path, monkeypatch):
    narrow(monkeypatch, 8)
    monkeypatch.setattr(positives, "_FEW_NODES", 0)
    graphs = [communities(nodes) for nodes in (1024, 8192)]
    small, large = (encode(tmp_path / str(i), each)[1] for i, each in enumerate(graphs))
    assert large < 8.5 * small
    plan = satg_scale.plan(graphs[1][0], pe_rounds=2)
    assert plan["projection"]["stages"][1]["read"] == pytest.approx(large, rel=0.05)


@pytest.mark.parametrize("columns", [8, 16, 32])
def test_encodings_stopped_within_a_wave_go_on_under_any_budget(tmp_path, monkeypatch, columns):
    def stop(stage, *names):
        if names == (whole_rows._FETCHED,):
            files = list(tmp_path.glob("stopped/encodings.zarr/scratch/fetched/*/c/*/0"))
            waves.append(sum(file.stat().st_size for file in files))
            if len(waves) == 4 + 2:  # the first round's second
                raise KeyboardInterrupt
        drop(stage, *names)

    graph, waves, drop = communities(1536), [], Stage.drop
    expected, _ = encode(tmp_path / "whole", graph)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        narrow(patch, 8)
        patch.setattr(Stage, "drop", stop)
        encode(tmp_path / "stopped", graph)
    assert 0 < max(waves) <= 2 * len(expected)

    written, write = [], Folder.write
    monkeypatch.setattr(Folder, "write", lambda f, n, d: written.append(n) or write(f, n, d))
    narrow(monkeypatch, columns)
    assert encode(tmp_path / "stopped", graph)[0] == expected
    redone = {name for name in written if name.startswith("scratch/values-")}
    assert redone == {"scratch/values-5/c/4/0", "scratch/values-5/c/5/0"}


def test_a_model_s_encodings_reach_a_later_graph_in_slices(tmp_path, monkeypatch):
    def predict():
        later = communities(1300, classes=5)[0]
        return satg_scale.predict(tmp_path, later, features=features, match_ids=True).predictions

    features = np.vstack([GRAPH[1], GRAPH[1][:200]])
    run_on(tmp_path, *GRAPH, hops=1, **TOKENS_ONLY)
    expected, done = predict(), narrow(monkeypatch, 8)
    assert predict().equals(expected)
    assert "known" in {stage for stage, *_ in done}


def test_the_drivers_bytes_count_against_the_budget():
    engine = LocalEngine(Resources(memory="65MiB", workers=1))
    demand = MemoryModel(width=32, itemsize=2, resident=2**20)
    assert demand.fit(engine).max_columns == 32
    assert replace(demand, nodes=2**20).fit(engine).max_columns == 16


@given(st.integers(1, 400), st.sampled_from([2, 4]), st.integers(17, 2000), st.integers(1, 9))
def test_slices_cover_the_columns_within_the_budget(width, itemsize, megabytes, machines):
    engine = LocalEngine(Resources(memory=f"{megabytes}MiB", workers=4))
    engine.machines = machines
    demand = MemoryModel(
        width=width, itemsize=itemsize, resident=2**20, per_thread=2**19, per_thread_column=2**12
    )
    slicing = demand.fit(engine)
    assert [column for cut in slicing.slices for column in range(width)[cut]] == [*range(width)]
    for cut in slicing.slices:
        needs = demand.memory(cut.stop - cut.start, slicing.threads, engine.machine_budget(1))
        assert 0 < needs <= engine.memory and cut.stop > cut.start


@pytest.mark.parametrize("classes", [3, 300])
def test_label_walks_are_the_shares_of_a_dense_walk_out_of_fold(tmp_path, classes):
    nodes = 900
    matrix, features, _ = communities(nodes)
    labels = np.arange(nodes) % classes
    _, table = run_on(tmp_path, matrix, features, labels, label_walk_hops=3, hops=0, **TOKENS_ONLY)
    folds = np.where(
        table["split"] == "train",
        draws(zarr.open(tmp_path / "nodes.zarr/keys")[:], "fold", 0).view("i8") % 4,
        -1,
    )
    looped = undirected(matrix).toarray() + np.eye(nodes)
    step = sp.csr_array(looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1))))
    stored = zarr.open(tmp_path / "label-walks.zarr/mean")[:]
    for hidden in range(-1, 4):
        walked = np.eye(classes)[labels] * ((folds >= 0) & (folds != hidden))[:, None]
        for hop in range(3):
            walked = step @ walked
            shares = walked / np.maximum(walked.sum(axis=1, keepdims=True), 1e-30)
            np.testing.assert_allclose(
                stored[folds == hidden, hop], shares[folds == hidden], atol=2e-3
            )


def test_an_untouched_stage_is_not_read_again_until_a_read_finds_it_damaged(tmp_path, monkeypatch):
    def precompute():
        satg_scale.precompute(GRAPH[0], tmp_path, features=GRAPH[1], pe_rounds=0)

    precompute()
    sound, hashed, faults = contents(tmp_path), [], Folder.faults
    monkeypatch.setattr(Folder, "faults", lambda *given: hashed.append(1) or faults(*given))
    precompute()
    assert not hashed

    chunk = tmp_path / "shells.zarr/mean/c/1/1/0"
    before = chunk.stat()
    flip_a_bit(chunk)  # as a failing disk would, leaving its time
    os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(StoreError, match="damaged"):
        open_tokens(tmp_path).shells([300])
    precompute()
    assert contents(tmp_path) == sound
    hashed.clear()
    precompute()
    assert not hashed  # the stages that were found sound are trusted again
