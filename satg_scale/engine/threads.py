"""Threads within one shard. They run in parallel because the kernels release the GIL."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# This holds the values that the threads of the current shard have loaded, or are loading.
_shard_cache: ContextVar[dict[str, Future[Any]]] = ContextVar("shard_cache")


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
    token = _shard_cache.set({})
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
    mine = Future[T]()
    if (shared := _shard_cache.get().setdefault(name, mine)) is mine:
        try:
            mine.set_result(load())
        except BaseException as error:
            mine.set_exception(error)
    return shared.result()


def in_order(call: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """Yield a function's results in order, while threads work on the next few items.

    Closing the generator waits for them.
    """
    coming = deque[Future[R]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            coming.append(pool.submit(copy_context().run, call, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """Yield the same items, making each on another thread while the one before is in use."""
    advance: Callable[[], T | None] = partial(copy_context().run, partial(next, items, None))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(advance)
        while (item := future.result()) is not None:
            future = pool.submit(advance)
            yield item


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS to one thread during a block, so that it does not compete with our threads."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Scan the loaded libraries. That is slow, so it is repeated only after an import."""
    return ThreadpoolController()
