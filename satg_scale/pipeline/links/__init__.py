"""Predicting links."""

STAGES = ("link-axes", "link-features", "link-graph", "link-walks", "link-balls")
