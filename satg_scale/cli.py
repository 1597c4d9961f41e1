"""The command line's arguments. Nothing heavy is imported until a command runs."""

import gc
import sys
from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin

from satg_scale.errors import SatgError
from satg_scale.settings import TableOptions
from satg_scale.settings.chosen import FIELDS, GROUPS, SCORING
from satg_scale.settings.fields import type_of
from satg_scale.settings.presets import PRESETS

_SOURCE = (
    "demo, a public data set's name, an OGB or Planetoid folder, an .npz, or a TOML file of tables"
)
_OF_TEXT_FILES = ("separator", "quotes", "text_encoding", "decimal", "date_format", "memory")
_OF_LABELS = (
    *("id_column", "label_column", "label_time_column", "source_column", "target_column"),
    *("missing_value", "keep_class", "exclude", "positive_class", "directed"),
)
_FOLDER = "a folder or an fsspec URL"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. docs/weekly.md lists them."""
    given = vars(_parser().parse_args(arguments))
    try:
        from satg_scale import commands

        return getattr(commands, given.pop("command"))(**given) or 0
    except SatgError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on from here.", file=sys.stderr)
        return 130


def program() -> int:
    """`satg` itself. Torch brings a million lasting objects, which the collector need not visit."""
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()


def job(command: str) -> int:
    """A script in jobs/: the command with the script's arguments, or with none on the demo."""
    arguments = sys.argv[1:]
    if not arguments and command != "predict":
        from satg_scale.datasets.named import cache_folder

        folder = str(cache_folder() / "demo-run")
        arguments = ["demo", "--out", folder] if command == "precompute" else [folder]
    return main([command, *arguments])


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="satg",
        description="Predictions on graphs too large for one machine's memory.",
        epilog="Try: satg run demo --out runs/demo",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    schema = command("schema", "print a TOML file that lists a database's tables and keys")
    schema.add_argument(
        "path", metavar="PATH", help="a folder of tables, or a SQLite or DuckDB file"
    )
    _add_settings(schema, _OF_TEXT_FILES)

    plan = command("plan", "check the data; estimate shell sizes, time, memory and disk")
    _add_source(plan)
    _add_settings(plan, FIELDS)

    for name, summary in (
        ("precompute", "store the graph, its encodings and its tokens"),
        ("run", "precompute, then train"),
    ):
        each = command(name, summary)
        _add_source(each)
        each.add_argument("--out", metavar="DIR", help=f"{_FOLDER} (with a SOURCE: runs/NAME)")
        _add_settings(each, FIELDS)

    train = command("train", "train, evaluate, and score every node")
    train.add_argument("store", metavar="DIR", help="the --out of satg precompute")
    train.add_argument("--out", metavar="RUN", help=f"{_FOLDER} (default: DIR)")
    _add_settings(train, FIELDS.keys() - {each.name for each in fields(TableOptions)})

    predict = command("predict", "score another graph with a saved model")
    predict.add_argument("model", metavar="MODEL", help="a run's model folder")
    predict.add_argument("--out", metavar="FILE", required=True, help="a .parquet or .csv file")
    predict.add_argument("--fail-on-drift", action="store_true", help="then exit with status 3")

    explain = command("explain", "show what moved one node's score")
    explain.add_argument("folder", metavar="DIR", help="a run; or with a graph to score, a model")
    explain.add_argument("node", metavar="ID", help="a node's id")
    for each, names in (
        (predict, SCORING),
        (explain, SCORING - {"embeddings", "reasons", "score", "pairs", "top"}),
    ):
        _add_source(each, "labels learned since training")
        each.add_argument(
            "--match-ids", action="store_true", help="equal row numbers mean the same node"
        )
        _add_settings(each, names)

    evaluate = command("evaluate", "measure scores against labels that have since come")
    evaluate.add_argument(
        "predictions", metavar="PREDICTIONS", help="the --out of predict, or a run"
    )
    evaluate.add_argument(
        "--labels",
        metavar="FILE",
        action="append",
        required=True,
        help="ids and labels; for links, edges",
    )
    evaluate.add_argument(
        "--require",
        metavar="METRIC=VALUE",
        action="append",
        default=[],
        help="exit with status 3 if it is worse",
    )
    _add_settings(evaluate, (*_OF_TEXT_FILES[:-1], *_OF_LABELS))

    compare = command("compare", "say whether one run is better than another on their shared test")
    compare.add_argument("first", metavar="RUN")
    compare.add_argument("second", metavar="RUN")
    compare.add_argument("--metric", help="default: the one that the first run was selected on")
    compare.add_argument(
        "--fail-unless-better", action="store_true", help="exit with status 3 unless the second is"
    )
    for each in (explain, evaluate, compare):
        each.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    verify = command("verify", "check every stored file")
    verify.add_argument("folder", metavar="DIR", help="a store, a run or a model")

    generate = command("generate", "write a synthetic graph")
    generate.add_argument(
        "name",
        metavar="NAME",
        choices=[
            "products-like",
            "products-far",
            "papers-like",
            "payments",
            "bank",
            "shop",
            "retail",
        ],
        help="%(choices)s",
    )
    generate.add_argument("--out", metavar="DIR", required=True)
    generate.add_argument("--nodes", metavar="N", type=int, help="default: the full size")
    return parser


def _add_source(parser: ArgumentParser, labels: str = "labels in a table of their own") -> None:
    parser.add_argument("source", metavar="SOURCE", nargs="?", help=_SOURCE)
    tables = {"edges": "in place of SOURCE: a table of edges", "nodes": "ids, features and labels"}
    for name, summary in (tables | {"labels": labels}).items():
        parser.add_argument(f"--{name}", metavar="FILE", action="append", help=summary)


def _add_settings(parser: ArgumentParser, names: Collection[str]) -> None:
    if "hops" in names:
        parser.add_argument("--preset", choices=list(PRESETS), help="a recipe of settings")
    parser.add_argument("--config", metavar="FILE.toml", help="any setting, rarer ones included")
    for group, title in zip(GROUPS, ("tables", "tokens", "training", "resources"), strict=True):
        section = parser.add_argument_group(title)
        for setting in fields(group):
            if setting.name not in names or not (summary := setting.metadata.get("help")):
                continue
            kind, options = type_of(setting), dict[str, Any]()
            if kind is bool:
                options = {"action": BooleanOptionalAction}
            elif get_origin(kind) is Literal:
                options = {"choices": get_args(kind)}
            elif get_origin(kind) is tuple:
                options = {"action": "append", "metavar": "TEXT"}
            else:
                options = {"type": kind, "metavar": "N" if kind is int else "TEXT"}
            section.add_argument(f"--{setting.name.replace('_', '-')}", help=summary, **options)
