"""Join the Ray cluster that a job was submitted to, or start a quiet one in this process."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from satg_scale.errors import InputError

_TOKEN = secrets.token_hex(32)  # Ray caches its token, so every start in a process shares one
_USER_HOME = "_SATG_USER_HOME"
_LONGEST_TEMP = 20  # Ray's socket paths, up to 87 bytes below it, may not pass 107 bytes
_OBJECT_STORE_BYTES = 128 * 2**20  # it carries only arguments: the data goes through Zarr


def is_embedded() -> bool:
    """Whether this driver started its own Ray."""
    return _USER_HOME in os.environ and not _is_pointed()


def _is_pointed() -> bool:
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def has_cluster() -> bool:
    """Whether this process was submitted to a cluster, pointed at one, or has joined one."""
    joined = "ray" in sys.modules and sys.modules["ray"].is_initialized() and not is_embedded()
    return joined or _is_pointed()


@contextmanager
def ray_session(verbose: bool = False) -> Iterator[None]:
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    elif has_cluster():
        _check_address(os.environ["RAY_ADDRESS"])
        with _started(verbose):
            yield
    else:
        temp = tempfile.gettempdir()
        with (
            tempfile.TemporaryDirectory(
                prefix="satg", dir=temp if len(temp) <= _LONGEST_TEMP else "/tmp"
            ) as private,
            environment(quiet_environment(Path(private))),
            _started(verbose, private),
        ):
            yield


def quiet_environment(home: Path) -> dict[str, str]:
    """What keeps a Ray head on loopback, when it is started with `home` as its home folder.

    Even with usage statistics off, a head asks the cloud metadata addresses where it is running,
    unless its home holds a bootstrap file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    own_token = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ)
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, on every system
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        _USER_HOME: str(Path.home()),  # workers go back to it
        "PYTHONUSERBASE": site.getuserbase(),
        **({} if own_token else {"RAY_AUTH_TOKEN": _TOKEN}),
    }


def restore_home() -> None:
    """Give a worker of an embedded Ray the user's own home, and so their credentials."""
    if _USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[_USER_HOME]


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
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
    """The driver reads the source in tasks on its own node, so it has to run on one."""
    edge_schema, is_url, _ = address.partition("://")
    if is_url:
        jobs = address if edge_schema in ("http", "https") else "http://HEAD:8265"
        raise InputError(
            f"RAY_ADDRESS is {address}, which reaches a cluster from outside, and this command "
            f"must run on one of its nodes. Put `ray job submit --address {jobs} --` before it, "
            "or set RAY_ADDRESS=auto on a node, or unset it to run on this machine."
        )


@contextmanager
def _started(verbose: bool, private: str | None = None) -> Iterator[None]:
    import ray

    level = logging.INFO if verbose else logging.ERROR
    try:
        if private is None:
            try:
                ray.init(log_to_driver=verbose, logging_level=level)
            except (ConnectionError, ray.exceptions.AuthenticationError) as error:
                raise InputError(
                    f"The cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']} cannot be joined "
                    f"({str(error).splitlines()[0]}). Check the address and the token, or unset "
                    "RAY_ADDRESS to run on this machine."
                ) from error
        else:
            # Ray reads this when it is imported, which the user's program may have done already.
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
            with environment({"HOME": private}):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    log_to_driver=verbose,
                    logging_level=level,
                    _temp_dir=private,
                )
        if not verbose:  # notices of retried tasks and the like reach the driver this way
            ray._private.worker._worker_logs_enabled = False
            logging.getLogger("ray").setLevel(logging.CRITICAL)
        yield
    finally:
        ray.shutdown()
