"""AdamW through torch's own function. Its class imports the compiler, which takes over a second."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        self.parameters, self.weight_decay = list(parameters), weight_decay
        self.state = [  # Each parameter has two moments and a count of steps.
            (torch.zeros_like(each), torch.zeros_like(each), each.new_zeros(()))
            for each in self.parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them."""
        pairs = zip(self.parameters, self.state, strict=True)
        moved = [(each, each.grad, *state) for each, state in pairs if each.grad is not None]
        parameters, gradients, means, squares, steps = map(list, zip(*moved, strict=True))
        adamw(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for each in parameters:
            each.grad = None
