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
    """Each query's product with each key, scaled."""
    (_, tokens, _, heads), scale = scores.shape, np.float32(len(head) ** -0.5)
    x = np.empty((tokens * 3 * heads, len(head)), np.float32)
    for node in range(len(qkv)):
        _widen(qkv[node], x)
        for j in range(tokens):
            for i in range(tokens):
                for h in range(heads):
                    query, key = 3 * i * heads + h, (3 * j + 1) * heads + h
                    scores[node, j, i, h] = scale * dot(x, query, x, key, head)


@_compiled
def mix(qkv: np.ndarray, head: tuple[int, ...], weights: np.ndarray, out: np.ndarray) -> None:
    """Each query's weighted sum of the values."""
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
    """The gradient through `score`, a softmax over the keys, and `mix`."""
    (_, tokens, _, heads), scale = weights.shape, np.float32(len(head) ** -0.5)
    x = np.empty((tokens * 3 * heads, len(head)), np.float32)
    dy = np.empty((tokens * heads, len(head)), np.float32)
    dx, d_weights = np.empty_like(x), np.empty(tokens, np.float32)
    for node in range(len(qkv)):
        _widen(qkv[node], x)
        _widen(d_out[node], dy)
        dx.reshape(-1).fill(0)
        for i in range(tokens):
            for h in range(heads):
                query, output, mean = 3 * i * heads + h, i * heads + h, np.float32(0)
                for j in range(tokens):
                    d_weights[j] = dot(dy, output, x, (3 * j + 2) * heads + h, head)
                    mean += d_weights[j] * weights[node, j, i, h]
                for j in range(tokens):
                    key, weight = (3 * j + 1) * heads + h, weights[node, j, i, h]
                    d_score = weight * (d_weights[j] - mean) * scale
                    add_scaled(dx, query, x, key, d_score, head)
                    add_scaled(dx, key, x, query, d_score, head)
                    add_scaled(dx, key + heads, dy, output, weight, head)
        _narrow(dx, d_qkv[node])


@_compiled
def _widen(bits: np.ndarray, values: np.ndarray) -> None:
    source, target = bits.reshape(-1), values.reshape(-1).view(np.uint32)
    shift = np.uint32(32 - 8 * bits.itemsize)
    for i in range(len(source)):
        target[i] = np.uint32(source[i]) << shift


@_compiled
def _narrow(values: np.ndarray, bits: np.ndarray) -> None:
    source, target = values.reshape(-1).view(np.uint32), bits.reshape(-1)
    shift = np.uint32(32 - 8 * bits.itemsize)
    half = np.uint32(np.uint32(1) << shift >> np.uint32(1))
    for i in range(len(source)):
        target[i] = np.uint32(source[i] + half) >> shift
