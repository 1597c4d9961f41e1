from satg_scale.cli import program

raise SystemExit(program())
