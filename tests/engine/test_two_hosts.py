"""Jobs submitted to two hosts that share nothing but an S3 server."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import trials
from hosts import submit_both_jobs, two_hosts
from ray_nodes import running, wait_for
from stores import contents

from satg_scale.store.verify import verify

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return trials.Reference(tmp_path_factory.mktemp("reference"))


@pytest.fixture(scope="module")
def hosts():
    with two_hosts() as started:
        yield started


def test_both_hosts_precompute_and_train(hosts, reference, tmp_path):
    source = hosts.s3.url("graph.npz")
    hosts.s3.files.put_file(str(reference.graph), source)
    options = "--config", reference.config, "--epochs", 4
    with ThreadPoolExecutor(1) as pool:
        jobs, stored = pool.submit(submit_both_jobs, hosts, source, tmp_path, *options), set()
        while not wait([jobs], timeout=0.5).done:
            stored.update(hosts.s3.files.find(hosts.s3.url("run/scratch/fit.zarr")))
    work = jobs.result()

    for job in ("precompute", "train"):
        assert all(
            work[job][host]["read"] and work[job][host]["written"] for host in hosts.addresses
        )
    edges = sum(path.stat().st_size for path in tmp_path.glob("store/graph.zarr/neighbours-*/c/0"))
    assert all(work["precompute"][host]["edges"] <= edges for host in hosts.addresses), "one copy"
    assert any("/checkpoints/" in name for name in stored), "no checkpoint reached the server"
    assert contents(tmp_path / "store") == contents(reference.store)
    assert verify(str(tmp_path / "run"))[1] == []
    # Each host has one CPU, so two workers are one on each.
    assert json.loads((tmp_path / "run/metrics.json").read_text())["training"]["workers"] == 2


def test_a_folder_that_one_host_cannot_see_is_refused_before_any_work(hosts, reference):
    out = hosts.head.folder / "run"
    result = hosts.head.call("satg", *reference.precompute(out))
    assert result.returncode == 2
    assert f"The node {hosts.addresses[1]} cannot see {out}" in result.stdout
    assert not list(out.glob("*.zarr"))


def test_the_job_outlives_the_second_host(hosts, reference, tmp_path):
    """It ends that host, so it comes after the tests that need it."""
    trials.lose_one_of(hosts, reference, tmp_path / "out", random.Random(0), "graph")


ASK_FOR_CPUS = """
import ray
from satg_scale import InputError
from satg_scale.engine import ray_growth

ray.init()
ray_growth._REACTION_SECONDS = 2
try:
    ray_growth.require("CPU", 9, "Lower --workers")
except InputError as error:
    print(error, flush=True)
ray_growth._REACTION_SECONDS = 100
ray_growth.require("CPU", 9, "Lower --workers")
"""


def test_too_few_cpus_are_refused_unless_a_node_arrives_during_the_wait(hosts, tmp_path):
    head, log = hosts.head, tmp_path / "log"
    with running(
        [*head.prefix, sys.executable, "-c", ASK_FOR_CPUS], head.environment, log
    ) as asker:
        wait_for(lambda: "wants 9 CPUs and the cluster has" in log.read_text(), "the refusal")
        options = "--num-cpus", 8, "--node-ip-address", hosts.addresses[0]
        with head.worker(
            *options, environment={"RAY_enable_worker_prestart": "0"}, prefix=head.prefix
        ):
            assert asker.wait(120) == 0, log.read_text()
