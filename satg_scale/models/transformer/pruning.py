"""Finding the tokens that a model does not need, so that training and scoring can skip them."""

from collections.abc import Callable

AFTER = 0.25  # This share of the steps is enough to tell, and leaves time to learn to do without.
ROWS, LEAST_ROWS, BATCH = 4096, 256, 512  # The choice is made on so many validation rows.
_TOLERANCE = 0.01  # The loss may grow by this share.


def needless_tokens(count: int, loss: Callable[[list[int]], float]) -> list[int]:
    """Choose tokens that can go together, given the `loss` with any of the `count` blanked.

    Two may each stand in for the other, so each is tried on top of those that have gone. The first
    token stays, and one other for the readout to weigh.
    """
    limit, gone = (1 + _TOLERANCE) * loss([]), list[int]()
    for token in sorted(range(1, count), key=lambda token: loss([token]))[:-1]:
        if loss([*gone, token]) <= limit:
            gone.append(token)
    return sorted(gone)
