"""How much each value of a sequence adds to a prediction: integrated gradients from a typical row.

*Values* are a row's numbers side by side: for each family its means, and then log(1 + count).
"""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from satg_scale.heads.transformer.network import Ensemble, Parts, Satg, parts_of
from satg_scale.tasks import Task
from satg_scale.tokens.layout import Layout

_STEPS = 6


def values_of(rows: np.ndarray, layout: Layout) -> Tensor:
    parts = parts_of(torch.from_numpy(rows), layout)
    return torch.cat([*chain(*((m.float(), c.log1p()) for m, c in parts))], dim=1)


def as_stored(values: Tensor, layout: Layout) -> Parts:
    sizes = [
        (len(each.tokens) * each.width, len(each.tokens) * each.counted) for each in layout.sections
    ]
    pieces = values.split([*chain(*sizes)], dim=1)
    return [
        (means, counts.expm1()) for means, counts in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def attribute(model: Satg | Ensemble, task: Task, values: Tensor, typical: Tensor) -> Tensor:
    """Each value's share of the evidence for what its row is predicted, over the typical row's."""

    def outputs(values: Tensor) -> Tensor:
        return model(as_stored(values, model.architecture.layout)).logits

    with torch.no_grad():
        weights = task.emphasis(outputs(values).numpy(), outputs(typical[None])[0].numpy())
    total, change = torch.zeros_like(values), values - typical
    for step in range(_STEPS):
        between = (typical + (step + 0.5) / _STEPS * change).requires_grad_()
        total += torch.autograd.grad(outputs(between), between, torch.from_numpy(weights).float())[
            0
        ]
    return total * change / _STEPS
