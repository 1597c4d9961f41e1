"""Join the Ray cluster that a job was submitted to, or start a private one on this machine."""

import gc
import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from satg_scale.engine.machine import usable_cpus
from satg_scale.errors import InputError

_TOKEN = secrets.token_hex(32)  # Ray caches its token, so all starts in a process share one.
_USER_HOME = "_SATG_USER_HOME"
_MAX_TEMP_LENGTH = 20  # Ray's sockets add up to 87 bytes, and a path may not exceed 107.
_OBJECT_STORE_BYTES = 128 * 2**20  # It carries only arguments, as data goes through Zarr.


def is_embedded() -> bool:
    """Return whether this driver started its own Ray."""
    return _USER_HOME in os.environ and not _has_address()


def _has_address() -> bool:
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def has_cluster() -> bool:
    """Return whether this process has joined a cluster or has the address of one."""
    return (_is_initialised() and not is_embedded()) or _has_address()


def _is_initialised() -> bool:
    """Return whether Ray is running, without paying for its import."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def ray_session(verbose: bool = False) -> Iterator[None]:
    """Keep Ray running during the block. A Ray that was running already is left as it is."""
    if _is_initialised():
        yield
    elif has_cluster():
        _check_address(os.environ["RAY_ADDRESS"])
        with _started(verbose):
            yield
    else:
        temp = tempfile.gettempdir()
        parent = temp if len(temp) <= _MAX_TEMP_LENGTH else "/tmp"
        with (
            tempfile.TemporaryDirectory(prefix="satg", dir=parent) as private,
            environment(quiet_environment(Path(private))),
            _started(verbose, private),
        ):
            yield


def quiet_environment(home: Path) -> dict[str, str]:
    """Return the variables that keep a Ray head on loopback, if its home folder is `home`.

    Even with usage statistics off, a head asks the cloud metadata addresses where it is running,
    unless its home holds a bootstrap file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this acts on every system.
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        _USER_HOME: str(Path.home()),  # Workers go back to it in `restore_home`.
        "PYTHONUSERBASE": site.getuserbase(),
    }
    if "RAY_AUTH_TOKEN" not in os.environ and "RAY_AUTH_TOKEN_PATH" not in os.environ:
        variables["RAY_AUTH_TOKEN"] = _TOKEN
    return variables


def prepare_worker() -> None:
    """Torch brings a million lasting objects, which the collector need not keep visiting."""
    gc.set_threshold(200_000)
    restore_home()


def restore_home() -> None:
    """Give a worker of an embedded Ray the user's own home, and so their credentials."""
    if _USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[_USER_HOME]


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables during the block, and leave all others alone afterwards."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _check_address(address: str) -> None:
    """Refuse an address for outside clients. The driver reads the input on a cluster's node."""
    scheme, is_url, _ = address.partition("://")
    if is_url:
        jobs = address if scheme in ("http", "https") else "http://HEAD:8265"
        raise InputError(
            f"RAY_ADDRESS is {address}, which reaches a cluster from outside, and this command "
            f"must run on one of its nodes. Put `ray job submit --address {jobs} --` before it, "
            "or set RAY_ADDRESS=auto on a node, or unset it to run on this machine."
        )


@contextmanager
def _started(verbose: bool, private_folder: str | None = None) -> Iterator[None]:
    import ray

    options = {
        "log_to_driver": verbose,
        "logging_level": logging.INFO if verbose else logging.ERROR,
    }
    try:
        if private_folder is None:
            _join_cluster(**options)
        else:
            _start_private(private_folder, **options)
        if not verbose:  # Notices of retried tasks and the like reach the driver this way.
            ray._private.worker._worker_logs_enabled = False
            logging.getLogger("ray").setLevel(logging.CRITICAL)
        yield
    finally:
        ray.shutdown()


def _join_cluster(**options: Any) -> None:
    import ray

    try:
        ray.init(**options)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(
            f"The cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']} cannot be joined "
            f"({str(error).splitlines()[0]}). Check the address and the token, or unset "
            "RAY_ADDRESS to run on this machine."
        ) from error


def _start_private(folder: str, **options: Any) -> None:
    import ray

    # Ray reads this when it is imported, which the user's program may have done already.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    # Each of glibc's arenas keeps up to 64 MiB that was freed, and there are eight for each core.
    arenas = os.environ.get("MALLOC_ARENA_MAX", "2")
    with environment({"HOME": folder, "MALLOC_ARENA_MAX": arenas}):
        ray.init(
            address="local",
            num_cpus=usable_cpus(),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=folder,
            # Otherwise Ray ends the idle workers whenever one task has every CPU.
            _system_config={"num_workers_soft_limit": usable_cpus()},
            **options,
        )
