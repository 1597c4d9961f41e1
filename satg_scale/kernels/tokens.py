"""The paper's tokens: one for each shell (Eq. 6), and the global token (Section 3.3).

Shell k of a node v is the set of nodes at distance exactly k from v. A token is stored as a mean
and a count, whose product is the paper's sum, because the sum would overflow float16.
"""

import numpy as np


def shell_means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return Eq. 6, the sum of H(u) over a shell, divided by the number of nodes summed.

    An empty shell has mean 0.
    """
    return sums / np.maximum(counts, 1).astype(sums.dtype)[..., None]


def exact_global_token(
    sums: np.ndarray, counts: np.ndarray, total: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the number of the nodes beyond the last shell.

    Their sum is the whole graph's `total` less the `sums` over shells 0 to K, which are float64
    and have the shape (K + 1, rows, width).
    """
    count = nodes - counts.sum(axis=0, dtype=np.float64)
    return shell_means(total - sums.sum(axis=0), count) * (count > 0)[:, None], count


def estimated_global_token(
    means: np.ndarray, counts: np.ndarray, unreached: np.ndarray, total: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the global token's mean and count where the shells are estimates.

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
