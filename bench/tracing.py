"""Cut the threads of this process into steps, wherever one hands work to another or waits for it.

A step's time is its thread's CPU time, so it does not matter how many threads shared a core.
"""

import importlib._bootstrap
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any
from unittest.mock import patch

from numba.core.dispatcher import Dispatcher

from bench.replay import Step


class _Thread(threading.local):
    last: int | None = None  # This is its latest step.
    clock = 0.0  # And this its CPU time at the end of that.
    fixed = 0.0
    in_fixed_work = False


class Trace:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._thread, self._lock, self._pools = _Thread(), threading.Lock(), count()

    def cut(self) -> int:
        """End this thread's current step, and return its number."""
        thread, now = self._thread, time.thread_time()
        cpu, fixed = now - thread.clock, thread.fixed
        thread.clock, thread.fixed = now, 0.0
        fixed = cpu if thread.in_fixed_work else min(fixed, cpu)
        return self.add(Step(_place(), cpu=cpu, span=cpu, fixed=fixed))

    def add(self, step: Step, alone: bool = False) -> int:
        """Add a step of this thread; or, if it is `alone`, one that runs beside the thread."""
        if not alone and self._thread.last is not None:
            step.after.append(self._thread.last)
        with self._lock:
            self.steps.append(step)
            number = len(self.steps) - 1
        if not alone:
            self._thread.last = number
        return number

    def skip(self) -> None:
        """Leave out this thread's CPU time since its last step, which another step stands for."""
        self._thread.clock, self._thread.fixed = time.thread_time(), 0.0

    @contextmanager
    def holding(self, pool: str, size: int, taken: int) -> Iterator[None]:
        self.cut()
        self.add(Step(takes=(pool, size, taken)))
        try:
            yield
        finally:
            self.cut()
            self.add(Step(gives=(pool, size, taken)))

    def fixed(self, call: Callable) -> Callable:
        """Wrap a function whose time does not grow with the graph."""

        def timed(*arguments: Any, **keywords: Any) -> Any:
            thread = self._thread
            if thread.in_fixed_work:
                return call(*arguments, **keywords)
            start, thread.in_fixed_work = time.thread_time(), True
            try:
                return call(*arguments, **keywords)
            finally:
                thread.fixed += time.thread_time() - max(start, thread.clock)
                thread.in_fixed_work = False

        return timed

    @contextmanager
    def following_threads(self) -> Iterator[None]:
        submit, result, set_result = ThreadPoolExecutor.submit, Future.result, Future.set_result

        def traced_submit(pool: Any, call: Callable, /, *arguments: Any) -> Future:
            name, parent = vars(pool).setdefault("name", f"pool {next(self._pools)}"), self.cut()

            def run() -> Any:
                self.skip()
                self._thread.last = parent
                with self.holding(name, pool._max_workers, 1):
                    return call(*arguments)

            return submit(pool, run)

        def traced_set_result(future: Any, value: Any) -> None:
            future.step = self.cut()
            set_result(future, value)

        def traced_result(future: Any, timeout: float | None = None) -> Any:
            self.cut()
            value = result(future, timeout)
            self.add(Step(after=[future.step] if hasattr(future, "step") else []))
            return value

        loader = importlib._bootstrap
        with ExitStack() as stack:
            for owner, name, new in (
                (ThreadPoolExecutor, "submit", traced_submit),
                (Future, "result", traced_result),
                (Future, "set_result", traced_set_result),
                (loader, "_load_unlocked", self.fixed(loader._load_unlocked)),
                (Dispatcher, "compile", self.fixed(Dispatcher.compile)),
            ):
                stack.enter_context(patch.object(owner, name, new))
            yield


def _place() -> str:
    """Name the innermost function of the package that is running, outside the engine."""
    frame = sys._getframe()
    while frame := frame.f_back:
        path = frame.f_code.co_filename
        if "/satg_scale/" in path and "/satg_scale/engine/" not in path:
            return f"driver, up to {frame.f_code.co_qualname.partition('.<')[0]}"
    return "driver"
