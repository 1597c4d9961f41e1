"""One run at a time in a folder."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from stores import write_graph

import satg_scale
from satg_scale import InputError, StoreError
from satg_scale.store import files, lease
from satg_scale.store.lease import Lease


@pytest.fixture(autouse=True)
def quick_lapse(monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.3)
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.5)


def holder(folder):
    held = Lease(str(folder))
    try:
        held.acquire(print)
    except InputError:
        return None
    return held


def test_a_second_run_on_a_folder_is_refused(tmp_path):
    first = holder(tmp_path / "run")
    with pytest.raises(InputError, match="Another run is using"):
        satg_scale.precompute(write_graph(tmp_path / "graph.npz", 30), tmp_path / "run")
    first.check()
    first.release()
    assert not list((tmp_path / "run").iterdir())


@pytest.mark.parametrize("dead_run", [False, True])
def test_of_runs_that_start_together_one_gets_the_folder(tmp_path, dead_run):
    if dead_run:
        (tmp_path / "satg.lease").write_text(json.dumps({"owner": "gone", "beats": 7}))
    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(holder, [tmp_path] * 4))
    winner.check()
    winner.release()


def test_a_run_whose_folder_was_taken_stops_and_leaves_the_new_lease(tmp_path):
    stalled = holder(tmp_path)
    files.write(stalled.url, b"another run")
    with pytest.raises(StoreError, match="taken over"):
        stalled.check()
    stalled.release()
    assert files.read(stalled.url) == b"another run"


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("earlier")
    with pytest.raises(ZeroDivisionError), files.writing(f"{tmp_path}/file") as file:
        file.write(b"half")
        file.write(1 / 0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
