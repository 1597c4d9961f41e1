"""What each command does with its arguments, and what it prints."""

import json
import os
import sys
from typing import Any

from satg_scale.config import Settings
from satg_scale.errors import InputError
from satg_scale.pipeline import Pipeline
from satg_scale.report import summary
from satg_scale.report.terminal import Terminal
from satg_scale.sources.choose import Given
from satg_scale.store import files


def plan(**arguments: Any) -> None:
    given, settings = _parsed(arguments)
    _print(Pipeline.local(Terminal()).plan(given.choose(settings), settings).lines)


def precompute(out: str | None, **arguments: Any) -> None:
    given, settings = _parsed(arguments)
    out = out or _default_out(given)
    _print(Pipeline(Terminal()).precompute(given.choose(settings), out, settings))


def run(out: str | None, **arguments: Any) -> None:
    given, settings = _parsed(arguments)
    out = out or _default_out(given)
    metrics = Pipeline(Terminal()).run(given.choose(settings), out, settings)
    _print(summary.run(metrics, files.absolute(out)))


def train(store: str, out: str | None, **arguments: Any) -> None:
    metrics = Pipeline(Terminal()).train(store, out, Settings.of(**arguments))
    _print(summary.run(metrics, files.absolute(out or store)))


def predict(model: str, out: str, match_ids: bool, **arguments: Any) -> None:
    given, settings = _parsed(arguments)
    report = Pipeline(Terminal()).predict(model, given.choose, out, settings, match_ids)
    _print(summary.prediction(report, files.absolute(out)))


def explain(folder: str, node: str, as_json: bool) -> None:
    from satg_scale.report.explanation import describe
    from satg_scale.training.explain import explain

    explanation = explain(files.absolute(folder), node)
    _print([json.dumps(explanation, indent=1)] if as_json else describe(explanation))


def verify(folder: str) -> int:
    from satg_scale.store.verify import verify

    count, problems = verify(files.absolute(folder))
    _print([*problems, f"Checked {count:,} files: {len(problems) or 'no'} fault(s)"])
    return 1 if problems else 0


def generate(name: str, out: str, nodes: int | None) -> None:
    from satg_scale.sources import payments, products_like

    write = payments.generate if name == "payments" else products_like.generate
    write(out, nodes=nodes)
    print(f"Wrote the synthetic graph {name} to {files.absolute(out)}")


def _parsed(arguments: dict[str, Any]) -> tuple[Given, Settings]:
    given = Given(*(arguments.pop(name, None) for name in ("source", "edges", "nodes", "labels")))
    return given, Settings.of(**arguments)


def _default_out(given: Given) -> str:
    if given.edges:
        raise InputError("With --edges, name the folder for the results: --out DIR.")
    name = os.path.basename((given.source or "").rstrip("/"))
    return f"runs/{name.partition('.')[0] or 'graph'}"


def _print(lines: list[str]) -> None:
    try:
        print("\n".join(lines), flush=True)
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
