"""Check whether each node of a cluster can see a file, and can compute on its GPUs."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from satg_scale.engine.gpu import GpuCheck, check_gpu
from satg_scale.engine.ray_session import restore_home
from satg_scale.errors import SatgError
from satg_scale.store import files
from satg_scale.store.folder import file_stamp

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


def on_this_node() -> NodeAffinitySchedulingStrategy:
    return on_node(ray.get_runtime_context().get_node_id())


def file_versions(url: str) -> dict[str, str | None]:
    """Return, by address, a text that tells each node's version of a file, or None for no file."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in nodes() if node["NodeID"] != here]
    return {"of the driver": _version(url), **dict(_run_on_each(others, _remote_version, url))}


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


def _version(url: str) -> str | None:
    with suppress(SatgError, FileNotFoundError), files.accessing(url) as (filesystem, path):
        return repr(file_stamp(filesystem.info(path)))
    return None


@ray.remote(num_cpus=0, max_retries=0)
def _remote_version(url: str) -> str | None:
    restore_home()
    return _version(url)


# It reserves no GPU, so that it need not wait for a busy one, and its process ends to free CUDA.
@ray.remote(
    num_cpus=0,
    max_retries=0,
    max_calls=1,
    runtime_env={"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}},
)
def _check_gpu(pools: bool) -> GpuCheck | None:
    return None if platform.system() == "Darwin" else check_gpu(pools)
