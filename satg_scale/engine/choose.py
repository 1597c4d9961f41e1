"""Which engine a command runs on."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from satg_scale.engine.base import Engine, Progress
from satg_scale.engine.gpu import has_cuda
from satg_scale.engine.local import LocalEngine
from satg_scale.engine.ray_session import has_cluster, ray_session
from satg_scale.errors import InputError
from satg_scale.settings import Resources

_SMALL_NODES, _SMALL_EDGES, _SMALL_VALUES = 50_000, 2_000_000, 50_000_000


def is_small(nodes: int, edges: int, features: int) -> bool:
    """Whether starting Ray and Ray Train would take about as long as the work."""
    return nodes <= _SMALL_NODES and edges <= _SMALL_EDGES and nodes * features <= _SMALL_VALUES


def uses_ray(resources: Resources, small: bool) -> bool:
    return resources.engine == "ray" or (
        resources.engine == "auto" and (has_cluster() or not small)
    )


@contextmanager
def start_engine(resources: Resources, small: bool, progress: Progress) -> Iterator[Engine]:
    """An embedded Ray ends with the block."""
    if uses_ray(resources, small):
        progress.say(f"Engine: ray, {'on the cluster' if has_cluster() else 'on this machine'}")
        with ray_session(resources.verbose):
            from satg_scale.engine.ray_tasks import RayEngine

            yield RayEngine(resources, progress.say)
        return
    if resources.engine == "auto" and (resources.workers or 1) > (cpus := psutil.cpu_count() or 1):
        raise InputError(
            f"This run wants {resources.workers} CPUs and has {cpus}. Lower --workers."
        )
    backend = resources.engine == "auto" and resources.backend  # by name, it may run on the CPU
    if "cuda" in (resources.device, backend) and not has_cuda():
        raise InputError("This run wants a GPU and has 0 that PyTorch can use. Leave out cuda.")
    progress.say("Engine: local, in this process")
    yield LocalEngine(resources)
