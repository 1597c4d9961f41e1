"""The torch module that is trained: one or more transformers, and any simple members.

The members read the same rows in the same steps, and each has its own loss. Their logits are
added up with weights, which `fit_weights` chooses on validation where there are simple members.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from satg_scale.models.transformer.inputs import Groups, split_rows
from satg_scale.models.transformer.satg import Architecture, Dropouts, Satg
from satg_scale.models.transformer.simple import SimpleMembers


class NetworkOutput(NamedTuple):
    member_logits: Tensor  # They are (members, rows, outputs).
    member_weights: Tensor
    embedding: Tensor
    attention: Tensor

    @property
    def logits(self) -> Tensor:
        return (self.member_weights[:, None, None] * self.member_logits).sum(dim=0)


class Network(nn.Module):
    member_weights: Tensor

    def __init__(self, architecture: Architecture, dropouts: Dropouts | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.transformers = nn.ModuleList(
            Satg(architecture, dropouts or Dropouts()) for _ in range(architecture.members)
        )
        self.simple = None if architecture.numeric is None else SimpleMembers(architecture)
        self.register_buffer("member_weights", self.prior_weights())

    def prior_weights(self) -> Tensor:
        """The transformers, the MLP and the additive model start with a third each."""
        members, tokens = self.architecture.members, len(self.architecture.layout.tokens)
        if self.simple is None:
            return torch.full((members,), 1 / members)
        return torch.tensor([1 / 3 / members] * members + [1 / 3] * 2 + [0.0] * tokens)

    def ignore(self, tokens: list[int]) -> None:
        for transformer in cast(Iterable[Satg], self.transformers):
            transformer.ignore(tokens)

    def forward(self, rows: Tensor | Groups, keep: Tensor | None = None) -> NetworkOutput:
        """Take rows of bytes, or their groups. Tokens are blanked where `keep` is false."""
        groups = split_rows(rows, self.architecture.layout) if isinstance(rows, Tensor) else rows
        if self.simple:
            groups = groups if keep is None else self.simple.blank(groups, keep)
            groups, quantities, linear_logits = self.simple.prepare(groups)
        outputs = [transformer(groups, keep) for transformer in self.transformers]
        logits = [output.logits[None] for output in outputs]
        if self.simple:
            logits += [each.float() for each in (*self.simple(quantities), *linear_logits)]
        return NetworkOutput(
            member_logits=torch.cat(logits),
            member_weights=self.member_weights,
            embedding=torch.cat([output.embedding for output in outputs], dim=1),
            attention=torch.stack([output.attention for output in outputs]).mean(dim=0),
        )
