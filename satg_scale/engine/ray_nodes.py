"""Check whether each node of a cluster can see a file, and can compute on its GPUs."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from satg_scale.engine.gpu import gpu_bytes
from satg_scale.engine.ray_session import restore_home
from satg_scale.errors import SatgError
from satg_scale.store import files

KILLED = (
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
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


def nodes_that_cannot_see(url: str) -> list[str]:
    """Return the addresses of the other nodes that cannot see a file."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in nodes() if node["NodeID"] != here]
    return [address for address, visible in _run_on_each(others, _can_see, url) if not visible]


def gpu_sizes() -> list[tuple[str, int]]:
    """Return each GPU node's address and its GPU's memory, or 0 where PyTorch cannot use it.

    Ray counts every make of GPU, whatever its driver and whatever torch is installed. That of a Mac
    is left out, since CUDA can never serve it.
    """
    sizes = _run_on_each(nodes("GPU"), _gpu_bytes)
    return [(address, size) for address, size in sizes if size is not None]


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


@ray.remote(num_cpus=0, max_retries=0)
def _can_see(url: str) -> bool:
    restore_home()
    try:
        return files.exists(url)
    except SatgError:
        return False


# It reserves no GPU, so that it need not wait for a busy one, and its process ends to free CUDA.
@ray.remote(
    num_cpus=0,
    max_retries=0,
    max_calls=1,
    runtime_env={"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}},
)
def _gpu_bytes() -> int | None:
    return None if platform.system() == "Darwin" else gpu_bytes()
