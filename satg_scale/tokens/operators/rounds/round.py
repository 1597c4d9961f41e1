"""One round of message passing between small networks, computed a chunk of nodes at a time.

The rounds are cross-fitted. Each fold has its own copy, which never reads that fold's labels: the
next fold's labels are the targets of its networks, and those of the other folds are its inputs.
A copy's *belief* about a node is the node's label if that is an input, and else its last estimate.

In a round, the *message network* compares each node's features with what is believed around it,
and tells the neighbours how far off that seems. The *update network* then estimates each node's
class anew from the messages that it got. Arrays here are (nodes, folds, columns).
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
from satg_scale.tokens.signals.labels import MaskedLabels

SAMPLE_VALUES = 2**22  # The networks of all folds together are fitted on at most so many values.

_ArrayPair = tuple[np.ndarray, np.ndarray]


def class_priors(labels: MaskedLabels) -> np.ndarray:
    """Return each fold's first estimate, which is the share of each class in the other folds."""
    counts = np.zeros((labels.folds, labels.classes))
    for chunk in labels.codes.chunks:
        codes, folds = labels.read(chunk)
        np.add.at(counts, (folds[codes >= 0], codes[codes >= 0]), 1)
    others = counts.sum(axis=0) - counts + 1
    return (others / others.sum(axis=1, keepdims=True)).astype(np.float32)


def weight_count(features: int, classes: int) -> int:
    return perceptron.parameter_count(features + 1 + 3 * classes, classes)


