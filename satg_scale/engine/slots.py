"""A count of free workers, which threads take in their order of arrival."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Slots:
    def __init__(self, count: int) -> None:
        self._limit = count
        self._taken = 0
        self._queue = deque[object]()
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Wait for so many slots. No later arrival goes first, so a large shard cannot starve."""
        if size:
            self._take(size)
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._changed.notify_all()

    def shrink(self) -> int:
        """Allow a quarter fewer from now on, and return how many that is."""
        with self._changed:
            self._limit = max(self._limit * 3 // 4, 1)
            return self._limit

    def _take(self, size: int) -> None:
        ticket = object()

        def is_ready() -> bool:
            has_room = not self._taken or self._taken + size <= self._limit
            return has_room and self._queue[0] is ticket

        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(is_ready)
            self._queue.popleft()
            self._taken += size
            self._changed.notify_all()
