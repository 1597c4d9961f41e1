"""Benchmarks. Each is a module with `add_arguments(parser)` and `run(options)`."""
