"""A quick subset of the faults in bench/faults.py, and machines that fall short."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from drivers import satg, titled
from namespaces import namespace, needs_namespaces
from ray_nodes import kill, wait_for
from stores import checkpoints, finished_files, rewritten
from trials import LOCAL, TASK, WEIGHTS, Reference

import satg_scale
from satg_scale import InputError, StoreError
from satg_scale.report.terminal import Terminal
from satg_scale.store import lease


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("reference"))


@pytest.mark.cluster
@needs_namespaces
def test_a_run_outlives_a_worker_and_resumes_after_its_driver(reference, tmp_path, monkeypatch):
    """On a machine with a 100-character TMPDIR and 64 MB of shared memory."""
    out, temp = tmp_path / "out", tmp_path / "t".ljust(100, "t")
    temp.mkdir()
    with namespace() as cramped:
        cramped.mount_disk("/dev/shm", "64m")
        options = {"environment": {"TMPDIR": str(temp)}, "prefix": cramped.prefix}
        with satg(*reference.precompute(out), **options) as driver:
            kill(driver.until(lambda: titled(driver.process.pid, TASK), "a task")[:1])
            driver.until((out / "encodings.zarr/zarr.json").exists, "the encodings")
            driver.process.kill()
            wait_for(lambda: not driver.survivors(), "its Ray to end")

    before = finished_files(out)
    assert (out / "satg.lease").exists() and "graph.zarr/degree/c/0" in before
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.5)
    satg_scale.precompute(reference.graph, out, **LOCAL)
    assert not rewritten(out, before)
    reference.check(out)


@pytest.mark.cluster
def test_training_outlives_its_worker_and_reaches_the_same_weights(ray, reference, tmp_path):
    out, chosen = tmp_path / "out", {"workers": 1, "checkpoint_seconds": 0, "device": "cpu"}
    chosen |= {"engine": "ray", "epochs": 12, "label_shells": False}

    with ThreadPoolExecutor(1) as pool:
        run, seen = pool.submit(satg_scale.train, reference.store, out, **chosen), set()
        wait_for(lambda: run.done() or max(checkpoints(out), default=0) >= 3, "a checkpoint", 300)
        (worker,) = titled(os.getpid(), "ray::_run_shard")  # A lone trainer is a plain task.
        worker.kill()
        wait_for(lambda: seen.update(checkpoints(out)) or run.done(), "the end", 300)
        assert len(run.result()["training"]["history"]) == 12
    assert max(seen) <= 13, "it began again, with a checkpoint for every epoch"

    satg_scale.train(reference.store, tmp_path / "unbroken", **chosen | {"engine": "local"})
    assert (out / WEIGHTS).read_bytes() == (tmp_path / "unbroken" / WEIGHTS).read_bytes()


@needs_namespaces
def test_a_full_disk_is_named_and_a_rerun_finishes(reference, tmp_path, monkeypatch):
    def fill_the_disk(terminal, title):
        if title == "encodings":
            with suppress(OSError):
                (disk / "ballast").write_bytes(bytes(64 * 2**20))
        return bar(terminal, title)

    bar = Terminal.bar

    with namespace() as inside:
        disk = inside.mount_disk(tmp_path, "64m")
        out = disk / "run"
        monkeypatch.setattr(Terminal, "bar", fill_the_disk)
        with pytest.raises(StoreError, match=r"The disk is full.*Make room"):
            satg_scale.precompute(reference.graph, out, **LOCAL)
        monkeypatch.undo()
        (disk / "ballast").unlink()
        before = finished_files(out)
        satg_scale.precompute(reference.graph, out, **LOCAL)
        assert before and not rewritten(out, before)
        reference.check(out)


def test_more_than_the_machine_has_is_refused(ray, reference, tmp_path):
    import ray

    cpus, gpus = (int(ray.cluster_resources().get(name, 0)) for name in ("CPU", "GPU"))
    with pytest.raises(InputError, match=f"wants {cpus + 1} CPUs and the cluster has {cpus}"):
        satg_scale.train(reference.store, tmp_path, engine="ray", workers=cpus + 1)
    if not gpus:
        with pytest.raises(InputError, match="wants 1 GPU and the cluster has 0"):
            satg_scale.train(reference.store, tmp_path, engine="ray", device="cuda")
