"""One fault each, dealt to the real command line at a seeded moment.

A trial asserts the right result, and returns a note of what happened. It signals only processes
that it started. The tests run a few trials, and bench/faults.py runs many.
"""

import json
import os
import shutil
import signal
import time
from contextlib import nullcontext, suppress
from functools import cached_property

import numpy as np
from drivers import finish, satg, titled
from hosts import two_hosts
from namespaces import namespace
from ray_nodes import family, kill, start_head, wait_for
from s3_server import s3_server
from stores import (
    checkpoints,
    contents,
    finished_files,
    manifests,
    rewritten,
    write_graph,
)

import satg_scale
from satg_scale.store.verify import verify

SETTINGS = {"shells": "sketch", "walk_hops": 2, "pe_rounds": 3, "label_shells": True, "width": 32}
SETTINGS |= {"epochs": 16, "workers": 2, "checkpoint_seconds": 0, "device": "cpu"}
SETTINGS |= {"hops": 3, "pe_dim": 32, "label_walk_hops": 2, "layers": 1, "batch_size": 512}
SETTINGS |= {"engine": "ray", "patience": 30}  # every epoch runs
LOCAL = SETTINGS | {"engine": "local"}
# Roughly how long each stage lasts once begun, in seconds. A fault falls within that.
PRECOMPUTE = {"nodes": 3, "graph": 3, "survey": 0.1, "encodings": 1, "shells": 0.5, "walks": 0.1}
SLICES = {"shells slices": 0.5, "walks slices": 0.5}
TRAINING = {"label-shells": 1, "label-walks": 0.5}
TRAINING |= {"scratch/rows": 0.2, "scratch/fit": 1.5, "scratch/scores": 2}
WEIGHTS = "model/weights.safetensors"
TASK = "ray::_run_shard"  # the title of a process while it runs a task


class Reference:
    """A synthetic graph of 24 chunks, and what unbroken runs make of it.

    If `sliced`, its table is wider than the trials' memory, though not than the unbroken run's.
    """

    def __init__(self, folder, sliced=False):
        self.folder, self.store = folder, folder / "store"
        self.graph, self.config = folder / "graph.npz", folder / "satg.toml"
        if not self.graph.exists():
            widened = {"node_features": lambda values: np.tile(values, 1000)} if sliced else {}
            write_graph(self.graph, 6000, **widened)
        chosen = SETTINGS | ({"memory": "128MiB"} if sliced else {})
        self.config.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in chosen.items()))
        satg_scale.precompute(self.graph, self.store, **LOCAL)

    @cached_property
    def weights(self):
        if not (self.folder / "run/metrics.json").exists():
            finish(*self.train(self.folder / "run"))
        return (self.folder / "run" / WEIGHTS).read_bytes()

    def precompute(self, out):
        return "precompute", self.graph, "--out", out, "--config", self.config

    def train(self, out, store=None):
        return "train", store or self.store, "--out", out, "--config", self.config

    def command_with(self, stage, out):
        return self.precompute(out) if stage in PRECOMPUTE | SLICES else self.train(out)

    def check(self, out):
        assert verify(str(out))[1] == []
        assert not [path for path in out.rglob("*") if path.name in ("scratch", "satg.lease")]
        assert not list(out.rglob("*.partial"))
        if (out / "model").exists():
            assert (out / WEIGHTS).read_bytes() == self.weights, "the weights differ"
        else:
            assert contents(out) == contents(self.store), "the tokens differ"


def kill_the_driver(reference, out, rng, stage, joined=False):
    """Its Ray dies with it, unless it had `joined` a cluster."""
    with start_head("--num-cpus", 2, jobs=False) if joined else nullcontext() as head:
        arguments, environment = reference.command_with(stage, out), head and head.environment
        with satg(*arguments, environment=environment) as driver:
            _reach(driver, out, stage, rng)
            driver.process.kill()
            driver.process.wait()
            return _rerun(reference, out, arguments, environment=environment)


def press_ctrl_c(reference, out, rng, stage):
    arguments = reference.command_with(stage, out)
    with satg(*arguments) as driver:
        _reach(driver, out, stage, rng)
        pressed = time.monotonic()
        os.killpg(driver.process.pid, signal.SIGINT)  # as a terminal does
        driver.ends(130)
        seconds = time.monotonic() - pressed
        assert "Run the same command again" in driver.output
        wait_for(lambda: not driver.survivors(), "its processes to end", 20)
    assert not (out / "satg.lease").exists()
    return _rerun(reference, out, arguments) | {"seconds_to_stop": round(seconds, 1)}


def kill_a_task_worker(reference, out, rng, stage):
    with satg(*reference.precompute(out)) as driver:
        _reach(driver, out, stage, rng)
        busy = driver.until(lambda: titled(driver.process.pid, TASK), "a task")
        kill([rng.choice(busy)])
        driver.ends(0)
    reference.check(out)
    return {}


def lose_the_second_host(reference, out, rng, stage):
    with two_hosts(jobs=False) as hosts:
        return lose_one_of(hosts, reference, out, rng, stage)


