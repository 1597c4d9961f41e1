"""The scripts in jobs/, submitted to a real head with `ray job submit`."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from ray_nodes import ROOT, start_head

import satg_scale
from satg_scale import open_tokens
from satg_scale.datasets.demo import NODES, TOPICS

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def head(cache):
    with start_head("--num-cpus", 2, environment={"SATG_CACHE": str(cache)}) as started:
        yield started


def succeeds(job):
    assert job.returncode == 0, job.stdout
    assert "Traceback" not in job.stdout, job.stdout


def test_the_jobs_run_the_demo_without_arguments(head, cache):
    succeeds(job := head.submit("python", "jobs/precompute.py"))
    assert "Engine: ray, on the cluster" in job.stdout
    succeeds(head.submit("python", "jobs/train.py"))

    metrics = json.loads((cache / "demo-run" / "metrics.json").read_text())
    assert metrics["test"]["accuracy"] > 3 / len(TOPICS)
    assert metrics["training"]["workers"] == 1  # More would not help so small a graph.
    assert pq.read_metadata(cache / "demo-run" / "predictions.parquet").num_rows == NODES


def test_the_jobs_take_the_arguments_of_the_commands(head, tmp_path):
    """The tests with two hosts give arguments to the training job."""
    ring = np.arange(60)
    (tmp_path / "edges.csv").write_text("a,b\n" + "".join(f"n{i},n{(i + 1) % 60}\n" for i in ring))
    (tmp_path / "nodes.csv").write_text(
        "id,x,kind\n" + "".join(f"n{i},{i % 2 + i / 600},{'ab'[i % 2]}\n" for i in ring)
    )
    tables = "--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "nodes.csv"
    store, run, scores = tmp_path / "store", tmp_path / "run", tmp_path / "scores.parquet"

    precompute = "python", "jobs/precompute.py", *tables, "--id-column", "id", "--out", store
    succeeds(
        head.submit(
            *precompute, "--label-column", "kind", "--keep-column", "x", "--hops", 2, "--pe-dim", 0
        )
    )
    satg_scale.train(store, run, epochs=3)
    succeeds(head.submit("python", "jobs/predict.py", run / "model", *tables, "--out", scores))

    assert open_tokens(store).shells(["n0"])[1].tolist() == [[1, 2, 2, 55]]
    trained, scored = pq.read_table(run / "predictions.parquet"), pq.read_table(scores)
    assert scored["id"] == trained["id"]
    np.testing.assert_allclose(scored["p_a"], trained["p_a"], atol=1e-3)


def test_an_output_inside_the_uploaded_working_directory_is_refused(head, tmp_path):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    entrypoint = "python", "jobs/precompute.py", "demo", "--out", "./run"
    job = head.submit(*entrypoint, options=("--working-dir", "."), cwd=tmp_path)

    assert job.returncode != 0
    assert "Give an absolute path or a URL" in job.stdout
    assert "Traceback" not in job.stdout
    assert not list(head.folder.glob("session_*/runtime_resources/working_dir_files/*/run"))
