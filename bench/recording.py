"""Run `satg` on a real Ray that is told it has more cores or machines, and record every step.

python -m bench.recording CORES MACHINES FILE.json ARGUMENTS OF SATG...
"""

import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from bench.replay import Step, replay
from bench.tracing import Trace

# These work on samples of a bounded size.
_BOUNDED = ("trees", "Linear._fit", "_clear_winners", "_weigh", "_size")
_READS_SOURCE = ("features", "edges")  # They read about as much of the input as they write.
_MESSAGE_SECONDS, _RING_BYTES = 1e-4, 1e9  # A ring of trainers passes on so many bytes a second.
_accounted: dict[int, float] = {}  # Each worker process's CPU time lies in steps up to this.
_CHAIN = ("ray::_train", "ray::TrainController")  # Each starts the next, and then the workers.
_HELPERS = ("ray::SynchronizationActor", "ray::PlacementGroupCleaner", "ray::_Autoscaling")


def main(cores: int, machines: int, file: str, arguments: list[str]) -> int:
    trace, load = Trace(), []
    trace.add(Step("starting Python", cpu=(cpu := time.thread_time()), span=cpu, fixed=cpu))
    trace.skip()
    with trace.following_threads():
        from satg_scale import cli, report

        report.render = trace.fixed(report.render)
        _pretend(cores, machines)
        _follow_ray(trace, load)
        _follow_shards(trace, machines)
        _follow_training(trace)
        sys.argv[1:] = arguments
        status = cli.program()
        trace.cut()
    Path(file).write_text(json.dumps({"steps": list(map(asdict, trace.steps)), "load": sum(load)}))
    return status


def _pretend(cores: int, machines: int) -> None:
    from satg_scale.engine import machine

    machine.usable_cpus = lambda: cores
    for name in ("ray_session", "local", "choose"):
        import_module(f"satg_scale.engine.{name}").usable_cpus = lambda: cores
    sys.modules["satg_scale.engine.ray_session"].usable_cpus = lambda: cores * machines
    if machines == 1:
        return
    from satg_scale.engine import ray_tasks

    real_nodes, options = ray_tasks.nodes, ray_tasks.RayEngine._options
    one = {"CPU": cores, "memory": psutil.virtual_memory().total}
    ray_tasks.nodes = lambda: [real_nodes()[0] | {"Resources": one}] * machines
    ray_tasks.RayEngine._options = lambda *given: options(*given) | {"memory": 0}
    ray_tasks.is_embedded = lambda: False  # So trainers start only when they are needed.


def _follow_ray(trace: Trace, load: list[float]) -> None:
    """Ray starts and stops in other processes, so those steps are timed by the clock."""
    from satg_scale.engine import choose

    session = choose.ray_session

    @contextmanager
    def timed_session(verbose: bool) -> Iterator[None]:
        def add(label: str) -> None:
            seconds = time.perf_counter() - start
            trace.add(Step(label, cpu=seconds, span=seconds, fixed=seconds))
            trace.skip()

        trace.cut()
        start, withheld = time.perf_counter(), _withheld()
        with session(verbose):
            add("starting Ray")
            yield
            trace.cut()
            load.append(
                (_cpu_of_daemons() + _withheld() - withheld) / (time.perf_counter() - start)
            )
            start = time.perf_counter()
        add("stopping Ray")

    choose.ray_session = timed_session


def _withheld() -> float:
    """Return how long this process's cores have waited for the disk or for the hypervisor."""
    cores = psutil.cpu_times(percpu=True)
    return sum(cores[core].iowait + cores[core].steal for core in os.sched_getaffinity(0))


