"""Score a graph with a saved model. Takes the arguments of `satg predict`."""

from satg_scale.cli import job

raise SystemExit(job("predict"))
