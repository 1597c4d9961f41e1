"""SATG: a projection, transformer blocks over a node's own tokens, a readout and a classifier."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from satg_scale.kernels.constants import constant
from satg_scale.models.head import TrainingSet
from satg_scale.models.transformer.attention import attend
from satg_scale.models.transformer.inputs import Groups
from satg_scale.settings import TrainSettings
from satg_scale.tokens import Layout, TokenGroup

_FROM_SETTINGS = ("width", "layers", "heads", "classifier_layers", "members", "plain_sums")
# A few shares are learned too slowly beside many features, unless a panel has standardised them.
_LABEL_GAIN = 4.0


@dataclass(frozen=True, kw_only=True)
class Architecture:
    layout: Layout
    outputs: int
    width: int
    layers: int
    heads: int
    classifier_layers: int
    members: int  # So many transformers learn side by side.
    plain_sums: bool  # The input is mean x count and nothing else, as in the paper.
    numeric: list[int] | None = None  # If given, simpler members read these values as quantities.
    panel_width: int = 0  # This is the width of the MLP on those.
    label_gain: float = 1.0  # Label tokens are multiplied by this.
    encoding: list[int] | None = None  # The linear members skip this range of a token's columns.
    ignored: list[int] | None = None  # These tokens were pruned in training, and are not read.

    @classmethod
    def of(cls, data: TrainingSet, settings: TrainSettings) -> "Architecture":
        return cls(
            layout=data.layout,
            outputs=data.task.outputs,
            numeric=data.numeric if settings.panel else None,
            panel_width=settings.panel_width,
            encoding=data.unreached.encoding if data.unreached else None,
            label_gain=1.0 if settings.panel or settings.plain_sums else _LABEL_GAIN,
            **{name: getattr(settings, name) for name in _FROM_SETTINGS},
        )

    @property
    def record(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "layout"}


class Dropouts(NamedTuple):
    inputs: float = 0.0  # This drops single columns of a token.
    tokens: float = 0.0  # This drops whole tokens, but never the first.
    hidden: float = 0.0


class Output(NamedTuple):
    logits: Tensor
    embedding: Tensor
    attention: Tensor  # This is the readout's weight on each token. The first always has 1.


class Satg(nn.Module):
    def __init__(self, architecture: Architecture, dropouts: Dropouts) -> None:
        super().__init__()
        width, self.dropouts = architecture.width, dropouts
        self.token_count = len(architecture.layout.tokens)
        self.projections = nn.ModuleList(
            GroupEmbedding(group, architecture) for group in architecture.layout.groups
        )
        embedding = nn.Parameter(0.02 * torch.randn(self.token_count, width))
        self.token_embedding = None if architecture.plain_sums else embedding
        blocks = (
            Block(width, architecture.heads, dropouts.hidden) for _ in range(architecture.layers)
        )
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Linear(width, 2, bias=False)
        self.classifier = nn.Sequential()
        for _ in range(architecture.classifier_layers - 1):
            self.classifier.extend([nn.Linear(width, width), nn.ReLU()])
        self.classifier.append(nn.Linear(width, architecture.outputs))
        self.ignore(architecture.ignored or [])

    def ignore(self, tokens: list[int]) -> None:
        """Leave these tokens out of the sequence, in place of any that were left out before."""
        self.read, first = _all_but(self.token_count, tokens), 0
        for projection in cast(Iterable[GroupEmbedding], self.projections):
            count = len(projection.group.tokens)
            projection.read = _all_but(count, [token - first for token in tokens])
            first += count

    def forward(self, groups: Groups, keep: Tensor | None = None) -> Output:
        """Tokens are blanked where `keep` is false."""
        rates = self.dropouts if self.training else Dropouts()
        projected = [
            projection(means, counts, rates.inputs)
            for projection, (means, counts) in zip(self.projections, groups, strict=True)
        ]
        x = torch.cat(projected, dim=1) if len(projected) > 1 else projected[0]
        keep = None if keep is None else _select(keep, 1, self.read)
        if rates.tokens:
            keep = torch.rand(x.shape[:2], device=x.device) >= rates.tokens
            keep[:, 0] = True
        if keep is not None:
            x = x * keep[..., None].to(x.dtype)
        if self.token_embedding is not None:
            x = x + _select(self.token_embedding, 0, self.read).to(x.dtype)
        embedding, attention = self._read_out(self.norm(self.blocks(x)))
        logits = self.classifier(dropout(embedding, rates.hidden)).float()
        return Output(logits, embedding, attention)

    def _read_out(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Add to the first token the others, weighted by how they score beside it."""
        as_first, as_other = self.readout(x).float().unbind(-1)
        attention = functional.leaky_relu(as_first[:, :1] + as_other[:, 1:], 0.2).softmax(dim=1)
        attention = functional.pad(attention, (1, 0), value=1.0)
        embedding = (attention.to(x.dtype)[..., None] * x).sum(dim=1)
        if self.read is None:
            return embedding, attention
        read = constant(self.read, torch.long, x.device)
        return embedding, attention.new_zeros(len(x), self.token_count).index_copy(
            1, read, attention
        )


