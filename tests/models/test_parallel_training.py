"""How training is divided among workers, and what a step may touch."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from graphs import communities, run_on
from torch.overrides import TorchFunctionMode

from satg_scale.engine.session import Session
from satg_scale.models.transformer import stream
from satg_scale.models.transformer.loop import Trainer
from satg_scale.models.transformer.optimiser import AdamW
from satg_scale.models.transformer.parallel import for_workers, trainer_count
from satg_scale.settings import Settings

pytestmark = pytest.mark.usefixtures("quick_runs")


def sized(**chosen):
    return Settings.of(**chosen).with_defaults(epochs=4, batch_size=1024, learning_rate=0.004)


@pytest.mark.parametrize(
    ("rows", "device", "expected"),
    [
        (10_000, "cpu", 1),
        (200_000, "cpu", 8),
        (10**7, "cpu", 200),
        (200_000, "cuda", 1),
        (10**8, "cuda", 40),
    ],
)
def test_workers_are_added_only_while_they_help(rows, device, expected):
    engine = SimpleNamespace(most_trainers=200, device=device)
    assert trainer_count(sized(), rows, engine) == expected
    assert trainer_count(sized(workers=200), rows, engine) == 200


def test_the_batch_follows_the_workers_unless_it_was_chosen_or_steps_would_be_few():
    def sizes(rows, workers, **chosen):
        train = for_workers(sized(**chosen), rows, workers, "cpu")
        return train.batch_size, train.learning_rate

    assert sizes(10**7, 8) == (1024, 0.004)
    assert sizes(10**7, 32) == (4096, 0.008)
    assert sizes(10**7, 32, learning_rate=0.004) == (4096, 0.004)
    assert sizes(10**7, 32, batch_size=1024) == sizes(200_000, 32) == (1024, 0.004)


def test_rows_that_stay_on_the_device_train_as_streamed_ones_do(tmp_path, monkeypatch):
    monkeypatch.setattr("satg_scale.models.pack.CHUNK_BYTES", 5_000)
    _, streamed = run_on(tmp_path / "streamed", *communities(400))
    monkeypatch.setattr(stream, "stays_on", lambda *_: True)
    assert run_on(tmp_path / "resident", *communities(400))[1].equals(streamed)


class NoUploads(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor), function
        if function is torch.Tensor.__getitem__:
            index = arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]
            assert not any(isinstance(each, list | np.ndarray) for each in index)
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize(
    "chosen",
    [{"panel": False, "class_weights": True}, {"task": "regress"}, {"task": "multilabel"}],
    ids=["pruned", "regress", "multilabel"],
)
def test_a_step_reads_no_value_back_and_uploads_none(tmp_path, monkeypatch, chosen):
    """On the meta device a tensor has no values, so reading one raises an error."""

    def step_on_meta(trainer, seconds):
        rows = next(trainer.train.batches())[0].to("meta")
        if not trainer.network.simple:
            trainer._ignore([2, 3])
        trainer.session = Session("meta")
        trainer._kept = None if trainer._kept is None else trainer._kept.to("meta")
        trainer._averages = list(trainer.evaluated.to("meta").parameters())
        trainer.optimiser = AdamW(trainer.network.to("meta").parameters(), 0.05)
        trainer.step(rows, len(rows), 0)  # The first step makes the constants.
        with NoUploads():
            loss = trainer.step(rows, len(rows), 1)
        raise ValueError(f"stepped on {loss.device.type}")

    matrix, features, labels = communities(200)
    by_task = {"regress": labels + features[:, 0], "multilabel": features[:, :3] > 0}
    labels = by_task.get(chosen.get("task"), np.minimum(labels, 1))
    monkeypatch.setattr(Trainer, "run", step_on_meta)
    with pytest.raises(ValueError, match="stepped on meta"):
        run_on(tmp_path, matrix, features, labels, **chosen)
