"""What each command does with its arguments, and what it prints."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from satg_scale import api, report
from satg_scale.datasets import bank, papers_like, payments, products_like, retail, shop
from satg_scale.errors import InputError
from satg_scale.store import files
from satg_scale.store import verify as verifying
from satg_scale.tasks.metrics import LOWER_IS_BETTER

_CHECK_FAILED = 3  # The command did its work, and the result calls for action.


def plan(**arguments: Any) -> None:
    _print(report.describe_plan(api.plan(**arguments)))


def schema(**arguments: Any) -> None:
    _print(api.schema(**arguments).splitlines())


def precompute(out: str | None, **arguments: Any) -> None:
    out = out or _default_out(arguments)
    tokens = api.precompute(out=out, **arguments)
    _print(report.describe_store(tokens.description, files.absolute(out)))


def run(out: str | None, **arguments: Any) -> None:
    result = api.run(out=out or _default_out(arguments), **arguments)
    _print(report.describe_run(result.metrics, result.folder))


def train(store: str, out: str | None, **arguments: Any) -> None:
    metrics = api.train(store, out, **arguments)
    _print(report.describe_run(metrics, files.absolute(out or store)))


def predict(out: str, fail_on_drift: bool, **arguments: Any) -> int:
    summary = api.predict(out=out, **arguments)
    _print(report.describe_prediction(summary, files.absolute(out)))
    return _CHECK_FAILED if fail_on_drift and summary["drift"]["raised"] else 0


def explain(folder: str, node: str, as_json: bool, **arguments: Any) -> None:
    _show(api.explain(folder, node, **arguments), as_json, report.describe_explanation)


def evaluate(as_json: bool, require: list[str], **arguments: Any) -> int:
    metrics = api.evaluate(**arguments)
    unmet = [each for each in require if not _meets(metrics, each)]
    _show(metrics, as_json, report.describe_evaluation)
    for each in unmet:
        print(f"The scores fall short of --require {each}", file=sys.stderr)
    return _CHECK_FAILED if unmet else 0


def compare(as_json: bool, fail_unless_better: bool, **arguments: Any) -> int:
    comparison = api.compare(**arguments)
    _show(comparison, as_json, report.describe_comparison)
    return _CHECK_FAILED if fail_unless_better and comparison["better"] != "second" else 0


def verify(folder: str) -> int:
    count, problems = verifying.verify(files.absolute(folder))
    _print([*problems, f"Checked {count:,} files: {len(problems) or 'no'} fault(s)"])
    return 1 if problems else 0


def generate(name: str, out: str, nodes: int | None) -> None:
    writers: dict[str, Any] = {
        "bank": bank.generate,
        "payments": payments.generate,
        "products-like": products_like.generate,
        "products-far": partial(products_like.generate, far=True),
        "papers-like": papers_like.generate,
        "retail": retail.generate,
        "shop": shop.generate,
    }
    writers[name](out, nodes=nodes)
    print(f"Wrote the synthetic graph {name} to {files.absolute(out)}")


def _default_out(arguments: dict[str, Any]) -> str:
    if arguments["edges"]:
        raise InputError("With --edges, name the folder for the results: --out DIR.")
    name = os.path.basename((arguments["source"] or "").rstrip("/"))
    return f"runs/{name.partition('.')[0].replace(':', '-') or 'graph'}"


def _meets(metrics: dict[str, Any], requirement: str) -> bool:
    name, _, text = requirement.partition("=")
    values = {each: metrics[each] for each in metrics["intervals"]}
    try:
        value, bound = values[name], float(text)
    except (KeyError, ValueError):
        raise InputError(
            f"--require {requirement}: write METRIC=NUMBER, with one of these scores' metrics: "
            f"{', '.join(values)}."
        ) from None
    return value <= bound if name in LOWER_IS_BETTER else value >= bound


def _show(record: dict[str, Any], as_json: bool, describe: Callable[[Any], list[str]]) -> None:
    _print([json.dumps(record, indent=1)] if as_json else describe(record))


def _print(lines: list[str]) -> None:
    try:
        print("\n".join(lines), flush=True)
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
