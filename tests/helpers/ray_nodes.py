"""Ray nodes started as an operator starts them, each ended by its process id."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from satg_scale.engine.ray_session import quiet_environment

ROOT = Path(__file__).parents[2]
_SMALL_NODE = (
    *("--object-store-memory", 128 * 2**20),
    *("--min-worker-port", 0, "--max-worker-port", 0, "--dashboard-agent-listen-port", 0),
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=120):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)
    return value


def family(pid):
    """A process and its descendants."""
    try:
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def running(command, environment, log, cwd=ROOT):
    """A process that writes to the file `log`, and is killed with its descendants at the end."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            kill(family(process.pid))
        process.wait()


@dataclass
class Head:
    process: subprocess.Popen
    environment: dict  # a command that has it joins this cluster
    folder: Path  # the private home, and Ray's temporary folder
    prefix: tuple

    def call(self, *command, cwd=ROOT, timeout=600):
        """Run a command beside the head. Its `stdout` holds standard error too."""
        return subprocess.run(
            [*self.prefix, *map(str, command)],
            env=self.environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
        )

    def submit(self, *entrypoint, options=(), **keywords):
        return self.call("ray", "job", "submit", *options, "--", *entrypoint, **keywords)

    @contextmanager
    def worker(self, *options, environment=None, prefix=()):
        """A further node of this cluster. Yields its process."""
        options = ("--address", self.environment["RAY_ADDRESS"], *options)
        with _node(options, self.environment | (environment or {}), self.folder, prefix) as process:
            yield process


@contextmanager
def start_head(*options, jobs=True, environment=None, prefix=(), ip="127.0.0.1"):
    """A head with a token of its own, which reaches nothing outside the cluster.

    `options` go to `ray start`. Without `jobs` there is no dashboard, so it starts sooner and takes
    only drivers that join by its address. `prefix` is a command that wraps each one run here.
    """
    with tempfile.TemporaryDirectory(prefix="head", dir="/tmp", ignore_cleanup_errors=True) as home:
        port, dashboard = free_port(), free_port()
        variables = {
            **os.environ,
            **quiet_environment(Path(home)),
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            # `ray start` posts one report even with usage statistics off.
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}/",
            **(environment or {}),
        }
        variables.pop("RAY_ADDRESS", None)
        options = (
            *("--head", "--node-ip-address", ip, "--port", port, "--temp-dir", home),
            *("--ray-client-server-port", free_port(), "--disable-usage-stats"),
            *(f"--include-dashboard={jobs}", "--dashboard-port", dashboard, *options),
        )
        addresses = {
            "RAY_ADDRESS": f"{ip}:{port}",
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        }
        with _node(options, variables, Path(home), prefix) as process:
            yield Head(process, variables | addresses, Path(home), tuple(prefix))


@contextmanager
def _node(options, environment, folder, prefix):
    log = folder / f"node-{secrets.token_hex(4)}.log"
    command = [*prefix, "ray", "start", "--block", *_SMALL_NODE, *options]
    with running(command, environment | {"PYTHONUNBUFFERED": "1"}, log) as process:
        with suppress(TimeoutError):
            wait_for(lambda: "--block" in log.read_text() or process.poll() is not None, "a start")
        if "--block" not in log.read_text() or process.poll() is not None:
            raise RuntimeError(f"ray start failed:\n{log.read_text()}")
        yield process
