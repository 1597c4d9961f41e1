"""Steps of the driver that run together share the workers, and stop together."""

import threading
import time
from functools import partial

import pytest
from graphs import BRIEF, communities
from stores import contents

import satg_scale
from satg_scale.engine import LocalEngine, Shard, in_order
from satg_scale.settings import Resources


def test_steps_overlap_but_never_take_more_workers_than_there_are():
    engine, lock, running, seen = LocalEngine(Resources(workers=3)), threading.Lock(), [], []
    meeting = threading.Barrier(2, timeout=30)

    def work(size):
        with lock:
            running.append(size)
            seen.append(sum(running))
        time.sleep(0.01)
        with lock:
            running.remove(size)

    def step(threads):
        engine.map([meeting.wait])  # It ends only if the other step's shard runs at the same time.
        engine.run([Shard(partial(work, threads or 1), lambda result: None, threads=threads)] * 9)
        return threads

    assert engine.together(partial(step, 0), partial(step, 3)) == [0, 3]
    assert len(seen) == 18 and max(seen) == 3


def test_an_error_in_the_first_step_stops_the_others():
    engine, done = LocalEngine(Resources(workers=2)), []

    def slow():
        engine.map([lambda: done.append(time.sleep(0.02))] * 500)

    with pytest.raises(ZeroDivisionError):
        engine.together(lambda: 1 / 0, slow)
    assert len(done) < 500


def test_the_error_of_a_nested_step_is_the_one_that_is_raised():
    engine = LocalEngine(Resources(workers=2))
    with pytest.raises(ZeroDivisionError):
        engine.together(
            lambda: engine.map([partial(time.sleep, 0.02)] * 500),
            lambda: engine.together(lambda: 1 / 0, int),
        )


def test_results_come_in_order_and_few_are_made_ahead():
    taken = []
    results = in_order(
        lambda n: time.sleep(n % 3 / 500) or n, (taken.append(n) or n for n in range(50)), 4
    )
    assert next(results) == 0 and len(taken) == 5
    assert list(results) == list(range(1, 50))


@pytest.mark.usefixtures("quick_runs")
def test_overlapping_stages_on_many_machines_store_what_one_worker_does(tmp_path, monkeypatch):
    """The machines are pretended, so that shells go by rows and labels' tokens are made ahead."""
    matrix, features, labels = communities(900)
    run = partial(
        satg_scale.run, matrix, features=features, labels=labels, shells="sketch", **BRIEF
    )
    one, start = run(tmp_path / "one", workers=1), LocalEngine.__init__

    def on_four_machines(engine, *arguments):
        start(engine, *arguments)
        engine.machines, engine.threads = 4, 1

    monkeypatch.setattr(LocalEngine, "__init__", on_four_machines)
    many = run(tmp_path / "many", workers=4)
    assert contents(tmp_path / "many") == contents(tmp_path / "one")
    assert many.predictions.equals(one.predictions)
    stages = list(many.metrics["stages"])
    assert stages.index("split") < stages.index("walks")