def _cpu_of_daemons() -> float:
    """Return the CPU time of Ray's own processes, which run beside every step."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            if not title.startswith("ray::") or "Agent" in title:
                total += sum(process.cpu_times()[:2])
    return total


def _follow_shards(trace: Trace, machines: int) -> None:
    from ray import cloudpickle

    from satg_scale.engine.ray_tasks import RayEngine
    from satg_scale.engine.slots import Slots

    holding, execute = Slots.holding, RayEngine._execute

    @contextmanager
    def traced_holding(slots: Any, size: int) -> Iterator[None]:
        if not size:
            yield
            return
        with trace.holding(f"slots {id(slots)}", slots._limit, size), holding(slots, size):
            yield

    def traced_execute(engine: Any, shard: Any, stopped: Callable[[], bool]) -> Any:
        call = partial(import_module("bench.recording").run_task, cloudpickle.dumps(shard.call))
        result = execute(engine, replace(shard, call=call), stopped)
        (written, step, process, spent), traffic = result.written, result.traffic
        _accounted[process] = spent
        step.label, step.slots = _label(shard), engine._size(shard)
        # The pretended machines share one copy of the edges, and real ones would each fetch theirs.
        step.moved = traffic.get("read", 0) + (machines - 1) * traffic.get("edges", 0)
        step.moved += traffic.get("written", 0) * (2 if step.label in _READS_SOURCE else 1)
        if step.label in _BOUNDED:
            step.fixed, step.cpu, step.moved = step.span, step.span, 0
        trace.cut()
        trace.add(step)
        return result._replace(written=written)

    Slots.holding, RayEngine._execute = traced_holding, traced_execute


def _label(shard: Any) -> str:
    if stage := getattr(getattr(shard.on_done, "func", None), "__self__", None):
        return stage.title
    return getattr(shard.call, "func", shard.call).__qualname__


_is_new_worker = True


def run_task(pickled: bytes) -> tuple[Any, Step, int, float]:
    """Run a shard's work. A worker's first task also pays for the start of its process."""
    global _is_new_worker
    trace, before = Trace(), time.process_time()
    start, _is_new_worker = before if _is_new_worker else 0, False
    trace.skip()
    with trace.following_threads():
        result = pickle.loads(pickled)()
        trace.cut()
    cpu = start + time.process_time() - before
    span = start + replay(trace.steps, float("inf")).seconds
    fixed = replay(trace.steps, float("inf"), scale=0).seconds
    step = Step(cpu=max(cpu, span), span=span, fixed=start + fixed)
    return result, step, os.getpid(), time.process_time()


def _follow_training(trace: Trace) -> None:
    from ray import cloudpickle

    from satg_scale.engine.ray_tasks import RayEngine
    from satg_scale.engine.ray_trainers import START_SECONDS

    train, expect, expected = RayEngine.train, RayEngine.expect_training, []

    def traced_expect(engine: Any, workers: int, seconds: float, module: str) -> None:
        expect(engine, workers, seconds, module)
        if engine._waiting:
            timer = Step(after=[trace.cut()], wait=max(seconds - START_SECONDS, 0))
            expected.append(trace.add(timer, alone=True))

    def traced_train(engine: Any, job: Callable, checkpoints: str, workers: int) -> None:
        if workers == 1:
            train(engine, job, checkpoints, workers)
            return
        asked = trace.cut()
        with tempfile.TemporaryDirectory() as folder:
            run = import_module("bench.recording").run_trainer
            train(
                engine,
                partial(run, cloudpickle.dumps(job), folder, dict(_accounted)),
                checkpoints,
                workers,
            )
            starts, works, chains, helpers = zip(
                *(json.loads(path.read_text()) for path in Path(folder).iterdir()), strict=True
            )
        span = max(chains) + max(starts)
        cpu = max(chains) + max(helpers) + sum(starts)
        after = [expected.pop() if expected else asked]
        start = trace.add(Step("starting Ray Train", after, cpu, span, max(cpu, span)), alone=True)
        trace.add(Step("training", [start], sum(works), max(works)))
        trace.skip()

    RayEngine.train, RayEngine.expect_training = traced_train, traced_expect


def run_trainer(pickled: bytes, folder: str, accounted: dict[int, float], session: Any) -> None:
    """Gloo's threads spin while another trainer waits for a core, so an exchange is modelled."""
    job = pickle.loads(pickled)
    chain, helpers = (_cpu_of_siblings(titles, accounted) for titles in (_CHAIN, _HELPERS))
    add_up, exchanges = session.add_up, []

    def counted(tensors: Any) -> None:
        size = sum(tensor.nbytes for tensor in tensors)
        exchanges.append(2 * (session.workers - 1) * _MESSAGE_SECONDS + 2 * size / _RING_BYTES)
        add_up(tensors)

    session.add_up, start, before = counted, time.process_time(), time.thread_time()
    job(session)
    times = [start, time.thread_time() - before + sum(exchanges), chain, helpers]
    Path(folder, str(session.rank)).write_text(json.dumps(times))


def _cpu_of_siblings(titles: tuple[str, ...], accounted: dict[int, float]) -> float:
    total = 0.0
    for process in psutil.Process().parent().children():
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(titles):
                total += sum(process.cpu_times()[:2]) - accounted.get(process.pid, 0)
    return total


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:]))
