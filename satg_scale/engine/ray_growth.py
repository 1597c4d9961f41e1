"""Ask a cluster for resources, and wait a limited time for its autoscaler to add them."""

import subprocess
import sys
import time

import ray

from satg_scale.engine.ray_session import is_embedded
from satg_scale.errors import InputError

_REACTION_SECONDS = 12  # An autoscaler looks at the demand every 5 s.
_GROWTH_SECONDS = 600


def require(resource: str, wanted: int, advice: str) -> None:
    """Raise an InputError unless the cluster has, or can add, enough of a resource."""
    count = grow(resource, wanted)
    if count < wanted:
        noun = f"{resource}s" if wanted > 1 else resource
        raise InputError(
            f"This run wants {wanted} {noun} and the cluster has {count}. "
            f"{advice}, or use a larger cluster."
        )


def grow(resource: str, wanted: int) -> int:
    """Ask the cluster for whatever it lacks of a resource, and return how much it then has."""
    if available(resource) < wanted and not is_embedded():
        _request(resource, wanted)
    return available(resource)


def available(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _request(resource: str, wanted: int) -> None:
    """Ask, and wait while nodes are pending. Ray does not say whether a cluster can grow."""
    from ray.autoscaler.sdk import request_resources

    request_resources(bundles=[{resource: 1}] * wanted)
    try:
        started = last_pending = time.monotonic()
        while available(resource) < wanted:
            if _nodes_are_coming():
                last_pending = time.monotonic()
            deadline = min(last_pending + _REACTION_SECONDS, started + _GROWTH_SECONDS)
            if time.monotonic() > deadline:
                return
            time.sleep(0.5)
    finally:
        request_resources(bundles=[])


def _nodes_are_coming() -> bool:
    """Look for pending nodes in `ray status`, which is the only public report of them."""
    address = f"--address={ray.get_runtime_context().gcs_address}"
    command = [sys.executable, "-m", "ray.scripts.scripts", "status", address]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    return "Pending:" in report and "no pending nodes" not in report
