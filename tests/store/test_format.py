"""Runs stored by earlier releases still open, and a newer format is refused.

Every archive in `stored/` is tested. make_fixture.py there says what an archive holds. Those made
before archives held `runs.json` have theirs beside them, as `format-N.json`.
"""

import contextlib
import json
import re
import shutil
import tarfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import satg_scale
from satg_scale.cli import main
from satg_scale.store.sealed import FORMAT

STORED = Path(__file__).parent / "stored"
MANUAL = Path(__file__).parents[2] / "docs/format.md"
TOLERANCE = 1e-3


def read_runs(archive):
    if (STORED / f"{archive}.json").exists():
        return json.loads((STORED / f"{archive}.json").read_text())
    with tarfile.open(STORED / f"{archive}.tar.xz") as tar:
        return json.load(tar.extractfile("runs.json"))


ARCHIVES = sorted(path.name.removesuffix(".tar.xz") for path in STORED.glob("*.tar.xz"))
RUNS = {archive: read_runs(archive) for archive in ARCHIVES}

every_run = pytest.mark.parametrize(
    ("archive", "name"), [(archive, name) for archive in ARCHIVES for name in RUNS[archive]]
)
# Each format has a run called "run", of classes on edges.csv and nodes.csv.
every_format = pytest.mark.parametrize(
    "archive", [archive for archive in ARCHIVES if "run" in RUNS[archive]]
)


@pytest.fixture(scope="module")
def unpack_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")

    def unpack(archive):
        if not (root / archive).exists():
            with tarfile.open(STORED / f"{archive}.tar.xz") as tar:
                tar.extractall(root / archive, filter="data")
        return root / archive

    return unpack


@pytest.fixture
def unpacked(archive, unpack_once, monkeypatch):
    """Work in the unpacked archive, which the tests share and so must not change."""
    monkeypatch.chdir(unpack_once(archive))


@pytest.fixture
def copied(archive, unpack_once, tmp_path, monkeypatch):
    """Work beside a copy of the archive's "run" and its inputs."""
    source = unpack_once(archive)
    shutil.copytree(source / "run", tmp_path / "run")
    for path in [*source.glob("*.csv"), *source.glob("*.txt")]:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)


def approximately(value):
    """Return JSON data in which each fractional number equals those close to it."""
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return [approximately(item) for item in value]
    if isinstance(value, float):
        return pytest.approx(value, rel=TOLERANCE, abs=TOLERANCE)
    return value


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_each_format_has_an_archive(version, unpack_once):
    index = json.loads((unpack_once(f"format-{version}") / "run/satg.json").read_text())
    assert index["format"] == version


@every_run
def test_a_stored_run_verifies(unpacked, name):
    assert main(["verify", name]) == 0
    assert main(["verify", f"{name}/model"]) == 0


@every_run
def test_a_stored_run_explains_a_node_as_it_did(unpacked, archive, name, capsys):
    entry = RUNS[archive][name]
    assert main(["explain", name, entry["node"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == approximately(entry["explanation"])

    assert main(["explain", name, entry["node"]]) == 0
    assert str(entry["explanation"].get("id", entry["node"])) in capsys.readouterr().out


@every_run
def test_a_stored_model_gives_the_stored_predictions(unpacked, archive, name):
    arguments = RUNS[archive][name]["predict"]
    again = satg_scale.predict(f"{name}/model", engine="local", **arguments).predictions
    stored = pd.read_parquet(f"{name}/predictions.parquet")
    if "as_of" in arguments:
        stored = stored[stored["time"] == arguments["as_of"]]
    if name == "run":  # It may have scored only some of the nodes.
        again = again[again["id"].isin(stored["id"])]

    columns = stored.columns.difference(["split", "time", "label"])
    # Some tiny models' scores vary so little that a fixed tolerance would let a constant pass.
    spreads = stored[columns].select_dtypes("float").std()
    pd.testing.assert_frame_equal(
        again[columns].reset_index(drop=True),
        stored[columns].reset_index(drop=True),
        atol=min([TOLERANCE, *spreads / 10]),
    )


@every_format
def test_stored_tokens_open(unpacked):
    graph = nx.from_pandas_edgelist(pd.read_csv("edges.csv"))
    mean, count = satg_scale.open_tokens("run").shells(["n20", *graph["n20"]])
    assert count[0, :2].tolist() == [1, graph.degree["n20"]]
    np.testing.assert_allclose(mean[0, 1], mean[1:, 0].mean(axis=0), atol=2e-3)


@every_format
def test_the_manual_reads_stored_tokens_with_plain_zarr(unpacked):
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    names = {}
    exec(example.replace("runs/mine", "run"), names)
    mean, count = satg_scale.open_tokens("run").shells(names["ids"])
    np.testing.assert_array_equal(names["mean"], mean)
    np.testing.assert_array_equal(names["count"], count)


@every_format
def test_a_store_trains_with_no_token_made_again(copied):
    metrics = satg_scale.train("run", "again", seed=1, repeats=3, engine="local")
    assert metrics["repeats"]["test"]["accuracy"]["mean"] > 0.5  # One seed tests few nodes.
    made = {path.name for path in Path("again").iterdir()}
    assert not made & {"encodings.zarr", "shells.zarr", "walks.zarr"}


@pytest.mark.parametrize(("archive", "name"), [("format-4-models", "link-wide")])
def test_a_stored_folder_of_links_trains_again(archive, name, unpack_once, tmp_path, quick_runs):
    """Its tokens lie in other arrays than today's, so its stages must not be reused."""
    folder = shutil.copytree(unpack_once(archive), tmp_path / "copy")
    with contextlib.chdir(folder):
        assert satg_scale.train(name, epochs=1, engine="local")["test"]["links"]
        assert main(["verify", name]) == 0


@every_format
@pytest.mark.parametrize("name", ["satg.json", "shells.zarr/zarr.json", "model/model.json"])
def test_a_newer_format_is_refused_by_name(copied, name, capsys):
    record = Path("run", name)
    document = json.loads(record.read_text())
    document.get("attributes", document)["format"] = FORMAT + 1
    record.write_text(json.dumps(document))

    message = f"{name} has format {FORMAT + 1}.*Upgrade"
    with pytest.raises(satg_scale.InputError, match=message):
        if "model" in name:
            satg_scale.predict("run", edges="edges.csv", nodes="nodes.csv", engine="local")
        else:
            satg_scale.train("run", engine="local")
    assert main(["verify", "run/model" if "model" in name else "run"]) == 2
    assert re.search(message, capsys.readouterr().err)
    assert json.loads(record.read_text()) == document
