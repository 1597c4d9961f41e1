"""The transformer head. Only this module and `order` can be imported without loading torch."""

TRIAL_ROWS_SEEN = 20_000  # A trial of a search sees so many rows over all of its epochs.


def bin_count(panel_width: int) -> int:
    """Return the number of bins in the piecewise-linear encoding of each quantity."""
    return min(panel_width // 5, 24)
