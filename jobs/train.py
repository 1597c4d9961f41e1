"""Train on stored tokens. Takes the arguments of `satg train`; with none, runs the demo."""

from satg_scale.cli import job

raise SystemExit(job("train"))
