"""Workloads: the units that the planner puts in groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from cachelet.outcome import Note, Reason
from cachelet.pod import Pod
from cachelet.policy import container_keys
from cachelet.policy.document import nearest
from cachelet.policy.node import Policy, ResolvedRequest
from cachelet.policy.throttle import Throttle
from cachelet.resctrl import names
from cachelet.resctrl.schemata import BANDWIDTH

_MAX_NOTES = 5


@dataclass(frozen=True, slots=True)
class Workload:
    """A pod, or a part of it: those of its containers that ask alike, and for something else than the pod does."""

    id: str  # It becomes part of the names of the workload's own groups.
    pod: Pod
    request: ResolvedRequest
    containers: frozenset[str] = frozenset()  # Empty means every container that no other workload names.
    notes: tuple[Note, ...] = ()  # about container keys that have no effect
    # The planner fills these in, and then `request` is what the throttles leave of `unthrottled`.
    throttles: tuple[Throttle, ...] = ()
    unthrottled: ResolvedRequest | None = None


class Holding(NamedTuple):
    """What a workload has now."""

    containers: frozenset[str] = frozenset()  # empty if only its id is known
    exclusive_ways: int = 0
    bandwidth: int = 0  # the limit of a group that it has to itself


def workloads_of(policy: Policy, pod: Pod, holdings: Mapping[str, Holding] = {}) -> tuple[Workload, ...]:
    """The pod's own workload, whose id is its uid, and then its parts. `holdings` has its workloads so far, by id."""
    if not may_have_parts(pod):
        return (Workload(pod.uid, pod, policy.resolve(pod)),)
    keys = container_keys.split(pod.annotations, policy.config.goresctrl_annotations)
    if over_limit := pod.over_limit or keys.over_limit():
        return _rejected(pod, policy.resolve(replace(pod, annotations={}, over_limit=over_limit)), holdings)
    own = policy.resolve(replace(pod, annotations=keys.of_pod))
    known = [container.name for container in pod.containers]
    unknown = sorted(keys.by_container.keys() - known) if pod.lists_all_containers else []
    requests = {
        name: policy.resolve(replace(pod, annotations=keys.effective(name)))
        for name in sorted(keys.by_container.keys() - unknown)
    }
    needed = {name: request for name, request in requests.items() if _needs_group(pod, name, holdings)}
    parts, cut = _within_ceiling(policy, Workload(pod.uid, pod, own), _parts(pod, own, needed, holdings), holdings)
    in_parts = {name for part in parts for name in part.containers}
    rejections = [
        for_containers([name], request.rejection)
        for name, request in requests.items()
        if request.rejection and request.rejection != own.rejection and name not in in_parts
    ]
    misspelt = [
        Note(Reason.UNKNOWN_CONTAINER, f"the pod has no container {name!r}; {nearest(name, known)}")
        for name in unknown[:_MAX_NOTES]
    ]
    return (Workload(pod.uid, pod, own, notes=(*rejections, *cut, *misspelt)[:_MAX_NOTES]), *parts)


def may_have_parts(pod: Pod) -> bool:
    """An edit past a limit drops the pod's container keys, but the parts that it had stay."""
    return bool(pod.over_limit) or container_keys.has_container_keys(pod.annotations)


def all_workloads(policy: Policy, pods: Iterable[Pod]) -> tuple[Workload, ...]:
    return tuple(workload for pod in pods for workload in workloads_of(policy, pod))


def for_containers(containers: Iterable[str], note: Note) -> Note:
    """The note as the whole pod's outcome has it."""
    listed = sorted(containers)
    return note._replace(message=f"container{'s' * (len(listed) > 1)} {', '.join(listed)}: {note.message}")


def _rejected(pod: Pod, request: ResolvedRequest, holdings: Mapping[str, Holding]) -> tuple[Workload, ...]:
    """The workloads of a pod that is past a limit. Each part stays until its containers have finished."""
    finished = {container.name for container in pod.containers if container.finished}
    parts = (
        Workload(key, pod, request, (held.containers or frozenset({names.container_of(key)})) - finished)
        for key, held in holdings.items()
        if key != pod.uid
    )
    return (Workload(pod.uid, pod, request), *(part for part in parts if part.containers))


