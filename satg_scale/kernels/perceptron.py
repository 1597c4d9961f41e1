"""A network of one hidden layer, small enough to fit in a blink. Its weights are one vector."""

import numpy as np
from scipy.special import softmax

_HIDDEN, _STEPS, _BATCH = 32, 200, 512
_RATE, _DECAY, _LEAST_SPREAD = 0.02, 0.3, 0.02


def size_of(inputs: int, outputs: int) -> int:
    return (inputs + 1) * _HIDDEN + (_HIDDEN + 1) * outputs


def forward(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    first, second = _layers(weights, inputs.shape[1])
    return np.maximum(inputs @ first[:-1] + first[-1], 0) @ second[:-1] + second[-1]


def gradient_of(
    weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, pull: np.ndarray, logits: bool
) -> np.ndarray:
    """Of the cross-entropy of `logits`, or else half the squared error; rows weighed by `pull`."""
    first, second = _layers(weights, inputs.shape[1])
    hidden = np.maximum(inputs @ first[:-1] + first[-1], 0)
    outputs = hidden @ second[:-1] + second[-1]
    errors = ((softmax(outputs, axis=1) if logits else outputs) - targets) * pull[:, None]
    back = (errors @ second[:-1].T) * (hidden > 0)
    parts = inputs.T @ back, back.sum(axis=0), hidden.T @ errors, errors.sum(axis=0)
    return np.concatenate(parts, axis=None)


def fit(
    inputs: np.ndarray, targets: np.ndarray, pull: np.ndarray, logits: bool, seed: int
) -> np.ndarray:
    """By AdamW, on standardised inputs. Without a row, every output is 0."""
    random, (rows, width) = np.random.default_rng(seed), inputs.shape
    weights = np.zeros(size_of(width, targets.shape[1]), np.float32)
    if not rows:
        return weights
    centre, spread = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), _LEAST_SPREAD)
    inputs, pull = (inputs - centre) / spread, pull / pull.mean()
    for layer in (layers := _layers(weights, width)):
        layer[:] = random.uniform(-1, 1, layer.shape) / np.sqrt(len(layer))
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, _STEPS + 1):
        batch = random.integers(rows, size=_BATCH) if rows > _BATCH else slice(None)
        gradient = gradient_of(weights, inputs[batch], targets[batch], pull[batch], logits)
        mean += (gradient - mean) * (0.1 / (1 - 0.9**step))
        square += (gradient**2 - square) * (0.001 / (1 - 0.999**step))
        move = mean / (np.sqrt(square) + 1e-6) + _DECAY * weights
        weights -= _RATE * (1 - (step - 1) / _STEPS) * move
    first = layers[0]
    first[:-1] /= spread[:, None]
    first[-1] -= centre @ first[:-1]
    return weights


def _layers(weights: np.ndarray, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Views, whose last rows are the biases."""
    first, second = np.split(weights, [(inputs + 1) * _HIDDEN])
    return first.reshape(inputs + 1, _HIDDEN), second.reshape(_HIDDEN + 1, -1)
