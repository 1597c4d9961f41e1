"""Check whether each node of a cluster can see a file, and can compute on its GPUs."""

import platform
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from satg_scale.engine.gpu import GpuCheck, check_gpu
from satg_scale.engine.ray_session import restore_home
from satg_scale.engine.threads import in_order
from satg_scale.errors import SatgError
from satg_scale.store import files
from satg_scale.store.folder import file_stamp

_REQUESTS = 16  # So many files are asked about at once.
KILLED = (
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.RayActorError,
)


def nodes(resource: str = "CPU") -> list[dict[str, Any]]:
    """Return the live nodes that can run a task which needs `resource`."""
    return [
        node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU") and node["Resources"].get(resource)
    ]


def on_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def other_nodes() -> list[dict[str, Any]]:
    return [node for node in nodes() if node["NodeID"] != this_node()]


def file_versions(urls: Sequence[str], others: Sequence[dict[str, Any]]) -> dict[str, str | None]:
    """Return, by address, a digest of a node's version of some files, or None if it lacks one."""
    return {"of the driver": _version(urls), **dict(_run_on_each(others, _remote_version, urls))}


def see_same_files(urls: Sequence[str], others: Sequence[dict[str, Any]]) -> bool:
    versions = set(file_versions(urls, others).values())
    return len(versions) == 1 and None not in versions


def larger_node(urls: Sequence[str], failed: Collection[str]) -> dict[str, Any] | None:
    """Return the node that offers the most CPUs, if it beats this one and sees the files."""
    left = [node for node in nodes() if node["NodeID"] not in failed]
    largest = max(
        left,
        key=lambda node: (node["Resources"]["CPU"], node["NodeID"] == this_node()),
        default=None,
    )
    if largest is None or largest["NodeID"] == this_node():
        return None
    return largest if see_same_files(urls, [largest]) else None


def check_gpus(pools: bool) -> dict[str, GpuCheck]:
    """Check a GPU of each node that has any, by the node's address.

    Ray counts every make of GPU, whatever its driver and whatever torch is installed. That of a Mac
    is left out, since CUDA can never serve it.
    """
    checks = _run_on_each(nodes("GPU"), _check_gpu, pools)
    return {address: check for address, check in checks if check is not None}


def _run_on_each(
    targets: Sequence[dict[str, Any]], task: Any, *arguments: Any
) -> Iterator[tuple[str, Any]]:
    """Run a Ray task on each of these nodes, and yield the node's address with the result."""
    answers = [
        task.options(scheduling_strategy=on_node(node["NodeID"])).remote(*arguments)
        for node in targets
    ]
    for node, answer in zip(targets, answers, strict=True):
        # Ray goes on listing a lost node for a while.
        with suppress(exceptions.TaskUnschedulableError, *KILLED):
            yield node["NodeManagerAddress"], ray.get(answer)


def _version(urls: Sequence[str]) -> str | None:
    def stamp(url: str) -> list[str]:
        with files.accessing(url) as (filesystem, path):
            return file_stamp(filesystem.info(path))

    with suppress(SatgError, FileNotFoundError):
        return files.fingerprint(list(in_order(stamp, urls, _REQUESTS)))
    return None


@ray.remote(num_cpus=0, max_retries=0)
def _remote_version(urls: Sequence[str]) -> str | None:
    restore_home()
    return _version(urls)


# It reserves no GPU, so that it need not wait for a busy one, and its process ends to free CUDA.
@ray.remote(
    num_cpus=0,
    max_retries=0,
    max_calls=1,
    runtime_env={"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}},
)
def _check_gpu(pools: bool) -> GpuCheck | None:
    return None if platform.system() == "Darwin" else check_gpu(pools)
