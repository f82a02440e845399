"""The parts of a pod, as the documents of `api/` describe them."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from cachelet.api.pod import ContainerStatus, PlannedPod
from cachelet.outcome import Outcome, combine
from cachelet.policy.workloads import Workload, for_containers


def whole_outcome(own: Outcome, parts: Iterable[tuple[Workload, Outcome]]) -> Outcome:
    """The worst of a pod's outcome and its parts'. A note that only a part has names its containers."""
    outcomes = [own]
    for part, outcome in parts:
        notes = (for_containers(part.containers, note) for note in outcome.notes if note not in own.notes)
        outcomes.append(Outcome(outcome.state, tuple(notes)))
    return combine(outcomes)


def describe_containers(part: Workload, described: PlannedPod) -> dict[str, ContainerStatus]:
    """`described` is the part as if it were a pod, with its outcome."""
    common = replace(msgspec.convert(described, ContainerStatus, from_attributes=True), workload=part.id)
    return {name: _with_own_keys(common, name, part) for name in part.containers}


def _with_own_keys(status: ContainerStatus, name: str, part: Workload) -> ContainerStatus:
    """A container's keys are resolved under the names of the pod's, so the origins get their suffix back here."""

    def origin(key: str) -> str:
        return f"{key}.{name}" if part.pod.annotations.get(f"{key}.{name}", "").strip() else key

    return replace(
        status,
        asked=tuple(replace(each, origin=origin(each.origin)) for each in status.asked),
        values=tuple(replace(each, origin=origin(each.origin)) for each in status.values),
    )
