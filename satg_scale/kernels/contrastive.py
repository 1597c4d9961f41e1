"""The neighbourhood contrastive loss (Eq. 3) that trains the encodings, and its gradient."""

from typing import Any

import numpy as np


def normalise_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, so that a dot product is a cosine similarity."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def contrastive_loss(
    anchors: Any, positives: Any, valid: Any, negatives: Any, tau: float, xp: Any = np
) -> tuple[Any, Any]:
    """Return Eq. 3 for each anchor z_i, and its gradient with respect to that anchor.

    All vectors have length 1, and `tau` is the temperature. `positives` has the shape (anchors,
    samples, dim), and `valid` is the paper's gamma: it marks the samples that count. They also
    stand in the denominator, beside the `negatives` that all anchors share. An anchor without a
    positive has a loss and a gradient of 0. The arrays are those of `xp`, NumPy or PyTorch.
    """
    scaled = anchors / tau
    exp_positive = xp.exp(xp.einsum("rd,rpd->rp", scaled, positives)) * valid
    exp_negative = scaled @ negatives.T
    xp.exp(exp_negative, out=exp_negative)
    attraction = xp.einsum("rp,rpd->rd", exp_positive, positives)
    # With a column of ones, the same product also sums each row of `exp_negative`.
    sums = exp_negative @ xp.hstack([negatives, xp.ones_like(negatives[:, :1])])
    repulsion, negative_total = sums[:, :-1], sums[:, -1:]

    has_positive = valid.any(axis=1, keepdims=True)
    numerator = xp.where(has_positive, exp_positive.sum(axis=1, keepdims=True), 1)
    denominator = numerator + negative_total
    loss = xp.log(denominator / numerator)

    gradient = ((attraction + repulsion) / denominator - attraction / numerator) / tau
    # A cosine does not depend on length, so the part along the anchor is removed.
    gradient -= anchors * xp.einsum("rd,rd->r", gradient, anchors)[:, None]
    return (loss * has_positive)[:, 0], gradient * has_positive
