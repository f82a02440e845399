"""The usage document: the node's status, joined with one reading of the counters."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import fields

from cachelet.api.node import Limits
from cachelet.api.pod import PodStatus
from cachelet.api.status import NodeStatus
from cachelet.api.usage import DomainUsage, Figures, GroupUsage, Measured, PartUsage, PodUsage, Usage, WouldUsage
from cachelet.monitor.counters import Quantity
from cachelet.monitor.gil import yield_gil
from cachelet.monitor.meter import Use
from cachelet.monitor.reader import Reading
from cachelet.monitor.would import WouldGet, compare
from cachelet.planner.monitors import NO_MONITORING
from cachelet.status.store import MONITOR

# The field of `Measured` that each counter goes to.
_LEVELS = {Quantity.OCCUPANCY: "occupancy_bytes", Quantity.BANDWIDTH: "bytes_per_second"}
_RATES = {Quantity.TRAFFIC: "bytes_per_second", Quantity.LOCAL_TRAFFIC: "local_bytes_per_second"}
_FIELDS = _LEVELS | _RATES
_KEYS = {each.name: each.encode_name for each in fields(Measured)}
_BANDWIDTHS = (Quantity.TRAFFIC, Quantity.BANDWIDTH)
_NO_LIMITS = Limits()


def describe_usage(status: NodeStatus, reading: Reading | None) -> Usage:
    """`reading` is None if the kernel did not answer in time."""
    problems = (*_why_unmeasured(status, reading), *status.problems_by_part.get(MONITOR, ()))
    reading = reading or Reading()
    seconds, would = reading.seconds, compare(status, reading)
    pods = {
        key: PodUsage(
            uid=pod.uid,
            group=pod.group,
            class_name=pod.class_name,
            state=pod.state,
            unmonitored=pod.unmonitored,
            limit_holding=pod.limit_holding,
            parts=_parts(pod, reading, would) if pod.containers else UNSET,
            would=_pod_would(pod, reading, would),
            **_figures(reading.pods.get(pod.uid), seconds, _NO_LIMITS if pod.containers else pod.limits),
        )
        for key, pod in yield_gil(status.pods.items())
    }
    groups = {
        name: GroupUsage(kind=group.kind, schemata=group.schemata, **_figures(reading.groups.get(name), seconds))
        for name, group in status.groups.items()
    }
    return Usage(
        simulated=status.simulated,
        mode=status.mode,
        guard=status.guard,
        reading=reading.number,
        seconds=seconds,
        hardware=status.hardware,
        sockets=dict(reading.sockets),
        node=Figures(**_figures(reading.node, seconds)),
        classes={name: Figures(**_figures(use, seconds)) for name, use in reading.classes.items()},
        groups=groups,
        pods=pods,
        held=status.held,
        problems=problems,
    )


def _pod_would(pod: PodStatus, reading: Reading, would: Mapping[str, WouldGet]) -> WouldUsage | UnsetType:
    if not (pod.would and pod.containers):
        return _would(pod.uid, reading, would)
    above = {resource for each in pod.workloads if each.id in would for resource in would[each.id].above}
    return WouldUsage(group=pod.would.group, above=tuple(sorted(above)))


def _would(workload_id: str, reading: Reading, would: Mapping[str, WouldGet]) -> WouldUsage | UnsetType:
    if workload_id not in would:
        return UNSET
    group, limits, above = would[workload_id]
    return WouldUsage(group=group, above=above, **_figures(reading.workloads.get(workload_id), reading.seconds, limits))


def _parts(pod: PodStatus, reading: Reading, would: Mapping[str, WouldGet]) -> tuple[PartUsage, ...]:
    return tuple(
        PartUsage(
            containers=each.containers,
            group=each.group,
            class_name=each.class_name,
            would=_would(each.id, reading, would),
            **_figures(reading.workloads.get(each.id), reading.seconds, each.limits),
        )
        for each in pod.workloads
    )


def _why_unmeasured(status: NodeStatus, reading: Reading | None) -> list[str]:
    if not status.resctrl.available:
        return [f"no resctrl: {status.resctrl.message}"]
    if not status.hardware.rmids:
        return [NO_MONITORING]
    if reading is None:
        return ["the counters could not be read in time; look at the agent's log and the kernel's"]
    if not reading.node.values:
        return ["the kernel gives no value for any counter"]
    lacking = [name for name, use in reading.groups.items() if any(c.quantity in _BANDWIDTHS for c in use.missing)]
    if lacking:
        groups = ", ".join(lacking)
        return [
            f"some traffic in {groups} is not counted, so the sums that need it are incomplete; see `cachelet doctor`"
        ]
    return []


def _figures(use: Use | None, seconds: float | None, limits: Limits = _NO_LIMITS) -> dict[str, Any]:
    """The fields of `Figures`."""
    measured: dict[str, dict[int, int]] = defaultdict(dict)
    for (quantity, domain), value in use.values.items() if use else ():
        if quantity in _LEVELS:
            measured[_LEVELS[quantity]][domain] = value
    lacking = set(use.missing) if use else set()
    # Where the memory controllers give rates, L3's totals are the same bytes again.
    repeated = Quantity.TRAFFIC if "bytes_per_second" in measured else None
    if use and seconds:
        for (quantity, domain), rise in use.rises.items():
            if quantity is not repeated:
                measured[_RATES[quantity]][domain] = round(rise / seconds)
        lacking |= {c for c in use.values.keys() - use.rises.keys() if _RATES.get(c.quantity) in measured}
    incomplete = {_FIELDS[quantity] for quantity, _ in lacking if quantity is not repeated}
    granted = {
        "granted_cache_bytes": limits.cache_bytes,
        "granted_bytes_per_second": limits.bytes_per_second,
        "granted_percent": limits.percent,
    }
    domains: dict[int, dict[str, int]] = defaultdict(dict)
    for name, by_domain in (measured | granted).items():
        for domain, value in by_domain.items():
            domains[domain][name] = value
    sums = {name: sum(by_domain.values()) for name, by_domain in measured.items()}
    return {
        **{name: total for name, total in sums.items() if total or name not in incomplete},
        "domains": {domain: DomainUsage(**domains[domain]) for domain in sorted(domains)},
        "incomplete": tuple(sorted(_KEYS[name] for name in incomplete)) or UNSET,
    }
