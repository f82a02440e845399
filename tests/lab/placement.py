"""Reads from the kernel which groups a pod's threads are in, and builds what the lab's tests expect there."""

import json
from typing import Protocol

from tests.support import kernel
from tests.support.waiting import wait_for, wait_until_equal

# The interval is far longer than any test, so that a repair shows that the agent was woken.
NO_SWEEP = ("--sweep-interval", "3600")
# Loading the proc connector takes seconds under emulation.
NO_EXECS = ("--exec-events", "none")


class AnyPod(Protocol):
    @property
    def uid(self) -> str: ...

    @property
    def cgroup_parent(self) -> str: ...


def koordinator(llc: tuple[int, int], mb: int) -> dict[str, str]:
    request = {"llc": {"schemata": {"range": llc}}, "mb": {"schemata": {"percent": mb}}}
    return {"node.koordinator.sh/resctrl": json.dumps(request)}


def skx(mask: int, bandwidth: int = 100) -> kernel.Schemata:
    return {"L3": [mask] * 2, "MB": [bandwidth] * 2}


def monitor(pod: AnyPod) -> str:
    return f"cachelet-{pod.uid}"


def group_of(pod: AnyPod) -> str | None:
    """Returns the control group of a pod whose threads are all in its own monitoring group."""
    match list(kernel.memberships(pod.cgroup_parent)):
        case [(control, monitoring)] if monitoring == monitor(pod):
            return control
    return None


def schemata_of(pod: AnyPod) -> kernel.Schemata | None:
    group = group_of(pod)
    return kernel.schemata(group) if group else None


def confined(pod: AnyPod, schemata: kernel.Schemata) -> str:
    """Waits until every thread of the pod is under these schemata. Returns its control group."""
    __tracebackhide__ = True
    wait_until_equal(lambda: schemata_of(pod), schemata)
    return wait_for("the pod to stay in one group", lambda: group_of(pod))


def groups_for(*pods: AnyPod) -> set[str]:
    """Returns the groups that these pods are in."""
    found = set()
    for pod in pods:
        group = group_of(pod)
        found |= (
            {"mon_groups/" + monitor(pod)} if group == kernel.DEFAULT else {group, f"{group}/mon_groups/{monitor(pod)}"}
        )
    return found
