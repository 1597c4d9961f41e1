"""One round of the chains that label rounds are made of, a chunk of nodes at a time.

Each fold has a chain, which never reads that fold's labels. The next fold's labels *teach*
its two small networks, and the others' are *known*. A chain believes a known label, and elsewhere
its last estimate. In a round, each node's *relay* compares its own features with what is believed
around it, and tells its neighbours how far off that seems. The *judge* then estimates each node's
class anew, from what it was told. Arrays here are (nodes, chains, columns).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from satg_scale.graph import Examples
from satg_scale.graph.statistics import scaled
from satg_scale.kernels import perceptron
from satg_scale.kernels.half import to_float16, to_float32
from satg_scale.store import Table
from satg_scale.tokens.labels import TrainingLabels

SAMPLE_VALUES = 2**22  # at most, that the chains are taught on


def priors(labels: TrainingLabels) -> np.ndarray:
    """Each chain's first estimate: the shares of the classes outside its fold."""
    counts, nodes = np.zeros((labels.folds, labels.classes)), Examples(labels.graph.keys)
    for chunk in labels.codes.chunks:
        codes, folds = labels.read(nodes, chunk)
        np.add.at(counts, (folds[codes >= 0], codes[codes >= 0]), 1)
    others = counts.sum(axis=0) - counts + 1
    return (others / others.sum(axis=1, keepdims=True)).astype(np.float32)


def network_size(features: int, classes: int) -> int:
    return perceptron.size_of(features + 1 + 3 * classes, classes)


