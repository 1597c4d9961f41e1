"""What each node of a cluster can really do: see a file, and compute on its GPUs."""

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
    """The live nodes that can run a task which needs `resource`."""
    return [
        node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU") and node["Resources"].get(resource)
    ]


def on_node(identity: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(identity, soft=False)


def blind_nodes(url: str) -> list[str]:
    """The addresses of the other nodes that cannot see a file."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in nodes() if node["NodeID"] != here]
    return [address for address, sees in _ask(others, _sees, url) if not sees]


def gpu_sizes() -> list[tuple[str, int]]:
    """Each GPU node's address and its GPU's memory: 0 where PyTorch cannot use it.

    Ray counts every make of GPU, whatever its driver and whatever torch is installed.
    """
    return list(_ask(nodes("GPU"), _gpu_bytes))


def _ask(asked: Sequence[dict[str, Any]], task: Any, *arguments: Any) -> Iterator[tuple[str, Any]]:
    answers = [
        task.options(scheduling_strategy=on_node(node["NodeID"])).remote(*arguments)
        for node in asked
    ]
    for node, answer in zip(asked, answers, strict=True):
        with suppress(exceptions.TaskUnschedulableError, *KILLED):  # Ray lists lost nodes a while
            yield node["NodeManagerAddress"], ray.get(answer)


@ray.remote(num_cpus=0, max_retries=0)
def _sees(url: str) -> bool:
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
def _gpu_bytes() -> int:
    return gpu_bytes()
