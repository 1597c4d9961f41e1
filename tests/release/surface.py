"""What a user's program can depend on, as a set of lines.

    python tests/release/surface.py > tests/release/surface-COMMIT.txt

Write one file for each release, and keep the earlier ones as they are.
"""

import contextlib
import inspect
import io
import json
import tarfile
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import satg_scale
from satg_scale import cli
from satg_scale.settings.chosen import FIELDS

FIXTURE = Path(__file__).resolve().parents[1] / "resilience" / "format-1.tar.xz"


def command_line():
    (commands,) = cli._parser()._subparsers._group_actions
    for name, parser in commands.choices.items():
        positional = [each for each in parser._actions if not each.option_strings]
        for place, each in enumerate(positional):
            yield f"satg {name} argument {place} {each.metavar}"
            yield from (f"satg {name} argument {place} = {c}" for c in each.choices or ())
        for each in parser._actions:
            for flag in each.option_strings:
                yield f"satg {name} {flag} {type(each).__name__.strip('_')}"
                yield from (f"satg {name} {flag} = {choice}" for choice in each.choices or ())
            if not each.required:
                yield f"satg {name} can go without {each.dest}"


def python():
    for name in satg_scale.__all__:
        value = getattr(satg_scale, name)
        if inspect.isclass(value):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__)
            continue
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                yield f"{name}() takes {each.name} at {place}"
            yield f"{name}() takes {each.name}"
            if each.default is not each.empty:
                yield f"{name}() has {each.name}={each.default!r}"


def outputs():
    """Of each command, run on the stored fixture in the current folder."""
    tables = {"edges": "edges.csv", "nodes": "nodes.csv"}
    yield from keys("explain", json.loads(printed("explain", "run", "n7", "--json")))
    yield from keys("predict()", satg_scale.predict("run", out="later.parquet", **tables))
    yield from columns("later.parquet")
    tokens = satg_scale.precompute(out="store", label_column="kind", **tables)
    yield f"tokens.methods {tokens.methods}"
    yield from (f"tokens.shells {each.dtype} {each.shape}" for each in tokens.shells(["n1"]))

    metrics = satg_scale.train("store", embeddings=True, repeats=2, epochs=2, workers=1)
    yield from keys("train()", metrics)
    yield from keys("metrics.json", json.loads(Path("store/metrics.json").read_text()))
    yield from columns("store/predictions.parquet")
    # A default that the data overrules is pinned as it is declared.
    settings = metrics["settings"] | {n: FIELDS[n].default for n in metrics.get("suited", ())}
    yield from (f"setting {name} = {value}" for name, value in settings.items())
    yield from (f"store/{path.name}" for path in Path("store").iterdir())
    yield from (f"store/model/{path.name}" for path in Path("store/model").iterdir())

    two = Path("nodes.csv").read_text().replace(",c\n", ",b\n")
    Path("two.csv").write_text(two)
    reading = "--edges", "edges.csv", "--nodes", "two.csv", "--label-column", "kind"
    printed("run", *reading, "--out", "two", "--epochs", "2", "--workers", "1")
    yield from keys("two classes", json.loads(Path("two/metrics.json").read_text()))


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        assert cli.main(arguments) == 0
    return text.getvalue()


def keys(path, value):
    if isinstance(value, dict) and not path.endswith(".hosts"):
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", each)
    elif isinstance(value, list):
        for each in value:
            yield from keys(f"{path}[]", each)


def columns(path):
    for place, column in enumerate(pq.read_schema(path)):
        yield f"{path} column {place} {column.name} {column.type}"


def surface():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with tarfile.open(FIXTURE) as archive:
            archive.extractall(filter="data")
        return {*command_line(), *python(), *outputs()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
