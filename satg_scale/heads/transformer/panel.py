"""A panel: the transformer beside simpler readers of the same rows, blended on validation.

Counts, amounts and degrees matter through thresholds, which a transformer is slow to find; and with
few labels one token's plain linear model may be the best there is. Each member has its own loss.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from satg_scale.graph import Dataset
from satg_scale.heads.transformer.network import (
    Architecture,
    Dropouts,
    Ensemble,
    Output,
    Satg,
    transformers,
)
from satg_scale.heads.transformer.schedule import HIDDEN, MOST_NUMERIC, RAMPS
from satg_scale.heads.transformer.values import Parts, as_parts, places, values_of
from satg_scale.kernels.scaling import is_sparse
from satg_scale.settings.groups import FEW_COLUMNS
from satg_scale.tokens.layout import Layout

_NETWORK_DROPOUT, _ADDITIVE_DROPOUT = 0.3, 0.9  # of whole numbers
_GAIN, _PULL = 4.0, 2.0
_LEAST_SPREAD, _FARTHEST = 0.02, 10.0


def build(
    architecture: Architecture, dropouts: Dropouts | None = None
) -> "Satg | Ensemble | Panel":
    return (transformers if architecture.numeric is None else Panel)(architecture, dropouts)


def numeric_values(layout: Layout, dataset: Dataset, encodings: int, own_width: int) -> list[int]:
    """Counts, narrow tokens, and of H the profile and any few dense features.

    Where there are too many, those outside H come first, and then the nearest tokens'.
    """
    features = len(dataset.facts.features)
    few = np.ones(features, bool) if features <= FEW_COLUMNS else ~is_sparse(dataset.statistics)
    few &= few.sum() <= FEW_COLUMNS
    of_own = np.r_[few, np.zeros(encodings, bool), np.ones(own_width - features - encodings, bool)]
    kinds = [
        (s.name in ("shells", "walks", "paths"), s.width) for s in layout.sections for _ in s.tokens
    ]
    (tokens, columns), (pooled, widths) = places(layout), np.array(kinds).T
    pooled, narrow = pooled[tokens] * (columns >= 0) > 0, (widths <= 2 * FEW_COLUMNS)[tokens]
    chosen = np.flatnonzero(
        np.where(pooled, of_own.take(columns, mode="clip"), narrow | (columns < 0))
    )
    later = pooled[chosen] & (tokens[chosen] > 0)
    return np.sort(chosen[np.argsort(later, kind="stable")][:MOST_NUMERIC]).tolist()


class Panel(nn.Module):
    """The votes are the transformers', then two from the ramps, then one for each token."""

    numeric: Tensor
    tokens: Tensor
    centre: Tensor
    scaled: Tensor
    scale: Tensor
    knots: Tensor
    levels: Tensor
    blend: Tensor

    def __init__(self, architecture: Architecture, dropouts: Dropouts | None) -> None:
        super().__init__()
        self.architecture, self.transformers = architecture, transformers(architecture, dropouts)
        layout, outputs = architecture.layout, architecture.outputs
        numeric, (tokens, columns) = torch.tensor(architecture.numeric).long(), places(layout)
        self.ramps = nn.Sequential(
            nn.Linear(len(numeric) * RAMPS, HIDDEN),
            nn.ReLU(),
            nn.Linear(HIDDEN, HIDDEN // 4),
            nn.ReLU(),
            nn.Linear(HIDDEN // 4, outputs),
        )
        self.additive = nn.Linear(len(numeric) * RAMPS, outputs)
        self.lines = nn.ParameterList(
            torch.zeros(len(each.tokens), each.width + 1, outputs) for each in layout.sections
        )
        self.register_buffer("numeric", numeric, persistent=False)
        self.register_buffer("tokens", torch.from_numpy(tokens), persistent=False)
        self.register_buffer("scaled", numeric[columns[numeric.numpy()] >= 0], persistent=False)
        self.register_buffer("centre", torch.zeros(len(tokens)))
        self.register_buffer("scale", torch.ones(len(tokens)))
        self.register_buffer("knots", torch.zeros(len(numeric), RAMPS + 1))
        self.register_buffer("levels", torch.zeros(len(numeric), RAMPS))
        self.register_buffer("blend", self._usual_blend())

    def calibrate(self, rows: np.ndarray) -> None:
        """Fit the centres, scales and knots to some training rows."""
        values = values_of(rows, self.architecture.layout).to(self.centre.device)
        self.centre[:] = values.mean(dim=0)
        self.scale[:] = values.std(dim=0, correction=0).clamp(min=_LEAST_SPREAD)
        shares = torch.linspace(0, 1, RAMPS + 1, device=values.device)
        self.knots[:] = torch.quantile(values[:, self.numeric], shares, dim=0).T
        self.levels[:] = sum(self._ramps(part).sum(dim=0) for part in values.split(256)) / len(rows)

    def forward(self, rows: Tensor | Parts, keep: Tensor | None = None) -> Output:
        """For the simpler members, a blanked token is a typical one."""
        layout = self.architecture.layout
        values = values_of(rows, layout)
        if keep is not None:
            values = values.where(keep[:, self.tokens], self.centre)
        centred = values - self.centre
        numbers = (centred[:, self.scaled] / self.scale[self.scaled]).clamp(-_FARTHEST, _FARTHEST)
        standard = values.index_copy(1, self.scaled, numbers)
        output = self.transformers(as_parts(standard, layout), keep)

        ramps = self._ramps(values) - self.levels
        votes = [output.votes, self.ramps(self._some(ramps, _NETWORK_DROPOUT))[None]]
        votes.append(self.additive(self._some(ramps, _ADDITIVE_DROPOUT))[None])

        for (means, _), weights in zip(as_parts(centred, layout), self.lines, strict=True):
            directions = functional.normalize(
                means.unflatten(1, (len(weights), -1)), dim=2, eps=0.1
            )
            votes.append(_GAIN * (directions.transpose(0, 1) @ weights[:, :-1] + weights[:, -1:]))
        return output._replace(votes=torch.cat([each.float() for each in votes]), blend=self.blend)

    def best_blend(self, votes: Tensor, loss: Callable[[Tensor], Tensor]) -> Tensor:
        """The weights that give these validation votes the least `loss`, near the usual ones."""
        from scipy.optimize import minimize

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            blend = torch.tensor(flat, requires_grad=True)
            total = (
                loss(torch.tensordot(blend, precise, 1)) + _PULL * (blend - usual).square().sum()
            )
            return total.item(), torch.autograd.grad(total, blend)[0].numpy()

        usual, precise = self._usual_blend().double(), votes.double()
        fitted = minimize(
            loss_and_gradient,
            usual.numpy(),
            jac=True,
            bounds=[(0, None)] * len(usual),
            options={"maxiter": 30},
        )
        return torch.from_numpy(fitted.x).float()

    def _ramps(self, values: Tensor) -> Tensor:
        """Each rises from 0 to 1 between one quantile of a number and the next."""
        gaps = self.knots.diff(dim=1)
        slopes = torch.where(gaps > 1e-4, 1 / gaps, 0)
        return ((values[:, self.numeric, None] - self.knots[:, :-1]) * slopes).clamp(0, 1)

    def _some(self, ramps: Tensor, rate: float) -> Tensor:
        return (functional.dropout1d(ramps, rate, self.training) if len(ramps) else ramps).flatten(
            1
        )

    def _usual_blend(self) -> Tensor:
        members, tokens = self.architecture.members, len(self.architecture.layout.tokens)
        return torch.tensor([1 / 3 / members] * members + [1 / 3] * 2 + [0.0] * tokens)
