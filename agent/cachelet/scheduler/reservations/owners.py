"""Which pods a reservation is for, and which of several serves a pod best."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachelet.api.reservation import RESTRICTED
from cachelet.errors import InputError
from cachelet.kube.api import Json
from cachelet.kube.reservations import CACHE, SLOTS, WAYS, CacheReservation, Phase
from cachelet.planner.layout import Layout
from cachelet.policy.fields import Field
from cachelet.policy.selector import parse_selector
from cachelet.resctrl import names
from cachelet.resctrl.tree import DEFAULT
from cachelet.scheduler.node_info import CANDIDATE
from cachelet.scheduler.plugin import Cycle
from cachelet.scheduler.refusal import Refusal
from cachelet.scheduler.request import amounts

_MEASURES = (SLOTS, WAYS, CACHE)


class Fit(NamedTuple):
    """The greater, the better."""

    inside: bool  # It needs none of the node's free capacity.
    fullness: float


def check(reservation: CacheReservation) -> None:
    """Raises InputError for what the CRD's schema cannot catch."""
    for index, entry in enumerate(reservation.spec.get("owners", ())):
        parse_selector(Field(entry.get("labelSelector"), f"spec.owners[{index}].labelSelector"))


def is_for(reservation: CacheReservation, metadata: Json) -> bool:
    try:
        return any(_matches(entry, metadata) for entry in reservation.spec.get("owners", ()))
    except InputError:  # Its selector was made invalid after it was placed.
        return False


def _matches(entry: Json, metadata: Json) -> bool:
    if not _agrees(entry.get("object", {}), metadata, "uid", "name", "namespace"):
        return False
    if (controller := entry.get("controller")) is not None:
        keys = ("uid", "name", "kind", "apiVersion", "controller")
        owned = any(_agrees(controller, owner, *keys) for owner in metadata.get("ownerReferences") or ())
        if not owned or not _agrees(controller, metadata, "namespace"):
            return False
    selector, labels = entry.get("labelSelector", {}), metadata.get("labels") or {}
    # Every pod is tried on every reservation, and most pairs can be told apart without parsing.
    return selector.get("matchLabels", {}).items() <= labels.items() and parse_selector(Field(selector)).matches(labels)


def _agrees(wanted: Json, found: Json, *keys: str) -> bool:
    return all(wanted[key] == found.get(key, False) for key in keys if wanted.get(key, "") != "")


def allocated(layout: Layout, owners: Iterable[str]) -> dict[str, int]:
    """What the groups of these pods and of their parts take. A group that several share counts once."""
    uids = set(owners)
    found = (placement for key, placement in layout.placements.items() if names.pod_of(key) in uids)
    requests = {p.group: p.request for p in found if p.request and not p.waiting and _costs_a_slot(layout, p.group)}
    each = [amounts(layout.policy, request) for request in requests.values()]
    return {key: sum(group[key] for group in each) for key in _MEASURES}


def _costs_a_slot(layout: Layout, group: str) -> bool:
    return group != DEFAULT and group not in layout.policy.static_groups


def fit(cycle: Cycle, reservation: CacheReservation, now: float) -> Fit | None:
    """None if the pod cannot use it now."""
    cluster = cycle.cluster
    closed = reservation.deleting or reservation.typed_spec.unschedulable or now >= reservation.expires
    if reservation.phase != Phase.AVAILABLE or closed:
        return None
    if isinstance(info := cluster.node_info(reservation.node, cycle.evicted), Refusal):
        return None
    others = {*reservation.owners, *cluster.assumed_owners(reservation.uid)} - {cycle.subject.uid}
    if not reservation.once:
        others -= cycle.evicted
    if others and (reservation.once or not others <= info.pods.keys()):
        return None
    if info.check_pod(cycle.pod, reservation.uid).refusal:
        return None
    layout, limit = info.with_pod(cycle.pod, reservation.uid), reservation.allocatable
    before, own, after = (allocated(layout, uids) for uids in (others, [CANDIDATE], [*others, CANDIDATE]))
    if not own[SLOTS]:  # Its class's group exists anyway.
        return None
    inside = all(after[key] <= limit.get(key, after[key]) for key in _MEASURES)
    uses_it = not others or after == before or (own[WAYS] > 0 and before[WAYS] < limit.get(WAYS, 0))
    if not uses_it or not (inside or reservation.typed_spec.allocate_policy != RESTRICTED):
        return None
    return Fit(inside, _fullness(after, limit))


def _fullness(used: Mapping[str, int], limit: Mapping[str, int]) -> float:
    """The mean of the parts in use. Of reservations that are too small, the one that lacks the least is the fullest."""
    pairs = [(used[key], limit.get(key, 0)) for key in _MEASURES]
    return sum(min(pair) / max(pair) if any(pair) else 1.0 for pair in pairs) / len(pairs)
