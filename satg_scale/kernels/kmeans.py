"""Principal axes and k-means, of rows that fit in memory."""

import numpy as np
import scipy.sparse as sp

BATCH_ROWS = 1024
_SPARE_AXES, _POWERS = 16, 5
_ITERATIONS, _SETTLED = 100, 1e-5  # Lloyd's steps end when one gains less than this share
_REFINEMENTS, _RIDGE = 10, 0.01


def principal_axes(
    rows: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` leading axes of centred rows, as columns, and the deviation along each."""
    axes = random.standard_normal((rows.shape[1], count + _SPARE_AXES), np.float32)
    for _ in range(_POWERS):
        axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
    along = (rows @ axes).astype(np.float64)
    variances, turn = np.linalg.eigh(along.T @ along / len(rows))
    return (axes @ turn)[:, ::-1][:, :count], np.sqrt(np.maximum(variances[::-1][:count], 0))


def nearest(points: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centroid, and its squared distance."""
    codes, squares = np.empty(len(points), np.int16), np.einsum("ij,ij->i", points, points)
    offsets = np.square(centroids).sum(axis=1)
    for start in range(0, len(points), BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        gaps = offsets - 2 * (points[batch] @ centroids.T)
        codes[batch] = closest = gaps.argmin(axis=1)
        squares[batch] += gaps[np.arange(len(gaps)), closest]
    return codes, np.maximum(squares, 0)


def group_means(rows: np.ndarray, codes: np.ndarray, groups: int) -> np.ndarray:
    """That of an empty group is 0."""
    shares = (1 / np.bincount(codes)[codes]).astype(rows.dtype)
    return sp.csc_array((shares, codes, np.arange(len(rows) + 1)), (groups, len(rows))) @ rows


def kmeans(points: np.ndarray, count: int, starts: int, random: np.random.Generator) -> np.ndarray:
    """The centroids of the tightest of several runs."""
    runs = (_settle(points, _spread_out(points, count, random)) for _ in range(starts))
    return min(runs, key=lambda run: run[0])[1]


def refine(points: np.ndarray, codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Further steps, in which a direction counts for less the more clusters spread along it.

    Returns the map that makes them round, and then their centroids, the largest cluster's first.
    """
    for _ in range(_REFINEMENTS):
        means = group_means(points, codes, count)
        within = (points - means[codes]).astype(np.float64)
        variances, turn = np.linalg.eigh(within.T @ within / len(points))
        variances += _RIDGE * variances.mean() + 1e-12
        rounding = (turn * np.sqrt(variances.mean() / variances)).astype(np.float32)
        codes = nearest(points @ rounding, centroids := means @ rounding)[0]
    return rounding, centroids[np.argsort(-np.bincount(codes, minlength=count), kind="stable")]


def _spread_out(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means++: each further point is drawn by its squared distance from those before."""
    chosen, squares = [int(random.integers(len(points)))], np.full(len(points), np.inf)
    for _ in range(count - 1):
        gaps = points - points[chosen[-1]]
        totals = np.minimum(squares, np.einsum("ij,ij->i", gaps, gaps), out=squares).cumsum()
        chosen.append(int(np.searchsorted(totals, random.random() * totals[-1])))
    return points[chosen]


def _settle(points: np.ndarray, centroids: np.ndarray) -> tuple[float, np.ndarray]:
    """Lloyd's steps, and the summed squares that they leave. An empty cluster stays put."""
    total = np.inf
    for _ in range(_ITERATIONS):
        codes, squares = nearest(points, centroids)
        filled = np.bincount(codes, minlength=len(centroids))[:, None] > 0
        centroids = np.where(filled, group_means(points, codes, len(centroids)), centroids)
        earlier, total = total, float(squares.sum(dtype=np.float64))
        if total >= earlier * (1 - _SETTLED):
            break
    return total, centroids