def lose_one_of(hosts, reference, out, rng, stage):
    url, head = hosts.s3.url("lost-host"), hosts.head
    with satg(*reference.precompute(url), environment=head.environment, prefix=head.prefix) as run:
        _reach(run, url, stage, rng, hosts.s3.files.exists)
        run.until(lambda: titled(hosts.second.pid, TASK), "a task on the second host")
        kill(family(hosts.second.pid))
        run.ends(0)
    reference.check(hosts.s3.download(url, out))
    return {}


def kill_in_training(reference, out, rng, victim):
    """The `victim` is a "worker", or the "driver", whose rerun also finds files cut short."""
    arguments, epoch = reference.train(out), rng.randrange(5, 10)
    with satg(*arguments) as driver:
        driver.until(lambda: max(checkpoints(out), default=0) >= epoch, "a checkpoint")
        if victim == "worker":
            kill([rng.choice(titled(driver.process.pid, "ray::RayTrainWorker"))])
            resumed = _first_epoch(driver, out)
        else:
            driver.process.kill()
            wait_for(lambda: not driver.survivors(), "its Ray to end")
            _, newest = max(checkpoints(out).items())
            os.truncate(newest, 10)
            with satg(*arguments) as rerun:
                resumed = _first_epoch(rerun, out)
    assert resumed >= epoch - 1, f"killed after epoch {epoch}, it went back to {resumed}"
    reference.check(out)
    return {"killed_after_epoch": epoch, "resumed_at_epoch": resumed}


def fill_the_disk(reference, out, rng, stage):
    out.mkdir()
    with namespace() as inside:
        disk = inside.mount_disk(out, "128m")
        arguments = reference.command_with(stage, out / "run")
        with satg(*arguments, prefix=inside.prefix) as driver:
            _reach(driver, disk / "run", stage, rng)
            with open(disk / "ballast", "wb", buffering=0) as ballast:
                while driver.process.poll() is None:  # it takes whatever the run frees, too
                    try:
                        ballast.write(bytes(2**22))
                    except OSError:
                        time.sleep(0.02)
            driver.ends(2)
            assert "Make room" in driver.output, driver.output
        (disk / "ballast").unlink()
        return _rerun(reference, disk / "run", arguments, prefix=inside.prefix)


def restart_the_s3_server(reference, out, rng, stage, seconds_down):
    with s3_server() as server:
        url = server.url("run")
        arguments = reference.command_with(stage, url)
        with satg(*arguments, environment=server.environment) as driver:
            _reach(driver, url, stage, rng, server.files.exists)
            server.kill()
            time.sleep(seconds_down)
            server.start()
            if stopped := driver.ends(0, 2):
                assert "the same command again" in driver.output, driver.output
        if stopped:
            finish(*arguments, environment=server.environment)
        reference.check(server.download(url, out))
    return {"outcome": "stopped, then resumed" if stopped else "retried"}


def damage_a_chunk(reference, out, rng, damage):
    shutil.copytree(reference.store, out)
    before = finished_files(out)
    name = rng.choice(sorted(name for name in before if "/c/" in name))
    damage(out / name)
    assert name in finish("verify", out, status=1)
    assert name in finish(*reference.train(out.with_name("run"), out), status=2)
    finish(*reference.precompute(out))
    again = rewritten(out, before)
    assert {_chunk(each) for each in again} == {_chunk(name)}, again
    reference.check(out)
    return {"file": name, "files_rewritten": len(again)}


def _chunk(name):
    """The stage and the chunk number of a file. A task writes all of a chunk's arrays together."""
    stage, _, *rest = name.split("/")
    return stage, int(rest[rest[0] == "c"].partition(".")[0])


def _reach(driver, out, stage, rng, exists=os.path.exists):
    sign = "scratch/progress.json" if stage == "scratch/fit" else "zarr.json"  # past its start-up
    sign, group = "scratch/pieces" if stage in SLICES else sign, stage.split()[0]
    driver.until(lambda: exists(f"{out}/{group}.zarr/{sign}"), stage)
    time.sleep(rng.uniform(0, (PRECOMPUTE | SLICES | TRAINING)[stage]))
    driver.until(lambda: True, "the fault")


def _rerun(reference, out, arguments, **options):
    before = finished_files(out)
    unfinished = sorted(path.stem for path, each in manifests(out).items() if not each["complete"])
    finish(*arguments, **options)
    assert not rewritten(out, before), "finished shards were done again"
    reference.check(out)
    return {"unfinished": unfinished, "files_kept": len(before)}


def _first_epoch(driver, out):
    """Follow a run to its end, and return the earliest epoch that it says it is at."""
    progress, epochs = out / "scratch/fit.zarr/scratch/progress.json", set()
    progress.unlink()
    while driver.process.poll() is None:
        with suppress(FileNotFoundError):
            epochs.add(int(json.loads(progress.read_text())[0] * SETTINGS["epochs"]) + 1)
        time.sleep(0.05)
    driver.ends(0)
    return min(epochs)
