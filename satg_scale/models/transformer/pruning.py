"""Finding the tokens that a model does not need, so that training and scoring can skip them."""

from collections.abc import Callable

from torch import nn

from satg_scale.models.transformer.network import Satg

AFTER = 0.25  # of the steps: late enough to tell, and early enough to learn to do without
ROWS, LEAST_ROWS, BATCH = 4096, 256, 512  # of validation
_TOLERANCE = 0.01  # of the loss


def needless(count: int, loss: Callable[[list[int]], float]) -> list[int]:
    """Tokens that together may be blanked, given the `loss` with any of the `count` blanked.

    Two may each stand in for the other, so each is tried on top of those that have gone. The node's
    own token stays, and one other for the readout to weigh.
    """
    limit, gone = (1 + _TOLERANCE) * loss([]), list[int]()
    for token in sorted(range(1, count), key=lambda token: loss([token]))[:-1]:
        if loss([*gone, token]) <= limit:
            gone.append(token)
    return sorted(gone)


def ignore(model: nn.Module, tokens: list[int]) -> None:
    for each in model.modules():
        if isinstance(each, Satg):
            each.ignore(tokens)
