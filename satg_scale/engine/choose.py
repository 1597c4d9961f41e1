"""Choose the engine that a command runs on, and start it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from satg_scale.engine.base import Engine, Progress
from satg_scale.engine.local import LocalEngine
from satg_scale.engine.machine import usable_cpus
from satg_scale.engine.ray_session import has_cluster, ray_session
from satg_scale.errors import InputError
from satg_scale.settings import Resources, Settings

SMALL_NODES = 50_000
_SMALL_EDGES = 2_000_000
_SMALL_VALUES = 50_000_000


def is_small(nodes: int, edges: int, features: int) -> bool:
    """Return whether starting Ray and Ray Train would take about as long as the work."""
    return nodes <= SMALL_NODES and edges <= _SMALL_EDGES and nodes * features <= _SMALL_VALUES


def resources_for(settings: Settings) -> Resources:
    """The fast preset starts no Ray of its own, which would take much of its time."""
    resources, is_fast = settings.resources, settings.chosen.get("preset") == "fast"
    stays_here = is_fast and resources.engine == "auto" and not has_cluster()
    return replace(resources, engine="local") if stays_here else resources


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

            with closing(RayEngine(resources, progress.say)) as engine:
                yield engine
        return
    # If the local engine is asked for by name, it may have more workers than there are CPUs.
    cpus = usable_cpus()
    if resources.engine == "auto" and (resources.workers or 1) > cpus:
        raise InputError(
            f"This run wants {resources.workers} CPUs and has {cpus}. Lower --workers."
        )
    if small and resources.backend == "auto":  # Checking a GPU would take longer than the hops.
        resources = replace(resources, backend="numba")
    local = LocalEngine(resources, progress.say)
    if "cuda" in (resources.device, resources.backend):
        local.device  # noqa: B018 (This refuses the run now if there is no GPU.)
    progress.say("Engine: local, in this process")
    with closing(local):
        yield local
