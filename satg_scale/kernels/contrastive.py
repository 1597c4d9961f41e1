"""The neighbourhood contrastive loss (Eq. 3) that trains the encodings, and its gradient."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1, so that a dot product is a cosine similarity."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-12)[..., None]


def contrastive_loss(
    own: np.ndarray, positives: np.ndarray, valid: np.ndarray, negatives: np.ndarray, tau: float
) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 3 for each row of `own`, and its gradient in that row. All vectors have length 1.

    `positives` is (rows, samples, dim), of which `valid` ones count; they stand in the denominator
    too, beside the shared `negatives`. A row with no positive has loss and gradient 0.
    """
    scaled = own / np.float32(tau)
    near = np.exp(np.einsum("rd,rpd->rp", scaled, positives)) * valid
    far = scaled @ negatives.T
    np.exp(far, out=far)
    # A column of ones makes the product sum the weights as well.
    pushed = far @ np.column_stack([negatives, np.ones(len(negatives), negatives.dtype)])
    pulled = np.einsum("rp,rpd->rd", near, positives)

    active = valid.any(axis=1, keepdims=True)
    numerator = np.where(active, near.sum(axis=1, keepdims=True), 1)
    denominator = numerator + pushed[:, -1:]
    gradient = ((pulled + pushed[:, :-1]) / denominator - pulled / numerator) / np.float32(tau)
    gradient -= own * np.einsum("rd,rd->r", gradient, own)[:, None]  # cosines ignore length
    return (np.log(denominator / numerator) * active)[:, 0], gradient * active
