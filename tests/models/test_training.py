import json
import math

import numpy as np
import pandas as pd
import pytest
from graphs import TOKENS_ONLY, communities, run_on
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from scipy.special import softmax

import satg_scale
from satg_scale import InputError
from satg_scale.graph.split import stratified
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.order import epoch_order, worker_share

pytestmark = pytest.mark.usefixtures("quick_runs")

NO_DROPOUT = {"dropout": 0, "input_dropout": 0, "token_dropout": 0, "precision": "float32"}


@given(st.integers(0, 300), st.integers(1, 40), st.integers(1, 50), st.integers(0, 5))
def test_an_epoch_has_every_row_once_in_a_fixed_number_of_steps(rows, chunk_rows, batch, epoch):
    seen, steps = [], 0
    for chunks, batches in epoch_order(rows, chunk_rows, batch, (0, epoch)):
        held = [row for row in range(rows) if row // chunk_rows in chunks]
        seen += [held[at] for each in batches for at in each]
        steps += len(batches)
        assert all(min(batch, chunk_rows, rows) // 2 <= len(each) <= batch for each in batches)
    assert sorted(seen) == list(range(rows))
    assert steps == sum(len(b.batches) for b in epoch_order(rows, chunk_rows, batch, None))


@given(st.integers(1, 400), st.integers(1, 12), st.integers(1, 50), st.integers(1, 20))
def test_workers_read_their_own_chunks_and_take_each_batch_between_them(rows, size, batch, workers):
    def held(chunks):
        return np.flatnonzero(np.isin(np.arange(rows) // size, chunks))

    for buffer in epoch_order(rows, size, batch, (0, 0)):
        shares = [worker_share(buffer, size, rank, workers) for rank in range(workers)]
        assert sum(len(each.chunks) for each in shares) < len(buffer.chunks) + workers
        assert np.ptp([sum(map(len, each.batches)) for each in shares]) <= 1
        for step, whole in enumerate(buffer.batches):
            taken = np.concatenate([held(each.chunks)[each.batches[step]] for each in shares])
            assert sorted(taken) == sorted(held(buffer.chunks)[whole])


@pytest.mark.parametrize("batch_size", [8, pytest.param(1, marks=pytest.mark.cluster)])
def test_two_workers_reach_the_weights_of_one(ray, tmp_path, monkeypatch, batch_size):
    """17 training rows and 7 validation rows. In a batch of one, the second worker has none."""
    monkeypatch.setattr("satg_scale.pipeline.nodes.scoring._DRIVER_BYTES", 0)  # score in Ray tasks
    if batch_size == 1:  # and each worker reads its own chunks, of one row
        monkeypatch.setattr("satg_scale.models.pack.CHUNK_BYTES", 1)
    matrix, features, labels = communities(30)
    np.savez(tmp_path / "split.npz", train=range(17), valid=range(17, 24), test=range(24, 30))
    satg_scale.precompute(matrix, tmp_path / "store", features=features, labels=labels, pe_rounds=1)
    chosen = {"split": tmp_path / "split.npz", "epochs": 3, "batch_size": batch_size, **NO_DROPOUT}
    chosen |= {"width": 16, "heads": 2, "panel": False}  # a panel's dropout cannot be turned off
    two = satg_scale.train(tmp_path / "store", tmp_path / "two", engine="ray", workers=2, **chosen)
    one = satg_scale.train(tmp_path / "store", tmp_path / "one", **chosen)

    assert (one["training"]["workers"], two["training"]["workers"]) == (1, 2)
    assert (two["train"]["nodes"], two["valid"]["nodes"]) == (17, 7)
    for alone, together in zip(*(m["training"]["history"] for m in (one, two)), strict=True):
        assert together == pytest.approx(alone, rel=1e-4)
    weights = [load_file(tmp_path / name / "model/weights.safetensors") for name in ("one", "two")]
    for name in weights[0]:
        # A key's bias cancels in the softmax, so Adam moves it by rounding noise alone.
        keep = np.r_[:16, 32:48] if name.endswith("qkv.bias") else slice(None)
        np.testing.assert_allclose(weights[0][name][keep], weights[1][name][keep], atol=2e-4)


def test_a_run_learns_and_its_files_agree(tmp_path, monkeypatch):
    monkeypatch.setattr("satg_scale.models.pack.CHUNK_BYTES", 5_000)  # several buffers
    matrix, features, labels = communities(900)
    metrics, table = run_on(tmp_path, matrix, features, labels, epochs=12, width=32)
    test = table["split"] == "test"
    assert metrics["test"]["accuracy"] == (table["prediction"] == labels)[test].mean() > 0.8
    assert json.loads((tmp_path / "metrics.json").read_text()) == metrics
    assert list(table.columns) == ["id", "prediction", "split", "p_0", "p_1", "p_2"]
    assert table["id"].tolist() == list(range(900))
    np.testing.assert_allclose(table[["p_0", "p_1", "p_2"]].sum(axis=1), 1, atol=1e-5)
    assert not (tmp_path / "scratch").exists()


def test_training_stops_early_and_keeps_the_best_epoch(tmp_path):
    matrix, features, labels = communities(200)
    noise = np.random.default_rng(0).permutation(labels)
    metrics, _ = run_on(tmp_path, matrix, features, noise, epochs=500, patience=3)
    history, best = metrics["training"]["history"], metrics["training"]["best_epoch"]
    assert len(history) == best + 3
    assert metrics["valid"]["accuracy"] == pytest.approx(max(e["valid_score"] for e in history))


def test_a_rare_class_is_stratified_and_selected_on_average_precision(tmp_path):
    matrix, features, _ = communities(2000)
    labels = np.where(np.arange(2000) % 100 == 0, "fraud", "sound")
    features[labels == "fraud", 0] += 5
    metrics, table = run_on(tmp_path, matrix, features, labels, epochs=8, class_weights=True)
    assert table["split"][labels == "fraud"].value_counts().to_dict() == {
        "train": 12,
        "valid": 4,
        "test": 4,
    }
    chosen = metrics["selection"]
    assert (chosen["metric"], chosen["positive_class"]) == ("average_precision", "fraud")
    assert ((table["p_fraud"] >= chosen["threshold"]) == (table["prediction"] == "fraud")).all()
    low, high = metrics["test"]["intervals"]["average_precision"]
    assert low <= metrics["test"]["average_precision"] <= high
    assert metrics["test"]["roc_auc"] > 0.9


def test_a_split_follows_the_draws_and_not_the_rows():
    random = np.random.default_rng(0)
    labels, draws = random.integers(-1, 4, 500), random.integers(2**60, size=500)
    codes, order = stratified(labels, draws, (0.5, 0.1, 0.2)), random.permutation(500)
    np.testing.assert_array_equal(
        stratified(labels[order], draws[order], (0.5, 0.1, 0.2)), codes[order]
    )
    shares = np.bincount(codes[labels >= 0]) / (labels >= 0).sum()
    np.testing.assert_allclose(shares, [0.2, 0.5, 0.1, 0.2], atol=0.01)


def test_train_computes_the_tokens_that_a_store_lacks_and_leaves_the_store_alone(tmp_path):
    matrix, features, labels = communities(300)
    run_on(tmp_path / "store", matrix, features, labels)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "store").rglob("*")}
    metrics = satg_scale.train(tmp_path / "store", tmp_path / "run", walk_hops=3, seed=1)
    assert {"walk 1", "walk 2", "walk 3"} <= set(metrics["attention"])
    assert (tmp_path / "run/walks.zarr").exists() and not (tmp_path / "run/shells.zarr").exists()
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "store").rglob("*")}