@dataclass(frozen=True, kw_only=True)
class Round:
    """Each table is filled from those above it."""

    labels: MaskedLabels
    features: Table | None
    scaler: dict[str, list[float]]
    unread: np.ndarray  # The networks are fitted without these features, which they would overfit.
    prior: Table
    previous: Table | None  # It holds the last round's estimates.
    mean_beliefs: Table
    message_network: Table
    mean_messages: Table
    update_network: Table
    updated: Table

    def beliefs(self, chunk: int) -> np.ndarray:
        """Return the belief and its variance, then for a target the belief's error and a 1."""
        one_hot, is_input, is_target = self._labels(chunk)
        belief = np.where(is_input, one_hot, self._last_estimates(chunk))
        parts = belief, belief * (1 - belief), (one_hot - belief) * is_target, is_target
        return _flattened(np.concatenate(parts, axis=2))

    def messages(self, chunk: int) -> np.ndarray:
        return _flattened(_forward(self.message_network, *self._message_inputs(chunk)).clip(-1, 1))

    def estimates(self, chunk: int) -> np.ndarray:
        logits = _forward(self.update_network, *self._update_inputs(chunk))
        return _flattened(softmax(logits, axis=2))

    def tokens(self, examples: Examples, chunk: int) -> np.ndarray:
        """Give a training node its own fold's copy, and any other node the mean of all copies."""
        _, folds = self.labels.read(chunk, examples)
        tables = self.updated, self.mean_beliefs, self.mean_messages
        parts = [self._by_fold(examples.take(table, chunk)) for table in tables]
        copies = np.concatenate([part[..., : self.labels.classes] for part in parts], axis=2)
        out_of_fold = copies[np.arange(len(folds)), folds]
        return to_float16(np.where(folds[:, None] >= 0, out_of_fold, copies.mean(axis=1)))

    def fit_message_network(self) -> np.ndarray:
        """Fit it to the mean error of the beliefs about those neighbours that are targets."""

        def targets(chunk: int) -> _ArrayPair:
            around = self._by_fold(self.mean_beliefs.read(chunk))
            errors, share = around[..., 2 * self.labels.classes : -1], around[..., -1:]
            degree = self.labels.graph.degree.read(chunk).astype(np.float32)
            return errors / np.maximum(share, 1e-8), share[..., 0] * degree[:, None]

        return self._fit(self._message_inputs, targets, logits=False)

    def fit_update_network(self) -> np.ndarray:
        def targets(chunk: int) -> _ArrayPair:
            one_hot, _, is_target = self._labels(chunk)
            return one_hot * is_target, is_target[..., 0].astype(np.float32)

        return self._fit(self._update_inputs, targets, logits=True)

    def _fit(
        self,
        inputs_of: Callable[[int], _ArrayPair],
        targets_of: Callable[[int], _ArrayPair],
        logits: bool,
    ) -> np.ndarray:
        """Return each fold's weights. `targets_of` gives a chunk's targets and sample weights."""
        folds, classes = self.labels.folds, self.labels.classes
        width = (self.features.width if self.features else 0) + 1 + 3 * classes
        samples = [_ThinnedRows(width + classes + 1, SAMPLE_VALUES // folds) for _ in range(folds)]
        for chunk in self.labels.codes.chunks:
            targets, weights = targets_of(chunk)
            if not weights.any():
                continue
            shared, by_fold = inputs_of(chunk)
            shared[:, self.unread] = 0
            for fold, sample in enumerate(samples):
                rows = np.flatnonzero(weights[:, fold])
                parts = [values[rows, fold] for values in (by_fold, targets, weights[..., None])]
                sample.add(np.hstack([shared[rows], *parts]))
        networks = []
        for sample in samples:
            inputs, targets, weights = np.hsplit(sample.rows, [width, -1])
            networks.append(
                perceptron.fit(inputs, targets, weights[:, 0], logits, self.labels.seed)
            )
        return np.stack(networks)

    def _message_inputs(self, chunk: int) -> _ArrayPair:
        one_hot, is_input, _ = self._labels(chunk)
        around = self._by_fold(self.mean_beliefs.read(chunk))[..., : 2 * self.labels.classes]
        belief = np.where(is_input, one_hot, self._last_estimates(chunk))
        return self._node_features(chunk), np.concatenate([belief, around], axis=2)

    def _update_inputs(self, chunk: int) -> _ArrayPair:
        around = self._by_fold(self.mean_beliefs.read(chunk))[..., : self.labels.classes]
        messages = self._by_fold(self.mean_messages.read(chunk))
        parts = np.log(self._last_estimates(chunk) + 1e-3), around, messages
        return self._node_features(chunk), np.concatenate(parts, axis=2)

    def _node_features(self, chunk: int) -> np.ndarray:
        features = [scaled(self.features.read(chunk), self.scaler)] if self.features else []
        degree = self.labels.graph.degree.read(chunk).astype(np.float32)
        return np.hstack([*features, np.log1p(degree)[:, None]])

    def _last_estimates(self, chunk: int) -> np.ndarray:
        if self.previous:
            return self._by_fold(self.previous.read(chunk))
        prior = self.prior.load()
        return np.broadcast_to(prior, (self.labels.codes.size(chunk), *prior.shape))

    def _labels(self, chunk: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the one-hot labels, and whether each is an input or a target of each copy."""
        count = self.labels.folds
        codes, folds = (values[:, None, None] for values in self.labels.read(chunk))
        ahead = np.where(codes >= 0, (folds - np.arange(count)[:, None]) % count, 0)
        return (codes == np.arange(self.labels.classes)).astype(np.float32), ahead > 1, ahead == 1

    def _by_fold(self, values: np.ndarray) -> np.ndarray:
        return to_float32(values).reshape(len(values), self.labels.folds, -1)


class _ThinnedRows:
    """Keeps every row that is added, or every second or fourth, to hold about `most` values."""

    def __init__(self, width: int, most: int) -> None:
        self.rows = np.empty((0, width), np.float32)
        self._most, self._stride = most, 1

    def add(self, rows: np.ndarray) -> None:
        self.rows = np.vstack([self.rows, rows[:: self._stride]])
        while self.rows.size > self._most and len(self.rows) > 1:
            self.rows, self._stride = self.rows[::2], 2 * self._stride


def _forward(networks: Table, shared: np.ndarray, by_fold: np.ndarray) -> np.ndarray:
    inputs = (np.hstack([shared, values]) for values in by_fold.swapaxes(0, 1))
    return np.stack(list(map(perceptron.forward, networks.load(), inputs)), axis=1)


def _flattened(values: np.ndarray) -> np.ndarray:
    return to_float16(np.ascontiguousarray(values, np.float32).reshape(len(values), -1))
