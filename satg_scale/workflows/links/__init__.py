"""Predicting links."""

STAGES: tuple[str, ...] = ()
