"""Choose the engine that a command runs on, and start it."""

from collections.abc import Iterator
from contextlib import contextmanager

from satg_scale.engine.base import Engine, Progress
from satg_scale.engine.gpu import gpu_bytes
from satg_scale.engine.local import LocalEngine
from satg_scale.engine.machine import usable_cpus
from satg_scale.engine.ray_session import has_cluster, ray_session
from satg_scale.errors import InputError
from satg_scale.settings import Resources

_SMALL_NODES = 50_000
_SMALL_EDGES = 2_000_000
_SMALL_VALUES = 50_000_000


def is_small(nodes: int, edges: int, features: int) -> bool:
    """Return whether starting Ray and Ray Train would take about as long as the work."""
    return nodes <= _SMALL_NODES and edges <= _SMALL_EDGES and nodes * features <= _SMALL_VALUES


def uses_ray(resources: Resources, small: bool) -> bool:
    if resources.engine == "auto":
        return has_cluster() or not small
    return resources.engine == "ray"


@contextmanager
def start_engine(resources: Resources, small: bool, progress: Progress) -> Iterator[Engine]:
    """Yield an engine. If this starts a Ray of its own, that Ray ends with the block."""
    if uses_ray(resources, small):
        progress.say(f"Engine: ray, {'on the cluster' if has_cluster() else 'on this machine'}")
        with ray_session(resources.verbose):
            from satg_scale.engine.ray_tasks import RayEngine

            yield RayEngine(resources, progress.say)
        return
    # If the local engine is asked for by name, it may have more workers than there are CPUs, and it
    # may run the cuda backend's code on the CPU.
    automatic = resources.engine == "auto"
    cpus = usable_cpus()
    if automatic and (resources.workers or 1) > cpus:
        raise InputError(
            f"This run wants {resources.workers} CPUs and has {cpus}. Lower --workers."
        )
    needs_gpu = resources.device == "cuda" or (automatic and resources.backend == "cuda")
    if needs_gpu and not gpu_bytes():
        raise InputError("This run wants a GPU and has 0 that PyTorch can use. Leave out cuda.")
    progress.say("Engine: local, in this process")
    yield LocalEngine(resources)
