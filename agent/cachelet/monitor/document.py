"""The usage document, which `cachelet top -o json` prints, and monitoring's part of the status. Its keys are public."""

from collections.abc import Iterable, Mapping
from typing import Any

from cachelet.control.view import PodView
from cachelet.monitor import grants
from cachelet.monitor.counters import Quantity
from cachelet.monitor.gil import yield_gil
from cachelet.monitor.limits import Verdict
from cachelet.monitor.meter import Use
from cachelet.monitor.reader import Reading, class_of, why_unmonitored
from cachelet.monitor.sampler import Snapshot
from cachelet.planner.document import Document, describe_node
from cachelet.planner.monitors import NO_MONITORING
from cachelet.policy.node import Policy
from cachelet.resctrl.tree import label

OCCUPANCY, BANDWIDTH, LOCAL_BANDWIDTH = "occupancyBytes", "bytesPerSecond", "localBytesPerSecond"
GRANTED_CACHE, GRANTED_BANDWIDTH, GRANTED_PERCENT = "grantedCacheBytes", "grantedBytesPerSecond", "grantedPercent"

_LEVELS = {Quantity.OCCUPANCY: OCCUPANCY, Quantity.BANDWIDTH: BANDWIDTH}
_RATES = {Quantity.TRAFFIC: BANDWIDTH, Quantity.LOCAL_TRAFFIC: LOCAL_BANDWIDTH}


def usage(snapshot: Snapshot, simulated: str) -> Document:
    node, reading = snapshot.node, snapshot.reading or Reading()
    policy, described = node.layout.policy, describe_node(node.layout, node.schemata)
    named, breaches = snapshot.named(), snapshot.breaches()
    pods = {
        view.pod.key if named[view.pod.key] == uid else f"{view.pod.key}@{uid}": {
            "uid": uid,
            "group": label(view.seat.group),
            "class": class_of(view),
            "state": view.outcome.state.value,
            "unmonitored": why_unmonitored(view),
            **({"limitHolding": not breaches[uid]} if uid in breaches else {}),
            **_figures(reading.pods.get(uid), reading.seconds, _granted(view, policy)),
        }
        for uid, view in yield_gil(snapshot.views.items())
        if view.pod
    }
    for name, use in reading.groups.items():
        if group := described["groups"].get(label(name)):
            group |= _figures(use, reading.seconds)
    return {
        "simulated": simulated,
        "reading": reading.number,
        "seconds": reading.seconds,
        "hardware": described["hardware"],
        "node": _figures(reading.node, reading.seconds),
        "classes": {name: _figures(use, reading.seconds) for name, use in reading.classes.items()},
        "groups": described["groups"],
        "pods": dict(sorted(pods.items())),
        "problems": [*_obstacles(snapshot), *(verdict.breach for verdict in snapshot.verdicts if verdict.breach)],
    }


def _obstacles(snapshot: Snapshot) -> list[str]:
    policy = snapshot.node.layout.policy
    if policy.unavailable:
        return [f"no resctrl: {policy.unavailable}"]
    if not policy.hardware.rmids:
        return [NO_MONITORING]
    if snapshot.reading is None:
        return ["the counters could not be read in time; look at the daemon's log and the kernel's"]
    return [] if snapshot.reading.node.values else ["the kernel gives no value for any counter"]


def _granted(view: PodView, policy: Policy) -> dict[str, dict[int, int]]:
    return {
        GRANTED_CACHE: grants.cache_bytes(view.schemata, policy.hardware),
        GRANTED_BANDWIDTH: grants.pod_bandwidth(view, policy),
        GRANTED_PERCENT: grants.bandwidth_percent(view.schemata, policy.hardware),
    }


def _figures(use: Use | None, seconds: float | None, granted: Mapping[str, Mapping[int, int]] = {}) -> Document:
    """The sums, and each domain. A figure that is not known has no key."""
    measured: dict[str, dict[int, int]] = {}
    for (quantity, domain), value in use.values.items() if use else ():
        if quantity in _LEVELS:
            measured.setdefault(_LEVELS[quantity], {})[domain] = value
    if use and seconds:
        for (quantity, domain), rise in use.rises.items():
            measured.setdefault(_RATES[quantity], {})[domain] = round(rise / seconds)
    domains: dict[int, dict[str, int]] = {}
    for key, line in {**measured, **granted}.items():
        for domain, value in line.items():
            domains.setdefault(domain, {})[key] = value
    sums = {key: sum(line.values()) for key, line in measured.items()}
    return {**sums, "domains": {str(domain): domains[domain] for domain in sorted(domains)}}


def add_to_status(status: dict[str, Any], verdicts: Iterable[Verdict]) -> None:
    entries = {entry["uid"]: entry for entry in status["pods"].values()}
    for verdict in verdicts:
        if verdict.breach:
            status["problems"].append(verdict.breach)
        for uid in entries.keys() & verdict.pods:
            entries[uid]["limitHolding"] = not verdict.breach
