"""The threads of a task that has a machine to itself. The kernels release the GIL."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
_shelf: ContextVar[tuple[Any, dict[str, Any]]] = ContextVar("shelf")


def in_threads(call: Callable[[T], object], items: Iterable[T], threads: int) -> None:
    """Call for each item, and raise the first error."""
    with ThreadPoolExecutor(threads) as pool:
        started = [pool.submit(copy_context().run, call, item) for item in items]
        try:
            for each in started:
                each.result()
        finally:
            pool.shutdown(cancel_futures=True)


def in_lanes(call: Callable[[Sequence[int]], object], chunks: Sequence[int], threads: int) -> None:
    """Deal the chunks to threads, which share whatever they load `once`."""
    token = _shelf.set((threading.Lock(), {}))
    try:
        if threads == 1:
            call(chunks)
            return
        with threadpool_limits(1, "blas"):
            in_threads(call, filter(None, (chunks[i::threads] for i in range(threads))), threads)
    finally:
        _shelf.reset(token)


def once(name: str, load: Callable[[], T]) -> T:
    """What the first lane to ask has loaded."""
    lock, shelf = _shelf.get()
    with lock:
        if name not in shelf:
            shelf[name] = load()
        return shelf[name]


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