class GroupEmbedding(nn.Module):
    """Maps one group's means and log counts into the model's width."""

    def __init__(self, group: TokenGroup, architecture: Architecture) -> None:
        super().__init__()
        width, plain_sums = architecture.width, architecture.plain_sums
        self.gain = architecture.label_gain if group.signal == "labels" else 1
        self.group, self.plain_sums = group, plain_sums
        self.read: tuple[int, ...] | None = None  # If some tokens are pruned, these are the rest.
        self.linear = nn.Linear(group.width, width)
        per_token = nn.Parameter(0.02 * torch.randn(len(group.tokens), width))
        self.count_embedding = per_token if group.counted and not plain_sums else None

    def forward(self, means: Tensor, counts: Tensor, rate: float) -> Tensor:
        narrow = torch.is_autocast_enabled("cuda" if means.is_cuda else "cpu")
        dtype = torch.bfloat16 if narrow else torch.float32
        x = _select(means.unflatten(1, (len(self.group.tokens), -1)), 1, self.read)
        x = x.to(dtype) if self.gain == 1 else self.gain * x.to(dtype)
        if self.group.counted:
            counts = _select(counts, 1, self.read)[..., None]
            if self.plain_sums:
                x = x * counts.to(dtype)
        x = self.linear(dropout(x, rate))
        if self.count_embedding is None:
            return x
        embedding = _select(self.count_embedding, 0, self.read).to(dtype)
        return torch.addcmul(x, (counts.log1p() / 4).to(dtype), embedding)


class Block(nn.Module):
    """Pre-norm self-attention, then a feed-forward layer."""

    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__()
        self.heads, self.rate = heads, rate
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        rate = self.rate if self.training else 0.0
        x = x + dropout(self.merge(attend(self.qkv(self.attention_norm(x)), self.heads)), rate)
        return x + dropout(self.feed(self.feed_norm(x)), rate)


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, draw one random byte for each value, which is several times cheaper."""
    if not (rate and x.is_cpu):
        return functional.dropout(x, rate)
    threshold = round(rate * 256)
    words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    random = words.view(torch.uint8)[: x.numel()].view(x.shape)
    return x * random.ge_(threshold).to(x.dtype).mul_(256 / (256 - threshold))


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """Use bfloat16 where the hardware computes in it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    if not (native and precision == "auto"):
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16)


def _all_but(count: int, tokens: list[int]) -> tuple[int, ...] | None:
    others = tuple(token for token in range(count) if token not in tokens)
    return others if len(others) < count else None


def _select(values: Tensor, axis: int, tokens: tuple[int, ...] | None) -> Tensor:
    if tokens is None:
        return values
    return values.index_select(axis, constant(tokens, torch.long, values.device))
