"""A small perceptron with one hidden layer, in NumPy. Its weights are one flat vector."""

import numpy as np
from scipy.special import softmax

_HIDDEN = 32
_STEPS = 200
_BATCH_SIZE = 512
_LEARNING_RATE = 0.02
_WEIGHT_DECAY = 0.3
_MIN_DEVIATION = 0.02


def parameter_count(inputs: int, outputs: int) -> int:
    return (inputs + 1) * _HIDDEN + (_HIDDEN + 1) * outputs


def forward(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    first, second = _layers(weights, inputs.shape[1])
    return np.maximum(inputs @ first[:-1] + first[-1], 0) @ second[:-1] + second[-1]


def loss_gradient(
    weights: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
    row_weights: np.ndarray,
    logits: bool,
) -> np.ndarray:
    """Return the gradient of the cross-entropy if `logits`, or else of half the squared error."""
    first, second = _layers(weights, inputs.shape[1])
    hidden = np.maximum(inputs @ first[:-1] + first[-1], 0)
    outputs = hidden @ second[:-1] + second[-1]
    predictions = softmax(outputs, axis=1) if logits else outputs
    errors = (predictions - targets) * row_weights[:, None]
    d_hidden = (errors @ second[:-1].T) * (hidden > 0)
    parts = inputs.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ errors, errors.sum(axis=0)
    return np.concatenate(parts, axis=None)


def fit(
    inputs: np.ndarray, targets: np.ndarray, row_weights: np.ndarray, logits: bool, seed: int
) -> np.ndarray:
    """Return weights fitted by AdamW. If there are no rows, every output will be 0."""
    random = np.random.default_rng(seed)
    rows, width = inputs.shape
    weights = np.zeros(parameter_count(width, targets.shape[1]), np.float32)
    if not rows:
        return weights
    centre = inputs.mean(axis=0)
    deviation = np.maximum(inputs.std(axis=0), _MIN_DEVIATION)
    inputs = (inputs - centre) / deviation
    row_weights = row_weights / row_weights.mean()
    first, second = _layers(weights, width)
    for layer in (first, second):
        layer[:] = random.uniform(-1, 1, layer.shape) / np.sqrt(len(layer))
    moment1, moment2 = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, _STEPS + 1):
        batch = random.integers(rows, size=_BATCH_SIZE) if rows > _BATCH_SIZE else slice(None)
        gradient = loss_gradient(weights, inputs[batch], targets[batch], row_weights[batch], logits)
        moment1 += (gradient - moment1) * (0.1 / (1 - 0.9**step))
        moment2 += (gradient**2 - moment2) * (0.001 / (1 - 0.999**step))
        update = moment1 / (np.sqrt(moment2) + 1e-6) + _WEIGHT_DECAY * weights
        weights -= _LEARNING_RATE * (1 - (step - 1) / _STEPS) * update
    # The standardisation is folded into the first layer, so that `forward` takes raw inputs.
    first[:-1] /= deviation[:, None]
    first[:-1][~inputs.any(axis=0)] = 0  # An input that never varied has taught it nothing.
    first[-1] -= centre @ first[:-1]
    return weights


def _layers(weights: np.ndarray, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a view of each layer's matrix, whose last row is the bias."""
    first, second = np.split(weights, [(inputs + 1) * _HIDDEN])
    return first.reshape(inputs + 1, _HIDDEN), second.reshape(_HIDDEN + 1, -1)
