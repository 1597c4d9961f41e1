"""The neighbourhood contrastive loss (Eq. 3) that trains the encodings, and its gradient."""

import numpy as np


def normalise_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, so that a dot product is a cosine similarity."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def contrastive_loss(
    anchors: np.ndarray, positives: np.ndarray, valid: np.ndarray, negatives: np.ndarray, tau: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return Eq. 3 for each anchor z_i, and its gradient with respect to that anchor.

    All vectors have length 1, and `tau` is the temperature. `positives` has the shape (anchors,
    samples, dim), and `valid` is the paper's gamma: it marks the samples that count. They also
    stand in the denominator, beside the `negatives` that all anchors share. An anchor without a
    positive has a loss and a gradient of 0.
    """
    scaled = anchors / np.float32(tau)
    exp_positive = np.exp(np.einsum("rd,rpd->rp", scaled, positives)) * valid
    exp_negative = scaled @ negatives.T
    np.exp(exp_negative, out=exp_negative)
    attraction = np.einsum("rp,rpd->rd", exp_positive, positives)
    # With a column of ones, the same product also sums each row of `exp_negative`.
    sums = exp_negative @ np.column_stack([negatives, np.ones(len(negatives), negatives.dtype)])
    repulsion, negative_total = sums[:, :-1], sums[:, -1:]

    has_positive = valid.any(axis=1, keepdims=True)
    numerator = np.where(has_positive, exp_positive.sum(axis=1, keepdims=True), 1)
    denominator = numerator + negative_total
    loss = np.log(denominator / numerator)

    gradient = ((attraction + repulsion) / denominator - attraction / numerator) / np.float32(tau)
    # A cosine does not depend on length, so the part along the anchor is removed.
    gradient -= anchors * np.einsum("rd,rd->r", gradient, anchors)[:, None]
    return (loss * has_positive)[:, 0], gradient * has_positive