@dataclass(frozen=True)
class Round:
    """Each table is filled from those above it."""

    labels: TrainingLabels
    features: Table | None
    scaler: dict[str, list[float]]
    prior: Table
    before: Table | None  # the last round's estimates
    around: Table  # the neighbours' mean of `beliefs`
    relay: Table
    told: Table  # the neighbours' mean of `messages`
    judge: Table
    after: Table  # the new `estimates`

    def beliefs(self, chunk: int) -> np.ndarray:
        """The belief and its variance; and where a label teaches, the belief's error and a 1."""
        truth, known, teaches = self._labels(chunk)
        belief = np.where(known, truth, self._earlier(chunk))
        parts = belief, belief * (1 - belief), (truth - belief) * teaches, teaches
        return _flat(np.concatenate(parts, axis=2))

    def messages(self, chunk: int) -> np.ndarray:
        return _flat(_apply(self.relay, *self._relay_inputs(chunk)).clip(-1, 1))

    def estimates(self, chunk: int) -> np.ndarray:
        return _flat(softmax(_apply(self.judge, *self._judge_inputs(chunk)), axis=2))

    def tokens(self, examples: Examples, chunk: int) -> np.ndarray:
        """A training node has its own fold's chain, and any other node the mean of all."""
        tables, folds = (self.after, self.around, self.told), self.labels.read(examples, chunk)[1]
        parts = [self._by_chain(examples.take(table, chunk)) for table in tables]
        chains = np.concatenate([part[..., : self.labels.classes] for part in parts], axis=2)
        own = chains[np.arange(len(folds)), folds]
        return to_float16(np.where(folds[:, None] >= 0, own, chains.mean(axis=1)))

    def teach_relay(self) -> np.ndarray:
        """To foretell the mean error among a node's teaching neighbours."""

        def lesson(chunk: int) -> tuple[np.ndarray, np.ndarray]:
            around = self._by_chain(self.around.read(chunk))
            errors, share = around[..., 2 * self.labels.classes : -1], around[..., -1:]
            degree = self.labels.graph.degree.read(chunk).astype(np.float32)
            return errors / np.maximum(share, 1e-8), share[..., 0] * degree[:, None]

        return self._teach(self._relay_inputs, lesson, logits=False)

    def teach_judge(self) -> np.ndarray:
        def lesson(chunk: int) -> tuple[np.ndarray, np.ndarray]:
            truth, _, teaches = self._labels(chunk)
            return truth * teaches, teaches[..., 0].astype(np.float32)

        return self._teach(self._judge_inputs, lesson, logits=True)

    def _teach(
        self,
        inputs: Callable[[int], tuple[np.ndarray, np.ndarray]],
        lesson: Callable[[int], tuple[np.ndarray, np.ndarray]],
        logits: bool,
    ) -> np.ndarray:
        """Each chain's weights."""
        folds, classes = self.labels.folds, self.labels.classes
        width = (self.features.width if self.features else 0) + 1 + 3 * classes
        samples = [_Sample(width + classes + 1, SAMPLE_VALUES // folds) for _ in range(folds)]
        for chunk in self.labels.codes.chunks:
            targets, pull = lesson(chunk)
            if pull.any():
                own, rest = inputs(chunk)
                for chain, sample in enumerate(samples):
                    rows = np.flatnonzero(pull[:, chain])
                    each = (values[rows, chain] for values in (rest, targets, pull[..., None]))
                    sample.add(np.hstack([own[rows], *each]))
        lessons = (np.hsplit(sample.rows, [width, -1]) for sample in samples)
        seed = self.labels.seed
        return np.stack([perceptron.fit(x, y, w[:, 0], logits, seed) for x, y, w in lessons])

    def _relay_inputs(self, chunk: int) -> tuple[np.ndarray, np.ndarray]:
        truth, known, _ = self._labels(chunk)
        around = self._by_chain(self.around.read(chunk))[..., : 2 * self.labels.classes]
        belief = np.where(known, truth, self._earlier(chunk))
        return self._own(chunk), np.concatenate([belief, around], axis=2)

    def _judge_inputs(self, chunk: int) -> tuple[np.ndarray, np.ndarray]:
        around, told = (self._by_chain(table.read(chunk)) for table in (self.around, self.told))
        parts = np.log(self._earlier(chunk) + 1e-3), around[..., : self.labels.classes], told
        return self._own(chunk), np.concatenate(parts, axis=2)

    def _own(self, chunk: int) -> np.ndarray:
        features = [scaled(self.features.read(chunk), self.scaler)] if self.features else []
        degree = self.labels.graph.degree.read(chunk).astype(np.float32)
        return np.hstack([*features, np.log1p(degree)[:, None]])

    def _earlier(self, chunk: int) -> np.ndarray:
        if self.before:
            return self._by_chain(self.before.read(chunk))
        prior = self.prior.load()
        return np.broadcast_to(prior, (self.labels.codes.size(chunk), *prior.shape))

    def _labels(self, chunk: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The one-hot label; whether each chain knows it; and whether it teaches that chain."""
        labels = self.labels
        codes, folds = (a[:, None, None] for a in labels.read(Examples(labels.graph.keys), chunk))
        ahead = np.where(codes >= 0, (folds - np.arange(labels.folds)[:, None]) % labels.folds, 0)
        return (codes == np.arange(labels.classes)).astype(np.float32), ahead > 1, ahead == 1

    def _by_chain(self, values: np.ndarray) -> np.ndarray:
        return to_float32(values).reshape(len(values), self.labels.folds, -1)


class _Sample:
    """Every row that is added, or every second, or fourth, so as to hold about `most` values."""

    def __init__(self, width: int, most: int) -> None:
        self.rows, self._most, self._stride = np.empty((0, width), np.float32), most, 1

    def add(self, rows: np.ndarray) -> None:
        self.rows = np.vstack([self.rows, rows[:: self._stride]])
        while self.rows.size > self._most and len(self.rows) > 1:
            self.rows, self._stride = self.rows[::2], 2 * self._stride


def _apply(networks: Table, own: np.ndarray, rest: np.ndarray) -> np.ndarray:
    inputs = (np.hstack([own, each]) for each in rest.swapaxes(0, 1))
    return np.stack(list(map(perceptron.forward, networks.load(), inputs)), axis=1)


def _flat(values: np.ndarray) -> np.ndarray:
    return to_float16(np.ascontiguousarray(values, np.float32).reshape(len(values), -1))