def test_the_global_token_is_a_training_setting(tmp_path):
    metrics, _ = run_on(tmp_path, *communities(100), global_token=False)
    assert "shell 3" in metrics["attention"] and "global" not in metrics["attention"]


def test_a_changed_input_withdraws_every_seed_s_results_even_if_it_is_refused(tmp_path):
    matrix, features, labels = communities(100)
    run_on(tmp_path, matrix, features, labels, repeats=2)
    assert len(list(tmp_path.rglob("metrics.json"))) == 2
    with pytest.raises(InputError, match="needs two classes"):
        run_on(tmp_path, matrix, features + 1, labels, metric="roc_auc")
    assert not list(tmp_path.rglob("metrics.json")) and (tmp_path / "model").exists()


def test_a_split_file_may_name_its_column(tmp_path):
    nodes = pd.DataFrame({"id": range(30), "x": np.arange(30.0), "label": np.arange(30) % 2})
    edges = pd.DataFrame({"source": range(29), "target": range(1, 30)})
    parts = ["train"] * 17 + ["valid"] * 7 + ["test"] * 6
    nodes[["id"]].assign(part=parts).to_csv(tmp_path / "split.csv", index=False)
    chosen = {"split": tmp_path / "split.csv", "split_column": "part", "pe_dim": 0}
    metrics = satg_scale.run(edges=edges, nodes=nodes, **chosen, **TOKENS_ONLY).metrics
    assert [metrics[name]["nodes"] for name in ("train", "valid", "test")] == [17, 7, 6]


def test_the_kept_weights_are_a_weighted_mean_of_the_steps(tmp_path, monkeypatch):
    """Step t of n weighs as t - 1 choose 4. With no validation the last epoch is kept."""
    steps, step = [], Trainer.step

    def recorded(trainer, *arguments):
        loss = step(trainer, *arguments)
        steps.append(trainer.network.transformers[0].readout.weight.detach().numpy().copy())
        return loss

    monkeypatch.setattr(Trainer, "step", recorded)
    np.savez(tmp_path / "split.npz", train=range(60), valid=np.arange(0), test=range(60, 90))
    chosen = {"split": tmp_path / "split.npz", "epochs": 4, "batch_size": 10, "panel": False}
    run_on(tmp_path, *communities(90), **chosen)
    kept = load_file(tmp_path / "model/weights.safetensors")["transformers.0.readout.weight"]
    expected = np.average(steps, axis=0, weights=[math.comb(t, 4) for t in range(len(steps))])
    np.testing.assert_allclose(kept, expected, atol=1e-6)
    assert not np.allclose(kept, steps[-1], atol=1e-5)


def test_an_ensemble_averages_members_that_each_learnt(tmp_path):
    matrix, features, labels = communities(600)
    chosen = {"members": 3, "width": 16, "epochs": 15, "batch_size": 64, "precision": "float32"}
    chosen |= {"panel": False, "embeddings": True}
    metrics, table = run_on(tmp_path, matrix, features, labels, **chosen)
    weights = load_file(tmp_path / "model/weights.safetensors")
    votes = [
        part @ weights[f"transformers.{m}.classifier.0.weight"].T
        + weights[f"transformers.{m}.classifier.0.bias"]
        for m, part in enumerate(np.hsplit(np.stack(table["embedding"]), 3))
    ]
    expected = softmax(np.mean(votes, axis=0) / metrics["selection"]["temperature"], axis=1)
    np.testing.assert_allclose(table[["p_0", "p_1", "p_2"]], expected, atol=1e-4)
    assert all((vote.argmax(axis=1) == labels).mean() > 0.8 for vote in votes)
    assert not np.allclose(votes[0], votes[1], atol=0.1)
    assert sum(metrics["attention"].values()) == pytest.approx(1, abs=1e-4)
