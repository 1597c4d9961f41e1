"""Replay recorded steps on a simulated cluster, and find the chain of steps that sets its time."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class Step:
    """A stretch of one thread, or a whole task. Steps are known by their places in a list."""

    label: str = ""
    after: list[int] = field(default_factory=list)
    cpu: float = 0.0  # These are seconds, over all of its threads.
    span: float = 0.0  # It lasts so long if each of its threads has a core.
    fixed: float = 0.0  # This much of both would be the same on a larger graph.
    wait: float = 0.0  # It also lasts so long, without any core.
    moved: float = 0.0  # It moves so many bytes, over a link whose share it has in `slots`.
    slots: int = 1
    # These are (pool, its size, count). A step starts once it has taken that many of a pool.
    takes: tuple[str, int, int] | None = None
    gives: tuple[str, int, int] | None = None


class Replay(NamedTuple):
    seconds: float
    critical_path: Counter[str]  # It has the seconds of each label.


def replay(
    steps: list[Step], cores: float, scale: float = 1, slot_bandwidth: float = float("inf")
) -> Replay:
    """Steps that want more cores than there are all slow down alike.

    Everything but the fixed parts takes `scale` times as long as it did.
    """
    followers, unmet = defaultdict(list), [len(step.after) for step in steps]
    for number, step in enumerate(steps):
        for earlier in step.after:
            followers[earlier].append(number)
    queues, taken = defaultdict(deque), Counter()
    left, demand, started, ended, cause = {}, {}, {}, {}, {}
    now, last = 0.0, None

    def start(number: int) -> None:
        step = steps[number]
        cpu, span = (t + (scale - 1) * max(t - step.fixed, 0) for t in (step.cpu, step.span))
        left[number] = span + step.wait + scale * step.moved / (slot_bandwidth * step.slots)
        demand[number] = cpu / left[number] if left[number] > 0 else 0
        started[number], cause[number] = now, last

    def admit(pool: str) -> None:
        while queues[pool]:
            _, size, count = steps[queues[pool][0]].takes
            if taken[pool] and taken[pool] + count > size:
                return
            taken[pool] += count
            start(queues[pool].popleft())

    def arrive(number: int) -> None:
        if takes := steps[number].takes:
            queues[takes[0]].append(number)
            admit(takes[0])
        else:
            start(number)

    for number in [number for number, count in enumerate(unmet) if not count]:
        arrive(number)
    while left:
        pace = min(cores / max(sum(demand[number] for number in left), 1e-9), 1)
        paces = {number: pace if demand[number] else 1 for number in left}
        last = min(left, key=lambda number: left[number] / paces[number])
        seconds = max(left[last] / paces[last], 0)
        for number in left:
            left[number] -= seconds * paces[number]
        now = ended[last] = now + seconds
        del left[last]
        if gives := steps[last].gives:
            taken[gives[0]] -= gives[2]
            admit(gives[0])
        for follower in followers[last]:
            unmet[follower] -= 1
            if not unmet[follower]:
                arrive(follower)
    assert len(ended) == len(steps), "some steps wait for each other"

    path = Counter()
    while last is not None:
        path[steps[last].label] += ended[last] - started[last]
        last = cause[last]
    return Replay(now, path)