def _needs_group(pod: Pod, name: str, holdings: Mapping[str, Holding]) -> bool:
    if container := next((each for each in pod.containers if each.name == name), None):
        return not container.finished
    # A runtime has not named it. In a pod that we find running, it may be an init container that ended long ago.
    return not pod.started or _previous_id(pod, name, holdings) is not None


def _previous_id(pod: Pod, name: str, holdings: Mapping[str, Holding]) -> str | None:
    found = names.part_id(pod.uid, name)
    having = (key for key, held in holdings.items() if name in held.containers)
    return next(having, found if found in holdings else None)


def _parts(
    pod: Pod, own: ResolvedRequest, requests: Mapping[str, ResolvedRequest], holdings: Mapping[str, Holding]
) -> list[Workload]:
    alike: dict[ResolvedRequest, list[str]] = {}
    for name, request in requests.items():
        if not request.rejection and request != own:
            alike.setdefault(request, []).append(name)
    parts: dict[str, Workload] = {}
    # Annotations that may predate an edit must not decide which containers a part that was found is for.
    found = [key for key, held in holdings.items() if key != pod.uid and not held.containers and not pod.provisional]
    unclaimed = [key for key in found if names.container_of(key) not in requests]
    for request, members in alike.items():
        # A part keeps its id, and with that its groups, also when the container that it is named after has finished.
        ids = [names.part_id(pod.uid, name) for name in members]
        inherited = [key for name in members if (key := _previous_id(pod, name, holdings))]
        free = [key for key in inherited if key in ids or names.container_of(key) not in requests]
        key = next(key for key in (*free, *unclaimed, *ids) if key not in parts)
        parts[key] = Workload(key, pod, request, frozenset(members))
    for name, request in requests.items():
        # After a rejected edit a container stays where it is. One that was never in a part stays with the pod.
        if request.rejection and (before := _previous_id(pod, name, holdings)):
            part = parts.get(before) or Workload(before, pod, request)
            notes = () if part.request.rejection else (*part.notes, request.rejection)
            parts[before] = replace(part, containers=part.containers | {name}, notes=notes)
    return list(parts.values())


def _within_ceiling(
    policy: Policy, own: Workload, parts: list[Workload], holdings: Mapping[str, Holding]
) -> tuple[list[Workload], list[Note]]:
    """A ceiling is for a whole pod, so what its workloads have to themselves must not add up to more.

    Returns the parts that fit, and a note for each of the others, whose containers stay with the pod.
    """
    if (ceiling := own.request.ceiling) is None:
        return parts, []
    max_bandwidth = max(ceiling.bound.nominal.get(BANDWIDTH, {}).values(), default=0)
    hardware = policy.hardware.bandwidth
    adds_up = hardware is not None and not hardware.per_core and max_bandwidth < hardware.maximum
    ways, bandwidth = _private_amounts(own, holdings)
    fitting, notes = [], []
    for part in sorted(parts, key=lambda part: part.id not in holdings):
        more_ways, more_bandwidth = _private_amounts(part, holdings)
        if more_ways and ways + more_ways > ceiling.max_exclusive_ways:
            excess = "exclusive ways"
        elif adds_up and more_bandwidth and bandwidth + more_bandwidth > max_bandwidth:
            excess = "bandwidth limits"
        else:
            ways, bandwidth = ways + more_ways, bandwidth + more_bandwidth
            fitting.append(part)
            continue
        problem = f"left in the pod's group, as the pod's {excess} would add up to more than the namespace's ceiling"
        notes.append(for_containers(part.containers, Note(Reason.CEILING, problem)))
    return fitting, notes


def _private_amounts(workload: Workload, holdings: Mapping[str, Holding]) -> tuple[int, int]:
    """The exclusive ways and the bandwidth that a workload shares with no other."""
    request = workload.request
    if request.rejection:
        held = holdings.get(workload.id, Holding())
        return held.exclusive_ways, held.bandwidth
    limits = request.allocation.nominal.get(BANDWIDTH, {}) if request.private else {}
    return request.exclusive_ways, max(limits.values(), default=0)
