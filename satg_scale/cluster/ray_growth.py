"""Asking a cluster for resources: a refusal, or a bounded wait while its autoscaler adds them."""

import json
import time

import ray

from satg_scale.errors import InputError

_REACTION_SECONDS = 12  # an autoscaler looks at the demand every 5 s
_GROWTH_SECONDS = 600


def require(resource: str, wanted: int, fix: str) -> None:
    embedded = ray._private.worker._global_node.is_head()  # type: ignore[attr-defined]
    if available(resource) < wanted and not embedded:
        _grow(resource, wanted)
    if (there := available(resource)) < wanted:
        raise InputError(
            f"This run wants {wanted} {resource}{'s' * (wanted > 1)} and the cluster has "
            f"{there}. {fix}, or use a larger cluster."
        )


def available(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _grow(resource: str, wanted: int) -> None:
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
    """Each of Ray's two autoscalers reports in a place of its own."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    if is_autoscaler_v2():
        report = vars(get_cluster_status(ray.get_runtime_context().gcs_address))
    else:
        status = _internal_kv_get(ray._private.ray_constants.DEBUG_AUTOSCALING_STATUS)
        report = json.loads(status or "{}").get("autoscaler_report") or {}
    return bool(report.get("pending_launches") or report.get("pending_nodes"))
