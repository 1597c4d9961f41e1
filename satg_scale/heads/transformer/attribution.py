"""What each value of a row adds to a prediction: integrated gradients from a typical row."""

import torch
from torch import Tensor

from satg_scale.heads.transformer.network import Ensemble, Satg
from satg_scale.heads.transformer.panel import Panel
from satg_scale.heads.transformer.values import as_parts
from satg_scale.tasks import Task

_STEPS = 6


def attribute(
    model: Satg | Ensemble | Panel, task: Task, values: Tensor, typical: Tensor
) -> Tensor:
    """Each value's share of the evidence for what its row is predicted, over the typical row's."""

    def outputs(values: Tensor) -> Tensor:
        return model(as_parts(values, model.architecture.layout)).logits

    with torch.no_grad():
        weights = task.emphasis(outputs(values).numpy(), outputs(typical[None])[0].numpy())
    total, change = torch.zeros_like(values), values - typical
    for step in range(_STEPS):
        between = (typical + (step + 0.5) / _STEPS * change).requires_grad_()
        total += torch.autograd.grad(outputs(between), between, torch.from_numpy(weights).float())[
            0
        ]
    return total * change / _STEPS
