"""Following a route for every example, as a join through storage.

Each example *asks* about a node at its own time. A second hop *follows* that node's latest events,
and asks about what they refer to. The tasks that hold those nodes' events or features *answer*,
and the answers are *collected* by example. So the work is in proportion to events plus examples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from satg_scale.data.database import BLANK
from satg_scale.engine import Budget, Shuffle, Stage
from satg_scale.engine.shuffle import Pieces, by_bucket
from satg_scale.graph import Dataset, Examples
from satg_scale.graph.events import EventStore
from satg_scale.graph.statistics import scaled
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.store import Table
from satg_scale.tokens.operators.history.logs import LogPart, pair_keys
from satg_scale.tokens.operators.history.routes import Route

# An example has a slot for each node that it asks about: its position times `latest`, and on.
REQUEST = np.dtype(
    [("slot", np.int64), ("time", np.float64), ("node", np.int32), ("partner", np.int32)]
)
BATCH = 2**14  # So many requests are answered at a time.
_SLOT_HALVES = 4  # An answer is a row of 16-bit words, and its slot takes the first so many.
Answerer = Callable[[np.ndarray], list[np.ndarray]]


@dataclass(frozen=True)
class Lookup:
    route: Route
    dataset: Dataset
    examples: Examples
    events: EventStore
    read: EventStore  # This holds the route's logs: it is `events`, or else the labels.
    scaler: dict[str, list[float]]
    rows: slice  # The nodes that the route ends at lie among these.
    width: int

    def fill(self, stage: Stage, token: Table) -> None:
        if not stage.missing_chunks(token):
            return
        stage.steps = 4 if self.route["via"] else 3
        requests = stage.scatter("requests", len(token.chunks), self._ask)
        if self.route["via"]:
            requests = stage.scatter("followed", self.events.parts, partial(self._follow, requests))
        answers = stage.scatter("answers", self._buckets, partial(self._answer, requests))
        stage.fill([token], partial(self._collect, answers))

    # A bucket of requests is a part of the logs; or after those, a share of a chunk of features.

    @property
    def _feature_width(self) -> int:
        return self.route["features"][1] - self.route["features"][0]

    @property
    def _log_buckets(self) -> int:
        return self.events.parts if self.route["logs"] else 0

    @property
    def _feature_chunks(self) -> range:
        size = self.dataset.graph.keys.chunk_rows
        chunks = range(self.rows.start // size, -(-self.rows.stop // size))
        return chunks if self._feature_width else range(0)

    @property
    def _shares(self) -> int:
        """Every example may ask about a small table, so several tasks answer for one chunk."""
        return -(-len(self.examples.like.chunks) // max(len(self._feature_chunks), 1))

    @property
    def _buckets(self) -> int:
        return self._log_buckets + len(self._feature_chunks) * self._shares

    def _ask(self, chunks: Sequence[int]) -> Pieces:
        route, dataset = self.route, self.dataset
        for chunk in chunks:
            rows = self.examples.rows(chunk)
            requests = np.zeros(len(rows), REQUEST)
            requests["slot"] = np.r_[self.examples.like.span(chunk)] * route["latest"]
            requests["time"], requests["node"] = dataset.times_of(rows), dataset.nodes_of(rows)
            if route["parent"] is not None and self.events.parents:
                parents = self.events.parents.take(requests["node"])
                requests["node"] = parents[:, route["parent"]]
                requests["partner"] = parents[:, route["partner"]] if route["partner"] else 0
            requests = requests[(requests["node"] != BLANK) & (requests["partner"] != BLANK)]
            if route["via"]:
                yield from by_bucket(requests["node"] % self.events.parts, requests)
            else:
                yield from self._addressed(requests)

    def _follow(self, asked: Shuffle, parts: Sequence[int]) -> Pieces:
        via, reference, latest = self.route["via"], self.route["reference"], self.route["latest"]
        assert via is not None and reference is not None
        for part, batches in _gather(asked, parts):
            log = LogPart.read(self.events, via, part)
            for batch in batches:
                nodes, times = batch["node"].astype(np.int64), batch["time"].copy()
                requests = batch.repeat(latest)
                requests["slot"] += np.tile(np.arange(latest), len(batch))
                requests["node"] = log.latest(reference, nodes, times, latest).ravel()
                yield from self._addressed(requests[requests["node"] != BLANK])

    def _addressed(self, requests: np.ndarray) -> Pieces:
        if self._log_buckets:
            yield from by_bucket(requests["node"] % self._log_buckets, requests)
        if chunks := self._feature_chunks:
            chunk = requests["node"] // self.dataset.graph.keys.chunk_rows - chunks.start
            share = self._example_chunks(requests) % self._shares
            yield from by_bucket(self._log_buckets + chunk * self._shares + share, requests)

    def _answer(self, asked: Shuffle, buckets: Sequence[int]) -> Pieces:
        """A chunk of examples has two buckets of answers: one of features, and one of logs."""
        for bucket, batches in _gather(asked, buckets):
            of_logs = bucket < self._log_buckets
            answer = self._from_logs(bucket) if of_logs else self._from_features(bucket)
            for batch in batches:
                slots = batch["slot"].copy().view(np.float16).reshape(-1, _SLOT_HALVES)
                answers = np.hstack([each.view(np.uint16) for each in (slots, *answer(batch))])
                yield from by_bucket(2 * self._example_chunks(batch) + of_logs, answers)

    def _from_logs(self, part: int) -> Answerer:
        partner = self.route["reference"] if self.route["partner"] else None
        logs = [LogPart.read(self.read, log, part, partner) for log in self.route["logs"]]

        def answer(batch: np.ndarray) -> list[np.ndarray]:
            keys = batch["node"].astype(np.int64)
            if partner is not None:
                keys = pair_keys(keys, batch["partner"])
            return [log.values(keys, batch["time"].copy()) for log in logs]

        return answer

    def _from_features(self, bucket: int) -> Answerer:
        """A row that is dated after the example is not seen. Its parents may share its time."""
        chunk = self._feature_chunks[(bucket - self._log_buckets) // self._shares]
        table = self.dataset.features
        assert table is not None
        features = to_float16(scaled(table.read(chunk), self.scaler))[
            :, slice(*self.route["features"])
        ]
        made = self.events.times.read(chunk) if self.events.times else None
        is_later = np.greater_equal if self.route["via"] else np.greater

        def answer(batch: np.ndarray) -> list[np.ndarray]:
            rows = batch["node"] - table.span(chunk).start
            values = np.ascontiguousarray(features[rows])
            if made is not None:
                values[is_later(made[rows], batch["time"])] = 0
            return [values]

        return answer

    def _collect(
        self, answers: Shuffle, chunks: Sequence[int], _: Budget
    ) -> Iterator[list[np.ndarray]]:
        gathered = answers.gather(2 * chunk + of_logs for chunk in chunks for of_logs in (0, 1))
        widths = self._feature_width, self.width - self._feature_width
        for chunk in chunks:
            yield [np.hstack([self._mean(next(gathered), chunk, width) for width in widths])]

    def _mean(self, gathered: np.ndarray, chunk: int, width: int) -> np.ndarray:
        """Average each example's answers, adding them in the order of their slots."""
        like, latest = self.examples.like, self.route["latest"]
        answers = gathered.view(np.float16).reshape(-1, _SLOT_HALVES + width)
        slots = answers[:, :_SLOT_HALVES].copy().view(np.int64)[:, 0]
        rows, places = np.divmod(slots - like.span(chunk).start * latest, latest)
        if latest == 1 or not width:
            means = np.zeros((like.size(chunk), width), np.float16)
            means[rows] = answers[:, _SLOT_HALVES:]
            return means
        sums = np.zeros((like.size(chunk), width), np.float32)
        for place in range(latest):
            here = np.flatnonzero(places == place)
            sums[rows[here]] += to_float32(answers[here, _SLOT_HALVES:])
        counts = np.maximum(np.bincount(rows, minlength=len(sums)), 1).astype(np.float32)
        return to_float16(sums / counts[:, None])

    def _example_chunks(self, requests: np.ndarray) -> np.ndarray:
        return requests["slot"] // (self.route["latest"] * self.examples.like.chunk_rows)


def _gather(asked: Shuffle, buckets: Sequence[int]) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Yield the buckets that have requests, each in batches."""
    for bucket, gathered in zip(buckets, asked.gather(buckets), strict=True):
        if len(requests := gathered.view(REQUEST)):
            yield bucket, np.split(requests, range(BATCH, len(requests), BATCH))
