"""Multi-head self-attention (Eq. 1 and 2) over sequences of a few tokens."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from satg_scale.kernels import attention as kernels

_BITS = {torch.bfloat16: torch.uint16, torch.float32: torch.uint32}


def attend(qkv: Tensor, heads: int) -> Tensor:
    """Attend, given the queries, keys and values side by side as (nodes, tokens, 3 x width)."""
    if qkv.is_cpu and qkv.dtype in _BITS:
        return _Fused.apply(qkv.contiguous(), heads)
    # On so few tokens plain products beat the library's fused attention, and take any batch size.
    query, key, value = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    weights = (query @ key.mT * query.shape[-1] ** -0.5).softmax(dim=-1)
    return (weights.to(value.dtype) @ value).transpose(1, 2).flatten(2)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, qkv: Tensor, heads: int) -> Tensor:
        nodes, tokens, width = len(qkv), qkv.shape[1], qkv.shape[2] // 3
        context.head = (0,) * (width // heads)  # Numba compiles for the length of a tuple.
        scores = torch.empty(nodes, tokens, tokens, heads)
        out = qkv.new_empty(nodes, tokens, width)
        kernels.score(_bits(qkv), context.head, scores.numpy())
        weights = scores.softmax(dim=1)
        kernels.mix(_bits(qkv), context.head, weights.numpy(), _bits(out))
        context.save_for_backward(qkv, weights)
        return out

    @staticmethod
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, None]:
        qkv, weights = context.saved_tensors
        d_out, d_qkv = d_out.contiguous(), torch.empty_like(qkv)
        kernels.backward(_bits(qkv), context.head, weights.numpy(), _bits(d_out), _bits(d_qkv))
        return d_qkv, None


def _bits(tensor: Tensor) -> np.ndarray:
    return tensor.detach().view(_BITS[tensor.dtype]).numpy()
