"""Which nodes a pod's volumes rule out."""

from collections.abc import Mapping, Sequence

from cachelet.scheduler.refusal import Refusal, Unschedulable
from cachelet.scheduler.storage.volume import (
    LOCAL_ONLY,
    REMOTE_ONLY,
    FailedLookup,
    Keys,
    Status,
    Volume,
    is_set,
    requires_remote,
)

_USABLE = frozenset({Status.ONLINE, Status.STORAGE_DOWN})


def check_failure(pod_keys: Keys, failure: FailedLookup) -> None:
    """Raises Unschedulable if a strict key may apply to the volume. Otherwise the pod is placed without it."""
    if failure.shared_service is not False and requires_remote(failure.keys):
        rule = REMOTE_ONLY
    elif not failure.shared_service and is_set(pod_keys, LOCAL_ONLY):
        rule = LOCAL_ONLY
    else:
        return
    raise Unschedulable(f"{rule}: the replicas of claim {failure.claim} cannot be looked up (source {failure.source})")


def refusals(pod_keys: Keys, volumes: Sequence[Volume], nodes: Sequence[str]) -> dict[str, Refusal]:
    """Each dropped node with the first rule that it breaks. Raises Unschedulable for a volume that nobody serves."""
    for volume in volumes:
        location = volume.location
        # One with no replica at all passes: Longhorn builds or salvages them when a pod asks for the volume.
        if location.replicas and Status.ONLINE not in map(location.status, location.replicas):
            raise Unschedulable(f"no replica of claim {volume.claim} is on a node whose storage is online")
    dropped: dict[str, Refusal] = {}
    # The rules go last to first, as each overwrites what is there.
    for volume in reversed(volumes):
        if volume.location.shared_service and requires_remote(volume.keys):
            refusal = Refusal(f"{REMOTE_ONLY}: the node holds a replica of claim {volume.claim} or serves it")
            dropped |= dict.fromkeys(volume.location.serving.intersection(nodes), refusal)
    for volume in reversed(volumes) if is_set(pod_keys, LOCAL_ONLY) else ():
        if not volume.location.shared_service and not volume.location.unplaced:
            replicas = volume.location.replicas or volume.location.salvageable
            refusal = Refusal(f"{LOCAL_ONLY}: the node holds no replica of claim {volume.claim}")
            dropped |= {node: refusal for node in nodes if node not in replicas}
    for source, statuses in status_tables(volumes).items():
        dropped |= unusable(source, statuses, nodes)
    return dropped


def status_tables(volumes: Sequence[Volume]) -> dict[str, Mapping[str, Status]]:
    return {volume.source: volume.location.statuses for volume in volumes if volume.location.statuses is not None}


def unusable(source: str, statuses: Mapping[str, Status], nodes: Sequence[str]) -> dict[str, Refusal]:
    reasons: dict[Status | None, Refusal] = {
        status: Refusal(f"{source} reports the node as {status}") for status in Status if status not in _USABLE
    }
    reasons[None] = Refusal(f"{source} does not run on the node")
    return {node: reasons[status] for node in nodes if (status := statuses.get(node)) in reasons}
