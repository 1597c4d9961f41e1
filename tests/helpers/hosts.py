"""Two Ray hosts on one machine, each in network and mount namespaces of its own.

A bridge joins them to each other and to an S3 server, and leads nowhere else. They run the same
installed code, as the nodes of a real cluster do, and share no home, temporary folder or memory.
"""

import itertools
import json
import socket
import subprocess
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from namespaces import namespace
from ray_nodes import Head, start_head
from s3_server import S3Server, s3_server

_subnets = itertools.count(1)


@dataclass
class Hosts:
    s3: S3Server
    head: Head
    second: subprocess.Popen  # the `ray start` of the other host
    addresses: tuple  # the head's and the second host's


@contextmanager
def two_hosts(jobs=True, cores=None, second_cpus=1):
    """The head offers one CPU. With `cores`, each host is held to its own one of those."""
    if [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))]:
        raise RuntimeError("this adds a bridge, so it needs a network namespace of its own")
    number = next(_subnets)
    server_ip, head_ip, second_ip = (f"10.77.{number}.{last}" for last in (1, 2, 3))
    with (
        _bridge(f"satg{number}", server_ip) as bridge,
        s3_server(server_ip) as s3,
        _host(bridge, head_ip) as first,
        _host(bridge, second_ip) as second,
    ):
        networked = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "GLOO_SOCKET_IFNAME": "eth0"}
        pins = [("taskset", "-c", str(core)) for core in cores] if cores else [(), ()]
        on_first = {"environment": s3.environment | networked, "prefix": (*first.prefix, *pins[0])}
        with start_head("--num-cpus", 1, jobs=jobs, ip=head_ip, **on_first) as head:
            second.mount_disk(head.folder, "1g")
            options = "--num-cpus", second_cpus, "--node-ip-address", second_ip
            own_temp = {"TMPDIR": str(head.folder)}
            with head.worker(
                *options, environment=own_temp, prefix=(*second.prefix, *pins[1])
            ) as process:
                yield Hosts(s3, head, process, (head_ip, second_ip))


def submit_both_jobs(hosts, source, folder, *options):
    """Precompute and train on S3, and download `store` and `run` into `folder`.

    Returns, for each job and each host, the tasks that it ran and the bytes that they moved.
    """
    store, run = hosts.s3.url("store"), hosts.s3.url("run")
    for name, given, out in (("precompute", source, store), ("train", store, run)):
        entrypoint = "python", f"{name}.py", given, "--out", out, *options
        job = hosts.head.submit(*entrypoint, options=("--working-dir", "jobs"))
        assert job.returncode == 0 and "Traceback" not in job.stdout, job.stdout
    for name, url in (("store", store), ("run", run)):
        hosts.s3.download(url, folder / name)

    work = {"precompute": defaultdict(Counter), "train": defaultdict(Counter)}
    for name, cost in json.loads((folder / "run/metrics.json").read_text())["stages"].items():
        job = "precompute" if (folder / f"store/{name}.zarr").exists() else "train"
        for host, counts in cost["hosts"].items():
            work[job][host].update(counts)
    return work


@contextmanager
def _bridge(name, address):
    _ip(f"link add {name} up type bridge")
    try:
        _ip(f"address add {address}/24 dev {name}")
        yield name
    finally:
        _ip(f"link delete {name}")


@contextmanager
def _host(bridge, address):
    with namespace("--net") as host:
        _ip(f"link add v{host.pid} up master {bridge} type veth peer name eth0 netns {host.pid}")
        for words in ("link set lo up", "link set eth0 up", f"address add {address}/24 dev eth0"):
            host.run("ip", *words.split())
        host.mount_disk("/dev/shm", "1g")
        yield host


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)
