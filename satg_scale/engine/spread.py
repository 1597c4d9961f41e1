"""Spread work over tasks while a source is hashed and opened.

Readers know no engine, and none may have been chosen yet. So the command lends one on request.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from satg_scale.engine.base import Engine
from satg_scale.engine.threads import in_order

T = TypeVar("T")
R = TypeVar("R")

_lender: ContextVar[Callable[[], Engine] | None] = ContextVar("lender", default=None)


@contextmanager
def lending(engine_for_large_graph: Callable[[], Engine]) -> Iterator[None]:
    token = _lender.set(engine_for_large_graph)
    try:
        yield
    finally:
        _lender.reset(token)


def spread(
    call: Callable[[T], R],
    items: Iterable[T],
    is_large: bool,
    files: Sequence[str] | None = (),
    threads: int = 1,
) -> Generator[R, None, None]:
    """Yield a function's results in order. They pass through this process, a few at a time.

    Args:
        is_large: Whether the work is worth tasks, and an engine for them.
        files: What a machine must see to take part. With None, only this machine may.
        threads: How many do the work where there are no tasks. Plain Python gains from only one.
    """
    lender = _lender.get()
    engine = lender() if lender and is_large else None
    if engine is None or engine.name == "local" or engine.workers == 1:
        return in_order(call, items, threads)
    pinned = files is None or (bool(files) and not engine.see_same_files(files))

    def in_task(item: T) -> R:
        return engine.map([partial(call, item)], pinned)[0]

    return in_order(in_task, items, engine.workers_per_machine if pinned else engine.workers)
