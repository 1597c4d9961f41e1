"""Run the command line of this checkout or of another, and read what a run reports."""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def add_settings_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        dest="settings",
        metavar="NAME=VALUE",
        help="a setting, such as preset=best or search=false; repeatable. Make paths absolute",
    )


def add_shared_arguments(parser: ArgumentParser) -> None:
    add_settings_argument(parser)
    parser.add_argument(
        "--against",
        type=_checkout,
        metavar="PATH",
        help="also run the checkout of satg-scale in this folder, taking turns with this one",
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    name = name.replace("-", "_")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _checkout(text: str) -> Path:
    path = Path(text).resolve()
    # Without this check, Python would quietly import the installed package instead.
    if not (path / "satg_scale/__main__.py").exists():
        raise ArgumentTypeError(f"{path} is not a checkout of satg-scale")
    return path


def checkouts(options: Namespace) -> dict[str, Path]:
    if options.against:
        return {"this": ROOT, "other": options.against}
    return {"this": ROOT}


def write_config(folder: Path, settings: dict[str, Any]) -> Path:
    """Write a file for `--config`, which also takes the settings that have no flag."""
    path = folder / "settings.toml"
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))
    return path


def satg(checkout: Path, *arguments: object) -> None:
    call([sys.executable, "-m", "satg_scale", *arguments], checkout)


def call(command: list[object], checkout: Path) -> None:
    """Run a command on the code in `checkout`, and show its output only if it fails."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        cwd=checkout,  # Ray puts the driver's working folder first on its workers' path.
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise SystemExit(f"{result.stdout}\nIn {checkout}, this failed: {' '.join(words)}")


def read_metrics(run: Path) -> dict[str, Any]:
    return json.loads((run / "metrics.json").read_text())


def scores(metrics: dict[str, Any], metric: str) -> dict[str, float]:
    """Return the model's metric on validation and test, and each baseline's on test."""
    if "clusters" in metrics:  # Clustering has no splits.
        records = {"model": metrics, "baseline": metrics.get("baseline", {})}
    else:
        records = {"valid": metrics["valid"], "test": metrics["test"]}
        baselines = {
            name: metrics[name] for name in ("trees", "propagation", "baseline") if name in metrics
        }
        baselines |= metrics.get("baselines", {})
        records |= {name: baseline["test"] for name, baseline in baselines.items()}
    return {name: record[metric] for name, record in records.items() if metric in record}
