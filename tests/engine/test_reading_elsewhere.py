"""A host that is larger than the driver's reads the source. They share only an S3 server."""

import sys
from pathlib import Path
from shutil import copytree

import pytest
from drivers import satg
from hosts import two_hosts
from ray_nodes import family, kill
from stores import contents, manifests

from satg_scale.cli import main

pytestmark = pytest.mark.cluster
BRIEF = "--hops=1", "--pe-dim=0", "--walk-hops=0"
QUESTION = """
[tables.customers]
file = "customers.csv"
id_column = "customer_id"
time_column = "joined_at"

[tables.orders]
file = "orders"
references = { customer_id = "customers" }
time_column = "ordered_at"
exclude = ["order_id", "product_id", "returned"]

[target]
for_each = "customers"
from = "orders"
value = "count(*) > 0"
horizon = "30d"
otherwise = false
"""
CHOOSE = """
import sys, ray
from satg_scale.engine.ray_nodes import larger_node

ray.init()
for urls in (sys.argv[1:2], sys.argv[1:]):
    node = larger_node(urls, ())
    print(node and node["NodeManagerAddress"])
"""


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """A synthetic database, and beside it the store that one process makes of it."""
    folder = tmp_path_factory.mktemp("retail") / "tables"
    assert main(["generate", "retail", "--nodes=400", "--out", str(folder)]) == 0
    (folder / "question.toml").write_text(QUESTION)
    local = "--engine=local", f"--out={folder.parent / 'store'}"
    assert main(["precompute", str(folder / "question.toml"), *local, *BRIEF]) == 0
    return folder


@pytest.fixture(scope="module")
def hosts(tables):
    with two_hosts(jobs=False, second_cpus=2) as started:
        started.s3.files.put(str(tables), started.s3.url("tables"), recursive=True)
        yield started


def precompute(hosts, source, name, *options):
    arguments = "precompute", source, "--out", hosts.s3.url(name), *BRIEF, *options
    return satg(*arguments, environment=hosts.head.environment, prefix=hosts.head.prefix)


def stored(hosts, name, tables):
    """Download a store, check it, and return the hosts that stored its labels."""
    out = hosts.s3.download(hosts.s3.url(name), tables.parent / name)
    assert contents(out) == contents(tables.parent / "store")
    return set(manifests(out)[out / "labels.zarr"]["cost"]["hosts"])


def test_the_larger_host_reads_the_tables_and_keeps_no_scratch(hosts, tables):
    with precompute(hosts, hosts.s3.url("tables/question.toml"), "far") as run:
        run.ends(0)
        assert f"The node {hosts.addresses[1]} reads the source" in run.output
    assert stored(hosts, "far", tables) == {hosts.addresses[1]}
    its_temp = Path(f"/proc/{hosts.second.pid}/root{hosts.head.folder}")
    assert list(its_temp.iterdir()) and not list(its_temp.glob("satg-source-*"))


def test_a_host_that_lacks_one_of_the_files_is_not_chosen(hosts):
    (own := hosts.head.folder / "own.csv").write_text("id\n")
    chosen = hosts.head.call(sys.executable, "-c", CHOOSE, hosts.s3.url("tables/products.csv"), own)
    assert chosen.stdout.split()[-2:] == [hosts.addresses[1], "None"], chosen.stdout


def test_a_stale_part_in_the_larger_host_s_copy_of_a_folder_is_not_read(hosts, tmp_path):
    ours = hosts.head.folder / "edges"
    ours.mkdir()
    (ours / "0.csv").write_text("source,target\n1,2\n2,3\n")
    theirs = copytree(ours, f"/proc/{hosts.second.pid}/root{ours}")
    Path(theirs, "1.csv").write_text("source,target\n4,5\n")
    with precompute(hosts, f"--edges={ours}", "stale", "--pe-dim=16") as run:
        run.ends(0)
        assert "it finds other files there" in " ".join(run.output.split())
    out = hosts.s3.download(hosts.s3.url("stale"), tmp_path / "out")
    assert manifests(out)[out / "nodes.zarr"]["facts"]["nodes"] == 3


def test_the_job_outlives_the_host_that_reads(hosts, tables):
    """It ends that host, so it comes last."""
    with precompute(hosts, hosts.s3.url("tables/question.toml"), "lost") as run:
        begun = hosts.s3.url("lost/labels.zarr/zarr.json")
        run.until(lambda: hosts.s3.files.exists(begun), "the tables to be stored")
        kill(family(hosts.second.pid))
        run.ends(0)
        assert "was lost. Another takes over" in run.output
    stored(hosts, "lost", tables)
