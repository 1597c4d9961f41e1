"""Threads within one shard. They run in parallel because the kernels release the GIL."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# This holds a lock, and the values that the threads of the current shard have loaded.
_shard_cache: ContextVar[tuple[Any, dict[str, Any]]] = ContextVar("shard_cache")


def in_threads(call: Callable[[T], object], items: Iterable[T], threads: int) -> None:
    """Call a function on each item in a pool of threads, and raise the first error."""
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(copy_context().run, call, item) for item in items]
        try:
            for future in futures:
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def split_among_threads(
    call: Callable[[Sequence[int]], object], chunks: Sequence[int], threads: int
) -> None:
    """Give each thread every n-th chunk. The threads share a cache of what they load."""
    token = _shard_cache.set((threading.Lock(), {}))
    try:
        if threads == 1:
            call(chunks)
            return
        parts = [chunks[first::threads] for first in range(min(threads, len(chunks)))]
        with one_blas_thread():
            in_threads(call, parts, threads)
    finally:
        _shard_cache.reset(token)


def load_once(name: str, load: Callable[[], T]) -> T:
    """Load a value once for all the threads of the current shard."""
    lock, cache = _shard_cache.get()
    with lock:
        if name not in cache:
            cache[name] = load()
        return cache[name]


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """Yield the same items, making each on another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS to one thread during a block, so that it does not compete with our threads."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Scan the loaded libraries. That is slow, so it is repeated only after an import."""
    return ThreadpoolController()
