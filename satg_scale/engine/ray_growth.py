"""Asking a cluster for resources: a refusal, or a bounded wait while its autoscaler adds them."""

import subprocess
import sys
import time

import ray

from satg_scale.engine.ray_session import is_embedded
from satg_scale.errors import InputError

_REACTION_SECONDS = 12  # an autoscaler looks at the demand every 5 s
_GROWTH_SECONDS = 600


def require(resource: str, wanted: int, fix: str) -> None:
    if (there := grow(resource, wanted)) < wanted:
        raise InputError(
            f"This run wants {wanted} {resource}{'s' * (wanted > 1)} and the cluster has "
            f"{there}. {fix}, or use a larger cluster."
        )


def grow(resource: str, wanted: int) -> int:
    """How many the cluster has, once it has been asked for any that it lacks."""
    if available(resource) < wanted and not is_embedded():
        _request(resource, wanted)
    return available(resource)


def available(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _request(resource: str, wanted: int) -> None:
    """Ray does not say whether a cluster can grow. So ask, and wait while nodes are on the way."""
    from ray.autoscaler.sdk import request_resources

    request_resources(bundles=[{resource: 1}] * wanted)
    try:
        asked = hopeful = time.monotonic()
        while available(resource) < wanted:
            if _nodes_are_coming():
                hopeful = time.monotonic()
            if time.monotonic() > min(hopeful + _REACTION_SECONDS, asked + _GROWTH_SECONDS):
                return
            time.sleep(0.5)
    finally:
        request_resources(bundles=[])


def _nodes_are_coming() -> bool:
    """`ray status` is the one public report of them."""
    address = f"--address={ray.get_runtime_context().gcs_address}"
    command = [sys.executable, "-m", "ray.scripts.scripts", "status", address]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    return "Pending:" in report and "no pending nodes" not in report
