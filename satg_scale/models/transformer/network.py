"""SATG: a projection, transformer blocks over a node's own tokens, a readout and a classifier."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from satg_scale.models.transformer.attention import attend
from satg_scale.models.values import Parts, parts_of
from satg_scale.settings import TrainSettings
from satg_scale.tokens.layout import Layout, TokenGroup


@dataclass(frozen=True, kw_only=True)
class Architecture:
    layout: Layout
    outputs: int
    width: int
    layers: int
    heads: int
    classifier_layers: int
    members: int  # of the ensemble
    plain_sums: bool  # feed mean x count and nothing else, as the paper does
    numeric: list[int] | None = None  # for a panel: the values that are read as single numbers
    panel_width: int | None = None  # of its network on them; earlier formats have 256
    ignored: list[int] | None = None  # tokens that were pruned in training, and are not read

    @classmethod
    def of(cls, layout: Layout, outputs: int, train: TrainSettings) -> "Architecture":
        names = ("width", "layers", "heads", "classifier_layers", "members", "plain_sums")
        return cls(layout=layout, outputs=outputs, **{name: getattr(train, name) for name in names})

    @classmethod
    def decode(cls, record: dict[str, Any]) -> "Architecture":
        return cls(**record | {"layout": Layout.decode(record["layout"])})

    def encode(self) -> dict[str, Any]:
        return vars(self) | {"layout": self.layout.encode()}


class Dropouts(NamedTuple):
    inputs: float = 0.0  # single columns of a token
    tokens: float = 0.0  # whole tokens, but never the node's own
    hidden: float = 0.0


class Output(NamedTuple):
    votes: Tensor  # each member's logits: (members, nodes, classes)
    embedding: Tensor
    attention: Tensor  # the readout's weight on each token after the node's own
    blend: Tensor | None = None  # the votes' weights, unless they are equal

    @property
    def logits(self) -> Tensor:
        if self.blend is None:
            return self.votes.mean(dim=0)
        return (self.blend[:, None, None] * self.votes).sum(dim=0)


class Satg(nn.Module):
    def __init__(self, architecture: Architecture, dropouts: Dropouts | None = None) -> None:
        super().__init__()
        self.architecture, self.dropouts = architecture, dropouts or Dropouts()
        width, groups = architecture.width, architecture.layout.groups
        self.projections = nn.ModuleList(
            Embedder(section, width, architecture.plain_sums) for section in groups
        )
        tokens = len(architecture.layout.tokens)
        embedding = nn.Parameter(0.02 * torch.randn(tokens, width))
        self.token_embedding = None if architecture.plain_sums else embedding
        self.blocks = nn.Sequential(
            *(
                Block(width, architecture.heads, self.dropouts.hidden)
                for _ in range(architecture.layers)
            )
        )
        self.norm = nn.LayerNorm(width)
        self.readout = nn.Linear(width, 2, bias=False)
        self.classifier = nn.Sequential()
        for _ in range(architecture.classifier_layers - 1):
            self.classifier.extend([nn.Linear(width, width), nn.ReLU()])
        self.classifier.append(nn.Linear(width, architecture.outputs))
        self.ignore(architecture.ignored or [])

    def ignore(self, tokens: list[int]) -> None:
        """Leave these tokens out of the sequence, in place of any that were left out before."""
        self.read, first = _others(len(self.architecture.layout.tokens), tokens), 0
        for each in cast(Iterable[Embedder], self.projections):
            count = len(each.section.tokens)
            each.read = _others(count, [token - first for token in tokens])
            first += count

    def forward(self, rows: Tensor | Parts, keep: Tensor | None = None) -> Output:
        """`rows` are bytes, or their parts. Tokens are blanked where `keep` is false."""
        layout, rates = self.architecture.layout, self.dropouts if self.training else Dropouts()
        parts = parts_of(rows, layout)
        projected = [
            each(*part, rates.inputs) for each, part in zip(self.projections, parts, strict=True)
        ]
        x = torch.cat(projected, dim=1) if len(projected) > 1 else projected[0]
        keep = None if keep is None else keep[:, self.read]
        if rates.tokens:
            keep = torch.rand(x.shape[:2], device=x.device) >= rates.tokens
            keep[:, 0] = True
        if keep is not None:
            x = x * keep[..., None].to(x.dtype)
        if self.token_embedding is not None:
            x = x + self.token_embedding[self.read].to(x.dtype)
        x = self.norm(self.blocks(x))

        # The node's own token, plus the others weighted by how they score beside it.
        as_own, as_other = self.readout(x).float().unbind(-1)
        attention = functional.leaky_relu(as_own[:, :1] + as_other[:, 1:], 0.2).softmax(dim=1)
        weights = functional.pad(attention, (1, 0), value=1.0).to(x.dtype)
        embedding = (weights[..., None] * x).sum(dim=1)
        logits = self.classifier(dropout(embedding, rates.hidden)).float()
        if isinstance(self.read, list):
            attention = attention.new_zeros(len(x), len(layout.tokens))
            attention[:, self.read] = weights.float()
            attention = attention[:, 1:]
        return Output(logits[None], embedding, attention)


class Ensemble(nn.Module):
    """Several transformers that read the same rows, learn apart, and average their logits."""

    def __init__(self, architecture: Architecture, dropouts: Dropouts | None) -> None:
        super().__init__()
        self.architecture = architecture
        self.members = nn.ModuleList(
            Satg(architecture, dropouts) for _ in range(architecture.members)
        )

    def forward(self, rows: Tensor | Parts, keep: Tensor | None = None) -> Output:
        outputs = [member(rows, keep) for member in self.members]
        votes, embeddings, attention, _ = zip(*outputs, strict=True)
        return Output(torch.cat(votes), torch.cat(embeddings, 1), torch.stack(attention).mean(0))


def _others(count: int, tokens: list[int]) -> slice | list[int]:
    others = [token for token in range(count) if token not in tokens]
    return others if len(others) < count else slice(None)


def transformers(architecture: Architecture, dropouts: Dropouts | None = None) -> Satg | Ensemble:
    return (Satg if architecture.members == 1 else Ensemble)(architecture, dropouts)


class Embedder(nn.Module):
    """One family's means and log counts, into the model's width."""

    def __init__(self, section: TokenGroup, width: int, plain_sums: bool) -> None:
        super().__init__()
        self.section, self.plain_sums = section, plain_sums
        self.read: slice | list[int] = slice(None)  # of its tokens
        self.linear = nn.Linear(section.width, width)
        per_token = nn.Parameter(0.02 * torch.randn(len(section.tokens), width))
        self.count_embedding = per_token if section.counted and not plain_sums else None

    def forward(self, means: Tensor, counts: Tensor, rate: float) -> Tensor:
        device = means.device.type
        dtype = torch.bfloat16 if torch.is_autocast_enabled(device) else torch.float32
        x = means.unflatten(1, (len(self.section.tokens), -1))
        if isinstance(self.read, list):  # three times as quick as indexing by the list
            x = x.index_select(1, x.new_tensor(self.read, dtype=torch.long))
        x = x.to(dtype)
        if self.section.counted:
            counts = counts[:, self.read, None]
            if self.plain_sums:
                x = x * counts.to(dtype)
        x = self.linear(dropout(x, rate))
        if self.count_embedding is None:
            return x
        embedding = self.count_embedding[self.read].to(dtype)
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
        rate = self.rate * self.training
        x = x + dropout(self.merge(attend(self.qkv(self.attention_norm(x)), self.heads)), rate)
        return x + dropout(self.feed(self.feed_norm(x)), rate)


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, one random byte a value: several times cheaper than the stock dropout."""
    if not rate or x.is_cuda:
        return functional.dropout(x, rate)
    cut = round(rate * 256)
    words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    random = words.view(torch.uint8)[: x.numel()].view(x.shape)
    return x * random.ge_(cut).to(x.dtype).mul_(256 / (256 - cut))


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """bfloat16 where the hardware computes in it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native and precision == "auto")
