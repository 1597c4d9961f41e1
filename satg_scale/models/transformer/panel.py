"""A panel: the transformer beside simpler readers of the same rows, blended on validation.

Counts, amounts and degrees matter through thresholds, which a transformer is slow to find; and with
few labels one token's plain linear model may be the best there is. Each member has its own loss.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from satg_scale.models.transformer.network import (
    Architecture,
    Dropouts,
    Ensemble,
    Output,
    Satg,
    transformers,
)
from satg_scale.models.transformer.schedule import panel_sizes
from satg_scale.models.values import Parts, as_parts, parts_of, places, values_of
from satg_scale.tokens.layout import Layout

_NETWORK_DROPOUT, _ADDITIVE_DROPOUT = 0.3, 0.9  # of whole numbers
_GAIN, _PULL = 4.0, 2.0
_LEAST_SPREAD, _FARTHEST = 0.02, 10.0


def build(
    architecture: Architecture, dropouts: Dropouts | None = None
) -> "Satg | Ensemble | Panel":
    return (transformers if architecture.numeric is None else Panel)(architecture, dropouts)


def by_member(blend: list[float], architecture: Architecture) -> dict[str, float]:
    members = architecture.members
    names = "network on numbers", "additive on numbers"
    lines = (f"linear on {token}" for token in architecture.layout.tokens)
    simpler = dict(zip([*names, *lines], blend[members:], strict=True))
    return {"transformer": sum(blend[:members]), **simpler}


class Panel(nn.Module):
    """The votes are the transformers', then two from the ramps, then one for each token."""

    numeric: Tensor
    tokens: Tensor
    centre: Tensor
    scale: Tensor
    knots: Tensor
    levels: Tensor
    blend: Tensor

    def __init__(self, architecture: Architecture, dropouts: Dropouts | None) -> None:
        super().__init__()
        self.architecture, self.transformers = architecture, transformers(architecture, dropouts)
        layout, outputs = architecture.layout, architecture.outputs
        numeric, tokens = torch.tensor(architecture.numeric).long(), places(layout)[0]
        ramps, hidden = panel_sizes(architecture.panel_width)
        self.families = _families(layout, numeric.numpy())
        self.ramps = nn.Sequential(
            nn.Linear(len(numeric) * ramps, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden // 4),
            nn.ReLU(),
            nn.Linear(hidden // 4, outputs),
        )
        self.additive = nn.Linear(len(numeric) * ramps, outputs)
        self.lines = nn.ParameterList(
            torch.zeros(len(each.tokens), each.width + 1, outputs) for each in layout.groups
        )
        self.register_buffer("numeric", numeric, persistent=False)
        self.register_buffer("tokens", torch.from_numpy(tokens), persistent=False)
        self.register_buffer("centre", torch.zeros(len(tokens)))
        self.register_buffer("scale", torch.ones(len(tokens)))
        self.register_buffer("knots", torch.zeros(len(numeric), ramps + 1))
        self.register_buffer("levels", torch.zeros(len(numeric), ramps))
        self.register_buffer("blend", self._usual_blend())

    def calibrate(self, rows: np.ndarray) -> None:
        """Fit the centres, scales and knots to some training rows."""
        values = values_of(rows, self.architecture.layout).to(self.centre.device)
        self.centre[:], numbers = values.mean(dim=0), values[:, self.numeric]
        self.scale[self.numeric] = numbers.std(dim=0, correction=0).clamp(min=_LEAST_SPREAD)
        shares = torch.linspace(0, 1, self.knots.shape[1], device=values.device)
        self.knots[:] = torch.quantile(numbers, shares, dim=0).T
        self.levels[:] = sum(self._ramps(part).sum(dim=0) for part in numbers.split(256)) / len(
            rows
        )

    def forward(self, rows: Tensor | Parts, keep: Tensor | None = None) -> Output:
        """For the simpler members, a blanked token is a typical one.

        A family of many columns is large, so each step copies as little of it as it can.
        """
        layout = self.architecture.layout
        if keep is not None:
            rows = as_parts(
                values_of(rows, layout).where(keep[:, self.tokens], self.centre), layout
            )
        numbers, standard, lines = [], [], []
        for (means, counts), weights, (first, meant, counted) in zip(
            parts_of(rows, layout), self.lines, self.families, strict=True
        ):
            span, means = slice(first, first + means.shape[1]), means.float()
            columns, centred = self.numeric[meant] - first, means - self.centre[span]
            numbers += [means[:, columns], counts[:, self.numeric[counted] - span.stop].log1p()]
            if len(columns):
                scaled = centred[:, columns] / self.scale[span][columns]
                means = means.index_copy(1, columns, scaled.clamp(-_FARTHEST, _FARTHEST))
            standard.append((means, counts))
            tokens = centred.unflatten(1, (len(weights), -1)).transpose(0, 1)
            lengths = tokens.norm(dim=2, keepdim=True).clamp(min=0.1)
            lines.append(_GAIN * (tokens @ weights[:, :-1] / lengths + weights[:, -1:]))
        output = self.transformers(standard, keep)

        ramps = self._ramps(torch.cat(numbers, dim=1)) - self.levels
        votes = [output.votes, self.ramps(self._some(ramps, _NETWORK_DROPOUT))[None]]
        votes += [self.additive(self._some(ramps, _ADDITIVE_DROPOUT))[None], *lines]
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

    def _ramps(self, numbers: Tensor) -> Tensor:
        """Each rises from 0 to 1 between one quantile of a number and the next."""
        gaps = self.knots.diff(dim=1)
        slopes = torch.where(gaps > 1e-4, 1 / gaps, 0)
        return ((numbers[..., None] - self.knots[:, :-1]) * slopes).clamp(0, 1)

    def _some(self, ramps: Tensor, rate: float) -> Tensor:
        return (functional.dropout1d(ramps, rate, self.training) if len(ramps) else ramps).flatten(
            1
        )

    def _usual_blend(self) -> Tensor:
        members, tokens = self.architecture.members, len(self.architecture.layout.tokens)
        return torch.tensor([1 / 3 / members] * members + [1 / 3] * 2 + [0.0] * tokens)


def _families(layout: Layout, numeric: np.ndarray) -> list[tuple[int, slice, slice]]:
    """Each one's first value, and which of the `numeric` are its means, and which its counts."""
    sizes = [(len(s.tokens) * s.width, len(s.tokens) * s.counted) for s in layout.groups]
    starts = np.cumsum([0, *np.ravel(sizes)]).tolist()
    cuts = np.searchsorted(numeric, starts).tolist()
    spans = list(map(slice, cuts, cuts[1:]))
    return list(zip(starts[:-1:2], spans[::2], spans[1::2], strict=True))
