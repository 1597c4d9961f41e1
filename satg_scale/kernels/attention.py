"""Self-attention over a node's few tokens, fused for a CPU, on the bits of bfloat16 or float32.

Library kernels spend their time arranging thousands of tiny matrices. Here one node's sequence
stays in the first-level cache. `head` is a tuple as long as a head is wide: Numba compiles a
tuple's length in, so each dot product is a few vector instructions. A node's `qkv` is
(tokens, 3, heads, head), and its `weights` are (keys, queries, heads).
"""

import numpy as np
from numba import njit

from satg_scale.kernels.simd import add_scaled, dot

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def score(qkv: np.ndarray, head: tuple[int, ...], scores: np.ndarray) -> None:
    """Write the scaled dot product of each query with each key to `scores`."""
    _, tokens, _, heads = scores.shape
    scale = np.float32(len(head) ** -0.5)
    x = np.empty((tokens * 3 * heads, len(head)), np.float32)
    for node in range(len(qkv)):
        _widen(qkv[node], x)
        for j in range(tokens):
            for i in range(tokens):
                for h in range(heads):
                    query = 3 * i * heads + h
                    key = (3 * j + 1) * heads + h
                    scores[node, j, i, h] = scale * dot(x, query, x, key, head)


@_compiled
def mix(qkv: np.ndarray, head: tuple[int, ...], weights: np.ndarray, out: np.ndarray) -> None:
    """Write each query's weighted sum of the values to `out`."""
    _, tokens, _, heads = weights.shape
    x = np.empty((tokens * 3 * heads, len(head)), np.float32)
    y = np.empty((tokens * heads, len(head)), np.float32)
    for node in range(len(qkv)):
        _widen(qkv[node], x)
        y.reshape(-1).fill(0)
        for j in range(tokens):
            for i in range(tokens):
                for h in range(heads):
                    value = (3 * j + 2) * heads + h
                    add_scaled(y, i * heads + h, x, value, weights[node, j, i, h], head)
        _narrow(y, out[node])


@_compiled
def backward(
    qkv: np.ndarray,
    head: tuple[int, ...],
    weights: np.ndarray,
    d_out: np.ndarray,
    d_qkv: np.ndarray,
) -> None:
    """Backpropagate `d_out` through the weighted sum, the softmax and the scores, to `d_qkv`."""
    _, tokens, _, heads = weights.shape
    scale = np.float32(len(head) ** -0.5)
    x = np.empty((tokens * 3 * heads, len(head)), np.float32)
    dy = np.empty((tokens * heads, len(head)), np.float32)
    dx = np.empty_like(x)
    d_weights = np.empty(tokens, np.float32)
    for node in range(len(qkv)):
        _widen(qkv[node], x)
        _widen(d_out[node], dy)
        dx.reshape(-1).fill(0)
        for i in range(tokens):
            for h in range(heads):
                query = 3 * i * heads + h
                output = i * heads + h
                mean = np.float32(0)
                for j in range(tokens):
                    d_weights[j] = dot(dy, output, x, (3 * j + 2) * heads + h, head)
                    mean += d_weights[j] * weights[node, j, i, h]
                for j in range(tokens):
                    key = (3 * j + 1) * heads + h
                    weight = weights[node, j, i, h]
                    d_score = weight * (d_weights[j] - mean) * scale
                    add_scaled(dx, query, x, key, d_score, head)
                    add_scaled(dx, key, x, query, d_score, head)
                    add_scaled(dx, key + heads, dy, output, weight, head)
        _narrow(dx, d_qkv[node])


@_compiled
def _widen(bits: np.ndarray, values: np.ndarray) -> None:
    """Convert the bits of bfloat16 or float32 numbers to float32 `values`."""
    source = bits.reshape(-1)
    target = values.reshape(-1).view(np.uint32)
    shift = np.uint32(32 - 8 * bits.itemsize)
    for i in range(len(source)):
        target[i] = np.uint32(source[i]) << shift


@_compiled
def _narrow(values: np.ndarray, bits: np.ndarray) -> None:
    """Round float32 `values` to the bits of bfloat16 or float32 numbers."""
    source = values.reshape(-1).view(np.uint32)
    target = bits.reshape(-1)
    shift = np.uint32(32 - 8 * bits.itemsize)
    half = np.uint32(np.uint32(1) << shift >> np.uint32(1))
    for i in range(len(source)):
        target[i] = np.uint32(source[i] + half) >> shift
