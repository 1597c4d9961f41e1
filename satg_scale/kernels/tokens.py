"""From sums over shells to tokens: Eq. 6 as a mean and a count, and the global token."""

import numpy as np


def shell_means(sums: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Eq. 6 divided by the number of rows summed. An empty shell has mean 0."""
    return sums / np.maximum(members, 1).astype(sums.dtype)[..., None]


def exact_global_token(
    sums: np.ndarray, counts: np.ndarray, total: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The graph's total less a node's shells. `sums` is (hops + 1, rows, width), in float64."""
    count = nodes - counts.sum(axis=0, dtype=np.float64)
    return shell_means(total - sums.sum(axis=0), count) * (count > 0)[:, None], count


def estimated_global_token(
    means: np.ndarray, counts: np.ndarray, unreached: np.ndarray, total: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The global token where shells are estimates.

    Plain subtraction would go negative and blow up as the ball nears the whole graph. So the mean
    is the graph's, corrected by a bounded amount, and a large ball's count comes from the sketch.
    """
    ball = counts.sum(axis=0, dtype=np.float64)
    weights = (counts / np.maximum(nodes - ball, ball)).astype(np.float32)
    graph_mean = (total / nodes).astype(np.float32)
    near = sum(weight[:, None] * mean for weight, mean in zip(weights, means, strict=True))
    mean = np.outer(1 + weights.sum(axis=0), graph_mean) - near
    count = np.where(ball <= nodes / 2, nodes - ball, nodes * unreached)
    mean[count == 0] = 0
    return mean, count


def out_of_fold(by_fold: np.ndarray, hidden: np.ndarray, folds: int) -> np.ndarray:
    """Add up the folds of (..., rows, folds x classes), leaving out each row's hidden fold.

    The hidden fold is skipped, not subtracted, so that it leaves no trace in the rounding.
    """
    shown = (np.arange(folds) != hidden[:, None]).astype(by_fold.dtype)
    return np.einsum("...rfc,rf->...rc", by_fold.reshape(*by_fold.shape[:-1], folds, -1), shown)
