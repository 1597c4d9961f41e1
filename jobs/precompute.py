"""Store a graph's tokens. Takes the arguments of `satg precompute`; with none, runs the demo."""

from satg_scale.cli import job

raise SystemExit(job("precompute"))
