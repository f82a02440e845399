"""The workloads of each pod, which are worked out again only when the pod or the policy changes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cachelet.control.cgroups import Cgroups
from cachelet.planner.layout import Layout
from cachelet.pod import Container, Pod
from cachelet.policy.node import Policy
from cachelet.policy.workloads import Holding, Workload, may_have_parts, workloads_of
from cachelet.resctrl import names
from cachelet.resctrl.schemata import BANDWIDTH


def changes_plan(before: Pod | None, pod: Pod | None) -> bool:
    if pod is None or before is None or pod.request_part() != before.request_part():
        return True
    return may_have_parts(pod) and _progress(pod) != _progress(before)


def is_only_container_news(before: Pod | None, pod: Pod) -> bool:
    """Whether only its containers have changed, and it has no keys for them. Then no thread has to move."""
    if before is None or before.containers == pod.containers or may_have_parts(pod):
        return False
    return replace(before, containers=pod.containers) == pod


def with_finished_containers(cgroups: Cgroups, before: Pod | None, pod: Pod) -> Pod:
    """A runtime does not say which containers are init containers, nor do we hear from it when one ends.

    But kubelet runs them in turn. So a container that has ended by the time a new one is created counts as finished,
    until it runs again. `before` is this function's last result.
    """
    if before is None or pod.lists_all_containers or not may_have_parts(pod):
        return pod
    known = {container.name: container for container in before.containers}
    is_new = any(container.name not in known for container in pod.containers)
    folder = cgroups.find(pod.uid, pod.cgroup_parent) if is_new else None

    def has_finished(container: Container) -> bool:
        last = known.get(container.name)
        if last is None or not container.ids or last.ids != container.ids:
            return False
        if last.finished or folder is None:
            return last.finished
        own = cgroups.find_container(folder, container)
        return not (own and cgroups.threads(own))

    return replace(pod, containers=tuple(replace(each, finished=has_finished(each)) for each in pod.containers))


def current_workloads(policy: Policy, pod: Pod, layout: Layout) -> tuple[Workload, ...]:
    """The pod's workloads, given what `layout` has for it so far."""
    if not may_have_parts(pod):
        return workloads_of(policy, pod)
    layout = layout.would or layout
    ids = (key for key in layout.placements if names.pod_of(key) == pod.uid)
    return workloads_of(policy, pod, {key: _holding(layout, key) for key in ids})


def plannable(workloads: Iterable[Workload], held: frozenset[str]) -> tuple[Workload, ...]:
    """A held pod gets no new part, as the annotations that ask for one may predate an edit."""
    if not (held_pods := set(map(names.pod_of, held))):
        return tuple(workloads)
    return tuple(w for w in workloads if not w.containers or w.id in held or w.pod.uid not in held_pods)


def _progress(pod: Pod) -> tuple[bool, Mapping[str, bool]]:
    return pod.lists_all_containers, {container.name: container.finished for container in pod.containers}


def _holding(layout: Layout, workload_id: str) -> Holding:
    workload, group = layout.placements[workload_id].workload, layout.group_of(workload_id)
    containers = workload.containers if workload else frozenset()
    if group is None or not names.owner_of(group.name):
        return Holding(containers)
    return Holding(containers, group.exclusive_ways, max(group.schemata.get(BANDWIDTH, {}).values(), default=0))
