"""The simple members that the setting `panel` trains beside the transformers.

Counts, amounts and degrees matter through thresholds, which a transformer is slow to find. So an
MLP and an additive model read those quantities through a piecewise-linear encoding. And with few
labels one token's linear model may be the best there is, so each token has one.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from satg_scale.models.transformer import bin_count
from satg_scale.models.transformer.inputs import Groups, join_values, split_values
from satg_scale.models.transformer.satg import Architecture
from satg_scale.models.values import value_tokens
from satg_scale.tokens import Layout

_MLP_DROPOUT, _ADDITIVE_DROPOUT = 0.3, 0.9  # These drop whole quantities.
_LINEAR_GAIN = 4.0
_LEAST_DEVIATION, _MOST_DEVIATIONS = 0.02, 10.0


def member_names(layout: Layout) -> list[str]:
    """Name the members for metrics.json, in the order of their logits."""
    linear = [f"linear on {token}" for token in layout.tokens]
    return ["network on numbers", "additive on numbers", *linear]


class SimpleMembers(nn.Module):
    numeric: Tensor
    value_tokens: Tensor
    centre: Tensor
    scale: Tensor
    knots: Tensor
    mean_encoding: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.layout, outputs = architecture.layout, architecture.outputs
        numeric = np.array(architecture.numeric, np.int64)
        tokens = value_tokens(self.layout)
        bins, hidden = bin_count(architecture.panel_width), architecture.panel_width
        self.spans = _group_spans(self.layout, numeric)
        # Blanking the encodings would change a token's length, and so how much its features count.
        self.skipped = slice(*architecture.encoding or (0, 0))
        self.mlp = nn.Sequential(
            nn.Linear(len(numeric) * bins, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden // 4),
            nn.ReLU(),
            nn.Linear(hidden // 4, outputs),
        )
        self.additive = nn.Linear(len(numeric) * bins, outputs)
        self.linear = nn.ParameterList(
            torch.zeros(len(group.tokens), group.width + 1, outputs) for group in self.layout.groups
        )
        self.register_buffer("numeric", torch.from_numpy(numeric), persistent=False)
        self.register_buffer("value_tokens", torch.from_numpy(tokens), persistent=False)
        self.register_buffer("centre", torch.zeros(len(tokens)))
        self.register_buffer("scale", torch.ones(len(tokens)))
        self.register_buffer("knots", torch.zeros(len(numeric), bins + 1))
        self.register_buffer("mean_encoding", torch.zeros(len(numeric), bins))

    def fit_encoding(self, groups: Groups) -> None:
        """Fit the centres, scales and knots to some training rows."""
        values = join_values(groups).to(self.centre.device)
        quantities = values[:, self.numeric]
        self.centre[:] = values.mean(dim=0)
        self.scale[self.numeric] = quantities.std(dim=0, correction=0).clamp(min=_LEAST_DEVIATION)
        shares = torch.linspace(0, 1, self.knots.shape[1], device=values.device)
        self.knots[:] = torch.quantile(quantities, shares, dim=0).T
        total = sum(self._encode(batch).sum(dim=0) for batch in quantities.split(256))
        self.mean_encoding[:] = total / len(values)

    def blank(self, groups: Groups, keep: Tensor) -> Groups:
        """Replace the tokens where `keep` is false with typical ones."""
        values = join_values(groups).where(keep[:, self.value_tokens], self.centre)
        return split_values(values, self.layout)

    def prepare(self, groups: Groups) -> tuple[Groups, Tensor, list[Tensor]]:
        """Return the groups with standardised quantities, the quantities, and the linear logits.

        A group of many columns is large, so one pass does all three and copies little of it.
        """
        standardised, quantities, logits = [], [], []
        for group, (means, counts), weights, (first, in_means, in_counts) in zip(
            self.layout.groups, groups, self.linear, self.spans, strict=True
        ):
            means, span = means.float(), slice(first, first + means.shape[1])
            columns, centred = self.numeric[in_means] - first, means - self.centre[span]
            quantities.append(means[:, columns])
            quantities.append(counts[:, self.numeric[in_counts] - span.stop].log1p())
            if len(columns):
                scaled = centred[:, columns] / self.scale[span][columns]
                scaled = scaled.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
                means = means.index_copy(1, columns, scaled)
            standardised.append((means, counts))
            tokens = centred.unflatten(1, (len(weights), -1)).transpose(0, 1)
            if group.signal == "features":
                tokens[..., self.skipped] = 0
            lengths = tokens.norm(dim=2, keepdim=True).clamp(min=0.1)
            logits.append(_LINEAR_GAIN * (tokens @ weights[:, :-1] / lengths + weights[:, -1:]))
        return standardised, torch.cat(quantities, dim=1), logits

    def forward(self, quantities: Tensor) -> list[Tensor]:
        """Return the logits of the MLP and of the additive model, each as (1, rows, outputs)."""
        encoded = self._encode(quantities) - self.mean_encoding
        return [
            self.mlp(self._dropout(encoded, _MLP_DROPOUT))[None],
            self.additive(self._dropout(encoded, _ADDITIVE_DROPOUT))[None],
        ]

    def _encode(self, quantities: Tensor) -> Tensor:
        """Each bin rises from 0 to 1 between one quantile of a quantity and the next."""
        gaps = self.knots.diff(dim=1)
        slopes = torch.where(gaps > 1e-4, 1 / gaps, 0)
        return ((quantities[..., None] - self.knots[:, :-1]) * slopes).clamp(0, 1)

    def _dropout(self, encoded: Tensor, rate: float) -> Tensor:
        if len(encoded):  # A worker's slice of a batch may be empty.
            encoded = functional.dropout1d(encoded, rate, self.training)
        return encoded.flatten(1)


def _group_spans(layout: Layout, numeric: np.ndarray) -> list[tuple[int, slice, slice]]:
    """For each group, give its first value and which of the `numeric` are its means and counts."""
    spans, first = [], 0
    for group in layout.groups:
        ends = np.cumsum([first, group.total_width, group.total_counts])
        start, middle, stop = np.searchsorted(numeric, ends).tolist()
        spans.append((first, slice(start, middle), slice(middle, stop)))
        first = int(ends[-1])
    return spans
