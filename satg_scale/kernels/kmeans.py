"""Principal components and k-means for rows that fit in memory."""

import numpy as np
import scipy.sparse as sp

BATCH_ROWS = 1024
_OVERSAMPLING = 16
_POWER_ITERATIONS = 5
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-5  # Lloyd's algorithm stops when a step lowers the inertia by less than this share.
_REFINEMENTS = 10
_RIDGE = 0.01


def principal_axes(
    rows: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` leading axes of centred rows, as columns, and each one's deviation."""
    axes = random.standard_normal((rows.shape[1], count + _OVERSAMPLING), np.float32)
    for _ in range(_POWER_ITERATIONS):
        axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
    projected = (rows @ axes).astype(np.float64)
    variances, rotation = np.linalg.eigh(projected.T @ projected / len(rows))
    return (axes @ rotation)[:, ::-1][:, :count], np.sqrt(np.maximum(variances[::-1][:count], 0))


def nearest(points: np.ndarray, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of each point's nearest centroid, and the squared distance to it."""
    labels = np.empty(len(points), np.int16)
    squares = np.einsum("ij,ij->i", points, points)
    centroid_squares = np.square(centroids).sum(axis=1)
    for start in range(0, len(points), BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        scores = centroid_squares - 2 * (points[batch] @ centroids.T)
        closest = scores.argmin(axis=1)
        labels[batch] = closest
        squares[batch] += scores[np.arange(len(scores)), closest]
    return labels, np.maximum(squares, 0)


def group_means(rows: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    """Return the mean of the rows with each label. The mean of an empty group is 0."""
    shares = (1 / np.bincount(labels)[labels]).astype(rows.dtype)
    return sp.csc_array((shares, labels, np.arange(len(rows) + 1)), (groups, len(rows))) @ rows


def kmeans(points: np.ndarray, count: int, starts: int, random: np.random.Generator) -> np.ndarray:
    """Run k-means `starts` times, and return the centroids with the lowest inertia."""
    runs = (_lloyd(points, _kmeans_plus_plus(points, count, random)) for _ in range(starts))
    return min(runs, key=lambda run: run[0])[1]


def refine(points: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Continue k-means under the Mahalanobis distance of the within-cluster covariance.

    Return the matrix that whitens the clusters, and the whitened centroids, largest cluster first.
    """
    for _ in range(_REFINEMENTS):
        means = group_means(points, labels, count)
        residuals = (points - means[labels]).astype(np.float64)
        variances, rotation = np.linalg.eigh(residuals.T @ residuals / len(points))
        variances += _RIDGE * variances.mean() + 1e-12
        whitening = (rotation * np.sqrt(variances.mean() / variances)).astype(np.float32)
        centroids = means @ whitening
        labels = nearest(points @ whitening, centroids)[0]
    return whitening, centroids[np.argsort(-np.bincount(labels, minlength=count), kind="stable")]


def _kmeans_plus_plus(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw initial centroids, each in proportion to its squared distance from the earlier ones."""
    chosen = [int(random.integers(len(points)))]
    squares = np.full(len(points), np.inf)
    for _ in range(count - 1):
        differences = points - points[chosen[-1]]
        totals = np.minimum(
            squares, np.einsum("ij,ij->i", differences, differences), out=squares
        ).cumsum()
        chosen.append(int(np.searchsorted(totals, random.random() * totals[-1])))
    return points[chosen]


def _lloyd(points: np.ndarray, centroids: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the inertia and the centroids at convergence. An empty cluster stays where it is."""
    inertia = np.inf
    for _ in range(_MAX_ITERATIONS):
        labels, squares = nearest(points, centroids)
        filled = np.bincount(labels, minlength=len(centroids))[:, None] > 0
        centroids = np.where(filled, group_means(points, labels, len(centroids)), centroids)
        previous = inertia
        inertia = float(squares.sum(dtype=np.float64))
        if inertia >= previous * (1 - _TOLERANCE):
            break
    return inertia, centroids
