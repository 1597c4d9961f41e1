"""Several transformers that read the same rows, learn apart, and average their logits."""

import torch
from torch import Tensor, nn

from satg_scale.model.transformer import Architecture, Dropouts, Output, Satg


class Ensemble(nn.Module):
    def __init__(self, architecture: Architecture, dropouts: Dropouts | None) -> None:
        super().__init__()
        self.architecture = architecture
        self.members = nn.ModuleList(
            Satg(architecture, dropouts) for _ in range(architecture.members)
        )

    def forward(self, rows: Tensor, keep: Tensor | None = None) -> Output:
        outputs = [member(rows, keep) for member in self.members]
        votes, embeddings, attention = zip(*outputs, strict=True)
        return Output(torch.cat(votes), torch.cat(embeddings, 1), torch.stack(attention).mean(0))


def build(architecture: Architecture, dropouts: Dropouts | None = None) -> Satg | Ensemble:
    return (Satg if architecture.members == 1 else Ensemble)(architecture, dropouts)
