"""Tokens as a torch data set, and TensorBoard's events."""

import link_helpers
import numpy as np
import pytest
import torch
from cases import blocks, weekly
from histories import BRIEF, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import distributed
from torch.utils.data import DataLoader

import satg_scale

pytestmark = pytest.mark.usefixtures("quick_runs")
EDGES, NODES = blocks(301, 3)


@pytest.fixture(scope="module")
def result(tmp_path_factory, quick_runs):
    return run(tmp_path_factory.mktemp("run"), edges=EDGES, nodes=NODES, seed=3, epochs=3)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("satg_scale.models.pack.CHUNK_BYTES", 2**14)


def whole(data):
    batch = next(iter(DataLoader(data, batch_size=len(data))))
    return batch, data.examples.iloc[batch["index"].numpy()]


def indices(loader):
    return [index for batch in loader for index in batch["index"].tolist()]


def test_two_loader_workers_see_each_example_once_an_epoch(result):
    data, orders = satg_scale.open_tokens(result).dataset("train"), []
    loader = DataLoader(data, batch_size=16, num_workers=2, persistent_workers=True)
    for epoch in (0, 1, 0):
        data.set_epoch(epoch)
        orders.append(indices(loader))
        assert sorted(orders[-1]) == list(range(result.metrics["train"]["nodes"]))
    assert orders[0] == orders[2] != orders[1]


def _one_rank(rank, folder, scratch):
    distributed.init_process_group("gloo", f"file://{scratch}/group", rank=rank, world_size=2)
    data = satg_scale.open_tokens(folder).dataset("all")
    seen = indices(DataLoader(data, batch_size=16, num_workers=2, multiprocessing_context="fork"))
    assert len(seen) == len(data)
    np.save(f"{scratch}/{rank}.npy", seen)


@pytest.mark.cluster
def test_so_do_two_ranks(result, tmp_path):
    torch.multiprocessing.spawn(_one_rank, (result.folder, tmp_path), nprocs=2)
    seen = [np.load(tmp_path / f"{rank}.npy") for rank in range(2)]
    assert sorted(np.concatenate(seen)) == list(range(301)) and len(seen[0]) == 150


def test_items_are_the_runs_examples_with_its_tokens(result):
    tokens = satg_scale.open_tokens(result)
    batch, examples = whole(data := tokens.dataset("test"))
    assert set(examples["id"]) == set(result.predictions.query("split == 'test'")["id"])
    assert batch["label"].tolist() == (examples["id"] % 3).tolist()
    means, counts = tokens.shells(examples["id"])
    np.testing.assert_array_equal(batch["tokens"]["shells"], means)
    np.testing.assert_array_equal(batch["counts"]["shells"], counts)
    named = [name for names in data.token_names.values() for name in names]
    assert set(result.metrics["attention"]) - {"smoothed outputs"} < set(named)
    assert satg_scale.explain(result, 0)  # The run is as it was.
    with pytest.raises(satg_scale.InputError, match="no split 'val'"):
        tokens.dataset("val")


def test_every_other_task_from_a_precomputed_folder(tmp_path):
    def dataset(split, **given):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        return satg_scale.precompute(out=out, hops=1, **BRIEF | given).dataset(split)

    numbers = NODES.assign(label=NODES["id"] % 7 / 8)
    batch, examples = whole(dataset("valid", edges=EDGES, nodes=numbers, task="regress"))
    assert batch["label"].tolist() == (examples["id"] % 7 / 8).tolist()

    batch, examples = whole(dataset("all", edges=EDGES, task="cluster", clusters=2))
    assert "label" not in batch and examples["id"].is_unique

    edges, labels = weekly()
    times = {"time_column": "time", "label_time_column": "time", "label_delay": "0", "snapshots": 0}
    batch, examples = whole(dataset("test", edges=edges, labels=labels, **times))
    assert batch["label"].tolist() == examples.merge(labels, on=["id", "time"])["label"].tolist()

    edges = link_helpers.ends(link_helpers.circles())
    for split in ("train", "test"):
        batch, pairs = whole(dataset(split, edges=edges, task="link"))
        is_edge = [tuple(pair) in link_helpers.both_ways(edges) for pair in pairs.to_numpy()[:200]]
        assert np.mean(batch["label"][:200].numpy() == is_edge) > (0.99 if split == "test" else 0.8)


def test_tensorboard_reads_the_history_and_the_final_metrics(result):
    events, history = (
        EventAccumulator(result.folder).Reload(),
        result.metrics["training"]["history"],
    )
    for tag, key in (("train/loss", "train_loss"), ("valid/accuracy", "valid_score")):
        assert [each.step for each in events.Scalars(tag)] == list(range(1, len(history) + 1))
        assert [each.value for each in events.Scalars(tag)] == pytest.approx(
            [e[key] for e in history]
        )
    (final,) = events.Scalars("final/test_accuracy")
    assert final.value == pytest.approx(result.metrics["test"]["accuracy"])
